//! Temporary tables for the rows that come. They have the stored table's types, so both compare alike.

use std::cell::Cell;

use jsonmill_sdk::{Type, Value};

use super::super::shape::Prepared;
use super::super::target::Target;
use super::key::{Key, key_text};
use crate::Result;
use crate::load::database::{Column, Insertion, RowGiver, RowTaker, SqlSession, StoredColumn, plain_column};

/// The record's number.
pub const RECORD: &str = "_jsonmill_record";
/// 1 if the record deletes its key, and otherwise 0.
pub const DELETES: &str = "_jsonmill_deletes";
/// The key and the version as text, in a merge by version.
pub const KEY: &str = "_jsonmill_key";
pub const VERSION: &str = "_jsonmill_version";
/// What the record leaves as it is stored, in the form that `fold` gives.
pub const KEPT: &str = "_jsonmill_kept";

/// What a staged record has before its cells. The last is there only if versions are folded.
const OWN: [(&str, Type); 5] = [
    (RECORD, Type::Integer),
    (DELETES, Type::Integer),
    (KEY, Type::String),
    (VERSION, Type::String),
    (KEPT, Type::String),
];

/// How many columns a merge adds to those of a table.
pub fn own_columns(target: &Target) -> usize {
    if target.folds() { OWN.len() } else { OWN.len() - 1 }
}

pub struct Stage {
    pub name: String,
    columns: Vec<Column>,
    targets: Vec<StoredColumn>,
    /// The columns by which its rows are found, as SQL.
    measured: String,
    has_spelled_timestamps: bool,
    is_used: Cell<bool>,
}

impl Stage {
    /// With these columns of our own, and then these of a table.
    pub fn new(
        name: &str,
        own: &[(&str, Type)],
        table: &Prepared,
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
            columns.push(plain_column(name, column_type));
            targets.push(StoredColumn { name: name.to_owned(), declared: declared.to_owned() });
        }
        for &place in places {
            selected.push(session.identifier(&table.stored[place].name));
            columns.push(table.columns[place].clone());
            targets.push(table.stored[place].clone());
        }
        if !places.is_empty() {
            measured.extend(table.target.key.iter().map(String::as_str));
        }
        let selected = selected.join(", ");
        session.execute(
            &format!("CREATE TEMPORARY TABLE {name} AS SELECT {selected} FROM {} WHERE 1 = 0", table.sql),
            &[],
        )?;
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
    pub fn for_records(root: &Prepared, session: &mut SqlSession) -> Result<Stage> {
        let all = Vec::from_iter(0..root.columns.len());
        Stage::new("_jsonmill_stage", &OWN[..own_columns(root.target)], root, &all, session)
    }

    /// For records of which only the key counts.
    pub fn for_contenders(root: &Prepared, session: &mut SqlSession) -> Result<Stage> {
        Stage::new(
            "_jsonmill_contenders",
            &OWN[..OWN.len() - 1],
            root,
            &root.places_of(&root.target.key),
            session,
        )
    }

    /// For records' numbers.
    pub fn for_stale(root: &Prepared, session: &mut SqlSession) -> Result<Stage> {
        Stage::new("_jsonmill_stale", &OWN[..1], root, &[], session)
    }

    pub fn index(&self, key: &Key, session: &mut SqlSession) -> Result<()> {
        let name = &self.name;
        session.execute(&format!("CREATE INDEX {name}_key ON {name} ({})", key.compared()), &[]).map(drop)
    }

    /// Gives it these rows in place of any that it has.
    pub fn fill(&self, session: &mut SqlSession, rows: RowGiver) -> Result<()> {
        if self.is_used.replace(true) {
            session.clear(&self.name)?;
        }
        session.insert(
            &Insertion {
                table: &self.name,
                columns: &self.columns,
                targets: &self.targets,
                key: &[],
                has_spelled_timestamps: self.has_spelled_timestamps,
            },
            rows,
        )?;
        session.measure(&self.name, &self.measured)
    }

    pub fn remove(self, session: &mut SqlSession) -> Result<()> {
        session.execute(&format!("DROP TABLE {}", self.name), &[]).map(drop)
    }
}

/// Where a record has its key and its version.
pub struct RecordLayout {
    pub key: Vec<usize>,
    pub version: Option<usize>,
}

impl RecordLayout {
    pub fn of(root: &Prepared) -> RecordLayout {
        RecordLayout {
            key: root.places_of(&root.target.key),
            version: root.places_of(root.target.version.as_slice()).pop(),
        }
    }

    /// Gives a row of [`Stage::for_records`].
    pub fn give(
        &self,
        record: u64,
        deletes: bool,
        kept: Option<&str>,
        cells: &[Value],
        take: RowTaker,
    ) -> Result<()> {
        let texts = self.texts(cells);
        let mut staged = Vec::with_capacity(OWN.len() + cells.len());
        staged.extend(own_values(record, deletes, &texts));
        staged.extend(kept.map(Value::String));
        if deletes {
            // Its other values are never stored, so none of them must be a reason to refuse it.
            let only_key = |(column, &value)| if self.key.contains(&column) { value } else { Value::Null };
            staged.extend(cells.iter().enumerate().map(only_key));
        } else {
            staged.extend_from_slice(cells);
        }
        take(&staged)
    }

    /// Gives a row of [`Stage::for_contenders`].
    pub fn give_key(&self, record: u64, cells: &[Value], take: RowTaker) -> Result<()> {
        let texts = self.texts(cells);
        let mut staged = own_values(record, false, &texts).to_vec();
        staged.extend(self.key.iter().map(|&column| cells[column]));
        take(&staged)
    }

    /// Those for [`KEY`] and [`VERSION`].
    fn texts(&self, cells: &[Value]) -> Option<[String; 2]> {
        let version = cells[self.version?].text().unwrap_or_default();
        Some([key_text(self.key.iter().map(|&column| cells[column])), version.into_owned()])
    }
}

fn own_values(record: u64, deletes: bool, texts: &Option<[String; 2]>) -> [Value<'_>; 4] {
    let [key, version] = match texts {
        Some([key, version]) => [Value::String(key), Value::String(version)],
        None => [Value::Null; 2],
    };
    [Value::Integer(record as i64), Value::Integer(deletes.into()), key, version]
}
