//! Whose job this is, and which command has made it. Outputs act on both.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::job::revision::Revision;

/// What tells one job from another, from run to run.
#[derive(Clone)]
pub enum JobIdentity {
    /// The name of its state.
    State(String),
    /// Its file, with links resolved.
    File(PathBuf),
}

/// Says that `tabulate` has made the job, so that the children that it made before are its own to drop.
#[derive(Clone)]
pub struct Tabulated {
    /// The records' table, if it is inferred and there is one.
    pub root: Option<String>,
    /// If the tables go into a database.
    pub revision: Option<Revision>,
}

/// Says that the job runs the records of its replay file, which may be older than what its outputs hold.
#[derive(Clone)]
pub struct Replaying {
    /// They replace what a merge has stored, even if no `version` tells which is the newer.
    pub is_forced: bool,
    /// The places of the `[[output]]`s that delete records when the job runs.
    pub deleting: BTreeSet<usize>,
    /// The records of which some rows have landed already, each by its input and its number there.
    pub have_given_rows: BTreeSet<(u32, u64)>,
}
