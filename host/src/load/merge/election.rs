//! Which records count: of each key, the one with the highest version, and the last of equals.

use std::cmp::Ordering;
use std::io::{BufReader, BufWriter, Read, Seek, Write};

use jsonmill_json::Decimal;
use jsonmill_sdk::spill::Sorter;
use jsonmill_sdk::{Conversion, Type, Value};

use super::super::shape::Prepared;
use super::super::{drain, new_sorter};
use super::Pass;
use super::key::Key;
use super::records::Records;
use super::stage::{KEY, RECORD, RecordLayout, Stage, VERSION};
use crate::load::database::SqlSession;
use crate::load::ledger::DELETED;
use crate::{Error, Result};

const MICROS_PER_DAY: i64 = 86_400_000_000;

pub struct Winners {
    pub all: Records,
    /// Those among them that delete their key.
    pub deleting: Records,
    /// Where versions are folded: by a child's number, the records from which its rows come.
    pub of_branches: Vec<Records>,
    /// How many records follow a deletion of their key, and yet leave a value unchanged.
    pub with_unknown_values: u64,
    /// The tables have no rows, and no record deletes, so there is nothing to stage.
    pub fills_empty_tables: bool,
}

impl Winners {
    pub fn none(empty: &Records) -> Winners {
        Winners {
            all: empty.clone(),
            deleting: empty.clone(),
            of_branches: Vec::new(),
            with_unknown_values: 0,
            fills_empty_tables: false,
        }
    }

    /// Whether the record's rows go into this child of the records' table, and into that one's descendants.
    pub fn is_written(&self, record: u64, branch: usize) -> bool {
        match self.of_branches.get(branch) {
            Some(records) => records.contains(record),
            None => self.all.contains(record) && !self.deleting.contains(record),
        }
    }
}

/// The records, sorted by key, then by version, then by arrival.
pub struct Ballot {
    sorter: Sorter,
    pub empty: Records,
}

/// One record in a [`Ballot`].
pub struct Contender<'b> {
    pub record: u64,
    pub deletes: bool,
    /// No earlier one has its key.
    pub is_first: bool,
    /// Where versions are folded: its row, packed, with the leading values.
    pub packed: &'b [u8],
}

impl Ballot {
    pub fn count(mut self, mut each: impl FnMut(Contender) -> Result<()>) -> Result<()> {
        let mut last_key = None::<Vec<u8>>;
        drain(&mut self.sorter, |sorted, entry| {
            let (head, packed) = entry.split_at(3 * size_of::<u64>());
            let [record, key_length, deletes] =
                std::array::from_fn(|at| u64::from_le_bytes(head.as_chunks().0[at]));
            let key = &sorted[..key_length as usize];
            let is_first = last_key.as_deref() != Some(key);
            if is_first {
                key.clone_into(last_key.get_or_insert_default());
            }
            each(Contender { record, deletes: deletes != 0, is_first, packed })
        })
    }

    pub fn winners(self) -> Result<Winners> {
        let mut winners = Winners::none(&self.empty);
        let mut leader = 0;
        self.count(|contender| {
            if !contender.is_first {
                winners.all.remove(leader);
                winners.deleting.remove(leader);
            }
            leader = contender.record;
            winners.all.insert(leader);
            if contender.deletes {
                winners.deleting.insert(leader);
            }
            Ok(())
        })?;
        Ok(winners)
    }
}

impl Pass<'_, '_> {
    pub(super) fn hold_ballot(&mut self) -> Result<Ballot> {
        let root = &self.tables[0];
        let layout = RecordLayout::of(root);
        let mut first = None;
        let mut stale = Records::default();
        let mut classes = None;
        if let Some(stage) = &self.merge.contenders {
            stage.fill(self.session, &mut |take| {
                root.rows.each(self.span, &mut |row| {
                    first.get_or_insert(row.record);
                    layout.give_key(row.record, row.cells(), take)
                })
            })?;
            // An old version must not lend its values to a newer one, so each is judged before they are folded.
            if root.target.folds() && root.target.version.is_some() {
                stale = self.find_stale(stage, Records::starting_at(first.unwrap_or(0)))?;
                self.outcomes[0].changes.stale = stale.iter().count() as u64;
            }
            if Key::is_loose(root, self.session) {
                classes = Some(self.classes_of_keys(stage)?);
            }
        }

        let mut sorter = new_sorter(self.writing);
        let mut sorted = Vec::new();
        let mut entry = Vec::new();
        root.rows.each(self.span, &mut |row| {
            first.get_or_insert(row.record);
            let cells = row.cells();
            sorted.clear();
            if let Some(classes) = &mut classes {
                sorted.resize(size_of::<u64>(), 0);
                classes.read_exact(&mut sorted).map_err(Error::spooling)?;
            } else {
                layout.key.iter().for_each(|&column| cells[column].write_key(&mut sorted));
            }
            if stale.contains(row.record) {
                return Ok(());
            }
            let key_length = sorted.len();
            layout.version.iter().for_each(|&column| cells[column].write_key(&mut sorted));
            entry.clear();
            entry.extend(
                [row.record, key_length as u64, row.deletes().into()].map(u64::to_le_bytes).as_flattened(),
            );
            if root.target.folds() {
                row.values.iter().for_each(|value| value.pack(&mut entry));
            }
            sorter.push(&sorted, &entry).map_err(Error::run)
        })?;
        Ok(Ballot { sorter, empty: Records::starting_at(first.unwrap_or(0)) })
    }

