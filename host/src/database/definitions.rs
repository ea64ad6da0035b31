//! `_jsonmill_tables`: the .hen text by which `tabulate --merge` has filled each set of tables.

use std::collections::BTreeMap;

use super::{Database, Session};
use crate::{Error, Result};

const TABLE: &str = "_jsonmill_tables";
const VERSION: &str = "1";

/// A change to one set's definitions.
#[derive(Clone)]
pub struct Revision {
    /// That of the records' table.
    pub name: String,
    pub old: Option<String>,
    pub new: String,
}

/// By the name of the records' table.
pub fn read(database: &dyn Database) -> Result<BTreeMap<String, String>> {
    let all = database.read()?.map_or(Ok(BTreeMap::new()), |mut session| read_in(&mut *session));
    all.map_err(|error| Error::reading(format!("{TABLE} in {}", database.name()), error))
}

fn read_in(session: &mut dyn Session) -> Result<BTreeMap<String, String>> {
    let mut all = BTreeMap::new();
    if !session.has_table(TABLE)? {
        return Ok(all);
    }
    let query = format!("SELECT name, version, definitions FROM {}", session.table(TABLE));
    session.query(&query, &[], &mut |row| match *row {
        [Some(name), Some(VERSION), Some(text)] => {
            all.insert(name.to_owned(), text.to_owned());
            Ok(())
        }
        [_, Some(version), _] if version != VERSION => {
            Err(Error::run(format!("it has version {version}, which needs a newer jsonmill")))
        }
        _ => Err(Error::run("it is damaged")),
    })?;
    Ok(all)
}

pub fn forget(session: &mut dyn Session, name: &str) -> Result<()> {
    session.forget(TABLE, "name", name)
}

impl Revision {
    pub fn save(&self, session: &mut dyn Session) -> Result<()> {
        if read_in(session)?.get(&self.name) != self.old.as_ref() {
            return Err(Error::run(
                "another run has changed the tables' definitions meanwhile; run this one again",
            ));
        } else if self.old.as_ref() == Some(&self.new) {
            return Ok(());
        }
        let table = session.table(TABLE);
        let columns = "name TEXT PRIMARY KEY, version TEXT NOT NULL, definitions TEXT NOT NULL";
        session.execute(&format!("CREATE TABLE IF NOT EXISTS {table} ({columns})"), &[])?;
        forget(session, &self.name)?;
        session
            .execute(&format!("INSERT INTO {table} VALUES ($1, $2, $3)"), &[&self.name, VERSION, &self.new])
            .map(drop)
    }
}
