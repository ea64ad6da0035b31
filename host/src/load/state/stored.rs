//! Reads and writes a state, wherever it is kept. In a lake it is a part of the books.

use super::contents::{Amendments, StateContents};
use super::in_table;
use crate::load::database::TableSession;
use crate::{Error, Result};

pub const CHANGED: &str = "another program has changed it during this run";

/// `None` if the database has no place for states yet.
pub fn read(name: &str, session: &mut TableSession) -> Result<Option<StateContents>> {
    match session {
        TableSession::Sql(sql) => in_table::read(name, sql),
        TableSession::Lake(lake) => {
            let booked = lake.books().states.get(name).cloned().unwrap_or_default();
            StateContents::new(booked.head, booked.positions).map(Some)
        }
    }
}

/// Makes the changes both in `contents` and in the database. It fails unless the stored head still is the one that
/// `contents` knows, so of two runs that have read the same state only one can move it.
pub fn write(
    name: &str,
    contents: &mut StateContents,
    changes: &Amendments,
    session: &mut TableSession,
) -> Result<()> {
    let was_unchanged = match session {
        TableSession::Sql(sql) => in_table::write(name, contents, changes, sql)?,
        TableSession::Lake(lake) => {
            let booked = lake.books_mut().states.entry(name.to_owned()).or_default();
            let was_unchanged = booked.head == contents.stored_head;
            booked.head = Some(contents.apply(changes)?);
            booked.positions.clone_from(&contents.progress);
            was_unchanged
        }
    };
    if was_unchanged { Ok(()) } else { Err(Error::run(CHANGED)) }
}

/// Leaves only the head, by the end of the next [`write`].
pub fn delete_positions(name: &str, session: &mut TableSession) -> Result<()> {
    match session {
        TableSession::Sql(sql) => in_table::delete_positions(name, sql),
        // There each write stores all positions anew.
        TableSession::Lake(_) => Ok(()),
    }
}
