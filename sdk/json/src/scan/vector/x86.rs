//! The paths for x86-64: AVX2 and AVX-512.

use std::arch::x86_64::*;

use super::listing::{self, PLACES, Slots};
use super::{Boundary, Masks, Range, padded, skim};

pub fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("popcnt")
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

#[inline]
#[target_feature(enable = "avx2")]
fn marked_avx2(block: &[u8; 64]) -> u64 {
    mask_avx2(block, |half| {
        // With this bit flipped, a quote is a space, and the control characters stay below it.
        let flipped = _mm256_xor_si256(half, _mm256_set1_epi8(2));
        let quote_or_control = _mm256_cmpeq_epi8(_mm256_min_epu8(flipped, _mm256_set1_epi8(0x20)), flipped);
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
    let equal =
        |block: &_, byte: u8| mask_avx2(block, |half| _mm256_cmpeq_epi8(half, _mm256_set1_epi8(byte as i8)));
    let chosen = |block: &_| choose([equal(block, first), equal(block, second), equal(block, third)]);
    list_avx2(blocks, start, chosen, 0, offsets);
}

#[inline]
#[target_feature(enable = "avx2,bmi1,popcnt")]
fn list_avx2(
    blocks: &[[u8; 64]],
    start: usize,
    mask: impl FnMut(&[u8; 64]) -> u64,
    last: u64,
    offsets: &mut Vec<u32>,
) {
    let spread = |bits, base, slots: &mut Slots| spread_avx2(bits, base, slots);
    // SAFETY: `spread_avx2` writes a slot for each bit.
    unsafe { listing::list(blocks, start, mask, last, spread, offsets) }
}

/// Writes eight slots for each byte of the mask, some of them junk, which is cheaper than a mispredicted loop.
#[inline]
#[target_feature(enable = "avx2,bmi1,popcnt")]
fn spread_avx2(bits: u64, base: u32, slots: &mut Slots) {
    let mut slots = slots.as_mut_ptr();
    let mut base = _mm256_set1_epi32(base as i32);
    for byte in bits.to_le_bytes() {
        let places = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(PLACES[usize::from(byte)] as i64));
        // SAFETY: each of the eight rounds writes eight slots and moves on by at most eight, within the 64.
        unsafe {
            _mm256_storeu_si256(slots.cast(), _mm256_add_epi32(base, places));
            slots = slots.add(byte.count_ones() as usize);
        }
        base = _mm256_add_epi32(base, _mm256_set1_epi32(8));
    }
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
