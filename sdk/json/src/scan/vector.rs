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
            let mut bits = mask(block, |byte| (byte == b'"') | (byte == b'\\') | (byte < 0x20));
            marks.extend((0..bits.count_ones()).map(|_| {
                let offset = index as u32 * 64 + bits.trailing_zeros();
                bits &= bits - 1;
                offset
            }));
        }
    }

    #[inline(always)]
    pub fn masks(block: &[u8; 64]) -> Masks {
        Masks::by(|wanted, ignored| mask(block, |byte| byte | ignored as u8 == wanted))
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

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
        let (mut table, mut byte) = ([0; 256], 1usize);
        while byte < 256 {
            table[byte] = table[byte & (byte - 1)] << 8 | byte.trailing_zeros() as u64;
            byte += 1;
        }
        table
    };

    #[target_feature(enable = "avx2,bmi1,popcnt")]
    pub fn mark_avx2(bytes: &[u8], marks: &mut Vec<u32>) {
        marks.reserve(bytes.len() + 128);
        let room = marks.spare_capacity_mut();
        let (blocks, tail) = bytes.as_chunks::<64>();
        let (mut count, last) = (0, padded(tail));
        for index in 0..blocks.len() + 1 {
            let block = blocks.get(index).unwrap_or(&last);
            let bits = mask_avx2(block, |half| {
                let quote = _mm256_cmpeq_epi8(half, _mm256_set1_epi8(b'"' as i8));
                let backslash = _mm256_cmpeq_epi8(half, _mm256_set1_epi8(b'\\' as i8));
                let control = _mm256_cmpeq_epi8(_mm256_min_epu8(half, _mm256_set1_epi8(0x1F)), half);
                _mm256_or_si256(_mm256_or_si256(quote, backslash), control)
            });
            if bits == 0 {
                continue;
            }
            // Writing eight slots for each byte of the mask, some of them junk, is cheaper than a mispredicted loop.
            let mut slots = room[count..count + 64].as_mut_ptr();
            let mut base = _mm256_set1_epi32((index * 64) as i32);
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
        // SAFETY: `marks` was empty, and the first `count` slots were written above.
        unsafe { marks.set_len(count) }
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
