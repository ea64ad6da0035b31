//! The path for any processor, which the others are tested against.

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
        list(choose(wanted.map(|wanted| mask(block, |byte| byte == wanted))), start + index * 64, offsets);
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
