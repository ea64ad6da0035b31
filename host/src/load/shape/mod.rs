//! Gets each table into the shape that its rows need, and keeps the ledger in step.

mod correction;
mod descendants;
mod growth;
mod ownership;
mod retyping;

pub use descendants::settle_descendants;
use jsonmill_sdk::connector::TableFacts;
use jsonmill_sdk::{Type, TypeName};

use super::rows::SpooledRows;
use super::target::Target;
use super::{Load, Outcome, merge};
use crate::load::IfExists;
use crate::load::database::{Column, Insertion, RowGiver, SqlSession, Stored, StoredColumn, stored_type};
use crate::load::ledger::{self, Filling, Ledger, ListedColumn, ListedTable};
use crate::output::Writing;
use crate::output::table::Profile;
use crate::{Error, Result};

/// A table that is ready for its rows.
pub struct Prepared<'l> {
    /// The place of its load among those of the commit.
    pub number: usize,
    pub load: &'l Load,
    pub target: &'l Target,
    /// Its name as SQL.
    pub sql: String,
    /// The columns that are written.
    pub columns: Vec<Column>,
    /// For each of those, what its values have been.
    profiles: Vec<Profile>,
    /// For each of those, where it goes.
    pub stored: Vec<StoredColumn>,
    pub facts: TableFacts,
    /// jsonmill has made it, in this run or an earlier one.
    pub is_made: bool,
    /// This transaction has made it, so it is empty.
    pub is_new: bool,
    /// An earlier release has made it, as far as anyone can tell.
    was_unlisted: bool,
    /// It stays, and `tabulate` gives it its first definition.
    is_newly_defined: bool,
    /// The columns that it has and this load doesn't write.
    pub other_columns: Vec<String>,
    pub rows: SpooledRows<'l>,
    pub outcome: Outcome,
}

/// A table that exists.
struct Existing {
    name: String,
    stored: Stored,
    facts: TableFacts,
    listed: Option<ListedTable>,
}

impl Existing {
    fn find(
        name: &str,
        columns: &[&str],
        ledger: &Ledger,
        session: &mut SqlSession,
    ) -> Result<Option<Existing>> {
        let Some(stored) = session.columns(name, columns)? else { return Ok(None) };
        let listed = ledger.confirmed(session, name, &stored).cloned();
        Ok(Some(Existing { name: name.to_owned(), facts: session.inspect(name)?, stored, listed }))
    }
}

/// `earlier` has the tables of its family that are ready, its parent among them.
pub fn prepare<'l>(
    number: usize,
    load: &'l Load,
    earlier: &[Prepared],
    ledger: &mut Ledger,
    session: &mut SqlSession,
    writing: &'l Writing,
) -> Result<Prepared<'l>> {
    let target = &*load.target;
    let mut table = Prepared {
        number,
        load,
        target,
        sql: session.table(&target.table),
        columns: load.table.columns[load.leading()..].to_vec(),
        profiles: load.table.profiles[load.leading()..].to_vec(),
        stored: Vec::new(),
        facts: TableFacts::default(),
        is_made: true,
        is_new: false,
        was_unlisted: false,
        is_newly_defined: false,
        other_columns: Vec::new(),
        rows: SpooledRows::new(load, writing),
        outcome: Outcome::default(),
    };
    table.type_links_as_parent(earlier);
    table.check_width(session)?;
    table.rename(ledger, session)?;

    let existing = Existing::find(&target.table, &table.names(), ledger, session)?;
    table.outcome.changes.table_added = existing.is_none();
    table.was_unlisted = existing.as_ref().is_some_and(|existing| existing.listed.is_none());
    if let Some(existing) = &existing {
        table.outcome.notes.extend(ownership::check(&table, existing, session)?);
    }
    let listed = match existing {
        Some(existing) if target.if_exists != IfExists::Replace => table.keep(existing, session, writing)?,
        existing => table.make_anew(existing, ledger, session)?,
    };
    ledger.put(session, listed);
    Ok(table)
}

