//! Delta Lake tables, in a folder or a store.
//!
//! The host decides what a load does, as it does for a database, and asks for it as deletes by key and inserts. Delta
//! can't commit several tables together, so a commit has three steps:
//!
//! 1. Each table's data files and its next log entry are written, and show nowhere (`table`). The deletes and inserts
//!    themselves are stored beside the tables (`spool`).
//! 2. One conditional put records the commit, with the host's ledger and state (`journal`). From here on it has happened.
//! 3. The entries go into the tables' logs, one after another, each with a mark of the commit (`commit`, `log`).
//!
//! If another writer has changed a table by then, or the run dies, the stored deletes and inserts are done again on the
//! table as it is. The mark says which tables have them already.

mod agreement;
mod commit;
mod decimals;
mod journal;
mod layout;
mod log;
mod parallel;
mod parquet;
mod spool;
mod table;
mod transaction;
mod values;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use jsonmill_sdk::connector::{Folder, Lake, LakeMode};
use jsonmill_sdk::{Error, Result, Settings, register};

use crate::journal::JOURNAL_FOLDER;
use crate::log::LOG_FOLDER;
use crate::transaction::DeltaTransaction;

/// Writes Delta Lake tables, in a folder or a store. Each record lands exactly once.
///
/// It takes `path`, `partition_by` and the options of a database, and has none of its own.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct DeltaOptions {}

struct Delta {
    settings: Settings,
    /// How many transactions in a row have given way to another program's commit.
    restarts: Arc<AtomicU32>,
}

impl Lake for Delta {
    type Options = DeltaOptions;
    type Transaction = DeltaTransaction;

    /// Spark takes these only with column mapping, which needs a later protocol.
    const FORBIDDEN_IN_NAMES: &'static str = " ,;{}()=\n\t";
    const IGNORES_CASE: bool = true;

    fn plan(_: DeltaOptions, settings: &Settings) -> Result<Delta> {
        Ok(Delta { settings: settings.clone(), restarts: Arc::default() })
    }

    fn check_names(&self, table: &str, columns: &[String]) -> Result<()> {
        let is_taken = ["", ".", "..", JOURNAL_FOLDER, LOG_FOLDER.trim_end_matches('/')].contains(&table);
        if is_taken || table.contains(['/', '\\']) || table.contains(char::is_control) {
            return Err(Error::fail(format!(
                "{} can't be the name of a Delta table's folder",
                Error::excerpt(table)
            )));
        }
        let mut by_lower_case = HashMap::new();
        for column in columns {
            if let Some(forbidden) = column.chars().find(|&letter| Self::FORBIDDEN_IN_NAMES.contains(letter))
            {
                let column = Error::excerpt(column);
                return Err(Error::fail(format!(
                    "the name of a Delta column can't hold {forbidden:?}; rename {column}"
                )));
            }
            if let Some(other) = by_lower_case.insert(column.to_lowercase(), column) {
                return Err(Error::fail(format!(
                    "Delta takes `{other}` and `{column}` for one column; rename one"
                )));
            }
        }
        Ok(())
    }

    fn begin(&self, folder: Folder, mode: LakeMode) -> Result<DeltaTransaction> {
        DeltaTransaction::begin(folder, mode, &self.settings, self.restarts.clone())
    }
}

register!(lake "delta", Delta);
