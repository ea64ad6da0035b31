//! Plugins at a job's two ends. They are plain blocking code.
//!
//! | Implement | To | A job says |
//! |---|---|---|
//! | [`Source`] | give rows | `use` in `[[input]]` |
//! | [`Sink`] | take rows | `use` in `[[output]]` |
//! | [`Database`] | have tables merged, and keep the job's state in their transaction | `use` in `[[output]]` |
//! | [`Lake`] | have the same without SQL, for tables in an open format | `use` and `path` in `[[output]]` |
//! | [`Store`] | hold files of any format | `path = "NAME://.."` |
//!
//! The host makes a call again after a [transient](crate::Error::transient) error, with back-off. It also takes
//! secrets out of whatever a connector tells it, also [declared](crate::declare_secret) ones. A connector must itself
//! see to it that no call waits for ever.

// The SDK exports this whole module, and authors need none of the messages.
#[doc(hidden)]
pub mod calls;
mod database;
mod dialect;
mod folder;
mod lake;
mod lake_table;
mod retyping;
mod sink;
mod source;
mod store;
mod table;

pub use calls::Positions;
pub use database::{Database, Transaction};
pub use dialect::{Abilities, DatabaseFile, Dialect, FileAccess, FileMode};
pub use folder::{Folder, FolderListing, NewFile};
#[doc(hidden)]
pub use folder::{FolderAccess, UncommittedFile};
pub use lake::{Lake, LakeMode, LakeTransaction};
pub use lake_table::{FoundRows, LakeColumn, LakeRows, ShapedColumn, TableShape};
pub use retyping::{Retyping, StoredConversion};
pub use sink::{AsObject, Sink, SinkPlan};
pub use source::{Records, Source, SourcePlan};
pub use store::{FolderFile, FolderPage, Listing, Object, Store, Upload};
pub use table::{Reactions, RowField, TableColumn, TableFacts, TableRows};
