//! Changes the values that a column holds: to another type, or to another spelling of the same times.

use jsonmill_sdk::connector::{Reactions, StoredConversion};
use jsonmill_sdk::{Conversion, Type, TypeName, Value};

use super::columns::find_columns;
use crate::job::load_options::IfExists;
use crate::load::database::{LoadColumn, TableSession, TypeChange, spelled};
use crate::load::deleted::respell_deleted_keys;
use crate::load::ledger::ListedTable;
use crate::load::prepared::PreparedTable;
use crate::load::respell::{Replacements, Respelling};
use crate::output::{Writing, write_six_places};
use crate::{Error, Result};

/// Gives a column another type, if each of its values converts exactly.
pub fn convert(
    table: &mut PreparedTable,
    column: usize,
    from: TypeName,
    to: &LoadColumn,
    session: &mut TableSession,
    writing: &Writing,
) -> Result<()> {
    let change = format!("{} ({} to {})", to.name(), spelled(from), spelled(to.type_name()));
    session.react_with(Reactions::Nothing)?;
    let converted = StoredValues { table, column, session, writing }.convert(from.column_type, to);
    converted
        .map_err(|error| Error { message: format!("can't retype the column {change}: {error}"), ..error })?;
    table.outcome.changes.columns_retyped.push(change);
    session.react_with(Reactions::Triggers)
}

/// The columns of timestamps by which a merge finds rows, where the database compares them as text.
pub fn spelled_keys(table: &PreparedTable, session: &TableSession) -> Vec<usize> {
    if table.target.if_exists != IfExists::Merge || !session.spells_timestamps() {
        return Vec::new();
    }
    let is_spelled =
        |&at: &usize| table.finds_rows(at) && table.columns()[at].stored_type() == Type::Timestamp;
    (0..table.columns().len()).filter(is_spelled).collect()
}

/// Two spellings of one instant are one key, so the stored keys get the spelling of those that come. The ledger
/// remembers it, and the table is read for this only once.
pub fn unify_spelling(
    table: &mut PreparedTable,
    listed: &mut ListedTable,
    session: &mut TableSession,
    writing: &Writing,
) -> Result<()> {
    let is_fixed = table.target.fixes_timestamps;
    for column in spelled_keys(table, session) {
        let name = table.columns()[column].name().to_owned();
        let Some(own) = listed.column_mut(&name, session.naming()) else { continue };
        if own.has_fixed_spelling == Some(is_fixed) {
            continue;
        }
        session.react_with(Reactions::Nothing)?;
        let respelled = StoredValues { table, column, session, writing }
            .respell(&|text| Ok(other_spelling(text, is_fixed)));
        let rows = respelled.map_err(|error| Error {
            message: format!("can't give the stored times of the key `{name}` one spelling: {error}"),
            ..error
        })?;
        session.react_with(Reactions::Triggers)?;
        own.has_fixed_spelling = Some(is_fixed);
        if rows > 0 {
            let rows = crate::report::rows(rows);
            table
                .outcome
                .notes
                .push(format!("in {rows}, the key `{name}` is now spelled as this load spells times"));
        }
    }
    Ok(())
}

/// `None` if the text is no timestamp, or is spelled so already.
fn other_spelling(text: &str, is_fixed: bool) -> Option<String> {
    let mut scratch = String::new();
    let Ok(Value::Timestamp(micros)) = Conversion::from(Type::Timestamp).apply(text, &mut scratch) else {
        return None;
    };
    let mut new = String::new();
    if is_fixed {
        write_six_places(micros, &mut new);
    } else {
        Value::Timestamp(micros).write_text(&mut new);
    }
    if new == text { None } else { Some(new) }
}

fn is_time(column_type: Type) -> bool {
    matches!(column_type, Type::Date | Type::Timestamp)
}

/// Whether no value needs a look.
fn always_converts(from: Type, to: TypeName) -> bool {
    match to.column_type {
        Type::String | Type::Json => true,
        Type::BigNumber => {
            to.digits.is_none() && matches!(from, Type::Integer | Type::Number | Type::BigNumber)
        }
        Type::Timestamp => from == Type::Date,
        _ => false,
    }
}

/// The values of one column in the database.
struct StoredValues<'v, 'l> {
    table: &'v mut PreparedTable<'l>,
    column: usize,
    session: &'v mut TableSession,
    writing: &'v Writing,
}

