//! The entry that makes a table's next version.
//!
//! A transaction of the kernel checks and spells it. It is put into the log only later, so that whatever the kernel
//! refuses is known before the first table of a commit shows anything.
//!
//! Two lines are ours. The kernel gives every new table writer version 7, which many engines lack, and it can't
//! change a column's name or type, or the partitioning.

use std::collections::HashSet;
use std::io::Cursor;
use std::sync::{Arc, Mutex};

use delta_kernel::actions::Metadata;
use delta_kernel::arrow::array::{AsArray, BooleanArray};
use delta_kernel::arrow::compute::filter_record_batch;
use delta_kernel::arrow::datatypes::Schema;
use delta_kernel::arrow::json::ReaderBuilder;
use delta_kernel::committer::{CommitMetadata, CommitResponse, Committer, PublishMetadata};
use delta_kernel::engine::arrow_conversion::TryFromKernel;
use delta_kernel::engine::arrow_data::ArrowEngineData;
use delta_kernel::engine::to_json_bytes;
use delta_kernel::schema::{SchemaRef, StructField, StructType};
use delta_kernel::table_configuration::TableConfiguration;
use delta_kernel::transaction::Transaction;
pub use delta_kernel::transaction::UpdateTableOperation as Operation;
use delta_kernel::transaction::create_table::create_table;
use delta_kernel::transaction::data_layout::DataLayout;
use delta_kernel::{Engine, FilteredEngineData, KernelResult, KernelResultIterator, Snapshot, SnapshotRef};
use jsonmill_sdk::{Error, Result};
use serde_json::json;

use super::engine::TABLE_ROOT;
use super::files::scanned;
use super::table_log::{TableLog, entry_name, unreadable};
use crate::layout::{Layout, schema_of};
use crate::parallel::locked;
use crate::parquet::{AddedFile, statistics_schema};

const ENGINE_INFO: &str = concat!("jsonmill/", env!("CARGO_PKG_VERSION"));
const PROTOCOL_LINE: &str = "{\"protocol\":{\"minReaderVersion\":1,\"minWriterVersion\":2}}\n";

/// The `txn` action by which a log remembers which of a lake's commits it has.
#[derive(Clone)]
pub struct CommitMark {
    pub application: String,
    pub number: u64,
}

/// What a version changes.
pub struct LogEntry {
    pub operation: Operation,
    pub layout: Layout,
    pub added: Vec<AddedFile>,
    /// Paths, as the log spells them.
    pub removed: HashSet<String>,
    pub mark: Option<CommitMark>,
}

impl TableLog {
    /// Whether the table has this commit already.
    pub fn has_mark(&self, mark: &CommitMark) -> Result<bool> {
        Ok(self.last_marked(&mark.application)? >= Some(mark.number))
    }

    /// The number of the last of a lake's commits that the table has.
    pub fn last_marked(&self, application: &str) -> Result<Option<u64>> {
        let Some(snapshot) = &self.snapshot else { return Ok(None) };
        let latest = snapshot.get_app_id_version(application, &self.engine).map_err(unreadable)?;
        Ok(latest.map(|number| number as u64))
    }

    /// Makes the next version from what [`spell`](Self::spell) gave. `false` if another writer has made it.
    pub fn append(&self, lines: &[u8]) -> Result<bool> {
        self.folder().put_new(&entry_name(self.next_version()), lines)
    }

    /// The lines of the next entry.
    pub fn spell(&self, entry: &LogEntry) -> Result<Vec<u8>> {
        let schema = schema_of(&entry.layout.columns)?;
        match &self.snapshot {
            Some(snapshot) => self.spell_change(snapshot.clone(), schema, entry),
            None => self.spell_creation(schema, entry),
        }
    }

    fn spell_creation(&self, schema: SchemaRef, entry: &LogEntry) -> Result<Vec<u8>> {
        let mut builder = create_table(TABLE_ROOT, schema, ENGINE_INFO, true);
        if !entry.layout.partition_by.is_empty() {
            builder = builder.with_data_layout(DataLayout::partitioned(&entry.layout.partition_by));
        }
        let recorder = Recorder::default();
        let transaction = builder.build(&self.engine, Box::new(recorder.clone())).map_err(Error::fail)?;
        let recorded = self.record(transaction, entry, &recorder)?;
        let mut lines = Vec::new();
        for line in recorded.split_inclusive(|&byte| byte == b'\n') {
            let is_protocol = line.starts_with(b"{\"protocol\":");
            lines.extend(if is_protocol { PROTOCOL_LINE.as_bytes() } else { line });
        }
        Ok(lines)
    }

