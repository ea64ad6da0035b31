//! Changes the values that a column holds: to another type, or to another spelling of the same times.

use jsonmill_sdk::{Conversion, Type, TypeName, Value};

use super::super::merge::respell_deleted_keys;
use super::super::new_sorter;
use super::super::respell::{Respelling, replace_texts};
use super::{Prepared, place_in, type_name};
use crate::load::IfExists;
use crate::load::database::{Column, SqlSession, TypeChange, plain_column, stored_type};
use crate::load::ledger::{ListedTable, spelled};
use crate::output::{Writing, write_six_places};
use crate::{Error, Result};
use jsonmill_sdk::connector::{Reactions, StoredConversion};

impl Prepared<'_> {
    /// Gives a column another type, if each of its values converts exactly.
    pub(super) fn convert(
        &mut self,
        column: usize,
        from: TypeName,
        to: &Column,
        session: &mut SqlSession,
        writing: &Writing,
    ) -> Result<()> {
        let change = format!("{} ({} to {})", to.0.name(), spelled(from), spelled(type_name(to)));
        session.react_with(Reactions::Nothing)?;
        if let Err(error) = self.convert_values(column, from.column_type, to, session, writing) {
            return Err(Error { message: format!("can't retype the column {change}: {error}"), ..error });
        }
        self.outcome.changes.columns_retyped.push(change);
        session.react_with(Reactions::Triggers)
    }

    fn convert_values(
        &mut self,
        column: usize,
        mut from: Type,
        to: &Column,
        session: &mut SqlSession,
        writing: &Writing,
    ) -> Result<()> {
        let name = to.0.name();
        let wanted = type_name(to);
        let is_time = |column_type| matches!(column_type, Type::Date | Type::Timestamp);
        let mut conversion = Conversion::declared(Some(wanted), None, None).map_err(Error::run)?;
        if is_time(wanted.column_type) && !is_time(from) {
            // Only the field's own format can read these values, so they are spelled anew while they are text.
            if let Some(declared) =
                self.target.correction().and_then(|correction| correction.conversions.get(name))
            {
                conversion = declared.clone();
            }
            if from != Type::String {
                self.retype(column, from, &plain_column(name, Type::String), session)?;
                self.find_columns(session)?;
                from = Type::String;
            }
        }
        let new_text = |text: &str| {
            let mut stored_conversion = StoredConversion::new(from, conversion.clone());
            let value = stored_conversion.apply(text).map_err(Error::run)?;
            Ok(value.text().map(String::from).filter(|new| new != text))
        };

        let always_converts = match wanted.column_type {
            Type::String | Type::Json => true,
            Type::BigNumber => {
                wanted.digits.is_none() && matches!(from, Type::Integer | Type::Number | Type::BigNumber)
            }
            Type::Timestamp => from == Type::Date,
            _ => false,
        };
        if from == Type::String && is_time(wanted.column_type) {
            self.respell(column, &new_text, session, writing)?;
        } else if !always_converts {
            self.each_distinct(column, session, writing, &mut |text| new_text(text).map(drop))?;
        }
        if from == Type::Date && wanted.column_type == Type::Timestamp {
            if session.spells_timestamps() {
                self.check_no_one_refers_to(column, session)?;
            }
            self.respell_deleted(column, &new_text, session, writing)?;
        }
        self.retype(column, from, to, session)
    }

    fn retype(&self, column: usize, from: Type, to: &Column, session: &mut SqlSession) -> Result<()> {
        let change = TypeChange { stored: &self.stored[column], from, to, is_key: self.is_key(column) };
        session.retype(&self.target.table, &change)
    }

    /// The columns of timestamps by which a merge finds rows, where the database compares them as text.
    pub(super) fn spelled_keys(&self, session: &SqlSession) -> Vec<usize> {
        if self.target.if_exists != IfExists::Merge || !session.spells_timestamps() {
            return Vec::new();
        }
        let is_spelled = |&column: &usize| {
            self.finds_rows(column) && stored_type(&self.columns[column]) == Type::Timestamp
        };
        (0..self.columns.len()).filter(is_spelled).collect()
    }

    /// Two spellings of one instant are one key, so the stored keys get the spelling of those that come. The ledger
    /// remembers it, and the table is read for this only once.
    pub(super) fn unify_spelling(
        &mut self,
        listed: &mut ListedTable,
        session: &mut SqlSession,
        writing: &Writing,
    ) -> Result<()> {
        let is_fixed = self.target.fixes_timestamps;
        let new_text = |text: &str| {
            let mut scratch = String::new();
            let Ok(Value::Timestamp(micros)) = Conversion::from(Type::Timestamp).apply(text, &mut scratch)
            else {
                return Ok(None);
            };
            let mut new = String::new();
            if is_fixed {
                write_six_places(micros, &mut new);
            } else {
                Value::Timestamp(micros).write_text(&mut new);
            }
            Ok(Some(new).filter(|new| new != text))
        };
        for column in self.spelled_keys(session) {
            let name = self.columns[column].0.name().to_owned();
            let Some(at) = place_in(listed, &name, session) else { continue };
            if listed.columns[at].has_fixed_spelling == Some(is_fixed) {
                continue;
            }
            session.react_with(Reactions::Nothing)?;
            let rows = self.respell(column, &new_text, session, writing).map_err(|error| Error {
                message: format!("can't give the stored times of the key `{name}` one spelling: {error}"),
                ..error
            })?;
            session.react_with(Reactions::Triggers)?;
            listed.columns[at].has_fixed_spelling = Some(is_fixed);
            if rows > 0 {
                let rows = crate::report::rows(rows);
                self.outcome
                    .notes
                    .push(format!("in {rows}, the key `{name}` is now spelled as this load spells times"));
            }
        }
        Ok(())
    }

    fn each_distinct(
        &self,
        column: usize,
        session: &mut SqlSession,
        writing: &Writing,
        each: &mut dyn FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let name = session.identifier(&self.stored[column].name);
        let query = format!("SELECT DISTINCT {name} FROM {} WHERE {name} IS NOT NULL", self.sql);
        session.query(&query, &[], &mut |row| {
            writing.control.check()?;
            each(row[0].unwrap_or_default())
        })
    }

    /// Puts other texts into a column of text, and gives how many rows that has changed.
    fn respell(
        &self,
        column: usize,
        new_text: Respelling,
        session: &mut SqlSession,
        writing: &Writing,
    ) -> Result<u64> {
        self.respell_deleted(column, new_text, session, writing)?;
        let mut pairs = new_sorter(writing);
        self.each_distinct(column, session, writing, &mut |old| match new_text(old)? {
            Some(new) => pairs.push(old.as_bytes(), new.as_bytes()).map_err(Error::run),
            None => Ok(()),
        })?;
        if pairs.is_empty() {
            return Ok(0);
        }
        self.check_no_one_refers_to(column, session)?;
        replace_texts(pairs, &self.sql, &session.identifier(&self.stored[column].name), &[], session)
    }

    fn respell_deleted(
        &self,
        column: usize,
        new_text: Respelling,
        session: &mut SqlSession,
        writing: &Writing,
    ) -> Result<()> {
        let name = self.columns[column].0.name();
        match self.target.key.iter().position(|key| key == name) {
            Some(part) if self.target.link.is_none() => {
                respell_deleted_keys(&self.target.table, part, new_text, session, writing)
            }
            _ => Ok(()),
        }
    }

    /// Another table's rows would be left with keys that no row has any more.
    fn check_no_one_refers_to(&self, column: usize, session: &SqlSession) -> Result<()> {
        let is_foreign =
            |name: &&String| !self.target.siblings.iter().any(|own| session.is_same_name(own, name));
        match self.facts.referrers.iter().find(is_foreign) {
            Some(referrer) if self.is_key(column) => Err(Error::run(format!(
                "the table `{referrer}` refers to these keys, and would lose its link to them"
            ))),
            _ => Ok(()),
        }
    }
}
