//! The step `distinct`.
//!
//! To keep the first of equal rows, it asks a set of the keys so far. To keep the last, it previews all rows,
//! sorts their keys with their positions, and notes which positions stay.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use jsonmill_sdk::json::{Key, Scanner};
use jsonmill_sdk::prelude::*;
use jsonmill_sdk::spill::{Budget, KeySet, Sorter};
use jsonmill_sorting::{KeyHasher, damaged_file};
use schemars::JsonSchema;
use serde::Deserialize;

/// Keeps one row for each value, in the order of the input, and counts the others as dropped.
///
/// Values compare by meaning: `7` equals `7.0`, but not `"7"`.
#[derive(Deserialize, JsonSchema)]
struct Options {
    /// The columns to compare. Default: all.
    by: Option<Vec<String>>,
    /// Which of the equal rows stays. Default: `first`.
    keep: Option<Keep>,
    /// What happens to the others. Default: `drop`.
    on_duplicate: Option<OnDuplicate>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Keep {
    First,
    Last,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum OnDuplicate {
    Drop,
    Reject,
}

#[derive(Clone)]
struct Distinct {
    keys: RowKeys,
    memory: Seen,
    on_duplicate: OnDuplicate,
    port: Port,
}

#[derive(Clone)]
struct RowKeys {
    by: Vec<Column>,
    open: Option<Column>,
    scanner: Scanner,
    key: Vec<u8>,
    hasher: KeyHasher,
}

/// A record in the sorter is a key's hash, and then the row's position.
const HASH_BYTES: usize = size_of::<u128>();
const POSITION_BYTES: usize = size_of::<u64>();
/// How many positions one word of `kept` has bits for.
const WORD_BITS: usize = u64::BITS as usize;

#[derive(Clone)]
enum Seen {
    First {
        seen: Arc<Mutex<KeySet>>,
        /// The keys of the rows that this clone is about to get.
        ahead: VecDeque<u128>,
    },
    Last {
        /// By key, and then from the last position to the first.
        positions: Sorter,
        /// A bit for each position.
        kept: Arc<Vec<u64>>,
    },
}

impl RowKeys {
    /// The hash of the row's key.
    fn of(&mut self, row: &Row) -> Result<u128> {
        self.key.clear();
        self.by.iter().for_each(|&column| row.get(column).write_key(&mut self.key));
        if let Some(Value::Json(object)) = self.open.map(|column| row.get(column)) {
            // A column that a row lacks is null, so a null one must add nothing either.
            let members = self.scanner.scan(object.as_str()).map_err(Error::fail)?.sorted_members();
            for member in members.into_values().filter(|member| member.kind() != Kind::Null) {
                let Some(Key::Name(name)) = member.key() else { continue };
                for json in [name, member.source()] {
                    Value::Json(JsonText::trusted(json)).write_key(&mut self.key);
                }
            }
        }
        Ok(self.hasher.hash(&self.key))
    }
}

impl Step for Distinct {
    type Options = Options;

    fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
        if options.by.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::option("by", "`by` is empty; leave it out to compare all columns"));
        }
        let open = if options.by.is_none() { plan.open_columns(&[]) } else { None };
        let names =
            options.by.unwrap_or_else(|| plan.fields().iter().map(|field| field.name().to_owned()).collect());
        let by = names.iter().map(|name| plan.column(name)).collect::<Result<_>>()?;
        plan.group_by(&names.iter().map(|name| plan.field(name)).collect::<Result<Vec<_>>>()?);
        let budget = Budget::new(plan.settings());
        let memory = match options.keep.unwrap_or(Keep::First) {
            Keep::First => {
                plan.look_ahead();
                Seen::First { seen: Arc::new(Mutex::new(KeySet::new(budget))), ahead: VecDeque::new() }
            }
            Keep::Last => {
                plan.in_order();
                plan.in_parallel();
                plan.preview_rows();
                Seen::Last { positions: Sorter::new(budget), kept: Arc::default() }
            }
        };
        let scanner = Scanner::new().with_depth(usize::MAX);
        Ok(Distinct {
            keys: RowKeys { by, open, scanner, key: Vec::new(), hasher: KeyHasher::default() },
            memory,
            on_duplicate: options.on_duplicate.unwrap_or(OnDuplicate::Drop),
            port: plan.port("output", Columns::input())?,
        })
    }

    fn look_ahead(&mut self, row: &Row) -> Result<()> {
        if let Seen::First { ahead, .. } = &mut self.memory {
            ahead.push_back(self.keys.of(row)?);
        }
        Ok(())
    }

    fn preview(&mut self, row: &Row) -> Result<()> {
        let Seen::Last { positions, .. } = &mut self.memory else { return Ok(()) };
        let mut key = [0; HASH_BYTES + POSITION_BYTES];
        key[..HASH_BYTES].copy_from_slice(&self.keys.of(row)?.to_be_bytes());
        // With its bits flipped, the last position sorts first.
        key[HASH_BYTES..].copy_from_slice(&(!row.position()).to_be_bytes());
        positions.push(&key, &[])
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        match (&mut self.memory, other.memory) {
            (Seen::Last { positions, .. }, Seen::Last { positions: more, .. }) => positions.absorb(more),
            _ => Ok(()),
        }
    }

    fn freeze(&mut self) -> Result<()> {
        let Seen::Last { positions, kept } = &mut self.memory else { return Ok(()) };
        let mut bits = Vec::new();
        let mut previous = None;
        positions.drain(|record, _| {
            let (key, position) = record.split_first_chunk::<HASH_BYTES>().ok_or_else(damaged_file)?;
            if previous != Some(*key) {
                previous = Some(*key);
                let position =
                    !u64::from_be_bytes(*position.first_chunk().ok_or_else(damaged_file)?) as usize;
                bits.resize(bits.len().max(position / WORD_BITS + 1), 0);
                bits[position / WORD_BITS] |= 1 << (position % WORD_BITS);
            }
            Ok(())
        })?;
        *kept = Arc::new(bits);
        Ok(())
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        let is_kept = match &mut self.memory {
            Seen::First { seen, ahead } => {
                let key = match ahead.pop_front() {
                    Some(key) => key,
                    None => self.keys.of(row)?,
                };
                seen.lock().map_err(Error::fail)?.insert(key)?
            }
            Seen::Last { kept, .. } => {
                let position = row.position() as usize;
                kept.get(position / WORD_BITS).is_some_and(|bits| bits >> (position % WORD_BITS) & 1 == 1)
            }
        };
        if is_kept {
            return out.pass(self.port);
        }
        if self.on_duplicate == OnDuplicate::Reject {
            let other = if matches!(self.memory, Seen::First { .. }) { "an earlier" } else { "a later" };
            let key = self.keys.by.iter().map(|&column| row.get(column).text().unwrap_or("null".into()));
            let key = Error::excerpt(&Vec::from_iter(key).join(", "));
            return Err(Error::reject(Code::BAD_KEY, format!("{other} row has the same key, {key}")));
        }
        out.count_dropped();
        Ok(())
    }
}

fn examples() -> Vec<Example> {
    let rows = r#"{"id": "b", "v": 1} {"id": "a", "v": 2} {"id": "b", "v": 3}"#;
    let first = Example::new("the first row for each id", "by = ['id']")
        .input(rows)
        .output("output", r#"{"id": "b", "v": 1} {"id": "a", "v": 2}"#);
    let last = Example::new("the latest", "by = ['id']\nkeep = 'last'")
        .input(rows)
        .output("output", r#"{"id": "a", "v": 2} {"id": "b", "v": 3}"#);
    vec![first, last]
}

register!("distinct", Distinct, examples);