impl Prepared<'_> {
    pub fn names(&self) -> Vec<&str> {
        self.columns.iter().map(|(field, _)| field.name()).collect()
    }

    /// Where the columns of these names are among those that are written.
    pub fn places_of(&self, names: &[String]) -> Vec<usize> {
        let place = |name: &String| self.columns.iter().position(|(field, _)| field.name() == name);
        names.iter().filter_map(place).collect()
    }

    fn is_key(&self, column: usize) -> bool {
        self.target.key.iter().any(|name| name == self.columns[column].0.name())
    }

    /// Whether rows are found by this column: it is in the key, or names the parent.
    fn finds_rows(&self, column: usize) -> bool {
        let mut links = self.target.link.iter().flat_map(|link| &link.own);
        self.is_key(column) || links.any(|name| name == self.columns[column].0.name())
    }

    /// The type of an untyped column goes by its values. A child may have none today, and must still join its parent.
    fn type_links_as_parent(&mut self, earlier: &[Prepared]) {
        let Some(link) = &self.target.link else { return };
        let Some(parent) = earlier.iter().find(|table| table.target.table == link.parent) else { return };
        for (own, above) in self.places_of(&link.own).into_iter().zip(parent.places_of(&link.parents)) {
            if self.columns[own].0.declared_type().is_none()
                && parent.columns[above].0.declared_type().is_none()
            {
                self.columns[own].1 = parent.columns[above].1;
                self.profiles[own] = parent.profiles[above];
            }
        }
    }

    /// A merge stages rows with some columns of its own. It must not work on the first day and fail on the second.
    fn check_width(&self, session: &SqlSession) -> Result<()> {
        let Some(mut most) = session.abilities().most_columns else { return Ok(()) };
        let mut what = "a table";
        if self.target.if_exists == IfExists::Merge {
            most = most.saturating_sub(merge::own_columns(self.target));
            what = "a merge";
        }
        if self.columns.len() > most {
            let count = self.columns.len();
            return Err(Error::run(format!(
                "it has {count} columns, and {what} in this database takes at most {most}"
            )));
        }
        Ok(())
    }

    fn definition(&self, session: &SqlSession, column: usize, is_key: bool) -> String {
        let mut parts = vec![session.identifier(self.columns[column].0.name())];
        parts.push(session.declared(&self.columns[column], is_key));
        if is_key {
            parts.push("NOT NULL".to_owned());
        }
        parts.retain(|part| !part.is_empty());
        parts.join(" ")
    }

    /// Reads where the columns go, after the table has changed.
    fn find_columns(&mut self, session: &mut SqlSession) -> Result<()> {
        let stored = session.columns(&self.target.table, &self.names())?;
        let found = stored.and_then(|stored| stored.found.into_iter().collect());
        self.stored = found.ok_or_else(|| Error::run("the table lacks a column that was just made"))?;
        Ok(())
    }

    /// The ledger's entry for a column that this load has made.
    fn listed_column(&self, column: usize) -> ListedColumn {
        let (field, _) = &self.columns[column];
        let mut listed = ListedColumn {
            name: field.name().to_owned(),
            is_untyped: field.declared_type().is_none(),
            declared: Some(self.stored[column].declared.clone()),
            ..ListedColumn::default()
        };
        listed.set_type(type_name(&self.columns[column]));
        listed
    }

    fn make_anew(
        &mut self,
        existing: Option<Existing>,
        ledger: &mut Ledger,
        session: &mut SqlSession,
    ) -> Result<ListedTable> {
        let target = self.target;
        if existing.is_some() {
            session.execute(&format!("DROP TABLE {}", self.sql), &[])?;
        }
        let mut defined = target.defined();
        if target.revision.is_none()
            && let Some(old) = ledger.get(session, &target.table).and_then(|old| old.defined.clone())
            && target.if_exists == IfExists::Replace
        {
            // A job that `tabulate` has printed makes the same table, which stays that command's to replace.
            let has_same_columns = existing.is_some_and(|existing| existing.stored.all_names == self.names());
            if has_same_columns {
                defined = Some(old);
            } else {
                ledger.undefine(&old)?;
            }
        }
        ledger.remove(session, &target.table)?;

        self.create(session)?;
        self.find_columns(session)?;
        self.facts = session.inspect(&target.table)?;
        self.is_new = true;
        self.outcome.changes.is_replaced = target.if_exists == IfExists::Replace;
        let mut listed = ListedTable {
            name: target.table.clone(),
            data_set: target.data_set.clone(),
            filling: filling_of(target.if_exists),
            is_made: true,
            key: target.key.clone(),
            link: target.link.clone(),
            columns: (0..self.columns.len()).map(|column| self.listed_column(column)).collect(),
            defined,
            born_with: self.facts.additions.clone(),
            unclaimed: Vec::new(),
        };
        self.list_writer(&mut listed, session);
        for column in self.spelled_keys(session) {
            listed.columns[column].has_fixed_spelling = Some(target.fixes_timestamps);
        }
        Ok(listed)
    }

    fn create(&self, session: &mut SqlSession) -> Result<()> {
        let target = self.target;
        let mut parts = Vec::new();
        for column in 0..self.columns.len() {
            parts.push(self.definition(session, column, self.is_key(column)));
        }
        if !target.key.is_empty() {
            parts.push(format!("PRIMARY KEY ({})", session.listed(&target.key)));
        }
        if let Some(link) = &target.link
            && target.links_to_key
            && session.abilities().declares_foreign_keys
        {
            let own = session.listed(&link.own);
            let parents = session.listed(&link.parents);
            parts.push(format!("FOREIGN KEY ({own}) REFERENCES {} ({parents})", session.table(&link.parent)));
        }
        session.execute(&format!("CREATE TABLE {} ({})", self.sql, parts.join(", ")), &[])?;
        if target.if_exists == IfExists::Replace { Ok(()) } else { self.index_link(session) }
    }

    /// Has a parent's rows be found without a look at all the others.
    fn index_link(&self, session: &mut SqlSession) -> Result<()> {
        if let Some(link) = &self.target.link
            && !self.target.key.starts_with(&link.own)
        {
            let index = session.identifier(&format!("_jsonmill_{}_parent", self.target.table));
            let own = session.listed(&link.own);
            session.execute(&format!("CREATE INDEX IF NOT EXISTS {index} ON {} ({own})", self.sql), &[])?;
        }
        Ok(())
    }

    /// Makes a table ready whose definition stays.
    fn keep(
        &mut self,
        existing: Existing,
        session: &mut SqlSession,
        writing: &Writing,
    ) -> Result<ListedTable> {
        let target = self.target;
        let Existing { stored, facts, listed, .. } = existing;
        self.facts = facts;
        let mut listed = listed.unwrap_or_else(|| self.list_for_first_time(&stored, session));
        self.is_made = listed.is_made;
        if listed.is_made && listed.filling == Filling::Replaced && target.if_exists == IfExists::Merge {
            self.index_link(session)?;
        }
        self.is_newly_defined = target.revision.is_some() && listed.defined.is_none();
        self.take_over(&mut listed, session);

        if target.if_exists == IfExists::Truncate {
            self.outcome.changes.deleted = session.execute(&format!("DELETE FROM {}", self.sql), &[])?;
            ledger::forget_deletions(session, &target.table)?;
        }
        self.add_columns(&stored, &mut listed, session)?;
        self.grow_types(&mut listed, session, writing)?;
        self.unify_spelling(&mut listed, session, writing)?;
        self.list_writer(&mut listed, session);
        self.add_vanished_columns(&listed, session)?;

        let written =
            std::collections::HashSet::<&String>::from_iter(self.stored.iter().map(|column| &column.name));
        self.other_columns =
            stored.all_names.iter().filter(|name| !written.contains(name)).cloned().collect();
        if self.is_newly_defined {
            listed.unclaimed.clone_from(&self.other_columns);
        }
        Ok(listed)
    }

    /// The entry of a table that a person or release 1.1 has made.
    fn list_for_first_time(&self, stored: &Stored, session: &SqlSession) -> ListedTable {
        let target = self.target;
        let mut listed = ListedTable {
            name: target.table.clone(),
            data_set: target.data_set.clone(),
            is_made: target.is_adopted(),
            key: self.facts.key.clone(),
            ..ListedTable::default()
        };
        if !listed.is_made {
            return listed;
        }
        for (column, found) in stored.found.iter().enumerate() {
            let Some(found) = found else { continue };
            let mut own =
                ListedColumn { name: self.columns[column].0.name().to_owned(), ..ListedColumn::default() };
            // Today's type, or one that grows into it. SQLite's TEXT tells neither, so today's comes first.
            let is_declared = |column_type: &Type| {
                let declared = session
                    .declared(&crate::load::database::plain_column("", *column_type), self.is_key(column));
                declared.eq_ignore_ascii_case(&found.declared)
            };
            let candidates = [stored_type(&self.columns[column]), Type::Integer, Type::String, Type::Date];
            if let Some(column_type) = candidates.into_iter().find(is_declared) {
                own.set_type(column_type.into());
                own.declared = Some(found.declared.clone());
            }
            listed.columns.push(own);
        }
        listed
    }

    /// Says in the table's entry that this load fills it.
    fn take_over(&self, listed: &mut ListedTable, session: &SqlSession) {
        let target = self.target;
        // A job may write a child table by itself, which leaves it the child that it is.
        if target.link.is_some() || (listed.link.is_none() && target.revision.is_some()) {
            if !session.is_same_name(&listed.data_set, &target.data_set) {
                listed.defined = None;
            }
            listed.data_set.clone_from(&target.data_set);
            listed.link.clone_from(&target.link);
        }
        if target.revision.is_some() {
            listed.defined = target.defined();
        }
        if listed.filling != Filling::Merged || target.if_exists == IfExists::Truncate {
            listed.filling = filling_of(target.if_exists);
        }
    }

    /// Gives how many rows it has added.
    pub fn insert(&self, session: &mut SqlSession, rows: RowGiver) -> Result<u64> {
        let key = self.places_of(&self.target.key);
        let insertion = Insertion {
            table: &self.sql,
            columns: &self.columns,
            targets: &self.stored,
            key: &key,
            has_spelled_timestamps: self.target.fixes_timestamps,
        };
        let mut count = 0;
        session.insert(&insertion, &mut |take| {
            rows(&mut |row| {
                count += 1;
                take(row)
            })
        })?;
        Ok(count)
    }
}

fn filling_of(if_exists: IfExists) -> Filling {
    match if_exists {
        IfExists::Replace | IfExists::Truncate => Filling::Replaced,
        IfExists::Append => Filling::Appended,
        IfExists::Merge => Filling::Merged,
    }
}

fn type_name(column: &Column) -> TypeName {
    TypeName { column_type: stored_type(column), digits: column.0.digits() }
}

/// The place of a column in a table's entry.
fn place_in(listed: &ListedTable, name: &str, session: &SqlSession) -> Option<usize> {
    let exact = listed.columns.iter().position(|column| column.name == name);
    exact.or_else(|| listed.columns.iter().position(|column| session.is_same_name(&column.name, name)))
}