    fn spell_change(
        &self,
        mut snapshot: SnapshotRef,
        schema: SchemaRef,
        entry: &LogEntry,
    ) -> Result<Vec<u8>> {
        let mut metadata_line = String::new();
        if entry.layout != *self.layout {
            snapshot = redefine(&snapshot, &schema, &entry.layout.partition_by).map_err(Error::fail)?;
            metadata_line = format!("{}\n", json!({ "metaData": snapshot.table_configuration().metadata() }));
        }
        let recorder = Recorder::default();
        let changes_rows = entry.operation != Operation::Optimize;
        let builder = snapshot.update_table(entry.operation.clone(), ENGINE_INFO, changes_rows);
        let mut transaction = builder.build(&self.engine, Box::new(recorder.clone())).map_err(Error::fail)?;
        if !entry.removed.is_empty() {
            self.scan(|files| {
                let paths = scanned(&files, "path")?.as_string::<i32>();
                let is_removed = BooleanArray::from_unary(paths, |path| entry.removed.contains(path));
                let removed =
                    ArrowEngineData::new(filter_record_batch(&files, &is_removed).map_err(Error::fail)?);
                transaction.remove_files(FilteredEngineData::with_all_rows_selected(Box::new(removed)));
                Ok(())
            })?;
        }
        let mut lines = self.record(transaction, entry, &recorder)?;
        // It goes after `commitInfo`, which readers expect first, and before the files that it describes.
        let second_line = lines.iter().position(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        lines.splice(second_line..second_line, metadata_line.into_bytes());
        Ok(lines)
    }

    fn record<S>(
        &self,
        mut transaction: Transaction<S>,
        entry: &LogEntry,
        recorder: &Recorder,
    ) -> Result<Vec<u8>> {
        if let Some(mark) = &entry.mark {
            transaction = transaction.with_transaction_id(mark.application.clone(), mark.number as i64);
        }
        add_files(&mut transaction, &entry.added, statistics_schema(&entry.layout)?).map_err(Error::fail)?;
        let _unpublished = transaction.commit(&self.engine).map_err(Error::fail)?;
        Ok(std::mem::take(&mut *locked(&recorder.0)))
    }
}

fn add_files<S>(
    transaction: &mut Transaction<S>,
    added: &[AddedFile],
    statistics: StructType,
) -> KernelResult<()> {
    let mut fields = Vec::from_iter(transaction.add_files_schema().fields().cloned());
    fields.retain(|field| field.name != "stats");
    fields.push(StructField::nullable("stats", statistics));
    let schema = Schema::try_from_kernel(&StructType::try_new(fields)?)?;
    let lines = String::from_iter(added.iter().flat_map(|file| [file.0.as_str(), "\n"]));
    for batch in ReaderBuilder::new(Arc::new(schema)).build(Cursor::new(lines))? {
        transaction.add_files(Box::new(ArrowEngineData::new(batch?)));
    }
    Ok(())
}

/// The same version as if it had these columns, so that the kernel checks the new files against those.
fn redefine(snapshot: &Snapshot, schema: &StructType, partition_by: &[String]) -> KernelResult<SnapshotRef> {
    let table = snapshot.table_configuration();
    let mut fields = serde_json::to_value(table.metadata())?;
    fields["schemaString"] = serde_json::to_string(schema)?.into();
    fields["partitionColumns"] = partition_by.into();
    let metadata: Metadata = serde_json::from_value(fields)?;
    let root = snapshot.table_root().clone();
    let table = TableConfiguration::try_new(metadata, table.protocol().clone(), root, snapshot.version())?;
    Ok(Arc::new(Snapshot::new(snapshot.log_segment().clone(), table)?))
}

/// Keeps the lines of a transaction, and tells the kernel that they were not committed.
#[derive(Clone, Default)]
struct Recorder(Arc<Mutex<Vec<u8>>>);

impl Committer for Recorder {
    fn commit(
        &self,
        _: &dyn Engine,
        actions: KernelResultIterator<'_, FilteredEngineData>,
        commit: CommitMetadata,
    ) -> KernelResult<CommitResponse> {
        *locked(&self.0) = to_json_bytes(actions)?;
        Ok(CommitResponse::Conflict { version: commit.version() })
    }

    fn is_catalog_committer(&self) -> bool {
        false
    }

    fn publish(&self, _: &dyn Engine, _: PublishMetadata) -> KernelResult<()> {
        Ok(())
    }
}
