//! One table's part in a commit.
//!
//! A [`TableChange`] says what the host has asked for, in terms that hold for any version of the table.
//! [`StoredRows`] finds what that means for one version, and a [`NextVersion`] has the files that follow from it.

mod apply;
mod change;
mod inserts;
mod keys;
mod next_version;
mod reshaping;
mod rewriting;
mod search;
mod stored_rows;

pub use apply::{Application, tidy};
pub use change::TableChange;
pub use next_version::NextVersion;
pub use search::Search;
pub use stored_rows::StoredRows;
