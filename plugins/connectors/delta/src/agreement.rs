//! Whether a table has the commits that the journal says it has.
//!
//! Nothing that jsonmill does parts the two, but restoring a backup can, and so can a copy made during a load. The
//! states in the journal would then have records passed over that the table lacks, or loaded again that it has.

use jsonmill_sdk::{Error, Result};

use crate::journal::{JOURNAL_FOLDER, Journal, LakeCommit};
use crate::log::TableLog;
use crate::table::TableChange;

/// For a table that the commit `next` is about to change. It may give a warning.
pub fn check(
    table: &str,
    log: &TableLog,
    change: &TableChange,
    next: &LakeCommit,
    journal: &Journal,
) -> Result<Option<String>> {
    let mark = next.mark();
    let found = log.last_marked(&mark.application)?;
    let expected = next.last_inserts.get(table).copied();
    let is_ahead = found >= Some(mark.number);
    // Another run may have committed since the journal was read. This commit will then be made again anyway.
    if (!is_ahead && found >= expected) || journal.has_passed(next)? {
        return Ok(None);
    }

    let remedy = format!(
        "restore the tables and {JOURNAL_FOLDER} from one backup, or load them anew after `jsonmill tables drop`"
    );
    if is_ahead {
        return Err(Error::fail(format!(
            "it has commits that the lake's {JOURNAL_FOLDER} lacks, so records could be loaded twice; {remedy}"
        )));
    }
    if found.is_some() && change.shape.keeps_rows {
        return Err(Error::fail(format!(
            "it lacks rows that the lake's {JOURNAL_FOLDER} says were loaded; {remedy}"
        )));
    }
    let marks_expire =
        log.properties().is_some_and(|table| table.set_transaction_retention_duration.is_some());
    if found.is_some() || marks_expire {
        return Ok(None);
    }
    // As in SQL, people may remove a table by hand to start again.
    Ok(Some(format!(
        "the table `{table}` has been removed or exchanged since its last load; if a state keeps its earlier records \
         from being read again, reset that"
    )))
}
