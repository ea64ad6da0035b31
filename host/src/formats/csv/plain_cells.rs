//! Writes the cells that need no quotes and no unescaping, as most don't. It is only a shortcut: any other cell is
//! left to the caller.
//!
//! Lengths differ from row to row, so each branch on one is often mispredicted, and a copy of unknown length has
//! several. Here a block of fixed size is tested and copied, and what lies past the cell is cut off again.

use jsonmill_abi::{Text, Values, View, Viewed};
use jsonmill_runtime::batch::Array;
use jsonmill_sdk::Type;

/// Most text that is too long for a view fits one block.
const BLOCK: usize = 64;

/// The cells of one column.
pub struct PlainCells<'a> {
    pub array: &'a Array,
    layout: CellLayout<'a>,
}

enum CellLayout<'a> {
    Json(&'a [View]),
    Text(&'a [View]),
    Integers(&'a [i64]),
    Booleans(&'a [u8]),
    Other,
}

impl<'a> PlainCells<'a> {
    pub fn new(array: &'a Array) -> PlainCells<'a> {
        let layout = match (&array.0.values, array.column_type()) {
            (Values::Views(views), Type::Json) => CellLayout::Json(views),
            (Values::Views(views), _) => CellLayout::Text(views),
            (Values::Int64(integers), Type::Integer) => CellLayout::Integers(integers),
            (Values::Bits(bits), _) => CellLayout::Booleans(bits),
            _ => CellLayout::Other,
        };
        PlainCells { array, layout }
    }

    /// Appends the cell, which for null is nothing. If it gives false, it has left `out` as it was.
    /// The delimiter must be none that a number or a boolean can hold.
    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>, row: usize, delimiter: u8) -> bool {
        if self.array.is_null(row) {
            return true;
        }
        match self.layout {
            CellLayout::Json(views) => write_view::<true>(out, &views[row], self.array.texts(), delimiter),
            CellLayout::Text(views) => write_view::<false>(out, &views[row], self.array.texts(), delimiter),
            CellLayout::Integers(integers) => write_integer(out, integers[row]),
            CellLayout::Booleans(bits) => {
                let bit = usize::from(bits[row / 8] >> (row % 8) & 1);
                append(out, [b"false\0\0\0", b"true\0\0\0\0"][bit], "false".len() - bit);
                true
            }
            CellLayout::Other => false,
        }
    }
}

/// Appends the first bytes of a block.
#[inline(always)]
fn append<const N: usize>(out: &mut Vec<u8>, block: &[u8; N], length: usize) {
    let end = out.len() + length;
    out.extend_from_slice(block);
    out.truncate(end);
}

/// Whether the first bytes of a block have one that a plain cell can't. It has no early exit, so that the compiler
/// makes vector code of it.
#[inline(always)]
fn has_special<const IS_JSON: bool, const N: usize>(block: &[u8; N], length: usize, delimiter: u8) -> bool {
    static COUNTED: [[u8; BLOCK]; 2] = [[0xFF; BLOCK], [0; BLOCK]];
    let counted = &COUNTED.as_flattened()[BLOCK - length.min(N)..][..N];
    let mut found = 0;
    for (&byte, &counts) in block.iter().zip(counted) {
        // In JSON a quote or a line break would be an escape. The test for line breaks takes in tabs and the like.
        let is_special = if IS_JSON { byte == b'\\' } else { (byte == b'"') | (byte <= b'\r') };
        found |= if is_special | (byte == delimiter) { counts } else { 0 };
    }
    found != 0
}

#[inline(always)]
fn write_view<const IS_JSON: bool>(out: &mut Vec<u8>, view: &View, texts: &[Text], delimiter: u8) -> bool {
    let first = view.first_byte();
    // An array or an object may hold quotes. The two brackets differ in one bit.
    if IS_JSON && first | 0x20 == b'{' {
        return false;
    }
    // A JSON string loses its quotes.
    let skipped = usize::from(IS_JSON && first == b'"');
    let length = view.text_bytes().saturating_sub(2 * skipped);
    // Empty text gets quotes, which tell it from null.
    if length == 0 {
        return false;
    }
    if let Some(padded) = view.padded_text() {
        let mut block = [0; 16];
        block[..View::INLINE].copy_from_slice(padded);
        let block = (u128::from_le_bytes(block) >> (8 * skipped)).to_le_bytes();
        if has_special::<IS_JSON, 16>(&block, length, delimiter) {
            return false;
        }
        append(out, &block, length);
        return true;
    }
    let Viewed::Span(text, bytes) = view.get() else { return false };
    write_blocks::<IS_JSON>(out, &texts[text].bytes()[bytes.start + skipped..], length, delimiter)
}

/// `source` starts with the cell.
#[inline(always)]
fn write_blocks<const IS_JSON: bool>(out: &mut Vec<u8>, source: &[u8], length: usize, delimiter: u8) -> bool {
    let start = out.len();
    let mut left = length;
    // A cell at the very end of its source runs out of whole blocks.
    for block in source.as_chunks::<BLOCK>().0 {
        if has_special::<IS_JSON, BLOCK>(block, left, delimiter) {
            break;
        }
        out.extend_from_slice(block);
        if left <= BLOCK {
            out.truncate(start + length);
            return true;
        }
        left -= BLOCK;
    }
    out.truncate(start);
    false
}

const EIGHT_DIGITS: u64 = 100_000_000;

/// Takes those of up to 16 digits.
#[inline(always)]
fn write_integer(out: &mut Vec<u8>, integer: i64) -> bool {
    let size = integer.unsigned_abs();
    if size >= EIGHT_DIGITS * EIGHT_DIGITS {
        return false;
    }
    append(out, b"-", usize::from(integer < 0));
    if size < EIGHT_DIGITS {
        append_digits(out, digits_of(size));
    } else {
        append_digits(out, digits_of(size / EIGHT_DIGITS));
        out.extend_from_slice(&(digits_of(size % EIGHT_DIGITS) | ZEROS).to_le_bytes());
    }
    true
}

const ZEROS: u64 = u64::from_ne_bytes([b'0'; 8]);

/// Leaves out the leading zeros, but never the last digit.
#[inline(always)]
fn append_digits(out: &mut Vec<u8>, digits: u64) {
    let zeros = (digits | 1 << 56).trailing_zeros() as usize / 8;
    append(out, &((digits | ZEROS) >> (8 * zeros)).to_le_bytes(), 8 - zeros);
}

/// Eight digits, a byte each, the first in the lowest. The number is split in halves three times over. Within the
/// parts of a word, a multiplication and a shift stand for the divisions by 100 and by 10.
#[inline(always)]
fn digits_of(number: u64) -> u64 {
    let fours = (number / 10_000) | (number % 10_000) << 32;
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007F_0000_007F;
    let twos = hundreds | (fours - 100 * hundreds) << 16;
    let tens = ((twos * 103) >> 10) & 0x000F_000F_000F_000F;
    tens | (twos - 10 * tens) << 8
}
