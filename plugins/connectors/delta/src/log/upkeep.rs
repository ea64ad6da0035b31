//! What keeps a log quick to open: checkpoints, and clearing away old entries.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use delta_kernel::Version;
use jsonmill_sdk::connector::Folder;
use jsonmill_sdk::{Error, Result};

use super::table_log::{LOG_FOLDER, TableLog};

/// Delta's defaults for `delta.checkpointInterval` and `delta.logRetentionDuration`.
const CHECKPOINT_INTERVAL: u64 = 10;
const LOG_RETENTION: Duration = Duration::from_secs(30 * 24 * 60 * 60);

impl TableLog {
    /// How many checkpoints will be missing once the next version is made.
    pub fn checkpoints_due(&self) -> u64 {
        let Some(snapshot) = &self.snapshot else { return 0 };
        let interval = snapshot.table_properties().checkpoint_interval.map_or(CHECKPOINT_INTERVAL, u64::from);
        (self.next_version() - snapshot.log_segment().checkpoint_version.unwrap_or(0)) / interval
    }

    pub fn write_checkpoint(&self) -> Result<()> {
        let Some(snapshot) = &self.snapshot else { return Ok(()) };
        match snapshot.checkpoint(&self.engine, None) {
            Ok(_) => Ok(()),
            Err(error) => Err(Error::fail(format!("can't write a checkpoint: {error}"))),
        }
    }

    /// The protocol's *metadata cleanup*: removes all that comes before the last checkpoint whose entry has expired.
    /// Every version within the table's retention can then still be read.
    pub fn remove_expired_entries(&self) -> Result<()> {
        let Some(properties) = self.properties() else { return Ok(()) };
        if properties.enable_expired_log_cleanup == Some(false) {
            return Ok(());
        }
        let retention = properties.log_retention_duration.unwrap_or(LOG_RETENTION);
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let expiry_ms = now.saturating_sub(retention).as_millis() as i64;

        let mut passed: Vec<(Version, String)> = Vec::new();
        let mut checkpoint = None;
        for file in self.folder().list(LOG_FOLDER, None) {
            let file = file?;
            let Some((version, kind)) = version_and_kind(&file.name) else { continue };
            if kind == "json" && file.changed_ms > expiry_ms {
                break;
            }
            // A checkpoint in parts may be unfinished, so only one in a single file counts. It is listed before its entry.
            if kind == "checkpoint.parquet" && file.bytes > 0 {
                checkpoint = Some(version);
            } else if kind == "json" && checkpoint == Some(version) {
                for (_, name) in passed.extract_if(.., |(earlier, _)| *earlier < version) {
                    self.folder().remove(&name)?;
                }
            }
            passed.push((version, file.name));
        }
        Ok(())
    }
}

fn version_and_kind(name: &str) -> Option<(Version, &str)> {
    let (version, kind) = name.strip_prefix(LOG_FOLDER)?.split_once('.')?;
    Some((version.parse().ok()?, kind))
}

/// The log goes first and from its end, so that no version is ever seen without its files.
pub fn remove_table(folder: &Folder) -> Result<()> {
    let log: Vec<_> = folder.list(LOG_FOLDER, None).collect::<Result<_>>()?;
    for file in log.iter().rev() {
        folder.remove(&file.name)?;
    }
    for file in folder.list("", None) {
        let name = file?.name;
        if is_data_file(&name) {
            folder.remove(&name)?;
        }
    }
    Ok(())
}

/// Whether it is Parquet, and in the table's own folder or in that of a partition. Anything else is somebody's.
fn is_data_file(name: &str) -> bool {
    name.ends_with(".parquet") && name.rsplit('/').skip(1).all(|folder| folder.contains('='))
}
