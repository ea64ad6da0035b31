//! The replay file, which keeps the input records of which anything was rejected until they can be loaded.
//!
//! [`line`] is its format, and [`file`] keeps it in step with the commits. A [`Backlog`] is what `jsonmill replay`
//! finds in it. The engine's `keeper` decides which records go in, and `input::replayed` makes rows of them again.

mod backlog;
mod file;
mod line;

pub use backlog::{Backlog, KeptInput, Rules, SavingStep};
pub use file::{Batch, ReplayFile, SET_ASIDE};
pub use line::{Line, Reason, field_of, records};