    /// Has the database say which keys are equal. For each record in turn, it gives eight bytes that those share.
    fn classes_of_keys(&mut self, stage: &Stage) -> Result<impl Read + use<>> {
        let key = Key::of(&self.tables[0], self.session).compared();
        let query =
            format!("SELECT min({RECORD}) OVER (PARTITION BY {key}) FROM {} ORDER BY {RECORD}", stage.name);
        let mut file = BufWriter::new(tempfile::spooled_tempfile(self.writing.settings.memory_bytes / 8));
        self.session.query(&query, &[], &mut |row| {
            let class: u64 = row[0].unwrap_or_default().parse().map_err(Error::run)?;
            file.write_all(&class.to_be_bytes()).map_err(Error::spooling)
        })?;
        let mut file = file.into_inner().map_err(|error| Error::spooling(error.error()))?;
        file.rewind().map_err(Error::spooling)?;
        Ok(BufReader::new(file))
    }

    /// Adds to `stale` the staged records that are older than what is stored, or than a deletion.
    pub(super) fn find_stale(&mut self, stage: &Stage, stale: Records) -> Result<Records> {
        find_by_version(&self.tables[0], stage, Ordering::Less, stale, self.session)
    }
}

/// Adds to `found` the staged records whose version compares so with the stored one, or with that of a deletion.
pub fn find_by_version(
    root: &Prepared,
    stage: &Stage,
    order: Ordering,
    mut found: Records,
    session: &mut SqlSession,
) -> Result<Records> {
    let Some(column) = RecordLayout::of(root).version else { return Ok(found) };
    let (field, _) = &root.columns[column];
    let mut compare = |row: &[Option<&str>]| {
        let [Some(record), Some(new), Some(old)] = *row else { return Ok(()) };
        let Some(old_rank) = rank(old, field.column_type()) else {
            let name = field.name();
            let wanted = field.column_type().name();
            return Err(Error::run(format!(
                "the stored `{name}` has the value `{old}`, which is no {wanted}"
            )));
        };
        if rank(new, field.column_type()).cmp(&Some(old_rank)) == order {
            found.insert(record.parse().map_err(Error::run)?);
        }
        Ok(())
    };
    // `CROSS JOIN` has SQLite start from the stage, however small it takes the stored table to be.
    let staged = format!("{} AS staged CROSS JOIN", stage.name);
    let same_key = Key::of(root, session).joins("stored", "staged");
    let version = session.identifier(field.name());
    let query = format!(
        "SELECT {RECORD}, {VERSION}, stored.{version} FROM {staged} {} AS stored WHERE {same_key}",
        root.sql
    );
    session.query(&query, &[], &mut compare)?;
    if session.has_table(DELETED)? {
        let deleted = session.table(DELETED);
        let query = format!(
            "SELECT {RECORD}, {VERSION}, gone.version FROM {staged} {deleted} AS gone WHERE gone.name = $1 AND gone.key = {KEY}"
        );
        session.query(&query, &[&root.target.table], &mut compare)?;
    }
    Ok(found)
}

/// Bytes that sort as the versions do, however a database has spelled them. `None` if it is no version of this type.
fn rank(version: &str, column_type: Type) -> Option<Vec<u8>> {
    let mut scratch = String::new();
    let mut read_as = |to: Type| match Conversion::from(to).apply(version, &mut scratch) {
        Ok(Value::Timestamp(micros)) => Some(micros),
        Ok(Value::Date(days)) => Some(i64::from(days) * MICROS_PER_DAY),
        _ => None,
    };
    let value = match column_type {
        Type::Date | Type::Timestamp => {
            Value::Timestamp(read_as(Type::Timestamp).or_else(|| read_as(Type::Date))?)
        }
        Type::Number => Value::Number(version.parse().ok()?),
        _ => Decimal::parse(version).map(|_| Value::BigNumber(version))?,
    };
    let mut rank = Vec::new();
    value.write_key(&mut rank);
    Some(rank)
}
