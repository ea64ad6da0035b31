//! A ledger in a lake, where it is a part of the books.

use super::Ledger;
use super::listed::{Filling, ListedTable};
use crate::load::database::{BookedTable, LakeSession};
use crate::{Error, Result};

pub fn read(session: &LakeSession) -> Result<Ledger> {
    let books = session.books();
    let mut tables = Vec::new();
    for (name, booked) in &books.tables {
        let damaged = || Error::run(format!("the ledger's entry for `{name}` is damaged"));
        let details: ListedTable = serde_json::from_value(booked.details.clone()).map_err(|_| damaged())?;
        let filling = Filling::named(&booked.filling).ok_or_else(damaged)?;
        tables.push(ListedTable {
            name: name.clone(),
            data_set: booked.data_set.clone(),
            filling,
            ..details
        });
    }
    Ledger::new(session.naming(), Some(tables), books.definitions.clone())
}

pub fn save(ledger: &Ledger, session: &mut LakeSession) -> Result<()> {
    let changes = ledger.changes();
    for name in changes.removed_tables {
        session.books_mut().tables.remove(name);
    }
    for table in changes.added_tables {
        let booked = BookedTable {
            data_set: table.data_set.clone(),
            filling: table.filling.name().to_owned(),
            details: serde_json::to_value(table).map_err(Error::run)?,
        };
        let name = session.table(&table.name);
        session.books_mut().tables.insert(name, booked);
    }
    for name in changes.removed_definitions {
        session.books_mut().definitions.remove(name);
    }
    for (name, text) in changes.added_definitions {
        session.books_mut().definitions.insert(name.to_owned(), text.to_owned());
    }
    Ok(())
}
