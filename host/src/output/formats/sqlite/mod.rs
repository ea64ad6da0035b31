//! Tables in a SQLite file.

mod catalog;
mod cell;
mod database;

use std::collections::HashMap;

use cell::{Cell, declared};
use database::Database;
use jsonmill_sdk::batch::Schema;
use jsonmill_sdk::{Field, Value, did_you_mean};
use rusqlite::Connection;

use super::Format;
use crate::job::file::{IfExists, extension};
use crate::output::Commit;
use crate::output::plan::{Planned, Sibling, Wanted};
use crate::output::shelf::Blocks;
use crate::output::spooled::{TableFile, TableFormat};
use crate::output::table::Table;
use crate::store::identity;
use crate::{Error, Result};

pub const SQLITE: Format = Format {
    name: "sqlite",
    extensions: &["sqlite", "sqlite3", "db"],
    options: &["table", "if_exists"],
    plan,
};

/// SQLite's own limit, as it is built nearly everywhere.
const MOST_COLUMNS: usize = 2000;

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn listed<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    names.into_iter().map(|name| quoted(name.as_ref())).collect::<Vec<_>>().join(", ")
}

fn check_columns<'a>(names: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let mut seen = HashMap::new();
    for name in names {
        if let Some(other) = seen.insert(name.to_ascii_lowercase(), name) {
            return Err(format!("SQLite can't tell the columns `{other}` and `{name}` apart"));
        } else if name.contains('\0') {
            return Err(format!("a SQLite column can't be named {name:?}"));
        } else if seen.len() > MOST_COLUMNS {
            return Err(format!("a SQLite table holds at most {MOST_COLUMNS} columns"));
        }
    }
    Ok(())
}

fn plan(wanted: &Wanted) -> Result<Planned> {
    let (choice, path) = (wanted.choice()?, &wanted.options.path);
    if path == "-" || extension(path).1.is_some() {
        return Err(wanted.place.at("path").error("a SQLite database must be a plain file"));
    }
    let target =
        Target::plan(wanted, &choice.schema).map_err(|problem| wanted.place.at("table").error(problem))?;
    Ok(Planned::tables(choice, target))
}

impl TableFormat for Target {
    const NEEDS_A_COLUMN: bool = true;

    fn write(&self, file: &TableFile, commit: &mut Commit) -> Result<()> {
        let (name, address, is_crowded) = (file.name, file.address(), commit.is_crowded());
        let path = address
            .path
            .as_ref()
            .ok_or_else(|| Error::writing(name, "a SQLite database must be a plain file"))?;
        commit.list(name, Some(&self.table), file.rows);
        let database = commit.join(&address, || Database::new(name, &identity(path)))?;
        let notes = self.load(database, name, file.table, &file.blocks)?;
        if is_crowded {
            database.rest()?;
        }
        commit.notes.extend(notes.iter().map(|note| format!("output {name} ({}): {note}", self.table)));
        Ok(())
    }
}

struct Target {
    table: String,
    appends: bool,
    key: Vec<String>,
    /// Its keys, as SQL.
    constraints: Vec<String>,
    /// The tables of the same `[[output]]`.
    siblings: Vec<String>,
    owns_children: bool,
    /// A comment to start its definition with.
    mark: String,
}

impl Target {
    fn plan(wanted: &Wanted, schema: &Schema) -> Result<Target, String> {
        let table = wanted.table(wanted.port);
        if table.contains('\0') || table.to_lowercase().starts_with("sqlite_") {
            return Err(format!("a SQLite table can't be named {table:?}"));
        }
        check_columns(schema.fields.iter().map(Field::name))?;

        let is_written = |key: &&Vec<String>| {
            !key.is_empty() && key.iter().all(|name| schema.fields.iter().any(|field| field.name() == name))
        };
        let own = wanted.port.layout;
        let key = own.map(|own| &own.key).filter(is_written);
        let primary = key.map(|key| format!("PRIMARY KEY ({})", listed(key)));
        let is_parent = |port: &&Sibling| own.is_some_and(|own| own.parent.as_deref() == Some(port.name));
        let foreign = wanted.siblings.iter().find(is_parent).and_then(|parent| {
            let key = listed(parent.layout.map(|parent| &parent.key).filter(is_written)?);
            Some(format!("FOREIGN KEY ({key}) REFERENCES {} ({key})", quoted(&wanted.table(parent))))
        });
        let root = wanted.tabulated.and_then(|tabulated| tabulated.root.as_deref());
        let mark = root.filter(|root| *root != table && foreign.is_none()).map(catalog::mark_under);
        Ok(Target {
            table,
            appends: wanted.options.if_exists == Some(IfExists::Append),
            mark: mark.unwrap_or_default(),
            owns_children: wanted.tabulated.is_some(),
            siblings: wanted.siblings.iter().map(|port| wanted.table(port)).collect(),
            key: key.cloned().unwrap_or_default(),
            constraints: primary.into_iter().chain(foreign).collect(),
        })
    }

