//! Temporary tables for the rows that come. They have the stored table's types, so both compare alike.

use std::cell::Cell;

use jsonmill_sdk::{Type, Value};

use super::sql_key::SqlKey;
use crate::Result;
use crate::load::database::{Insertion, LoadColumn, RowGiver, RowTaker, SqlSession, StoredColumn};
use crate::load::election::{Mark, key_text};
use crate::load::prepared::PreparedTable;
use crate::load::rows::{RecordSpan, RowVisitor, SpooledRows};
use crate::load::target::Target;

/// The record's number.
pub const RECORD: &str = "_jsonmill_record";
/// 1 if the record deletes its key, and otherwise 0.
pub const DELETES: &str = "_jsonmill_deletes";
/// The key and the version as text, in a merge by version.
pub const KEY: &str = "_jsonmill_key";
pub const VERSION: &str = "_jsonmill_version";
/// Where versions are folded: a letter for each of the record's [`Mark`]s.
pub const KEPT: &str = "_jsonmill_kept";

/// What every staged record has before its cells.
const OWN: [(&str, Type); 4] =
    [(RECORD, Type::Integer), (DELETES, Type::Integer), (KEY, Type::String), (VERSION, Type::String)];

fn own_columns(target: &Target) -> Vec<(&'static str, Type)> {
    let mut columns = OWN.to_vec();
    if target.folds() {
        columns.push((KEPT, Type::String));
    }
    columns
}

/// How many columns a merge adds to those of a table.
pub fn own_column_count(target: &Target) -> usize {
    own_columns(target).len()
}

/// The condition in SQL that the marks in a column say [`Mark::Set`] at this place.
pub fn is_marked_set(marks: &str, place: usize) -> String {
    format!("substr({marks}, {}, 1) = '{}'", place + 1, Mark::Set.letter())
}

pub struct Stage {
    pub name: String,
    columns: Vec<LoadColumn>,
    targets: Vec<StoredColumn>,
    /// The columns by which its rows are found, as SQL.
    measured: String,
    has_spelled_timestamps: bool,
    is_used: Cell<bool>,
}

impl Stage {
    /// With these columns of our own, and then those of a table at these places.
    fn new(
        name: &str,
        own: &[(&str, Type)],
        table: &PreparedTable,
        places: &[usize],
        session: &mut SqlSession,
    ) -> Result<Stage> {
        let mut selected = Vec::new();
        let mut measured = Vec::new();
        let mut columns = Vec::new();
        let mut targets = Vec::new();
        for &(name, column_type) in own {
            let declared = if column_type == Type::Integer { "bigint" } else { "text" };
            selected.push(format!("CAST(NULL AS {declared}) AS {name}"));
            measured.push(name);
            columns.push(LoadColumn::plain(name, column_type));
            targets.push(StoredColumn { name: name.to_owned(), declared: declared.to_owned() });
        }
        for &place in places {
            selected.push(session.identifier(&table.stored[place].name));
            columns.push(table.columns()[place].clone());
            targets.push(table.stored[place].clone());
        }
        if !places.is_empty() {
            measured.extend(table.target.key.iter().map(String::as_str));
        }
        let selected = selected.join(", ");
        let create =
            format!("CREATE TEMPORARY TABLE {name} AS SELECT {selected} FROM {} WHERE 1 = 0", table.sql);
        session.execute(&create, &[])?;
        Ok(Stage {
            name: name.to_owned(),
            columns,
            targets,
            measured: session.listed(measured),
            has_spelled_timestamps: table.target.fixes_timestamps,
            is_used: Cell::new(false),
        })
    }

    /// For whole records.
    pub fn for_records(root: &PreparedTable, session: &mut SqlSession) -> Result<Stage> {
        let all = Vec::from_iter(0..root.columns().len());
        Stage::new("_jsonmill_stage", &own_columns(root.target), root, &all, session)
    }

    /// For records of which only the key and the version count.
    pub fn for_contenders(root: &PreparedTable, session: &mut SqlSession) -> Result<Stage> {
        Stage::new("_jsonmill_contenders", &OWN, root, &root.rows.key_places(), session)
    }

    /// For records' numbers.
    pub fn for_stale(root: &PreparedTable, session: &mut SqlSession) -> Result<Stage> {
        Stage::new("_jsonmill_stale", &[(RECORD, Type::Integer)], root, &[], session)
    }

    /// For a child's rows.
    pub fn for_rows(name: &str, table: &PreparedTable, session: &mut SqlSession) -> Result<Stage> {
        Stage::new(name, &[], table, &Vec::from_iter(0..table.columns().len()), session)
    }

