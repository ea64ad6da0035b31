//! State that may be larger than memory.
//!
//! A step makes one [`Budget`], and gives a clone of it to each [`Sorter`], [`TableBuilder`], [`KeySet`] or [`Queue`].
//! Together, and over all clones of the step, they hold about the job's `memory_bytes` and keep the rest
//! in temporary files. Those have no name, so nothing can leave them behind.

mod budget;
mod key_set;
mod merge;
mod number;
mod queue;
mod run;
mod sorter;
mod table;

pub use budget::Budget;
pub use key_set::KeySet;
pub use number::{pack_number, unpack_number};
pub use queue::Queue;
pub use sorter::Sorter;
pub use table::{Table, TableBuilder};
