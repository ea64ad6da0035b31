//! Loading tables into a database, and what a job remembers from one run to the next.
//!
//! A *record* is a row of a table without a parent, with the rows that descend from it. A *family* is such a table,
//! with those of its descendants that the same output writes. A *site* is one database, or one schema of it, and has
//! one *ledger*, which lists the tables that jsonmill has written there.
//!
//! Rows wait in the spool until their commit, and `screen` has kept out those that no merge could take. Then, within
//! each database's transaction:
//!
//! 1. `site` waits for other loads of the same tables, and reads the ledger.
//! 2. `shape` checks that each table is the load's to change, and makes, replaces or widens it.
//! 3. `merge`, or a plain insert, fills each family. `sift` finds the records that the database refuses. In a lake,
//!    which has no SQL, `lake` does both.
//! 4. Once all sites have got that far, `merge` deletes what a snapshot lacks.
//! 5. `commit` moves the state, and has everything appear.
//!
//! What a load decides is kept apart from the SQL that carries it out, so that it holds for any place that keeps tables.
//! These write no SQL: `plan`, `screen`, `rows`, `shape`, `replayed`, `election` (which version of a record wins, and
//! which rows of its children), the ledger and the state apart from their `in_table.rs`.

mod commit;
pub mod database;
mod deleted;
mod election;
mod family;
mod lake;
pub mod ledger;
mod merge;
mod plan;
mod prepared;
mod records;
mod replayed;
mod respell;
mod rows;
mod screen;
mod sessions;
mod shape;
mod sift;
mod site;
mod sorting;
mod sql_table;
mod sqlite_format;
pub mod state;
mod table_load;
mod tables;
mod target;
mod unchanged;

pub use commit::{Advance, carry_out};
pub use plan::plan;
pub use screen::{Screen, Screened};
pub use sql_table::TableDatabase;
pub use sqlite_format::add_sqlite_to;
pub use table_load::TableLoad;
