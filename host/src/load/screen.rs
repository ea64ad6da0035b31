//! Finds the rows that a merge can't take, and those that delete.

use jsonmill_sdk::batch::{Array, Batch, Builder};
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
        let mut refuse = |row: usize, error| _ = refusals[row].get_or_insert(error);
        written.columns = written.columns.into_iter().map(|column| check(column, &mut refuse)).collect();
        let mut unchanged = Vec::new();
        if let Some(placeholder) = &self.placeholder {
            unchanged = placeholder.take_out(whole, &mut written)?;
        }
        for (row, found) in unchanged.iter().enumerate() {
            if self.is_child
                && let Some(name) = found.columns.first()
            {
                let problem = format!(
                    "`{name}` can't stay unchanged, since a record replaces the rows of its children"
                );
                refuse(row, Error::reject(Code::BAD_VALUE, problem));
            }
        }
        let keys = self.keys.iter().map(|key| (key, Code::BAD_KEY, "key"));
        for ((place, field), code, role) in
            keys.chain(self.version.iter().map(|version| (version, Code::BAD_VALUE, "version")))
        {
            for row in
                (0..whole.rows()).filter(|&row| matches!(written.columns[*place].get(row), Value::Null))
            {
                refuse(row, Error::reject(code.clone(), format!("the {role} `{}` is null", field.name())));
            }
        }
        let deletes = match &self.deletes {
            Some(test) => test
                .apply(whole, |row, error| refuse(row, error.context("`delete_where`")))
                .map_err(crate::Error::run)?,
            None => vec![false; whole.rows()],
        };
        match refusals.iter().flatten().find(|error| error.code().is_none()) {
            Some(failure) => Err(crate::Error::run(failure)),
            None => Ok(Screened { written, deletes, unchanged, refusals }),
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
