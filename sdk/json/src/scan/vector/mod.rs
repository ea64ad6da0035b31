//! Byte classification, 64 bytes at a time: the only code here that differs by processor.
#![allow(unsafe_code)]

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod listing;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::ops::Range;

use super::skim::{Boundary, Masks, padded, skim};

/// The instructions that a [`Scanner`](super::Scanner) uses. Every choice gives the same results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vector(Level);

/// Private, so that a level exists only once the processor has been asked for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Level {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "aarch64")]
    Neon,
}

impl Vector {
    /// Every choice that this processor supports, from the portable one to the fastest.
    pub fn available() -> impl Iterator<Item = Vector> {
        #[cfg(target_arch = "x86_64")]
        let faster = [x86::has_avx2().then_some(Level::Avx2), x86::has_avx512().then_some(Level::Avx512)];
        #[cfg(target_arch = "aarch64")]
        let faster = [neon::has_neon().then_some(Level::Neon)];
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let faster = [None];
        std::iter::once(Level::Portable).chain(faster.into_iter().flatten()).map(Vector)
    }

    /// The fastest choice.
    pub fn best() -> Vector {
        Vector::available().last().unwrap_or(Vector(Level::Portable))
    }

    /// Lists the offset of every quote, backslash and control character.
    pub(super) fn mark(self, bytes: &[u8], marks: &mut Vec<u32>) {
        marks.clear();
        match self.0 {
            Level::Portable => portable::mark(bytes, marks),
            // SAFETY: `available` found the features that this level needs.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe { x86::mark_avx2(bytes, marks) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe { x86::mark_avx512(bytes, marks) },
            // SAFETY: `available` found NEON.
            #[cfg(target_arch = "aarch64")]
            Level::Neon => unsafe { neon::mark(bytes, marks) },
        }
    }

    /// Appends the offsets of the bytes that `choose` picks, from `start` on. It gets each whole block of 64 in
    /// turn, as a mask for each of the `wanted` bytes, the first byte in the lowest bit. The text must be
    /// shorter than 4 GiB.
    #[inline]
    pub fn select(
        self,
        bytes: &[u8],
        start: usize,
        wanted: [u8; 3],
        choose: impl FnMut([u64; 3]) -> u64,
        offsets: &mut Vec<u32>,
    ) {
        let blocks = bytes.get(start..).unwrap_or_default().as_chunks().0;
        match self.0 {
            Level::Portable => portable::select(blocks, start, wanted, choose, offsets),
            // SAFETY: `available` found the features of AVX2, for either level.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 | Level::Avx512 => unsafe {
                x86::select_avx2(blocks, start, wanted, choose, offsets)
            },
            // SAFETY: `available` found NEON.
            #[cfg(target_arch = "aarch64")]
            Level::Neon => unsafe { neon::select(blocks, start, wanted, choose, offsets) },
        }
    }

    /// Finds where a run of a container's children can end, without validating it.
    ///
    /// `bytes` starts where a child does. The answer is the container's closing bracket, or the first
    /// comma between children at or after `commas.end`, whichever comes first; failing both, the last
    /// such comma at or after `commas.start`.
    pub fn boundary(self, bytes: &[u8], commas: Range<usize>) -> Option<Boundary> {
        match self.0 {
            Level::Portable => skim(bytes, commas, portable::masks),
            // SAFETY: `available` found the features that this level needs.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe { x86::skim_avx2(bytes, commas) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe { x86::skim_avx512(bytes, commas) },
            // SAFETY: `available` found NEON.
            #[cfg(target_arch = "aarch64")]
            Level::Neon => unsafe { neon::boundary(bytes, commas) },
        }
    }
}

#[test]
fn all_levels_list_the_same_bytes_at_every_length() {
    let bytes = Vec::from_iter((0..9000u32).map(|at| (if at % 700 < 300 { 97 } else { at * at / 7 }) as u8));
    for length in (0..200).chain(3960..4170).chain([8064, 9000]) {
        let bytes = &bytes[..length];
        let is_marked = |&at: &u32| matches!(bytes[at as usize], b'"' | b'\\' | 0..0x20);
        let is_selected = |&at: &u32| matches!(bytes[at as usize], 0 | 200);
        let whole_blocks = 5..5 + length.saturating_sub(5) as u32 / 64 * 64;
        for vector in Vector::available() {
            let mut marks = vec![7];
            let mut selected = vec![7];
            vector.mark(bytes, &mut marks);
            assert_eq!(marks, Vec::from_iter((0..length as u32).filter(is_marked)));
            vector.select(bytes, 5, [0, b'a', 200], |[first, _, third]| first | third, &mut selected);
            assert_eq!(
                selected,
                Vec::from_iter([7].into_iter().chain(whole_blocks.clone().filter(is_selected)))
            );
        }
    }
}

#[test]
fn all_levels_list_any_pattern_of_bits_in_any_byte_of_a_mask() {
    // Each pattern comes in each of the eight places, and the last block has no other bytes than quotes.
    let patterns = (0..8).flat_map(|_| (0..=255u8).chain([255])).chain([255; 8]);
    let bits = patterns.flat_map(|pattern| (0..8).map(move |bit| pattern >> bit & 1 == 1));
    let bytes = Vec::from_iter(bits.map(|is_set| if is_set { b'"' } else { b'a' }));
    let quotes = Vec::from_iter((0..bytes.len() as u32).filter(|&at| bytes[at as usize] == b'"'));
    for vector in Vector::available() {
        let mut marks = Vec::new();
        vector.mark(&bytes, &mut marks);
        assert_eq!(marks, quotes, "{vector:?}");
    }
}

#[test]
fn all_levels_agree_on_every_byte_in_every_lane() {
    let portable = Vector(Level::Portable);
    for byte in 0..=u8::MAX {
        for lane in 0..64 {
            let mut bytes = *b"0123456789012345678901234567890123456789012345678901234567890123\",]\"}";
            bytes[lane] = byte;
            let findings = |vector: Vector| {
                let mut offsets = Vec::new();
                vector.mark(&bytes, &mut offsets);
                vector.select(&bytes, 0, [b',', b'\n', 0xFF], |[a, b, c]| a | b >> 1 | c << 1, &mut offsets);
                (offsets, vector.boundary(&bytes, 0..0))
            };
            let wanted = findings(portable);
            for vector in Vector::available().skip(1) {
                assert_eq!(findings(vector), wanted, "{vector:?} with {byte} at {lane}");
            }
        }
    }
}

/// Otherwise the tests above would pass there with nothing to compare.
#[cfg(all(target_arch = "aarch64", target_endian = "little"))]
#[test]
fn arm_uses_neon() {
    assert_eq!(Vector::best(), Vector(Level::Neon));
}
