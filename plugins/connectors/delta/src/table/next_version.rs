//! A version of a table whose files are written, and which only its entry in the log is missing for.

use std::collections::HashSet;

use delta_kernel::arrow::datatypes::DataType as ArrowType;
use jsonmill_sdk::{Error, Result, Settings, Value};

use super::change::TableChange;
use super::inserts::Inserts;
use super::rewriting::{group, rewritten_files};
use super::stored_rows::{FileRows, StoredRows};
use crate::log::{CommitMark, LogEntry, Operation, TableLog};
use crate::parallel;
use crate::parquet::{AddedFile, DataWriter, UnpublishedFiles};
use crate::spool::{Spool, SpooledBatch};

pub struct NextVersion {
    /// The version that it follows.
    pub stored: StoredRows,
    entry: LogEntry,
    /// `None` if nothing changes.
    lines: Option<Vec<u8>>,
    files: UnpublishedFiles,
}

enum WriteTask<'c> {
    Rewrite(Vec<FileRows>),
    Insert(&'c Inserts<'c>, &'c [SpooledBatch]),
}

impl NextVersion {
    /// The change's keys must have been deleted from `stored`.
    pub fn write(
        mut stored: StoredRows,
        change: &TableChange,
        spool: &Spool,
        mark: CommitMark,
        settings: &Settings,
    ) -> Result<NextVersion> {
        choose_decimals(&mut stored, change)?;
        let rewritten = rewritten_files(&stored)?;
        let mut removed = paths_of(&rewritten);
        if !stored.reshaping.keeps_rows {
            removed = all_paths(&stored.log)?;
        }
        if !removed.is_empty() && stored.log.properties().is_some_and(|table| table.append_only == Some(true))
        {
            return Err(Error::fail(
                "it has `delta.appendOnly`, and this load would change or delete stored rows",
            ));
        }

        let inserts = Inserts { change, layout: &stored.reshaping.new, spool, settings };
        let mut tasks = Vec::from_iter(group(rewritten).into_iter().map(WriteTask::Rewrite));
        tasks.extend(inserts.shares().into_iter().map(|share| WriteTask::Insert(&inserts, share)));
        let files = UnpublishedFiles::new(stored.log.folder());
        let added = carry_out(&tasks, &stored, &files)?;

        let operation = if change.deleted_keys.is_empty() { Operation::Write } else { Operation::Merge };
        let entry =
            LogEntry { operation, layout: stored.reshaping.new.clone(), added, removed, mark: Some(mark) };
        NextVersion::spelled(stored, entry, files)
    }

    /// One with the same rows, in which these small files are joined.
    pub fn compact(log: TableLog, small_files: Vec<FileRows>) -> Result<NextVersion> {
        let unchanged = TableChange::none(&log.layout);
        let stored = StoredRows::new(log, &unchanged.shape)?;
        let removed = paths_of(&small_files);
        let tasks = Vec::from_iter(group(small_files).into_iter().map(WriteTask::Rewrite));
        let files = UnpublishedFiles::new(stored.log.folder());
        let added = carry_out(&tasks, &stored, &files)?;
        let layout = stored.reshaping.new.clone();
        let entry = LogEntry { operation: Operation::Optimize, layout, added, removed, mark: None };
        NextVersion::spelled(stored, entry, files)
    }

    fn spelled(stored: StoredRows, entry: LogEntry, files: UnpublishedFiles) -> Result<NextVersion> {
        let mut lines = None;
        if !entry.added.is_empty() || !entry.removed.is_empty() || entry.layout != *stored.log.layout {
            lines = Some(stored.log.spell(&entry)?);
        }
        Ok(NextVersion { stored, entry, lines, files })
    }

    /// Whether it can be published as it is, for now.
    pub fn is_current(&self) -> Result<bool> {
        Ok(self.files.are_all_there()? && !self.stored.log.has_moved()?)
    }

