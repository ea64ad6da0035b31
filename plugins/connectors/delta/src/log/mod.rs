//! One table's `_delta_log`. The Delta kernel replays it, and makes its entries and checkpoints.

mod engine;
mod entry;
mod features;
mod files;
mod table_log;
mod upkeep;

pub use entry::{CommitMark, LogEntry, Operation};
pub use files::{DataFile, FileBounds};
pub use table_log::{LOG_FOLDER, TableLog};
pub use upkeep::remove_table;
