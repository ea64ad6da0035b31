//! The identity of an output, which refusals and warnings carry.

use serde::{Deserialize, Serialize};

/// Tells a job's outputs apart.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OutputId {
    /// The place of its `[[output]]` in the job.
    pub section: usize,
    /// The index of the port that it writes, as a section may write several.
    pub port: usize,
}
