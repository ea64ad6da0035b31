//! Which rows a merge writes, whatever it writes them to.
//!
//! Several records of one commit may have the same key. They are that key's *versions*. Of those, the one with the
//! highest value in the `version` column wins, and the last of equals.
//!
//! 1. Each record goes on a [`Ballot`], which sorts them.
//! 2. That gives the [`Winners`]. Where a version may say only part of a record, [`fold_versions`] gives them instead.
//! 3. [`ChildRows`] picks the rows of the children that go with those.
//!
//! The caller compares versions with the stored ones, by [`compare_versions`].

mod ballot;
mod children;
mod fold;
mod lineage;
mod spelling;
mod winners;

pub use ballot::Ballot;
pub use children::{ChildRows, repeated_key};
pub use fold::{Mark, fold_versions};
pub use lineage::Lineage;
pub use spelling::{compare_versions, key_text};
pub use winners::Winners;
