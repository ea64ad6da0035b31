//! Finds the runs of rows with equal keys, and notices a run that comes back.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::RandomState;
use jsonmill_sdk::prelude::*;

/// How many of the latest groups are remembered: enough to catch input that is not sorted, in a few MiB.
const REMEMBERED: usize = 100_000;

#[derive(Clone, Default)]
pub struct GroupRuns {
    by: Vec<Column>,
    /// The grouping columns, then the kept ones.
    written: Vec<Column>,
    /// That of the group being read. `None` before the first row.
    key: Option<Vec<u8>>,
    next_key: Vec<u8>,
    /// The packed values of `written`.
    first_row: Vec<u8>,
    /// Two, since 64 bits would now and then take a new group for an old one.
    hashers: [RandomState; 2],
    /// The hashes of the latest keys, the oldest first.
    recent: VecDeque<[u64; 2]>,
    /// The same as a set. Not needed while the keys only rise, as they do after a sort.
    index: Option<HashSet<[u64; 2]>>,
}

impl GroupRuns {
    /// Gives the columns that stand before the built value too.
    pub fn plan(
        by: &[String],
        keep: &[String],
        output: &str,
        plan: &mut Plan,
    ) -> Result<(GroupRuns, Columns)> {
        let mut groups = GroupRuns::default();
        let mut columns = Columns::new();
        for name in by.iter().chain(keep.iter().filter(|name| *name != output && !by.contains(name))) {
            groups.written.push(plan.column(name)?);
            columns = columns.with(name, plan.field(name)?.conversion());
        }
        groups.by = groups.written[..by.len()].to_vec();
        let fields = by.iter().map(|name| plan.field(name)).collect::<Result<Vec<_>>>()?;
        plan.hold_groups(&fields);
        Ok((groups, columns))
    }

    /// Whether all rows are one group.
    pub fn is_single(&self) -> bool {
        self.by.is_empty()
    }

    /// Whether `row` starts a group.
    #[inline]
    pub fn is_new(&mut self, row: &Row) -> Result<bool> {
        self.next_key.clear();
        self.by.iter().for_each(|&column| row.get(column).write_key(&mut self.next_key));
        if self.key.as_ref() == Some(&self.next_key) {
            return Ok(false);
        }
        let key = self.key.get_or_insert_default();
        if self.index.is_none() && self.next_key < *key {
            self.index = Some(self.recent.iter().copied().collect());
        }
        std::mem::swap(key, &mut self.next_key);
        let hash = self.hashers.each_ref().map(|hasher| hasher.hash_one(&*key));
        let forgotten = if self.recent.len() > REMEMBERED { self.recent.pop_front() } else { None };
        self.recent.push_back(hash);
        let Some(index) = &mut self.index else { return Ok(true) };
        if let Some(forgotten) = forgotten {
            index.remove(&forgotten);
        }
        if index.insert(hash) {
            return Ok(true);
        }
        let values: Vec<_> =
            self.by.iter().map(|&column| row.get(column).text().unwrap_or("null".into())).collect();
        let group = values.join(", ");
        Err(Error::fail(format!(
            "the group `{group}` comes back after other groups; put a `sort` step on `group_by` before this one"
        )))
    }

    /// Keeps the values of a group's first row.
    pub fn begin(&mut self, row: &Row) {
        self.first_row.clear();
        self.written.iter().for_each(|&column| row.get(column).pack(&mut self.first_row));
    }

    /// All null if there has been no row.
    pub fn kept(&self) -> impl Iterator<Item = Value<'_>> {
        Value::unpack_all(&self.first_row).chain(std::iter::repeat(Value::Null)).take(self.written.len())
    }
}
