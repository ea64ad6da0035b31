//! Byte classification, 64 bytes at a time: the only code here that differs by processor.
#![allow(unsafe_code)]

use std::ops::Range;

use super::skim::{Boundary, Masks, skim};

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
}

impl Vector {
    /// Every choice that this processor supports, from the portable one to the fastest.
    pub fn available() -> impl Iterator<Item = Vector> {
        #[cfg(target_arch = "x86_64")]
        let faster = [x86::has_avx2().then_some(Level::Avx2), x86::has_avx512().then_some(Level::Avx512)];
        #[cfg(not(target_arch = "x86_64"))]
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
        }
    }
}

/// The last, short block of a text, filled up with a byte of no interest.
#[inline]
pub(super) fn padded(tail: &[u8]) -> [u8; 64] {
    let mut block = [b' '; 64];
    block[..tail.len()].copy_from_slice(tail);
    block
}

mod portable {
    use super::{Masks, padded};

    /// Written so that the compiler can use whichever vectors the target always has.
    #[inline(always)]
    fn mask(block: &[u8; 64], test: impl Fn(u8) -> bool) -> u64 {
        let flags = block.map(|byte| u8::from(test(byte)));
        flags.as_chunks::<8>().0.iter().enumerate().fold(0, |mask, (index, word)| {
            mask | (u64::from_le_bytes(*word).wrapping_mul(0x0102_0408_1020_4080) >> 56) << (index * 8)
        })
    }

    pub fn mark(bytes: &[u8], marks: &mut Vec<u32>) {
        let (blocks, tail) = bytes.as_chunks::<64>();
        for (index, block) in blocks.iter().chain([&padded(tail)]).enumerate() {
            list(mask(block, |byte| (byte == b'"') | (byte == b'\\') | (byte < 0x20)), index * 64, marks);
        }
    }

    pub fn select(
        blocks: &[[u8; 64]],
        start: usize,
        wanted: [u8; 3],
        mut choose: impl FnMut([u64; 3]) -> u64,
        offsets: &mut Vec<u32>,
    ) {
        for (index, block) in blocks.iter().enumerate() {
            list(
                choose(wanted.map(|wanted| mask(block, |byte| byte == wanted))),
                start + index * 64,
                offsets,
            );
        }
    }

    #[inline(always)]
    fn list(mut bits: u64, start: usize, offsets: &mut Vec<u32>) {
        offsets.extend((0..bits.count_ones()).map(|_| {
            let offset = start as u32 + bits.trailing_zeros();
            bits &= bits - 1;
            offset
        }));
    }

