//! A state in a SQL database. All states there share the table `_jsonmill_state`.

use super::contents::{Amendments, Progress, StateContents};
use crate::load::database::SqlSession;
use crate::{Error, Result};

const TABLE: &str = "_jsonmill_state";
const COLUMNS: &str =
    "name TEXT, input TEXT, part TEXT, position TEXT NOT NULL, PRIMARY KEY (name, input, part)";
/// The head is the row without an input and a part.
const IS_HEAD: &str = "input = '' AND part = ''";

/// `None` if the database has no table of states.
pub fn read(name: &str, session: &mut SqlSession) -> Result<Option<StateContents>> {
    if !session.has_table(TABLE)? {
        return Ok(None);
    }
    let mut head = None;
    let mut progress = Progress::new();
    let query = format!("SELECT input, part, position FROM {} WHERE name = $1", session.table(TABLE));
    session.query(&query, &[name], &mut |row| {
        match *row {
            [Some(""), Some(""), Some(text)] => head = Some(text.to_owned()),
            [Some(input), Some(part), Some(position)] => {
                let positions = progress.entry(input.to_owned()).or_default();
                positions.insert(part.to_owned(), position.to_owned());
            }
            _ => return Err(Error::run("it is damaged")),
        }
        Ok(())
    })?;
    StateContents::new(head, progress).map(Some)
}

/// Makes the changes both in `contents` and in the table. Gives whether the stored head still was the one that
/// `contents` knew.
pub fn write(
    name: &str,
    contents: &mut StateContents,
    changes: &Amendments,
    session: &mut SqlSession,
) -> Result<bool> {
    let table = session.table(TABLE);
    let old_head = contents.stored_head.clone();
    if old_head.is_none() {
        session.execute(&format!("CREATE TABLE IF NOT EXISTS {table} ({COLUMNS})"), &[])?;
    }
    let insert = format!("INSERT INTO {table} VALUES ($1, $2, $3, $4) ON CONFLICT (name, input, part)");
    let upsert = format!("{insert} DO UPDATE SET position = excluded.position");
    let delete = format!("DELETE FROM {table} WHERE name = $1 AND input = $2 AND part = $3");
    for ((input, part), position) in changes {
        match position {
            Some(position) => session.execute(&upsert, &[name, input, part, position])?,
            None => session.execute(&delete, &[name, input, part])?,
        };
    }

    let head = contents.apply(changes)?;
    let changed_heads = match old_head {
        Some(old_head) => {
            let update =
                format!("UPDATE {table} SET position = $1 WHERE name = $2 AND {IS_HEAD} AND position = $3");
            session.execute(&update, &[&head, name, &old_head])?
        }
        None => session.execute(&format!("{insert} DO NOTHING"), &[name, "", "", &head])?,
    };
    Ok(changed_heads == 1)
}

/// Leaves only the head.
pub fn delete_positions(name: &str, session: &mut SqlSession) -> Result<()> {
    let delete = format!("DELETE FROM {} WHERE name = $1 AND NOT ({IS_HEAD})", session.table(TABLE));
    session.execute(&delete, &[name]).map(drop)
}
