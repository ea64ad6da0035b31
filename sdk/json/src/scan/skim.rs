//! Cuts a large container between its children, far faster than they can be validated.
//!
//! A cut in broken text may be anywhere. That is harmless: each piece is validated afterwards.

use std::ops::Range;

/// Where a run of children ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boundary {
    /// The offset of a comma between two children.
    Comma(usize),
    /// The offset of the container's closing bracket.
    Close(usize),
}

/// For a block of 64 bytes, a bit for each byte of a kind.
pub(super) struct Masks {
    quotes: u64,
    backslashes: u64,
    opening: u64,
    closing: u64,
    commas: u64,
}

impl Masks {
    /// `equal(byte, ignored)` marks the bytes that equal `byte` once the bits of `ignored` are set.
    #[inline(always)]
    pub fn by(equal: impl Fn(u8, i8) -> u64) -> Masks {
        Masks {
            quotes: equal(b'"', 0),
            backslashes: equal(b'\\', 0),
            // Square brackets and braces differ in this one bit.
            opening: equal(b'{', 0x20),
            closing: equal(b'}', 0x20),
            commas: equal(b',', 0),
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

/// Marks the bytes that follow an odd number of backslashes. `carry` crosses to the next block.
#[inline(always)]
fn escaped(backslashes: u64, carry: &mut u64) -> u64 {
    const ODD: u64 = 0xAAAA_AAAA_AAAA_AAAA;
    let starters = backslashes & !*carry;
    // The borrow of this subtraction runs through each series and leaves its parity behind.
    let parity = ((starters << 1 | ODD).wrapping_sub(starters)) ^ ODD;
    let escaped = parity ^ (backslashes | *carry);
    *carry = (parity & backslashes) >> 63;
    escaped
}

/// `bytes` starts between two children. Gives the container's end or its first comma after `commas`, whichever
/// comes first, and if `bytes` has neither, its last comma within `commas`.
#[inline(always)]
pub(super) fn skim(
    bytes: &[u8],
    commas: Range<usize>,
    classify: impl Fn(&[u8; 64]) -> Masks,
) -> Option<Boundary> {
    let (blocks, tail) = bytes.as_chunks::<64>();
    let last = padded(tail);
    let mut escape_carry = 0;
    let mut string_carry = 0;
    let mut depth = 0usize;
    let mut last_comma = None;
    for index in 0..=blocks.len() {
        let masks = classify(blocks.get(index).unwrap_or(&last));
        let mut strings = masks.quotes & !escaped(masks.backslashes, &mut escape_carry);
        // A running XOR turns the quotes into a mask of all that lies between them.
        for shift in [1, 2, 4, 8, 16, 32] {
            strings ^= strings << shift;
        }
        strings ^= string_carry;
        // All ones if the block ends inside a string.
        string_carry = ((strings as i64) >> 63) as u64;

        let opening = masks.opening & !strings;
        let closing = masks.closing & !strings;
        let watched = index * 64 + 64 > commas.start;
        let closers = closing.count_ones() as usize;
        // The block can't come up to the container's own level, so counting its brackets is enough.
        if depth >= closers + usize::from(watched) {
            depth = depth + opening.count_ones() as usize - closers;
            continue;
        }
        let mut tokens = opening | closing | if watched { masks.commas & !strings } else { 0 };
        while tokens != 0 {
            let bit = tokens & tokens.wrapping_neg();
            let offset = index * 64 + tokens.trailing_zeros() as usize;
            if depth == 0 && bit & opening == 0 {
                if bit & closing != 0 {
                    return Some(Boundary::Close(offset));
                } else if offset >= commas.end {
                    return Some(Boundary::Comma(offset));
                } else if offset >= commas.start {
                    last_comma = Some(Boundary::Comma(offset));
                }
            }
            depth = depth + usize::from(bit & opening != 0) - usize::from(bit & closing != 0);
            tokens ^= bit;
        }
    }
    last_comma
}