impl StoredValues<'_, '_> {
    fn convert(&mut self, mut from: Type, to: &LoadColumn) -> Result<()> {
        let wanted = to.type_name();
        let mut conversion = Conversion::declared(Some(wanted), None, None).map_err(Error::run)?;
        if is_time(wanted.column_type) && !is_time(from) {
            // Only the field's own format can read these values, so they are spelled anew while they are text.
            if let Some(correction) = self.table.target.correction()
                && let Some(declared) = correction.conversions.get(to.name())
            {
                conversion = declared.clone();
            }
            if from != Type::String {
                self.retype(from, &LoadColumn::plain(to.name(), Type::String))?;
                find_columns(self.table, self.session)?;
                from = Type::String;
            }
        }
        let new_text = |text: &str| {
            let mut stored_conversion = StoredConversion::new(from, conversion.clone());
            let new = stored_conversion.apply(text).map_err(Error::run)?.text();
            Ok(new.filter(|new| new != text).map(String::from))
        };

        if from == Type::String && is_time(wanted.column_type) {
            match self.session {
                TableSession::Sql(_) => _ = self.respell(&new_text)?,
                TableSession::Lake(_) => self.check_needs_no_format(wanted.column_type, &new_text)?,
            }
        } else if !always_converts(from, wanted) {
            self.each_value(&mut |text| new_text(text).map(drop))?;
        }
        if from == Type::Date && wanted.column_type == Type::Timestamp {
            if self.session.spells_timestamps() {
                self.check_no_one_refers_to_them()?;
            }
            self.respell_deleted(&new_text)?;
        }
        self.retype(from, to)
    }

    fn retype(&mut self, from: Type, to: &LoadColumn) -> Result<()> {
        let table = &*self.table;
        let change =
            TypeChange { stored: &table.stored[self.column], from, to, is_key: table.is_key(self.column) };
        self.session.retype(&table.target.table, &change)
    }

    fn each_value(&mut self, each: &mut dyn FnMut(&str) -> Result<()>) -> Result<()> {
        self.session.each_value(&self.table.target.table, &self.table.stored[self.column].name, &mut |text| {
            self.writing.control.check()?;
            each(text)
        })
    }

    /// A lake's plugin converts the texts itself, and knows nothing of a field's format or zone.
    fn check_needs_no_format(&mut self, to: Type, new_text: Respelling) -> Result<()> {
        let mut plain_conversion = StoredConversion::new(Type::String, to);
        self.each_value(&mut |old| {
            let wanted = new_text(old)?.unwrap_or_else(|| old.to_owned());
            let plain = plain_conversion.apply(old).ok().and_then(|value| value.text());
            if plain.as_deref() == Some(&wanted) {
                return Ok(());
            }
            Err(Error::run(format!(
                "a lake converts only times in ISO 8601, and the stored value {} needs the field's format or zone",
                jsonmill_sdk::Error::excerpt(old)
            )))
        })
    }

    /// Puts other texts into a column of text, and gives how many rows that has changed.
    fn respell(&mut self, new_text: Respelling) -> Result<u64> {
        self.respell_deleted(new_text)?;
        let mut replacements = Replacements::new(&self.writing.settings);
        self.each_value(&mut |old| match new_text(old)? {
            Some(new) => replacements.add(old, &new),
            None => Ok(()),
        })?;
        if replacements.is_empty() {
            return Ok(0);
        }
        self.check_no_one_refers_to_them()?;
        let TableSession::Sql(sql) = self.session else {
            return Err(Error::run("internal error: a lake keeps no times as text"));
        };
        let column = sql.identifier(&self.table.stored[self.column].name);
        replacements.apply(&self.table.sql, &column, None, sql)
    }

    /// Only the keys of records are kept when they are deleted.
    fn respell_deleted(&mut self, new_text: Respelling) -> Result<()> {
        let target = self.table.target;
        let name = self.table.columns()[self.column].name();
        // A lake spells a deleted date as the timestamp that it may become.
        let TableSession::Sql(sql) = self.session else { return Ok(()) };
        match target.key.iter().position(|key| key == name) {
            Some(part) if target.link.is_none() => {
                respell_deleted_keys(&target.table, part, new_text, sql, &self.writing.settings)
            }
            _ => Ok(()),
        }
    }

    /// Another table's rows would be left with keys that no row has any more.
    fn check_no_one_refers_to_them(&self) -> Result<()> {
        if !self.table.is_key(self.column) {
            return Ok(());
        }
        for referrer in &self.table.facts.referrers {
            if !self.session.is_among(referrer, &self.table.target.siblings) {
                return Err(Error::run(format!(
                    "the table `{referrer}` refers to these keys, and would lose its link to them"
                )));
            }
        }
        Ok(())
    }
}
