//! The path for 64-bit ARM.
//!
//! NEON can't take a bit from each lane, as x86 does. So a block is loaded with its bytes dealt out to four vectors
//! in turn. The results for four neighbours then stand in one lane, where shifts put them together.

use std::arch::aarch64::*;

use super::listing::{self, PLACES, Slots};
use super::{Boundary, Masks, Range, padded, skim};

pub fn has_neon() -> bool {
    // `mask` reads bytes as wider lanes, which would be in the wrong order otherwise.
    cfg!(target_endian = "little") && std::arch::is_aarch64_feature_detected!("neon")
}

/// Byte `4 * lane + vector` of a block.
type Dealt = uint8x16x4_t;

#[inline]
#[target_feature(enable = "neon")]
fn deal(block: &[u8; 64]) -> Dealt {
    // SAFETY: it reads 64 bytes, at any alignment.
    unsafe { vld4q_u8(block.as_ptr()) }
}

/// `test` gives all ones or all zeros for each byte.
#[inline]
#[target_feature(enable = "neon")]
fn mask(block: Dealt, test: impl Fn(uint8x16_t) -> uint8x16_t) -> u64 {
    // Each step keeps the top bits of the later byte, and shifts those of the earlier in below them.
    let first_pair = vsriq_n_u8::<1>(test(block.1), test(block.0));
    let second_pair = vsriq_n_u8::<1>(test(block.3), test(block.2));
    let high_nibbles = vsriq_n_u8::<2>(second_pair, first_pair);
    let both_nibbles = vsriq_n_u8::<4>(high_nibbles, high_nibbles);
    // The middle eight bits of two lanes are a nibble of each.
    let bits = vshrn_n_u16::<4>(vreinterpretq_u16_u8(both_nibbles));
    vget_lane_u64::<0>(vreinterpret_u64_u8(bits))
}

#[inline]
#[target_feature(enable = "neon")]
fn marked(block: &[u8; 64]) -> u64 {
    mask(deal(block), |bytes| {
        // With this bit flipped, a quote is a space, and the control characters stay below it.
        let quote_or_control = vcleq_u8(veorq_u8(bytes, vdupq_n_u8(2)), vdupq_n_u8(b' '));
        vorrq_u8(quote_or_control, vceqq_u8(bytes, vdupq_n_u8(b'\\')))
    })
}

#[target_feature(enable = "neon")]
pub fn mark(bytes: &[u8], marks: &mut Vec<u32>) {
    let (blocks, tail) = bytes.as_chunks::<64>();
    let last = match bytes.last_chunk() {
        // The last 64 bytes overlap the block before the tail, which spares a copy.
        Some(last) => marked(last) >> 1 >> (63 - tail.len()),
        None => marked(&padded(tail)),
    };
    list(blocks, 0, |block| marked(block), last, marks);
}

#[target_feature(enable = "neon")]
pub fn select(
    blocks: &[[u8; 64]],
    start: usize,
    wanted: [u8; 3],
    mut choose: impl FnMut([u64; 3]) -> u64,
    offsets: &mut Vec<u32>,
) {
    let [first, second, third] = wanted;
    let chosen = |block: &_| {
        let block = deal(block);
        let equal = |byte: u8| mask(block, |bytes| vceqq_u8(bytes, vdupq_n_u8(byte)));
        choose([equal(first), equal(second), equal(third)])
    };
    list(blocks, start, chosen, 0, offsets);
}

#[target_feature(enable = "neon")]
pub fn boundary(bytes: &[u8], commas: Range<usize>) -> Option<Boundary> {
    skim(bytes, commas, |block| {
        let block = deal(block);
        Masks::by(|byte, ignored| {
            mask(block, |bytes| vceqq_u8(vorrq_u8(bytes, vdupq_n_u8(ignored as u8)), vdupq_n_u8(byte)))
        })
    })
}

#[inline]
#[target_feature(enable = "neon")]
fn list(
    blocks: &[[u8; 64]],
    start: usize,
    mask: impl FnMut(&[u8; 64]) -> u64,
    last: u64,
    offsets: &mut Vec<u32>,
) {
    // SAFETY: `spread` writes a slot for each bit.
    unsafe {
        listing::list(blocks, start, mask, last, |bits, base, slots| spread(bits, base, slots), offsets)
    }
}

/// [`PLACES`] in lanes of 16 bits, which one instruction both widens and adds.
static WIDE_PLACES: [[u16; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut index = 0;
    while index < 256 * 8 {
        table[index / 8][index % 8] = PLACES[index / 8].to_le_bytes()[index % 8] as u16;
        index += 1;
    }
    table
};

/// Writes eight slots for each byte of the mask, some of them junk, which is cheaper than a mispredicted loop.
#[inline]
#[target_feature(enable = "neon")]
fn spread(bits: u64, base: u32, slots: &mut Slots) {
    // Only the vector unit counts bits, so it counts those of all bytes at once.
    let counts = vget_lane_u64::<0>(vreinterpret_u64_u8(vcnt_u8(vcreate_u8(bits))));
    // Each byte of the product is the sum of the counts below it, so no round waits for the one before.
    let starts = counts.wrapping_mul(0x0101_0101_0101_0100);
    let mut base = vdupq_n_u32(base);
    for (byte, start) in bits.to_le_bytes().into_iter().zip(starts.to_le_bytes()) {
        // SAFETY: it reads the eight lanes of one row.
        let places = unsafe { vld1q_u16(WIDE_PLACES[usize::from(byte)].as_ptr()) };
        let offsets = [vaddw_u16(base, vget_low_u16(places)), vaddw_high_u16(base, places)];
        // SAFETY: at most 56 bits lie below a byte, so its eight slots are within the 64.
        unsafe {
            slots.as_mut_ptr().add(usize::from(start)).cast::<[uint32x4_t; 2]>().write_unaligned(offsets)
        };
        base = vaddq_u32(base, vdupq_n_u32(8));
    }
}
