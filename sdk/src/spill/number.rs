//! Numbers in as few bytes as they need: seven bits in each, the lowest first.

/// Appends a number as unsigned LEB128. Most are small, and each byte of a spilled record goes to disk and back.
#[inline]
pub fn pack_number(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Takes what [`pack_number`] wrote off the front of `bytes`.
#[inline]
pub fn unpack_number(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

#[test]
fn numbers_of_every_size_come_back() {
    let numbers = Vec::from_iter((0..64).flat_map(|bits| [(1 << bits) - 1, 1 << bits]).chain([u64::MAX]));
    let mut packed = Vec::new();
    numbers.iter().for_each(|&number| pack_number(number, &mut packed));
    let mut rest = &packed[..];
    assert_eq!(Vec::from_iter(std::iter::from_fn(|| unpack_number(&mut rest))), numbers);
    assert_eq!(unpack_number(&mut &[0x80][..]), None);
}
