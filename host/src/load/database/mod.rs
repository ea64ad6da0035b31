//! The host's side of a database plugin.
//!
//! A [`DatabaseClient`] stands for one database, and starts each [`SqlSession`], which is one transaction there. All
//! SQL above this module is of the kind that SQLite and PostgreSQL share. What differs is asked of the session.

mod client;
mod column;
mod link;
mod naming;
mod session;

pub use client::{DatabaseClient, HeldLock};
pub use column::{LoadColumn, StoredColumn, StoredTable};
pub use naming::Naming;
pub use session::{Insertion, RowGiver, RowTaker, SqlSession, TypeChange};
