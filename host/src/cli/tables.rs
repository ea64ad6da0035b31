//! `jsonmill tables`: what a database holds, by its ledger.

use std::collections::BTreeSet;

use jsonmill_sdk::did_you_mean;

use super::args::{DatabaseArgs, TablesCommand};
use super::destination::Destination;
use super::peek::align;
use super::reading::state_of_data_set;
use super::{Session, print, tell};
use crate::load::database::{DatabaseClient, TableSession};
use crate::load::ledger::{Ledger, ListedTable};
use crate::load::state::{Home, State};
use crate::optional_plugins::LAKE;
use crate::{Error, JobOptions, Result};

pub fn execute(command: TablesCommand, options: &JobOptions, session: &Session) -> Result<()> {
    match command {
        TablesCommand::Show { database, name } => {
            let database = open(&database, options, session)?;
            let shown = show(&database, name.as_deref());
            print(&shown.map_err(|error| Error::reading(database.name(), error))?)
        }
        TablesCommand::Drop { database, name } => {
            let database = open(&database, options, session)?;
            let told = drop_data_set(&database, &name);
            tell(&told.map_err(|error| Error::writing(database.name(), error))?);
            Ok(())
        }
    }
}

fn open(arguments: &DatabaseArgs, options: &JobOptions, session: &Session) -> Result<DatabaseClient> {
    let name = &arguments.database;
    let path = std::path::Path::new(name);
    let format = if arguments.format.is_some() {
        arguments.format.as_deref()
    } else if path.is_file() {
        // A SQLite file may have any extension.
        Some("sqlite")
    } else if path.is_dir() || crate::store::scheme(name).is_some() {
        Some(LAKE)
    } else {
        None
    };
    let destination = Destination::of(name, format, &arguments.output_options, options)?;
    let database = destination.database(options, session)?;
    database.ok_or_else(|| {
        Error::job("there is no such file or folder; a database is a .sqlite file or a postgresql:// URL, or the folder of a lake")
    })
}

fn missing() -> Error {
    Error::run("there is no such file")
}

/// The tables of the data set of this name, or of all that `tabulate` fills under it. Each comes after its parent.
fn members(ledger: &Ledger, name: &str, session: &TableSession) -> Result<Vec<ListedTable>> {
    let mut members = ledger.members(name);
    if members.is_empty() {
        let is_under = |table: &&ListedTable| {
            table.defined.as_ref().is_some_and(|defined| session.is_same_name(&defined.under, name))
        };
        for data_set in BTreeSet::from_iter(ledger.tables().filter(is_under).map(|table| &table.data_set)) {
            members.extend(ledger.members(data_set));
        }
    }
    if !members.is_empty() {
        return Ok(members);
    }
    Err(Error::run(match ledger.get(name) {
        Some(table) => format!("`{name}` is no data set, but a table of {}", table.owner()),
        None => format!(
            "it has no data set `{name}`{}",
            did_you_mean(name, ledger.tables().map(|table| &table.data_set))
        ),
    }))
}

fn show(database: &DatabaseClient, name: Option<&str>) -> Result<String> {
    let mut session = database.read()?.ok_or_else(missing)?;
    let ledger = Ledger::read(&mut session)?;
    // A store has no folders, so nothing else shows that its path is mistyped.
    if matches!(session, TableSession::Lake(_)) && ledger.tables().next().is_none() {
        return Err(Error::run("it has no tables that jsonmill has loaded"));
    }
    let Some(name) = name else { return list(&ledger, &mut session) };

    let members = members(&ledger, name, &session)?;
    let defined = Vec::from_iter(members.iter().filter_map(|table| table.defined.as_ref()));
    let definitions = defined.first().map(|first| ledger.definitions(&first.under)).transpose()?.flatten();
    let Some(mut definitions) = definitions else {
        return Err(Error::run(format!(
            "`{name}` has no stored definitions; those of a job are in its file"
        )));
    };
    definitions.tables.retain(|table| defined.iter().any(|own| own.table == table.name));
    Ok(definitions.to_hen())
}