    /// Drops the old table, and gives notes on what that does to the rest of the database.
    fn drop_old(&self, connection: &Connection) -> rusqlite::Result<Vec<String>> {
        let is_other = |name: &String| !self.siblings.iter().any(|own| own.eq_ignore_ascii_case(name));
        let (mut doomed, mut notes) = (vec![self.table.clone()], Vec::new());
        let attachments = catalog::attachments(connection, &self.table)?;
        notes.extend(attachments.iter().map(|attached| format!("replacing the table dropped {attached}")));
        while let Some(table) = doomed.pop() {
            connection.execute_batch(&format!("DROP TABLE IF EXISTS {}", quoted(&table)))?;
            if self.owns_children {
                for child in catalog::tabulated_children(connection, &table)?.into_iter().filter(is_other) {
                    notes.push(format!(
                        "dropped its old child table `{child}`, for which this data has no rows"
                    ));
                    doomed.push(child);
                }
            }
        }
        for child in catalog::referrers(connection, &self.table)?.into_iter().filter(is_other) {
            notes.push(format!("the table `{child}` refers to it, and keeps its old rows"));
        }
        Ok(notes)
    }

    fn create(&self, connection: &Connection, table: &Table) -> rusqlite::Result<()> {
        let columns = table.columns.iter().map(|(field, _)| {
            // A lone INTEGER key would be the rowid, for which SQLite makes up a number in place of null.
            let is_key = self.key.iter().any(|name| name == field.name());
            let declared = if is_key {
                declared(field).replace("INTEGER", "INT") + " NOT NULL"
            } else {
                declared(field).to_owned()
            };
            format!("{} {}", quoted(field.name()), declared.trim()).trim_end().to_owned()
        });
        let columns = Vec::from_iter(columns.chain(self.constraints.iter().cloned())).join(", ");
        connection.execute_batch(&format!(
            "CREATE TABLE IF NOT EXISTS {} ({}{columns})",
            quoted(&self.table),
            self.mark
        ))
    }

    /// Gives notes for the summary.
    fn load(
        &self,
        database: &mut Database,
        file: &str,
        table: &Table,
        blocks: &Blocks,
    ) -> Result<Vec<String>> {
        let failed =
            |cause: &dyn std::fmt::Display| Error::writing(format!("{file} ({})", self.table), cause);
        let refused = |error: rusqlite::Error| failed(&error);
        check_columns(table.names()).map_err(|problem| failed(&problem))?;
        let (replaces, connection) = (!self.appends && !database.is_new(), database.connection()?);
        let mut notes = if replaces { self.drop_old(connection).map_err(refused)? } else { Vec::new() };
        self.create(connection, table).map_err(refused)?;

        // SQLite would take `oid` or `rowid` for its own row number, so it isn't left to find the columns.
        let stored = catalog::columns(connection, &self.table).map_err(refused)?;
        let find = |name: &str| {
            stored.iter().find(|column| column.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
                let near = did_you_mean(name, stored.iter().map(|column| &column.name));
                failed(&format!("the table has no column named `{name}`{near}"))
            })
        };
        let targets = table.names().map(find).collect::<Result<Vec<_>>>()?;
        let places = vec!["?"; targets.len()].join(", ");
        let insert =
            format!("INSERT INTO {} ({}) VALUES ({places})", quoted(&self.table), listed(table.names()));
        let mut insert = connection.prepare(&insert).map_err(refused)?;

        // By column: whether it has had a timestamp without a fraction, and one with.
        let mut spellings = vec![[false; 2]; targets.len()];
        table.rows(blocks, |row| {
            for (at, (&value, target)) in row.iter().zip(&targets).enumerate() {
                let cell = Cell::new(value, &table.columns[at], target.affinity).ok_or_else(|| {
                    let (name, declared, text) = (&target.name, &target.declared, value.text().unwrap_or_default());
                    failed(&format!("the table's column `{name}` is {declared}, and would turn `{text}` into a number with other digits"))
                })?;
                cell.bind(&mut insert, at + 1).map_err(refused)?;
                if let Value::Timestamp(micros) = value {
                    spellings[at][usize::from(micros % 1_000_000 != 0)] = true;
                }
            }
            insert.raw_execute().map(drop).map_err(|error| {
                let key = table.names().zip(row).filter(|(name, _)| self.key.iter().any(|own| own == name));
                let key: String = key.map(|(name, value)| format!(", with {name} {}", value.text().unwrap_or("null".into()))).collect();
                failed(&format!("{error}{key}"))
            })
        })?;
        for (name, _) in table.names().zip(spellings).filter(|(_, seen)| *seen == [true; 2]) {
            notes.push(format!("`{name}` has timestamps with and without a fraction, which don't sort as text; order by julianday()"));
        }
        Ok(notes)
    }
}
