//! A table's key in SQL, compared as the table compares it.

use jsonmill_json::Kind;
use jsonmill_json::text::quote;
use jsonmill_sdk::{Type, Value};

use super::super::shape::Prepared;
use crate::load::database::{SqlSession, stored_type};

pub struct Key {
    /// Each column's name, and its `COLLATE` clause or nothing.
    columns: Vec<(String, String)>,
}

fn collation<'t>(table: &'t Prepared, name: &str, session: &SqlSession) -> Option<&'t String> {
    let mut collations = table.facts.collations.iter();
    collations.find(|(column, _)| session.is_same_name(column, name)).map(|(_, collation)| collation)
}

impl Key {
    pub fn of(table: &Prepared, session: &SqlSession) -> Key {
        Key::like(&table.target.key, Some((table, &table.target.key)), session)
    }

    /// These columns, each compared as its counterpart in a table is.
    pub fn like(names: &[String], model: Option<(&Prepared, &[String])>, session: &SqlSession) -> Key {
        let mut columns = Vec::new();
        for (at, name) in names.iter().enumerate() {
            let collation = model.and_then(|(table, names)| collation(table, names.get(at)?, session));
            let clause = collation.map(|collation| format!(" COLLATE {collation}")).unwrap_or_default();
            columns.push((session.identifier(name), clause));
        }
        Key { columns }
    }

    /// Whether the table may find keys equal that differ as they come, such as `1` and `"1"`, or two spellings of a UUID.
    pub fn is_loose(table: &Prepared, session: &SqlSession) -> bool {
        table.places_of(&table.target.key).into_iter().any(|at| {
            let column = &table.columns[at];
            let stored = &table.stored[at].declared;
            let has_our_type = [true, false]
                .iter()
                .any(|&is_key| session.declared(column, is_key).eq_ignore_ascii_case(stored));
            !has_our_type
                || stored_type(column) == Type::Json
                || collation(table, column.0.name(), session).is_some()
        })
    }

    fn spelled(&self, spell: impl Fn(&str, &str) -> String, joint: &str) -> String {
        Vec::from_iter(self.columns.iter().map(|(name, collation)| spell(name, collation))).join(joint)
    }

    /// For `PARTITION BY`, or to stand before `IN`.
    pub fn compared(&self) -> String {
        self.spelled(|name, collation| format!("{name}{collation}"), ", ")
    }

    pub fn joins(&self, left: &str, right: &str) -> String {
        self.spelled(|name, collation| format!("{left}.{name}{collation} = {right}.{name}"), " AND ")
    }

    /// After a left join on the key: it has found no row.
    pub fn is_missing(&self, table: &str) -> String {
        format!("{table}.{} IS NULL", self.columns[0].0)
    }

    /// `filter` is a `WHERE` clause on the stage, or nothing.
    pub fn is_in(&self, stage: &str, filter: &str) -> String {
        let names = self.spelled(|name, _| name.to_owned(), ", ");
        format!("({}) IN (SELECT {names} FROM {stage} {filter})", self.compared())
    }

    /// The stage needs an index. PostgreSQL would take quadratic time over `NOT IN`.
    pub fn is_not_in(&self, table: &str, stage: &str) -> String {
        format!("NOT EXISTS (SELECT 1 FROM {stage} WHERE {})", self.joins(table, stage))
    }
}

/// The same text for all spellings of a key, as `_jsonmill_deleted` keeps it.
pub fn key_text<'a>(values: impl Iterator<Item = Value<'a>>) -> String {
    let text = |value: Value| {
        let is_number = matches!(value, Value::BigNumber(_))
            || matches!(value, Value::Json(json) if json.kind() == Kind::Number);
        let plain = match value.to_i64() {
            Some(whole) if is_number => Value::Integer(whole),
            _ => value,
        };
        quote(&plain.text().unwrap_or_default())
    };
    format!("[{}]", Vec::from_iter(values.map(text)).join(","))
}