    #[inline(always)]
    pub fn masks(block: &[u8; 64]) -> Masks {
        Masks::by(|wanted, ignored| mask(block, |byte| byte | ignored as u8 == wanted))
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::mem::MaybeUninit;

    use super::{Boundary, Masks, Range, padded, skim};

    pub fn has_avx2() -> bool {
        is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("popcnt")
    }

    pub fn has_avx512() -> bool {
        has_avx2() && is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vbmi2")
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn mask_avx2(block: &[u8; 64], test: impl Fn(__m256i) -> __m256i) -> u64 {
        let [low, high] = bytes_as_halves(*block);
        u64::from(_mm256_movemask_epi8(test(low)) as u32)
            | u64::from(_mm256_movemask_epi8(test(high)) as u32) << 32
    }

    #[inline(always)]
    fn bytes_as_halves(block: [u8; 64]) -> [__m256i; 2] {
        // SAFETY: the sizes are equal, and every bit pattern is a valid vector.
        unsafe { std::mem::transmute(block) }
    }

    #[inline(always)]
    fn bytes_as_vector(block: [u8; 64]) -> __m512i {
        // SAFETY: the sizes are equal, and every bit pattern is a valid vector.
        unsafe { std::mem::transmute(block) }
    }

    /// For each byte: the places of its set bits, lowest first, a byte each.
    static PLACES: [u64; 256] = {
        let mut table = [0; 256];
        let mut byte = 1usize;
        while byte < 256 {
            table[byte] = table[byte & (byte - 1)] << 8 | byte.trailing_zeros() as u64;
            byte += 1;
        }
        table
    };

    #[inline]
    #[target_feature(enable = "avx2")]
    fn marked_avx2(block: &[u8; 64]) -> u64 {
        mask_avx2(block, |half| {
            // With this bit flipped, a quote is a space, and the control characters stay below it.
            let flipped = _mm256_xor_si256(half, _mm256_set1_epi8(2));
            let quote_or_control =
                _mm256_cmpeq_epi8(_mm256_min_epu8(flipped, _mm256_set1_epi8(0x20)), flipped);
            _mm256_or_si256(quote_or_control, _mm256_cmpeq_epi8(half, _mm256_set1_epi8(b'\\' as i8)))
        })
    }

    /// For a text of `N` to `2 * N` bytes, whose two ends overlap. Reading a copy at once would stall the processor.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn marked_in_ends<const N: usize>(text: &[u8]) -> Option<u64> {
        let mut block = [b' '; 64];
        block[..N].copy_from_slice(text.first_chunk::<N>()?);
        block[32..32 + N].copy_from_slice(text.last_chunk::<N>()?);
        let marked = marked_avx2(&block);
        Some(u64::from(marked as u32) | marked >> 32 << (text.len() - N))
    }

    #[target_feature(enable = "avx2,bmi1,popcnt")]
    pub fn mark_avx2(bytes: &[u8], marks: &mut Vec<u32>) {
        let (blocks, tail) = bytes.as_chunks::<64>();
        let last = match bytes.last_chunk() {
            Some(last) => marked_avx2(last) >> 1 >> (63 - tail.len()),
            None => marked_in_ends::<32>(tail)
                .or_else(|| marked_in_ends::<16>(tail))
                .unwrap_or_else(|| marked_avx2(&padded(tail))),
        };
        list_avx2(blocks, 0, |block| marked_avx2(block), last, marks);
    }

    #[target_feature(enable = "avx2,bmi1,popcnt")]
    pub fn select_avx2(
        blocks: &[[u8; 64]],
        start: usize,
        wanted: [u8; 3],
        mut choose: impl FnMut([u64; 3]) -> u64,
        offsets: &mut Vec<u32>,
    ) {
        let [first, second, third] = wanted;
        let equal = |block: &_, byte: u8| {
            mask_avx2(block, |half| _mm256_cmpeq_epi8(half, _mm256_set1_epi8(byte as i8)))
        };
        let chosen = |block: &_| choose([equal(block, first), equal(block, second), equal(block, third)]);
        list_avx2(blocks, start, chosen, 0, offsets);
    }

    /// Appends the offsets, counted from `start`, of the bits in each block's mask and then in the `last` one.
    #[inline]
    #[target_feature(enable = "avx2,bmi1,popcnt")]
    fn list_avx2(
        blocks: &[[u8; 64]],
        start: usize,
        mut mask: impl FnMut(&[u8; 64]) -> u64,
        last: u64,
        offsets: &mut Vec<u32>,
    ) {
        /// With the last mask, their bits fit one word.
        const RUN: usize = 63;
        offsets.reserve((blocks.len() + 1) * 64);
        let room = offsets.spare_capacity_mut();
        let mut count = 0;
        for first in (0..blocks.len() + 1).step_by(RUN) {
            // Which masks are empty is hard to predict, so no branch asks.
            let run = &blocks[first..blocks.len().min(first + RUN)];
            let mut masks = [MaybeUninit::uninit(); RUN + 1];
            let mut filled = 0u64;
            for (index, block) in run.iter().enumerate() {
                filled |= u64::from(*masks[index].write(mask(block)) != 0) << index;
            }
            masks[run.len()].write(last);
            filled |= u64::from(run.len() < RUN) << run.len();
            while filled != 0 {
                let index = filled.trailing_zeros() as usize;
                filled &= filled - 1;
                // SAFETY: only a mask that was written has a bit in `filled`.
                let bits = unsafe { masks[index].assume_init() };
                // Writing eight slots for each byte of the mask, some of them junk, is cheaper than a mispredicted loop.
                let mut slots = room[count..count + 64].as_mut_ptr();
                let mut base = _mm256_set1_epi32((start + (first + index) * 64) as i32);
                for byte in bits.to_le_bytes() {
                    let places = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(PLACES[usize::from(byte)] as i64));
                    // SAFETY: each of the eight rounds writes eight slots and moves on by at most eight, within the 64.
                    unsafe {
                        _mm256_storeu_si256(slots.cast(), _mm256_add_epi32(base, places));
                        slots = slots.add(byte.count_ones() as usize);
                    }
                    base = _mm256_add_epi32(base, _mm256_set1_epi32(8));
                }
                count += bits.count_ones() as usize;
            }
        }
        // SAFETY: the first `count` spare slots were written above.
        unsafe { offsets.set_len(offsets.len() + count) }
    }

