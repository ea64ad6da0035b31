//! What the host asks of a lake between two commits.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use jsonmill_sdk::connector::{
    Folder, FoundRows, LakeColumn, LakeMode, LakeRows, LakeTransaction, TableShape,
};
use jsonmill_sdk::{Code, Error, Result, Settings, Value};

use crate::agreement;
use crate::commit::{ChangeList, CommitInProgress};
use crate::journal::{Journal, LakeCommit};
use crate::layout::{DeltaColumn, Layout};
use crate::log::{LOG_FOLDER, TableLog};
use crate::spool::Spool;
use crate::table::{Search, StoredRows, TableChange};
use crate::values::holds;

/// So often in a row, a commit is given back to the host since another program has changed a table that it has read.
/// A busier table would never let it through, so after that its changes go on top of the other's.
const MOST_RESTARTS: u32 = 2;
/// With this many checkpoints missing, writing one is no longer left until after the commit.
const MOST_MISSED_CHECKPOINTS: u64 = 5;

pub struct DeltaTransaction {
    journal: Journal,
    settings: Settings,
    books: Option<String>,
    /// In the order in which the host first named them.
    tables: Vec<OpenTable>,
    /// With the table's place.
    search: Option<(usize, Search)>,
    progress: CommitInProgress,
    /// The file of changes is in the lake, and no commit can have named it.
    has_stray_changes: bool,
    restarts: Arc<AtomicU32>,
    warnings: Vec<String>,
}

struct OpenTable {
    name: String,
    stored: StoredRows,
    change: TableChange,
    /// What the host writes may depend on what it has found here.
    was_searched: bool,
}

impl DeltaTransaction {
    pub fn begin(
        folder: Folder,
        mode: LakeMode,
        settings: &Settings,
        restarts: Arc<AtomicU32>,
    ) -> Result<Self> {
        let journal = Journal { folder };
        let latest = journal.latest()?;
        // A vacuum of that table would take the files of ours.
        if latest.is_none() && journal.folder.list(LOG_FOLDER, None).next().transpose()?.is_some() {
            let location = journal.folder.location();
            return Err(Error::fail(format!(
                "{location} is a Delta table; name the folder that holds the tables"
            )));
        }
        if mode == LakeMode::Write
            && let Some(latest) = &latest
            && let Some(mut unfinished) = CommitInProgress::resume(&journal, latest, settings)?
        {
            unfinished
                .finish(&journal, settings)
                .map_err(|error| error.context("can't finish the last commit"))?;
        }
        let progress = CommitInProgress {
            commit: LakeCommit::after(latest.as_ref()),
            list: ChangeList::default(),
            spool: Spool::new(&settings.temporary_folder)?,
            written: BTreeMap::new(),
        };
        Ok(DeltaTransaction {
            journal,
            settings: settings.clone(),
            books: latest.map(|latest| latest.books),
            tables: Vec::new(),
            search: None,
            progress,
            has_stray_changes: false,
            restarts,
            warnings: Vec::new(),
        })
    }

    fn place_of(&mut self, name: &str) -> Result<usize> {
        if let Some(place) = self.tables.iter().position(|table| table.name == name) {
            return Ok(place);
        }
        let folder = self.journal.folder.within(name);
        if self.journal.folder.find(name)?.is_some() {
            return Err(Error::fail(format!("{} is a file, and no Delta table", folder.location())));
        }
        let log = TableLog::open(&folder).map_err(|error| error.context(folder.location()))?;
        let change = TableChange::none(&log.layout);
        let stored = StoredRows::new(log, &change.shape).map_err(|error| error.context(folder.location()))?;
        self.tables.push(OpenTable { name: name.to_owned(), stored, change, was_searched: false });
        Ok(self.tables.len() - 1)
    }

    fn on_table<T>(
        &mut self,
        name: &str,
        work: impl FnOnce(&mut OpenTable, &mut Spool) -> Result<T>,
    ) -> Result<T> {
        self.search = None;
        let place = self.place_of(name)?;
        let table = &mut self.tables[place];
        work(table, &mut self.progress.spool).map_err(|error| failure_in(&table.stored.log, error))
    }