fn list(ledger: &Ledger, session: &mut TableSession) -> Result<String> {
    let mut rows =
        vec![["data set", "table", "parent", "columns", "rows are", "made by"].map(str::to_owned).to_vec()];
    for data_set in BTreeSet::from_iter(ledger.tables().map(|table| &table.data_set)) {
        for table in ledger.members(data_set) {
            let Some(stored) = session.columns(&table.name, &[])? else { continue };
            if ledger.confirmed(&table.name, &stored).is_none() {
                continue;
            }
            let maker = if !table.is_made {
                "someone else"
            } else if table.defined.is_some() {
                "tabulate"
            } else {
                "a job"
            };
            let columns = stored.all_names.len().to_string();
            let cells = [
                data_set,
                &table.name,
                table.parent().unwrap_or_default(),
                &columns,
                table.filling.name(),
                maker,
            ];
            rows.push(cells.map(str::to_owned).to_vec());
        }
    }
    Ok(align(rows, "  "))
}

/// Gives what to tell the user.
fn drop_data_set(database: &DatabaseClient, name: &str) -> Result<String> {
    let mut tabulated = BTreeSet::new();
    // Asked first, since a transaction that writes would create what is missing.
    let names = {
        let mut session = database.read()?.ok_or_else(missing)?;
        let ledger = Ledger::read(&mut session)?;
        let mut names = BTreeSet::new();
        for table in members(&ledger, name, &session)? {
            tabulated.extend(table.defined.as_ref().map(|defined| defined.under.clone()));
            names.insert(session.folded(&table.name));
            names.extend(table.defined.map(|defined| session.folded(&defined.under)));
        }
        names
    };
    let mut states = claim_states(database, tabulated)?;
    let mut session = database.begin()?;
    for name in &names {
        session.take_turn(name)?;
    }
    let mut ledger = Ledger::read(&mut session)?;
    let members = members(&ledger, name, &session)?;
    let mut told = Vec::new();
    for table in members.iter().rev() {
        told.extend(drop_table(table, &members, &ledger, &mut session)?);
        ledger.forget(&mut session, &table.name)?;
        if let Some(defined) = &table.defined {
            ledger.undefine(defined)?;
        }
    }
    ledger.save(&mut session)?;
    // A state that outlived its tables would keep their files from being loaded again, so both go in one commit.
    for (name, state) in &mut states {
        // With `--split-by`, other data sets may still have rows from the same files.
        if ledger.definitions_text(name).is_none() {
            state.reset_within(&mut session)?;
        }
    }
    session.prepare()?;
    session.commit()?;
    Ok(told.into_iter().rev().collect())
}

/// The states that `tabulate --incremental` keeps under these names. They have no job file by which to reset them.
fn claim_states(database: &DatabaseClient, names: BTreeSet<String>) -> Result<Vec<(String, State)>> {
    let mut states = Vec::new();
    for name in names {
        let home = Home { name: state_of_data_set(&name), database: database.clone(), is_shared: true };
        // One that can't be read may be that of other users, whose table this one has no right to.
        if State::read(home.clone()).is_ok_and(|state| state.has_positions()) {
            states.push((name, State::claim(home)?));
        }
    }
    Ok(states)
}

/// Gives a line on what has become of it, if it exists.
fn drop_table(
    table: &ListedTable,
    members: &[ListedTable],
    ledger: &Ledger,
    session: &mut TableSession,
) -> Result<Option<String>> {
    let name = &table.name;
    let Some(stored) = session.columns(name, &[])? else { return Ok(None) };
    if !table.is_made || ledger.confirmed(name, &stored).is_none() {
        return Ok(Some(format!("forgot `{name}`, and left it in place, since jsonmill hasn't made it\n")));
    }
    let facts = session.inspect(name)?;
    let is_foreign = |other: &&String| !members.iter().any(|own| session.is_same_name(&own.name, other));
    if let Some(referrer) = facts.referrers.iter().find(is_foreign) {
        return Err(Error::run(format!(
            "the table `{referrer}` refers to `{name}`; drop that table, or its foreign key, first"
        )));
    }
    session.drop_table(name)?;
    let mut additions = facts.additions;
    additions.retain(|addition| !table.born_with.contains(addition));
    if additions.is_empty() {
        Ok(Some(format!("dropped `{name}`\n")))
    } else {
        Ok(Some(format!("dropped `{name}`, with {}\n", additions.join(", "))))
    }
}