    /// For the keys of a table's rows.
    pub fn for_keys(name: &str, table: &PreparedTable, session: &mut SqlSession) -> Result<Stage> {
        Stage::new(name, &[], table, &table.rows.key_places(), session)
    }

    pub fn index(&self, key: &SqlKey, session: &mut SqlSession) -> Result<()> {
        let name = &self.name;
        session.execute(&format!("CREATE INDEX {name}_key ON {name} ({})", key.compared()), &[]).map(drop)
    }

    /// Gives it these rows in place of any that it has.
    pub fn fill(&self, session: &mut SqlSession, rows: RowGiver) -> Result<()> {
        if self.is_used.replace(true) {
            session.clear(&self.name)?;
        }
        let insertion = Insertion {
            table: &self.name,
            columns: &self.columns,
            targets: &self.targets,
            key: &[],
            has_spelled_timestamps: self.has_spelled_timestamps,
        };
        session.insert(&insertion, rows)?;
        session.measure(&self.name, &self.measured)
    }

    /// Fills one that is [for keys](Self::for_keys), from the rows of a table that `each` gives.
    pub fn fill_with_keys(
        &self,
        table: &SpooledRows,
        session: &mut SqlSession,
        each: &dyn Fn(RowVisitor) -> Result<()>,
    ) -> Result<()> {
        let places = table.key_places();
        self.fill(session, &mut |take| {
            each(&mut |row| take(&Vec::from_iter(places.iter().map(|&at| row.cells()[at]))))
        })
    }

    /// Fills one that is [for contenders](Self::for_contenders), and gives the number of the first record.
    pub fn fill_with_contenders(
        &self,
        records: &SpooledRows,
        span: &RecordSpan,
        session: &mut SqlSession,
    ) -> Result<u64> {
        let layout = RecordLayout::of(records);
        let mut first_record = None;
        self.fill(session, &mut |take| {
            records.each(span, &mut |row| {
                first_record.get_or_insert(row.record);
                layout.give_key(row.record, row.cells(), take)
            })
        })?;
        Ok(first_record.unwrap_or(0))
    }

    pub fn remove(self, session: &mut SqlSession) -> Result<()> {
        session.execute(&format!("DROP TABLE {}", self.name), &[]).map(drop)
    }
}

/// Where a record has its key and its version.
pub struct RecordLayout {
    key: Vec<usize>,
    version: Option<usize>,
}

/// The values for [`KEY`] and [`VERSION`].
struct VersionTexts {
    key: String,
    version: String,
}

impl RecordLayout {
    pub fn of(records: &SpooledRows) -> RecordLayout {
        RecordLayout { key: records.key_places(), version: records.version_place() }
    }

    /// Gives a row of [`Stage::for_records`].
    pub fn give(
        &self,
        record: u64,
        deletes: bool,
        marks: Option<&str>,
        cells: &[Value],
        take: RowTaker,
    ) -> Result<()> {
        let texts = self.texts(cells);
        let mut staged = Vec::with_capacity(OWN.len() + 1 + cells.len());
        staged.extend(own_values(record, deletes, texts.as_ref()));
        staged.extend(marks.map(Value::String));
        if deletes {
            // Its other values are never stored, so none of them must be a reason to refuse it.
            for (column, &value) in cells.iter().enumerate() {
                staged.push(if self.key.contains(&column) { value } else { Value::Null });
            }
        } else {
            staged.extend_from_slice(cells);
        }
        take(&staged)
    }

    /// Gives a row of [`Stage::for_contenders`].
    fn give_key(&self, record: u64, cells: &[Value], take: RowTaker) -> Result<()> {
        let texts = self.texts(cells);
        let mut staged = own_values(record, false, texts.as_ref()).to_vec();
        staged.extend(self.key.iter().map(|&column| cells[column]));
        take(&staged)
    }

    fn texts(&self, cells: &[Value]) -> Option<VersionTexts> {
        let version = cells[self.version?].text().unwrap_or_default().into_owned();
        Some(VersionTexts { key: key_text(self.key.iter().map(|&column| cells[column])), version })
    }
}

fn own_values(record: u64, deletes: bool, texts: Option<&VersionTexts>) -> [Value<'_>; OWN.len()] {
    [
        Value::Integer(record as i64),
        Value::Integer(deletes.into()),
        texts.map_or(Value::Null, |texts| Value::String(&texts.key)),
        texts.map_or(Value::Null, |texts| Value::String(&texts.version)),
    ]
}