    /// Follows what other programs have committed since the files were written, while the load can still fail cleanly.
    /// Gives `false` if they have pulled files from under it.
    fn catch_up(&mut self) -> Result<bool> {
        for (name, change) in &self.progress.list.changed {
            if self.progress.written[name].is_current()? {
                continue;
            }
            let folder = self.journal.folder.within(name);
            let log = TableLog::open(&folder).map_err(|error| error.context(folder.location()))?;
            let earlier = self.progress.written.remove(name);
            let redone = match self.progress.application(folder, change, &self.settings).redo(&log, earlier) {
                Err(_) if log.has_moved()? => return Ok(false),
                redone => redone.map_err(|error| error.context(log.folder().location()))?,
            };
            self.progress.written.insert(name.clone(), redone);
        }
        Ok(true)
    }

    fn has_read_old_rows(&self) -> Result<bool> {
        for table in &self.tables {
            if table.was_searched && table.stored.log.has_moved()? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// If the table has moved on, the cause may be a file that has since been compacted and vacuumed.
fn failure_in(log: &TableLog, error: Error) -> Error {
    let error = error.context(log.folder().location());
    if matches!(log.has_moved(), Ok(true)) { error.retry_after(0) } else { error }
}

/// Why the column can't take a value of its type.
fn refusal(layout: &Layout, column: &DeltaColumn, value: Value) -> Option<String> {
    let name = column.name();
    if value.is_null() && !column.field.nullable {
        return Some(format!("the column `{name}` is NOT NULL"));
    }
    if value == Value::String("") && layout.partition_place(column).is_some() {
        return Some(format!("the partition column `{name}` is empty, which Delta would read as null"));
    }
    if !column.is_bignumber() && !holds(&column.arrow_type, value) {
        let text = Error::excerpt(&value.text().unwrap_or_default());
        return Some(format!(
            "the column `{name}` has the type {}, which can't hold {text}",
            column.field.data_type
        ));
    }
    None
}

impl LakeTransaction for DeltaTransaction {
    fn books(&mut self) -> Result<Option<String>> {
        Ok(self.books.clone())
    }

    fn columns(&mut self, table: &str) -> Result<Option<Vec<LakeColumn>>> {
        self.on_table(table, |table, _| {
            let layout = &table.stored.reshaping.new;
            if layout.columns.is_empty() && !table.stored.log.exists() {
                return Ok(None);
            }
            Ok(Some(layout.columns.iter().map(|column| layout.describe(column)).collect()))
        })
    }

    fn partition_by(&mut self, table: &str) -> Result<Vec<String>> {
        self.on_table(table, |table, _| Ok(table.change.shape.partition_by.clone()))
    }

    fn reshape(&mut self, table: &str, shape: &TableShape) -> Result<()> {
        self.on_table(table, |table, _| {
            table.stored = StoredRows::new(table.stored.log.clone(), shape)?;
            table.change.shape = shape.clone();
            Ok(())
        })
    }

    fn drop_table(&mut self, table: &str) -> Result<()> {
        // Opening it refuses a folder that holds something else.
        let place = self.place_of(table)?;
        self.search = None;
        self.tables.remove(place);
        self.progress.commit.last_inserts.remove(table);
        self.progress.list.dropped.push(table.to_owned());
        Ok(())
    }

    fn preview(&mut self, table: &str, rows: &LakeRows) -> Result<Vec<(usize, Error)>> {
        self.on_table(table, |table, _| {
            let layout = &table.stored.reshaping.new;
            let mut refused = BTreeMap::new();
            for (at, name) in rows.names().iter().enumerate() {
                let column = &layout.columns[layout.place_of(name)?];
                for (row, value) in rows.column(at).enumerate() {
                    if let Some(reason) = refusal(layout, column, value) {
                        refused.entry(row).or_insert_with(|| Error::reject(Code::BAD_VALUE, reason));
                    }
                }
            }
            Ok(refused.into_iter().collect())
        })
    }

    fn find(&mut self, table: &str, keys: Option<&LakeRows>, columns: &[String]) -> Result<()> {
        let search = self.on_table(table, |table, _| {
            table.was_searched = true;
            let files = match keys {
                Some(keys) => table.stored.locate(&table.change.batch_of(keys)?, &table.change, &|_| true)?,
                None => table.stored.all()?,
            };
            Search::new(&table.stored, files, columns)
        })?;
        self.search = Some((self.place_of(table)?, search));
        Ok(())
    }

    fn next_rows(&mut self, rows: &mut FoundRows) -> Result<bool> {
        let Some((place, search)) = &mut self.search else { return Ok(false) };
        let stored = &self.tables[*place].stored;
        search.go_on(stored, rows).map_err(|error| failure_in(&stored.log, error))
    }

    fn delete(&mut self, table: &str, keys: &LakeRows) -> Result<u64> {
        self.on_table(table, |table, spool| {
            let keys = table.change.batch_of(keys)?;
            // Even keys that find nothing are kept, since another writer may add their rows before the commit.
            table.change.deleted_keys.push(spool.append_batch(&keys)?);
            table.stored.delete(&keys, &table.change)
        })
    }

    fn insert(&mut self, table: &str, rows: &LakeRows) -> Result<()> {
        self.on_table(table, |table, spool| table.change.insert(rows, spool))
    }

    fn prepare(&mut self) -> Result<()> {
        self.search = None;
        for table in &mut self.tables {
            if table.change.is_none() {
                continue;
            }
            let log = &table.stored.log;
            let change = std::mem::replace(&mut table.change, TableChange::none(&log.layout));
            let commit = &mut self.progress.commit;
            let warning = agreement::check(&table.name, log, &change, commit, &self.journal);
            self.warnings.extend(warning.map_err(|error| failure_in(log, error))?);
            if !change.inserted.is_empty() {
                commit.last_inserts.insert(table.name.clone(), commit.mark().number);
            } else if !change.shape.keeps_rows {
                commit.last_inserts.remove(&table.name);
            }
            let application = self.progress.application(log.folder().clone(), &change, &self.settings);
            let next = application.write(table.stored.clone()).map_err(|error| failure_in(log, error))?;
            for column in next.stored.reshaping.numbers_turned_to_text() {
                self.warnings.push(format!(
                    "the column `{column}` of `{}` becomes a string, since no decimal of 38 digits holds all its numbers; \
                     to keep it a number, round the values or declare a `decimal(p,s)`",
                    table.name
                ));
            }
            if log.checkpoints_due() > MOST_MISSED_CHECKPOINTS {
                log.write_checkpoint().map_err(|error| failure_in(log, error))?;
            }
            self.progress.written.insert(table.name.clone(), next);
            self.progress.list.changed.push((table.name.clone(), change));
        }
        self.progress.upload(&self.journal)?;
        self.has_stray_changes = self.progress.commit.changes_listed_at.is_some();
        Ok(())
    }

    fn warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    fn commit(&mut self, books: &str) -> Result<bool> {
        if self.journal.has_passed(&self.progress.commit)? {
            return Ok(false);
        }
        if self.has_read_old_rows()? && self.restarts.fetch_add(1, Ordering::Relaxed) < MOST_RESTARTS {
            return Ok(false);
        }
        if !self.catch_up()? {
            return Ok(false);
        }

        self.progress.commit.books = books.to_owned();
        let had_stray_changes = std::mem::take(&mut self.has_stray_changes);
        let recorded = self.journal.record(&self.progress.commit);
        if !recorded.map_err(|error| {
            error.context("can't tell whether the commit is made; if so, the next run finishes it")
        })? {
            self.has_stray_changes = had_stray_changes;
            return Ok(false);
        }
        self.restarts.store(0, Ordering::Relaxed);
        let finished = self.progress.finish(&self.journal, &self.settings);
        finished.map_err(|error| {
            error.context("the commit is made, and the next run brings it into all tables")
        })?;
        Ok(true)
    }
}

impl Drop for DeltaTransaction {
    fn drop(&mut self) {
        if self.has_stray_changes {
            // The next commit clears it away too.
            let _ = self.journal.folder.remove(&self.progress.commit.changes_name());
        }
    }
}
