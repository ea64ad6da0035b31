//! The host's side of a plugin that keeps tables: a SQL database, or a lake.
//!
//! A [`DatabaseClient`] stands for one such place, and starts each [`TableSession`], which is one transaction there.
//! All SQL above this module is of the kind that SQLite and PostgreSQL share. What differs is asked of the session.

mod books;
mod client;
mod column;
mod lake_session;
mod link;
mod naming;
mod session;
mod sql_session;
mod sql_shape;

pub use books::BookedTable;
pub use client::{DatabaseClient, HeldLock};
pub use column::{
    ForeignKey, LoadColumn, NewTable, Renamings, StoredColumn, StoredTable, TypeChange, spelled,
};
pub use lake_session::{LakeSession, NamedRows, type_of};
pub use naming::Naming;
pub use session::TableSession;
pub use sql_session::{Insertion, RowGiver, RowTaker, SqlSession};
