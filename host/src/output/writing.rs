//! What all outputs of one run share.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use jsonmill_sdk::Settings;
use jsonmill_sdk::spill::Budget;

use super::refusals::{Refusal, Refusals};
use super::reserved::Reserved;
use crate::job::Replaying;
use crate::load::state::State;
use crate::load::state::facts::Begun;
use crate::parallel::{Pool, lock};
use crate::spool::Spool;
use crate::{Control, Result};

pub struct Writing {
    pub settings: Settings,
    pub control: Arc<Control>,
    pub pool: Arc<Pool>,
    pub reserved: Reserved,
    pub replaying: Option<Replaying>,
    pub refusals: Mutex<Refusals>,
    /// The names of this commit's files that have its number in them.
    pub numbered_files: Mutex<BTreeSet<String>>,
    /// An output that is granted its buffers keeps its file open, and writes as the rows come. Any other leaves its
    /// rows in the spool, and is written after the last row, one file at a time. Both ways give the same bytes.
    pub(super) budget: Budget,
    pub(super) spool: RwLock<Spool>,
    pub(super) numbering: Mutex<Numbering>,
}

#[derive(Default)]
pub struct Numbering {
    /// What `{commit}` stands for.
    pub next: u64,
    /// Files of that number may be left from a run that was stopped.
    is_begun: bool,
    /// Which they are. A state of release 1.1 doesn't say.
    begun_files: Option<BTreeSet<String>>,
}

impl Numbering {
    /// Whether a file of this name would be one that this state has left.
    pub fn may_replace(&self, name: &str) -> bool {
        self.is_begun && self.begun_files.as_ref().is_none_or(|files| files.contains(name))
    }
}

/// The memory that all writers of a run share.
const WRITERS_BYTES: usize = 64 << 20;

impl Writing {
    pub fn new(settings: Settings, control: Arc<Control>, pool: Arc<Pool>, reserved: Reserved) -> Writing {
        Writing {
            budget: Budget::of_bytes(WRITERS_BYTES, &settings),
            settings,
            control,
            pool,
            reserved,
            replaying: None,
            refusals: Mutex::default(),
            numbered_files: Mutex::default(),
            spool: RwLock::default(),
            numbering: Mutex::default(),
        }
    }

    /// Starts on the rows of the commit that follows this state.
    pub fn follow(&self, state: &State) {
        *lock(&self.numbering) = Numbering {
            next: state.commits().saturating_add(1),
            is_begun: state.is_begun(),
            begun_files: state.fact::<Begun>().map(|begun| begun.files),
        };
        lock(&self.numbered_files).clear();
        *self.spool.write().unwrap_or_else(PoisonError::into_inner) = Spool::default();
    }

    /// Rejects a row that a recipient has taken and its destination has not. [`refusals`](super::refusals) has the
    /// contract. An error means that the job must fail, and is to be passed on as it is.
    pub fn refuse(&self, refusal: Refusal) -> Result<()> {
        lock(&self.refusals).add(refusal)
    }

    /// How many more rows may be refused. It is 0 without `[rejects]`, and the first refusal then fails the job
    /// with the row's place and the reason.
    pub fn room_for_refusals(&self) -> u64 {
        lock(&self.refusals).room()
    }

    /// Whether a destination has refused a row that the engine hasn't counted yet.
    pub fn has_refusals(&self) -> bool {
        lock(&self.refusals).waiting().count() > 0
    }

    /// An error if further work would be wasted.
    pub fn check(&self) -> Result<()> {
        self.pool.check().and_then(|()| self.control.check())
    }
}
