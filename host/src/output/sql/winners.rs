//! Which records of a commit count: of each key, the one with the highest version, and the last of equals.

use jsonmill_json::Decimal;
use jsonmill_sdk::spill::{Budget, Sorter};
use jsonmill_sdk::{Conversion, Type, Value};

use super::{LEADING, Load};
use crate::output::Writing;
use crate::{Error, Result};

/// A set of records' numbers, at a bit for each from the commit's first on.
#[derive(Default)]
pub struct Records {
    first: u64,
    words: Vec<u64>,
}

impl Records {
    fn place(&self, record: u64) -> (usize, u64) {
        let bit = record.wrapping_sub(self.first);
        ((bit / 64) as usize, 1 << (bit % 64))
    }

    pub fn contains(&self, record: u64) -> bool {
        let (word, bit) = self.place(record);
        self.words.get(word).is_some_and(|word| word & bit != 0)
    }

    fn insert(&mut self, record: u64) {
        let (word, bit) = self.place(record);
        self.words.resize(self.words.len().max(word + 1), 0);
        self.words[word] |= bit;
    }

    pub fn remove(&mut self, record: u64) {
        let (word, bit) = self.place(record);
        self.words.get_mut(word).into_iter().for_each(|word| *word &= !bit);
    }

    pub fn empty_like(other: &Records) -> Records {
        Records { first: other.first, words: Vec::new() }
    }

    pub fn add_from(&mut self, other: &mut Records, record: u64) {
        other.remove(record);
        self.insert(record);
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        (self.first..self.first + 64 * self.words.len() as u64).filter(|&record| self.contains(record))
    }

    pub fn is_empty(&self) -> bool {
        self.words.iter().all(|&word| word == 0)
    }
}

#[derive(Default)]
pub struct Winners {
    pub all: Records,
    /// Those among them that delete their key.
    pub deleting: Records,
}

pub fn record_of(row: &[Value]) -> u64 {
    if let Value::Integer(record) = row[0] { record as u64 } else { 0 }
}

impl Winners {
    pub fn of(root: &Load, writing: &Writing) -> Result<Winners> {
        let (key, version) =
            (root.places_of(&root.target.key), root.places_of(root.target.version.as_slice()));
        let (mut sorter, mut bytes, mut first) = (
            Sorter::new(Budget::of_bytes(writing.settings.memory_bytes / 2, &writing.settings)),
            Vec::new(),
            None,
        );
        root.rows(writing, |row| {
            let (record, deletes) = (record_of(row), matches!(row[1], Value::Boolean(true)));
            first.get_or_insert(record);
            bytes.clear();
            key.iter().for_each(|&column| row[LEADING + column].write_key(&mut bytes));
            let key_length = bytes.len();
            version.iter().for_each(|&column| row[LEADING + column].write_key(&mut bytes));
            let entry = [record, key_length as u64, deletes.into()].map(u64::to_le_bytes);
            sorter.push(&bytes, entry.as_flattened()).map_err(Error::run)
        })?;

        let empty = || Records { first: first.unwrap_or(0), words: Vec::new() };
        let (mut winners, mut leader) = (Winners { all: empty(), deleting: empty() }, None);
        let drained = sorter.drain(|sorted, entry| {
            let [record, key_length, deletes] =
                std::array::from_fn(|at| u64::from_le_bytes(entry.as_chunks().0[at]));
            let key = &sorted[..key_length as usize];
            if let Some(beaten) = leader.replace(record).filter(|_| key == bytes) {
                winners.all.remove(beaten);
                winners.deleting.remove(beaten);
            }
            key.clone_into(&mut bytes);
            winners.all.insert(record);
            if deletes != 0 {
                winners.deleting.insert(record);
            }
            Ok(())
        });
        drained.map(|()| winners).map_err(Error::run)
    }

    /// Whether the record's rows go into the tables.
    pub fn is_written(&self, record: u64) -> bool {
        self.all.contains(record) && !self.deleting.contains(record)
    }
}

/// Bytes that sort as the versions do, however a database has spelled them. `None` if it is no version of this type.
pub fn rank(version: &str, column_type: Type) -> Option<Vec<u8>> {
    let (mut rank, mut scratch) = (Vec::new(), String::new());
    let mut read_as = |to: Type| match Conversion::from(to).apply(version, &mut scratch) {
        Ok(Value::Timestamp(micros)) => Some(micros),
        Ok(Value::Date(days)) => Some(i64::from(days) * 86_400_000_000),
        _ => None,
    };
    match column_type {
        Type::Date | Type::Timestamp => {
            Value::Timestamp(read_as(Type::Timestamp).or_else(|| read_as(Type::Date))?)
        }
        Type::Number => Value::Number(version.parse().ok()?),
        _ => Decimal::parse(version).map(|_| Value::BigNumber(version))?,
    }
    .write_key(&mut rank);
    Some(rank)
}
