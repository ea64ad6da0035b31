//! A table at the version that was the latest when it was opened.

use std::sync::Arc;

use delta_kernel::table_properties::TableProperties;
use delta_kernel::{KernelError, Snapshot, SnapshotRef, Version};
use jsonmill_sdk::connector::Folder;
use jsonmill_sdk::{Error, Result};

use super::engine::{FolderEngine, TABLE_ROOT};
use super::features::check_writable;
use crate::layout::{DeltaColumn, Layout};
use crate::parquet::DATA_FILE_SUFFIX;

pub const LOG_FOLDER: &str = "_delta_log/";

#[derive(Clone)]
pub struct TableLog {
    pub(super) engine: FolderEngine,
    /// `None` if there is no table yet.
    pub(super) snapshot: Option<SnapshotRef>,
    pub layout: Arc<Layout>,
    /// The size of the version's own entry.
    entry_bytes: Option<u64>,
}

impl TableLog {
    /// Fails for a folder that holds something else, and for a table that we may not change.
    pub fn open(folder: &Folder) -> Result<TableLog> {
        let engine = FolderEngine::new(folder.clone());
        let mut log = TableLog { engine, snapshot: None, layout: Arc::default(), entry_bytes: None };
        let mut loaded = Snapshot::builder_for(TABLE_ROOT).build(&log.engine);
        if loaded.is_err() {
            match first_file_in_the_way(folder)? {
                None => return Ok(log),
                Some(name) if !has_log(folder)? => {
                    return Err(Error::fail(format!(
                        "it is no Delta table: it holds {name}, and no {LOG_FOLDER}"
                    )));
                }
                // Another writer may just have made the table, or cleared away the entries that were being read.
                Some(_) => loaded = Snapshot::builder_for(TABLE_ROOT).build(&log.engine),
            }
        }
        let snapshot = loaded.map_err(unreadable)?;
        let table = snapshot.table_configuration();
        check_writable(table)?;
        let columns =
            snapshot.schema().fields().cloned().map(DeltaColumn::of_field).collect::<Result<_>>()?;
        log.layout = Arc::new(Layout { columns, partition_by: table.logical_partition_columns().to_vec() });
        log.entry_bytes = log.entry_bytes_of(snapshot.version())?;
        log.snapshot = Some(snapshot);
        Ok(log)
    }

    pub fn folder(&self) -> &Folder {
        &self.engine.folder
    }

    pub fn exists(&self) -> bool {
        self.snapshot.is_some()
    }

    pub fn properties(&self) -> Option<&TableProperties> {
        Some(self.snapshot.as_ref()?.table_properties())
    }

    pub(super) fn next_version(&self) -> Version {
        self.snapshot.as_ref().map_or(0, |snapshot| snapshot.version() + 1)
    }

    fn entry_bytes_of(&self, version: Version) -> Result<Option<u64>> {
        Ok(self.folder().find(&entry_name(version))?.map(|entry| entry.bytes))
    }

    /// Whether this is no longer the latest version.
    pub fn has_moved(&self) -> Result<bool> {
        let Some(snapshot) = &self.snapshot else { return has_log(self.folder()) };
        if self.entry_bytes_of(snapshot.version() + 1)?.is_some() {
            return Ok(true);
        }
        // The next entry may have come and been cleared away again, or the whole table removed. This one is then gone too.
        Ok(self.entry_bytes_of(snapshot.version())? != self.entry_bytes)
    }

    /// Whether both are the same table, with the same columns and properties.
    pub fn is_defined_as(&self, other: &TableLog) -> bool {
        match (&self.snapshot, &other.snapshot) {
            (Some(ours), Some(theirs)) => {
                ours.table_configuration().metadata() == theirs.table_configuration().metadata()
            }
            _ => false,
        }
    }
}

pub(super) fn entry_name(version: Version) -> String {
    format!("{LOG_FOLDER}{version:020}.json")
}

pub(super) fn unreadable(error: KernelError) -> Error {
    Error::fail(format!("can't read its log: {}", error.to_string().replace(TABLE_ROOT, "")))
}

/// Such as a file that is still being written, or what a file manager leaves.
fn is_hidden(name: &str) -> bool {
    name.rsplit('/').next().is_some_and(|last| last.starts_with('.'))
}

fn has_log(folder: &Folder) -> Result<bool> {
    for file in folder.list(LOG_FOLDER, None) {
        if !is_hidden(&file?.name) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A new table may be made among the data files of a first run that was killed, but among no others.
fn first_file_in_the_way(folder: &Folder) -> Result<Option<String>> {
    for file in folder.list("", None) {
        let name = file?.name;
        if !is_hidden(&name) && !name.ends_with(DATA_FILE_SUFFIX) {
            return Ok(Some(name));
        }
    }
    Ok(None)
}
