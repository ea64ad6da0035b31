//! The numbers and lengths of Avro's binary encoding. Each function takes what it reads off the front of `bytes`.

use std::fmt;

use jsonmill_sdk::Error;

/// Why the end of a value can't be found.
#[derive(Debug)]
pub enum DecodeError {
    /// The value goes on after the bytes that were given.
    EndsEarly,
    /// The bytes are no value of the schema.
    Damaged(&'static str),
    /// The value passes one of the job's limits.
    Limit(Error),
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            DecodeError::EndsEarly => f.write_str("the data ends inside a record"),
            DecodeError::Damaged(problem) => write!(f, "the data doesn't fit its schema: {problem}"),
            DecodeError::Limit(error) => error.fmt(f),
        }
    }
}

/// Seven bits a byte, the lowest first, with the sign in the lowest bit of all.
#[inline]
pub fn read_long(bytes: &mut &[u8]) -> Result<i64, DecodeError> {
    let mut zigzag = 0u64;
    for shift in (0..u64::BITS).step_by(7) {
        let &byte = bytes.split_off_first().ok_or(DecodeError::EndsEarly)?;
        // Only one bit is left for the tenth byte.
        if shift == 63 && byte > 1 {
            break;
        }
        zigzag |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
        }
    }
    Err(DecodeError::Damaged("a number has more than 64 bits"))
}

#[inline]
pub fn read_int(bytes: &mut &[u8]) -> Result<i32, DecodeError> {
    read_long(bytes)?.try_into().map_err(|_| DecodeError::Damaged("an int has more than 32 bits"))
}

#[inline]
pub fn read_length(bytes: &mut &[u8]) -> Result<usize, DecodeError> {
    read_long(bytes)?.try_into().map_err(|_| DecodeError::Damaged("a length is negative"))
}

/// Reads the index of a union's branch or an enum's symbol, and gives that one.
#[inline]
pub fn read_choice<'a, T>(bytes: &mut &[u8], choices: &'a [T]) -> Result<&'a T, DecodeError> {
    let chosen = usize::try_from(read_long(bytes)?).ok().and_then(|index| choices.get(index));
    chosen.ok_or(DecodeError::Damaged("a union or enum has no such index"))
}

#[inline]
pub fn read_slice<'a>(bytes: &mut &'a [u8], length: usize) -> Result<&'a [u8], DecodeError> {
    bytes.split_off(..length).ok_or(DecodeError::EndsEarly)
}

#[inline]
pub fn read_array<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], DecodeError> {
    let (array, rest) = bytes.split_first_chunk().ok_or(DecodeError::EndsEarly)?;
    *bytes = rest;
    Ok(*array)
}