    /// `false` if another writer has come first.
    pub fn publish(&self) -> Result<bool> {
        if !self.is_current()? {
            return Ok(false);
        }
        let Some(lines) = &self.lines else { return Ok(true) };
        let appended = self.stored.log.append(lines);
        // After an error, the entry may be in the log all the same.
        if !matches!(appended, Ok(false)) {
            self.files.keep();
        }
        appended
    }

    /// The same files, as the version after a later one. `None` if what has happened since bears on them.
    ///
    /// Without this, a long merge could never get between the commits of a writer that appends often.
    pub fn move_after(
        self,
        later: &TableLog,
        change: &TableChange,
        spool: &Spool,
    ) -> Result<Option<NextVersion>> {
        if !later.is_defined_as(&self.stored.log) || !self.files.are_all_there()? {
            return Ok(None);
        }
        let NextVersion { mut stored, mut entry, files, .. } = self;
        // The earlier version's entries may have been cleared away.
        let Ok(known_paths) = all_paths(&stored.log) else { return Ok(None) };
        let live_paths = all_paths(later)?;
        stored.log = later.clone();
        if !stored.reshaping.keeps_rows {
            entry.removed = live_paths;
            return NextVersion::spelled(stored, entry, files).map(Some);
        }
        let has_new_files = !live_paths.is_subset(&known_paths);
        if !entry.removed.is_subset(&live_paths) || (has_new_files && stored.reshaping.needs_new_files()) {
            return Ok(None);
        }
        for keys in &change.deleted_keys {
            let found =
                stored.locate(&spool.read_batch(keys)?, change, &|file| !known_paths.contains(&file.path))?;
            if found.iter().any(|rows| rows.count() != Some(0)) {
                return Ok(None);
            }
        }
        NextVersion::spelled(stored, entry, files).map(Some)
    }
}

fn paths_of(files: &[FileRows]) -> HashSet<String> {
    files.iter().map(|rows| rows.file.path.clone()).collect()
}

fn all_paths(log: &TableLog) -> Result<HashSet<String>> {
    Ok(log.files(|_, _| true)?.into_iter().map(|file| file.path).collect())
}

fn carry_out(tasks: &[WriteTask], stored: &StoredRows, files: &UnpublishedFiles) -> Result<Vec<AddedFile>> {
    let layout = &stored.reshaping.new;
    let all_places = Vec::from_iter(0..layout.columns.len());
    let added = parallel::each(tasks, |task| {
        let mut writer = DataWriter::new(layout, files);
        match task {
            WriteTask::Insert(inserts, share) => inserts.write(share, &mut writer)?,
            WriteTask::Rewrite(group) => {
                for rows in group {
                    let mut reader = stored.read(rows.clone(), &all_places)?;
                    while let Some(arrays) = reader.next_arrays(&stored.reshaping)? {
                        writer.write(&arrays)?;
                    }
                }
            }
        }
        writer.finish()
    })?;
    Ok(added.into_iter().flatten().collect())
}

/// Gives each `bignumber` a Delta type that holds its stored and its new values. It keeps the one that it has if it can.
fn choose_decimals(stored: &mut StoredRows, change: &TableChange) -> Result<()> {
    for place in 0..stored.reshaping.new.columns.len() {
        let column = &stored.reshaping.new.columns[place];
        if !column.is_bignumber() {
            continue;
        }
        let mut needed = change.digits_needed.get(column.name()).copied().unwrap_or_default();
        if let Some(source) = stored.reshaping.source(place) {
            let has_room = match source.arrow_type {
                ArrowType::Decimal128(_, scale) => needed.fit_scale(scale as u8),
                _ => true,
            };
            if source.is_bignumber() && has_room {
                continue;
            }
            for rows in stored.all()? {
                let mut reader = stored.read(rows, &[place])?;
                while let Some(batch) = reader.next_values(&stored.reshaping)? {
                    for row in 0..batch.rows {
                        if let Value::BigNumber(text) = batch.columns[0].get(row) {
                            needed.add(text);
                        }
                    }
                }
            }
        }
        stored.reshaping.new.columns[place] = column.stored_as(needed.delta_type())?;
    }
    Ok(())
}
