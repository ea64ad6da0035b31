//! What one aggregate function knows of one group.

use jsonmill_sdk::Value;
use jsonmill_sdk::spill::{pack_number, unpack_number};

use super::float_sum::FloatSum;
use crate::Exact;
use crate::exact::Units;

/// The state of a [`Total`](crate::Total) for one group. The default has seen no row.
#[derive(Clone, Default)]
pub struct Tally(pub(super) TallyState);

/// Two words, since there may be millions.
#[derive(Clone, Default)]
pub(super) enum TallyState {
    #[default]
    Empty,
    /// A count, or the extreme of a type that fits a word.
    Word(i64),
    /// An exact sum while it fits a word.
    ShortSum {
        units: i64,
        scale: u32,
    },
    Sum(Box<Exact>),
    FloatSum(Box<FloatSum>),
    /// The one value of `min`, `first` and their like, or all of a `list` or `string_agg`.
    Held(Box<Held>),
}

/// Values, each after the position of its row.
#[derive(Clone, Default)]
pub(super) struct Held(pub Vec<u8>);

impl Held {
    pub fn push(&mut self, position: u64, value: Value<'_>) {
        self.0.extend_from_slice(&position.to_le_bytes());
        value.pack(&mut self.0);
    }

    pub fn values(&self) -> impl Iterator<Item = (u64, Value<'_>)> {
        let mut bytes = &self.0[..];
        std::iter::from_fn(move || Some((u64::from_le_bytes(take(&mut bytes)?), Value::unpack(&mut bytes)?)))
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.first_chunk().copied()
}

/// The first byte of a packed tally. A scale or exponent follows, and then the length of its body.
mod tag {
    pub const EMPTY: u8 = 0;
    pub const WORD: u8 = 1;
    pub const SHORT_SUM: u8 = 2;
    pub const SUM: u8 = 3;
    pub const FLOAT_SUM: u8 = 4;
    pub const HELD: u8 = 5;
}

impl Tally {
    /// Whether it has seen no row.
    #[inline]
    pub fn is_empty(&self) -> bool {
        matches!(self.0, TallyState::Empty)
    }

    /// The memory that it holds besides its own size.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        // About what a small allocation takes.
        const BOX_BYTES: usize = 64;
        match &self.0 {
            TallyState::Empty | TallyState::Word(_) | TallyState::ShortSum { .. } => 0,
            TallyState::Sum(sum) => BOX_BYTES + sum.units.heap_bytes(),
            TallyState::FloatSum(sum) => BOX_BYTES + sum.units.heap_bytes(),
            TallyState::Held(held) => BOX_BYTES + held.0.capacity(),
        }
    }

    /// Appends it as bytes, for spilling within one run.
    pub fn pack(&self, out: &mut Vec<u8>) {
        let mut write = |tag: u8, word: u32, bytes: &[u8]| {
            out.push(tag);
            pack_number(word.into(), out);
            pack_number(bytes.len() as u64, out);
            out.extend_from_slice(bytes);
        };
        match &self.0 {
            TallyState::Empty => write(tag::EMPTY, 0, &[]),
            TallyState::Word(word) => write(tag::WORD, 0, significant(&word.to_le_bytes())),
            TallyState::ShortSum { units, scale } => {
                write(tag::SHORT_SUM, *scale, significant(&units.to_le_bytes()))
            }
            TallyState::Sum(sum) => write(tag::SUM, sum.scale, sum.units.to_string().as_bytes()),
            TallyState::FloatSum(sum) => {
                write(tag::FLOAT_SUM, sum.exponent as u32, sum.units.to_string().as_bytes())
            }
            TallyState::Held(held) => write(tag::HELD, 0, &held.0),
        }
    }

    /// Takes what [`pack`](Self::pack) wrote off the front of `bytes`.
    pub fn unpack(bytes: &mut &[u8]) -> Option<Tally> {
        let [tag] = take(bytes)?;
        let word = unpack_number(bytes)? as u32;
        let length = unpack_number(bytes)?;
        let body = bytes.split_off(..length as usize)?;
        let short = || body.iter().rfold(0, |short, &byte| short << 8 | i64::from(byte));
        let units = || Units::parse(str::from_utf8(body).ok()?);
        Some(Tally(match tag {
            tag::EMPTY => TallyState::Empty,
            tag::WORD => TallyState::Word(short()),
            tag::SHORT_SUM => TallyState::ShortSum { units: short(), scale: word },
            tag::SUM => TallyState::Sum(Box::new(Exact { units: units()?, scale: word })),
            tag::FLOAT_SUM => {
                TallyState::FloatSum(Box::new(FloatSum { units: units()?, exponent: word as i32 }))
            }
            _ => TallyState::Held(Box::new(Held(body.to_vec()))),
        }))
    }
}

/// Without the zeros at its high end.
fn significant(word: &[u8; 8]) -> &[u8] {
    &word[..word.len() - u64::from_le_bytes(*word).leading_zeros() as usize / 8]
}

impl TallyState {
    pub fn exact(&self) -> Exact {
        match self {
            TallyState::ShortSum { units, scale } => {
                Exact { units: Units::Small((*units).into()), scale: *scale }
            }
            TallyState::Sum(sum) => Exact::clone(sum),
            _ => Exact::from(0),
        }
    }

    #[inline]
    pub fn add_short(&mut self, more: i64, its_scale: u32) {
        match self {
            TallyState::Empty => *self = TallyState::ShortSum { units: more, scale: its_scale },
            TallyState::ShortSum { units, scale }
                if *scale == its_scale && units.checked_add(more).is_some() =>
            {
                *units += more
            }
            _ => self.add_exact(&Exact { units: Units::Small(more.into()), scale: its_scale }),
        }
    }

    pub fn add_exact(&mut self, more: &Exact) {
        let sum = &self.exact() + more;
        match (sum.units.to_i64(), self) {
            (Some(units), state) => *state = TallyState::ShortSum { units, scale: sum.scale },
            // The box is used again.
            (None, TallyState::Sum(known)) => **known = sum,
            (None, state) => *state = TallyState::Sum(Box::new(sum)),
        }
    }

    pub fn add_float(&mut self, more: FloatSum) {
        match self {
            TallyState::FloatSum(sum) => sum.add(&more),
            _ => *self = TallyState::FloatSum(Box::new(more)),
        }
    }
}

#[test]
fn a_packed_sum_comes_back_with_its_sign_and_scale() {
    for units in [0, 1, 255, 256, -1, i64::MIN, i64::MAX] {
        let mut packed = Vec::new();
        Tally(TallyState::ShortSum { units, scale: 200 }).pack(&mut packed);
        let unpacked = Tally::unpack(&mut &packed[..]).unwrap();
        assert!(matches!(unpacked.0, TallyState::ShortSum { units: found, scale: 200 } if found == units));
    }
}
