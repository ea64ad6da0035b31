//! How the columns of a table that stays follow the rows that come: new ones, wider types, and those that vanish.

use jsonmill_sdk::{Digits, Field, Type, TypeName, did_you_mean};

use super::{Prepared, place_in, type_name};
use crate::arrow::Storage;
use crate::load::IfExists;
use crate::load::database::{Column, SqlSession, Stored, plain_column};
use crate::load::ledger::{ListedColumn, ListedTable};
use crate::output::Writing;
use crate::output::table::Profile;
use crate::{Error, Result};

impl Prepared<'_> {
    /// Adds the columns that the table lacks, and lists each that is written.
    pub(super) fn add_columns(
        &mut self,
        stored: &Stored,
        listed: &mut ListedTable,
        session: &mut SqlSession,
    ) -> Result<()> {
        let lacking =
            Vec::from_iter((0..self.columns.len()).filter(|&column| stored.found[column].is_none()));
        for &column in &lacking {
            let name = self.columns[column].0.name();
            if self.target.if_exists == IfExists::Merge && self.is_key(column) {
                return Err(Error::run(format!(
                    "the table has no column named `{name}`, so its rows can't be found by that key"
                )));
            } else if !self.target.adds_columns {
                let near = did_you_mean(name, &stored.all_names);
                return Err(Error::run(format!(
                    "the table has no column named `{name}`{near}\n  to have it added, set `new_columns = \"add\"`"
                )));
            }
            let definition = self.definition(session, column, false);
            session.execute(&format!("ALTER TABLE {} ADD COLUMN {definition}", self.sql), &[])?;
            self.outcome.changes.columns_added.push(name.to_owned());
        }
        if lacking.is_empty() {
            self.stored = stored.found.iter().flatten().cloned().collect();
        } else {
            self.find_columns(session)?;
        }

        for (column, (field, _)) in self.columns.iter().enumerate() {
            let at = place_in(listed, field.name(), session).unwrap_or(listed.columns.len());
            if at == listed.columns.len() {
                listed
                    .columns
                    .push(ListedColumn { name: field.name().to_owned(), ..ListedColumn::default() });
            }
            let own = &mut listed.columns[at];
            if lacking.contains(&column) {
                *own = self.listed_column(column);
            } else if own.declared.as_ref().is_some_and(|declared| *declared != self.stored[column].declared)
            {
                // A person has given it another type, so it is theirs now.
                own.type_name = None;
                own.declared = None;
            }
        }
        Ok(())
    }

    pub(super) fn grow_types(
        &mut self,
        listed: &mut ListedTable,
        session: &mut SqlSession,
        writing: &Writing,
    ) -> Result<()> {
        let retypes = self.target.revision.as_ref().is_some_and(|revision| revision.retypes);
        for column in 0..self.columns.len() {
            let Some(at) = place_in(listed, self.columns[column].0.name(), session) else { continue };
            let own = &mut listed.columns[at];
            let Some(mut stored) = own.column_type() else { continue };
            let declared = self.columns[column].0.declared_type();

            let mut next = None;
            if listed.is_made && retypes && declared.is_some() {
                next = Some(self.columns[column].clone()).filter(|wanted| type_name(wanted) != stored);
            } else if listed.is_made && self.target.adds_columns {
                next = self.wider(column, stored, own.is_untyped, session)?;
            }
            if let Some(next) = next {
                self.convert(column, stored, &next, session, writing)?;
                self.find_columns(session)?;
                stored = type_name(&next);
                own.set_type(stored);
                own.is_untyped = next.0.declared_type().is_none();
                own.declared = Some(self.stored[column].declared.clone());
                own.has_fixed_spelling = None;
            }

            // A column that has been widened still takes the narrower type.
            if declared == Some(Type::Date) && stored.column_type == Type::Timestamp {
                self.columns[column] = plain_column(self.columns[column].0.name(), Type::Timestamp);
                self.rows.dates.push(column);
            }
        }
        Ok(())
    }

    /// The column that holds both the stored values and those that come, if the stored one doesn't.
    fn wider(
        &self,
        column: usize,
        stored: TypeName,
        is_untyped: bool,
        session: &mut SqlSession,
    ) -> Result<Option<Column>> {
        let (field, storage) = &self.columns[column];
        if let Some(declared) = field.declared_type() {
            let wider = wider_declared(stored, declared, field.digits());
            return Ok(wider.map(|to| plain_column(field.name(), to)));
        }
        let profile: Profile = self.profiles[column];
        let untyped = |to| Some((Field::new(field.name(), None), Storage::As(to)));
        if profile.fits(stored.column_type) {
            return Ok(None);
        }
        if matches!(stored.column_type, Type::Integer | Type::Number) && profile.fits(Type::BigNumber) {
            return Ok(untyped(Type::BigNumber));
        }
        if !is_untyped {
            return Ok(None);
        }
        let name = session.identifier(&self.stored[column].name);
        let any_value = format!("SELECT 1 FROM {} WHERE {name} IS NOT NULL LIMIT 1", self.sql);
        if session.count(&any_value)? == 0 {
            // Its type was a guess, made when it had only nulls.
            Ok(Some((field.clone(), *storage)))
        } else if self.finds_rows(column) {
            // As JSON, `1` and `"1"` would become two keys.
            Ok(None)
        } else {
            Ok(untyped(Type::Json))
        }
    }

    /// Notes which of the columns this job's data has decided.
    pub(super) fn list_writer(&self, listed: &mut ListedTable, session: &SqlSession) {
        let Some(writer) = self.target.writer(&self.load.place) else { return };
        let first_open = self.columns.len() - self.load.table.open_columns();
        for (field, _) in &self.columns[first_open..] {
            if let Some(at) = place_in(listed, field.name(), session)
                && !listed.columns[at].writers.contains(&writer)
            {
                listed.columns[at].writers.push(writer.clone());
            }
        }
    }

    /// An open port has a column only if some row of the run has it. What becomes of a stored value must not depend
    /// on the other rows, so the columns that this job has written before are written too, as nulls.
    pub(super) fn add_vanished_columns(
        &mut self,
        listed: &ListedTable,
        session: &mut SqlSession,
    ) -> Result<()> {
        let Some(writer) = self.target.writer(&self.load.place) else { return Ok(()) };
        let mut skipped = std::collections::HashSet::new();
        skipped.extend(self.names().into_iter().map(|name| session.folded(name)));
        skipped.extend(self.target.dropped_columns.iter().map(|name| session.folded(name)));
        let mut vanished = Vec::new();
        for column in &listed.columns {
            if column.writers.contains(&writer) && !skipped.contains(&session.folded(&column.name)) {
                vanished.push(column.name.as_str());
            }
        }
        if vanished.is_empty() {
            return Ok(());
        }
        let found =
            session.columns(&self.target.table, &vanished)?.map(|stored| stored.found).unwrap_or_default();
        for (name, stored) in vanished.into_iter().zip(found) {
            // A person may have dropped it.
            let Some(stored) = stored else { continue };
            self.columns.push(plain_column(name, Type::String));
            self.stored.push(stored);
            self.rows.nulls += 1;
        }
        Ok(())
    }
}

/// The type that a column needs for values of a declared type, if that is wider than the one that it has.
fn wider_declared(stored: TypeName, declared: Type, digits: Option<Digits>) -> Option<Type> {
    let is_number = matches!(declared, Type::Integer | Type::Number | Type::BigNumber);
    let holds = |stored: Digits, given: Digits| {
        stored.scale >= given.scale && stored.precision - stored.scale >= given.precision - given.scale
    };
    match (stored.column_type, stored.digits) {
        (Type::Date, _) if declared == Type::Timestamp => Some(Type::Timestamp),
        (Type::Integer, _) if is_number && declared != Type::Integer => Some(Type::BigNumber),
        (Type::Number, _) if declared == Type::BigNumber => Some(Type::BigNumber),
        (Type::BigNumber, Some(own))
            if declared == Type::BigNumber && !digits.is_some_and(|given| holds(own, given)) =>
        {
            Some(Type::BigNumber)
        }
        _ => None,
    }
}
