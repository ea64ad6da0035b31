//! Turns the masks of blocks into a list of offsets, for the paths that have no instruction for it.

use std::mem::MaybeUninit;

/// Room for the offsets of one block.
pub type Slots = [MaybeUninit<u32>; 64];

/// Appends the offsets, counted from `start`, of the bits in each block's mask and then in the `last` one.
///
/// # Safety
///
/// `spread(bits, base, slots)` must write at least as many of the first slots as `bits` has ones.
#[inline(always)]
pub unsafe fn list(
    blocks: &[[u8; 64]],
    start: usize,
    mut mask: impl FnMut(&[u8; 64]) -> u64,
    last: u64,
    spread: impl Fn(u64, u32, &mut Slots),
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
            let slots = &mut room[count..count + 64].as_chunks_mut().0[0];
            spread(bits, (start + (first + index) * 64) as u32, slots);
            count += bits.count_ones() as usize;
        }
    }
    // SAFETY: `spread` has written the first `count` spare slots.
    unsafe { offsets.set_len(offsets.len() + count) }
}

/// For each byte: the places of its set bits, lowest first, a byte each.
pub static PLACES: [u64; 256] = {
    let mut table = [0; 256];
    let mut byte = 1usize;
    while byte < 256 {
        table[byte] = table[byte & (byte - 1)] << 8 | byte.trailing_zeros() as u64;
        byte += 1;
    }
    table
};
