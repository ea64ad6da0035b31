//! Parquet's spellings of a text, and of a run of small numbers.

use jsonmill_sdk::spill::pack_number;

#[inline(always)]
pub fn write_plain(out: &mut Vec<u8>, text: &str) {
    out.extend_from_slice(&(text.len() as u32).to_le_bytes());
    out.extend_from_slice(text.as_bytes());
}

pub fn write_repeated(out: &mut Vec<u8>, code: u32, count: usize, width: u32) {
    pack_number((count as u64) << 1, out);
    out.extend_from_slice(&code.to_le_bytes()[..width.div_ceil(8) as usize]);
}

/// What precedes so many bit-packed numbers, which must be filled up to a multiple of eight.
pub fn start_packed(out: &mut Vec<u8>, count: usize) {
    pack_number((count.div_ceil(8) as u64) << 1 | 1, out);
}

/// As one run, each code in `width` bits, at most 16. What repeats within that is left to the compression.
pub fn write_codes(out: &mut Vec<u8>, codes: &[u32], width: u32) {
    let Some(&first) = codes.first() else { return };
    if codes.iter().all(|&code| code == first) {
        return write_repeated(out, first, codes.len(), width);
    }
    start_packed(out, codes.len());
    for eight in codes.chunks(8) {
        let packed = eight.iter().rfold(0, |packed, &code| packed << width | u128::from(code));
        out.extend_from_slice(&packed.to_le_bytes());
        out.truncate(out.len() - size_of::<u128>() + width as usize);
    }
}

#[test]
fn codes_are_packed_as_in_the_formats_own_example() {
    let mut out = Vec::new();
    write_codes(&mut out, &[0, 1, 2, 3, 4, 5, 6, 7, 5], 3);
    assert_eq!(out, [2 << 1 | 1, 0b1000_1000, 0b1100_0110, 0b1111_1010, 5, 0, 0]);
    out.clear();
    write_codes(&mut out, &[300; 100], 9);
    assert_eq!(out, [0xC8, 1, 44, 1]);
}