    #[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
    pub fn mark_avx512(bytes: &[u8], marks: &mut Vec<u32>) {
        marks.reserve(bytes.len() + 128);
        let room = marks.spare_capacity_mut();
        let lanes = bytes_as_vector(std::array::from_fn(|lane| lane as u8));
        let (blocks, tail) = bytes.as_chunks::<64>();
        let mut count = 0;
        let mut note = |index: usize, block: __m512i| {
            let bits = _mm512_cmpeq_epi8_mask(block, _mm512_set1_epi8(b'"' as i8))
                | _mm512_cmpeq_epi8_mask(block, _mm512_set1_epi8(b'\\' as i8))
                | _mm512_cmplt_epu8_mask(block, _mm512_set1_epi8(0x20));
            let found = bits.count_ones() as usize;
            let mut packed = _mm512_maskz_compress_epi8(bits, lanes);
            let base = _mm512_set1_epi32((index * 64) as i32);
            for (group, slots) in room[count..count + 64].as_chunks_mut::<16>().0.iter_mut().enumerate() {
                let offsets = _mm512_add_epi32(base, _mm512_cvtepu8_epi32(_mm512_castsi512_si128(packed)));
                // SAFETY: `slots` is 16 writable 32-bit slots, the size of one vector.
                unsafe { _mm512_storeu_si512(slots.as_mut_ptr().cast(), offsets) };
                if found <= (group + 1) * 16 {
                    break;
                }
                packed = _mm512_alignr_epi32::<4>(packed, packed);
            }
            count += found;
        };
        blocks.iter().enumerate().for_each(|(index, block)| note(index, bytes_as_vector(*block)));
        // SAFETY: the mask covers the tail's own bytes alone, and masked lanes are never read.
        let last = unsafe {
            _mm512_mask_loadu_epi8(_mm512_set1_epi8(b' ' as i8), (1 << tail.len()) - 1, tail.as_ptr().cast())
        };
        note(blocks.len(), last);
        // SAFETY: `marks` was empty, and the first `count` slots were written above.
        unsafe { marks.set_len(count) }
    }

    #[target_feature(enable = "avx2,bmi1,popcnt")]
    pub fn skim_avx2(bytes: &[u8], commas: Range<usize>) -> Option<Boundary> {
        skim(bytes, commas, |block| {
            let equal = |byte: u8, ignored: i8| {
                mask_avx2(block, |half| {
                    _mm256_cmpeq_epi8(
                        _mm256_or_si256(half, _mm256_set1_epi8(ignored)),
                        _mm256_set1_epi8(byte as i8),
                    )
                })
            };
            Masks::by(equal)
        })
    }

    #[target_feature(enable = "avx512bw,bmi1,popcnt")]
    pub fn skim_avx512(bytes: &[u8], commas: Range<usize>) -> Option<Boundary> {
        skim(bytes, commas, |block| {
            let block = bytes_as_vector(*block);
            Masks::by(|byte, ignored| {
                _mm512_cmpeq_epi8_mask(
                    _mm512_or_si512(block, _mm512_set1_epi8(ignored)),
                    _mm512_set1_epi8(byte as i8),
                )
            })
        })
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
