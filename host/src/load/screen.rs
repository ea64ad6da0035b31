//! Finds the rows that a merge can't take, and those that delete.

use jsonmill_runtime::batch::{Array, Batch, Builder};
use jsonmill_sdk::{Code, Error, Field, JsonText, Type, Value};

use super::rows::LEADING;
use super::target::FamilyId;
use super::unchanged::{Placeholder, Unchanged};
use crate::row_test::RowTest;

pub struct Screen {
    pub family: FamilyId,
    /// Its records span several tables, and their step says where each starts.
    pub has_kin: bool,
    /// It deletes the stored records that the run lacks.
    pub is_snapshot: bool,
    /// The columns that can't be null, by their places among those that are written.
    pub(super) keys: Vec<(usize, Field)>,
    pub(super) version: Option<(usize, Field)>,
    pub(super) deletes: Option<RowTest>,
    /// The merge's `unchanged`.
    pub(super) placeholder: Option<Placeholder>,
    pub(super) is_child: bool,
}

/// The rows of one batch, of which any may yet go with the rest of its record.
pub struct Screened {
    written: Batch,
    deletes: Vec<bool>,
    /// Empty, unless the merge has `unchanged`.
    unchanged: Vec<Unchanged>,
    /// By row.
    pub refusals: Vec<Option<Error>>,
}

impl Screen {
    /// The columns that stand before a row's own.
    pub fn leading_fields() -> [Field; LEADING] {
        [
            Field::new("_jsonmill_record", Some(Type::Integer)),
            Field::new("_jsonmill_deletes", Some(Type::Boolean)),
            Field::new("_jsonmill_unchanged", Some(Type::Json)),
        ]
    }

    /// `whole` has all columns of the port, and `written` those of the table.
    pub fn apply(
        &self,
        whole: &Batch,
        mut written: Batch,
        check: impl Fn(Array, &mut dyn FnMut(usize, Error)) -> Array,
    ) -> crate::Result<Screened> {
        let mut refusals: Vec<Option<Error>> = vec![None; whole.rows()];
        // A row is rejected for its first fault.
        let mut refuse = |row: usize, error| {
            refusals[row].get_or_insert(error);
        };
        written.columns = written.columns.into_iter().map(|column| check(column, &mut refuse)).collect();
        let mut unchanged = Vec::new();
        if let Some(placeholder) = &self.placeholder {
            unchanged = placeholder.take_out(whole, &mut written)?;
        }
        if self.is_child {
            refuse_unchanged(&unchanged, &mut refuse);
        }
        for (place, field) in &self.keys {
            let problem = || Error::reject(Code::BAD_KEY, format!("the key `{}` is null", field.name()));
            refuse_nulls(&written.columns[*place], problem, &mut refuse);
        }
        if let Some((place, field)) = &self.version {
            let problem =
                || Error::reject(Code::BAD_VALUE, format!("the version `{}` is null", field.name()));
            refuse_nulls(&written.columns[*place], problem, &mut refuse);
        }
        let mut deletes = vec![false; whole.rows()];
        if let Some(test) = &self.deletes {
            let tested = test.apply(whole, |row, error| refuse(row, error.context("`delete_where`")));
            deletes = tested.map_err(crate::Error::run)?;
        }
        // An error without a code is no fault of its row.
        match refusals.iter().flatten().find(|error| error.code().is_none()) {
            Some(failure) => Err(crate::Error::run(failure)),
            None => Ok(Screened { written, deletes, unchanged, refusals }),
        }
    }
}

fn refuse_unchanged(rows: &[Unchanged], refuse: &mut impl FnMut(usize, Error)) {
    for (row, unchanged) in rows.iter().enumerate() {
        if let Some(name) = unchanged.columns.first() {
            let problem =
                format!("`{name}` can't stay unchanged, since a record replaces the rows of its children");
            refuse(row, Error::reject(Code::BAD_VALUE, problem));
        }
    }
}

fn refuse_nulls(column: &Array, problem: impl Fn() -> Error, refuse: &mut impl FnMut(usize, Error)) {
    for row in 0..column.0.rows {
        if column.get(row).is_null() {
            refuse(row, problem());
        }
    }
}

impl Screened {
    /// These rows, as the table's sink takes them.
    pub fn take(&self, rows: &[u32], record_of: impl Fn(usize) -> u64) -> Batch {
        let mut batch = self.written.take(rows);
        let rows = rows.iter().map(|&row| row as usize);
        let records =
            Array::from_values(Type::Integer, rows.clone().map(|row| Value::Integer(record_of(row) as i64)));
        let deletes =
            Array::from_values(Type::Boolean, rows.clone().map(|row| Value::Boolean(self.deletes[row])));
        batch.columns.splice(..0, [records, deletes, self.unchanged_of(rows)]);
        batch
    }

    fn unchanged_of(&self, rows: impl ExactSizeIterator<Item = usize>) -> Array {
        if self.unchanged.is_empty() {
            return Array::nulls(Type::Json, rows.len());
        }
        let mut builder = Builder::new(Type::Json);
        for found in rows.map(|row| &self.unchanged[row]) {
            if found.is_empty() {
                builder.push(Value::Null);
            } else {
                builder.push(Value::Json(JsonText::trusted(&serde_json::json!(found).to_string())));
            }
        }
        builder.finish()
    }
}
