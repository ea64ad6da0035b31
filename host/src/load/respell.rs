//! Puts other texts in place of stored ones, with one statement however many there are.

use jsonmill_sdk::spill::Sorter;
use jsonmill_sdk::{Settings, Type, Value};

use super::database::{Insertion, LoadColumn, SqlSession, StoredColumn};
use super::sorting::{drain, new_sorter};
use crate::{Error, Result};

const RESPELLED: &str = "_jsonmill_respelled";
const OLD: &str = "_jsonmill_old";
const NEW: &str = "_jsonmill_new";

/// Gives the text that should stand in place of a stored one, or `None` to leave it.
pub type Respelling<'r> = &'r dyn Fn(&str) -> Result<Option<String>>;

/// Pairs of an old text and a new one. They are gathered during a query, while the session can take no rows.
pub struct Replacements(Sorter);

impl Replacements {
    pub fn new(settings: &Settings) -> Replacements {
        Replacements(new_sorter(settings))
    }

    pub fn add(&mut self, old: &str, new: &str) -> Result<()> {
        self.0.push(old.as_bytes(), new.as_bytes()).map_err(Error::run)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Makes them in a column of a table, both as SQL, and gives how many rows that has changed. With `only_named`, only
    /// the rows that have this text in their column `name` count.
    pub fn apply(
        mut self,
        table: &str,
        column: &str,
        only_named: Option<&str>,
        session: &mut SqlSession,
    ) -> Result<u64> {
        session.execute(&format!("CREATE TEMPORARY TABLE {RESPELLED} ({OLD} text, {NEW} text)"), &[])?;
        let insertion = Insertion {
            table: RESPELLED,
            columns: &[OLD, NEW].map(|name| LoadColumn::plain(name, Type::String)),
            targets: &[OLD, NEW]
                .map(|name| StoredColumn { name: name.to_owned(), declared: "text".to_owned() }),
            key: &[],
            has_spelled_timestamps: false,
        };
        session.insert(&insertion, &mut |take| {
            drain(&mut self.0, |old, new| {
                let old = String::from_utf8_lossy(old);
                let new = String::from_utf8_lossy(new);
                take(&[Value::String(&old), Value::String(&new)])
            })
        })?;
        let mut update =
            format!("UPDATE {table} SET {column} = {NEW} FROM {RESPELLED} WHERE {column} = {OLD}");
        if only_named.is_some() {
            update += " AND name = $1";
        }
        let rows = session.execute(&update, only_named.as_slice())?;
        session.execute(&format!("DROP TABLE {RESPELLED}"), &[])?;
        Ok(rows)
    }
}
