//! Files on this machine: what a path stands for, and how one is replaced in one step.

mod claim;
mod identity;
mod staged;

pub use claim::{PUBLISHING, abandon_staged_files};
pub use identity::{Inode, descriptor, identity};
pub use staged::Staged;
