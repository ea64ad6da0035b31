//! One table's rows of one commit, and what has come of loading them.

use std::sync::Arc;

use super::database::DatabaseClient;
use super::target::Target;
use crate::output::OutputId;
use crate::output::table::SpooledTable;
use crate::report::Changes;
use crate::spool::Block;
use crate::{Error, ErrorKind};

pub struct TableLoad {
    pub(super) target: Arc<Target>,
    pub(super) database: DatabaseClient,
    pub(super) output: OutputId,
    pub(super) label: String,
    /// The columns of the rows, and where in the spool those are.
    pub(super) spooled: Arc<SpooledTable>,
    pub(super) blocks: Vec<Block>,
    pub(super) row_count: u64,
    /// That of the latest attempt at its transaction.
    pub(super) outcome: LoadOutcome,
}

/// What a load has done to its table, and what the user should know of it.
#[derive(Default)]
pub struct LoadOutcome {
    pub changes: Changes,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

impl LoadOutcome {
    pub fn add(&mut self, later: LoadOutcome) {
        self.changes.add(later.changes);
        self.notes.extend(later.notes);
        self.warnings.extend(later.warnings);
    }
}

impl TableLoad {
    pub(super) fn name(&self) -> String {
        format!("{} ({})", self.database.name(), self.target.table)
    }

    /// Adds the place to a cause. A refusal of data is left as it is, since it may yet become a rejected row.
    pub(super) fn failure(&self, error: Error) -> Error {
        if error.kind == ErrorKind::Run { Error::writing(self.name(), error) } else { error }
    }

    /// As [`failure`](Self::failure), where no row can be rejected any more.
    pub(super) fn final_failure(&self, error: Error) -> Error {
        match error.kind {
            ErrorKind::Run | ErrorKind::Refused => Error::writing(self.name(), error),
            _ => error,
        }
    }
}
