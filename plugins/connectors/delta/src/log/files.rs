//! The data files of one version of a table.

use delta_kernel::KernelResult;
use delta_kernel::arrow::array::{Array, ArrayRef, AsArray, MapArray, RecordBatch};
use delta_kernel::arrow::datatypes::Int64Type;
use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use jsonmill_sdk::{Error, Result};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Map, Value as Json};
use url::Url;

use super::table_log::{TableLog, unreadable};

#[derive(Clone)]
pub struct DataFile {
    /// As the log spells it, which is a URI.
    pub path: String,
    pub bytes: u64,
    /// Writers needn't say.
    pub rows: Option<u64>,
    pub written_ms: i64,
    /// In the order of the table's partition columns.
    pub partition: Vec<Option<String>>,
}

impl DataFile {
    /// Its name in the table's folder.
    pub fn name(&self) -> Result<String> {
        if self.path.starts_with('/') || Url::parse(&self.path).is_ok() {
            return Err(Error::fail("it lies outside the table's folder, as those of a shallow clone do"));
        }
        Ok(percent_decode_str(&self.path).decode_utf8().map_err(Error::fail)?.into_owned())
    }
}

/// A file's statistics, of which any part may be missing.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FileBounds {
    num_records: Option<u64>,
    pub min_values: Map<String, Json>,
    pub max_values: Map<String, Json>,
}

impl TableLog {
    /// The kernel's list of the files, a batch at a time.
    pub(super) fn scan(&self, mut take: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        let Some(snapshot) = &self.snapshot else { return Ok(()) };
        let scan = snapshot.clone().scan_builder().build().map_err(unreadable)?;
        for listed in scan.scan_metadata(&self.engine).map_err(unreadable)? {
            let live: KernelResult<_> = listed.and_then(|listed| listed.scan_files.apply_selection_vector());
            take(live.try_into_record_batch().map_err(unreadable)?)?;
        }
        Ok(())
    }

    /// The files for which `is_wanted` holds, oldest first. The statistics of all would not fit in memory.
    pub fn files(&self, mut is_wanted: impl FnMut(&DataFile, &FileBounds) -> bool) -> Result<Vec<DataFile>> {
        let mut wanted = Vec::new();
        self.scan(|batch| {
            let paths = scanned(&batch, "path")?.as_string::<i32>();
            let sizes = scanned(&batch, "size")?.as_primitive::<Int64Type>();
            let times = scanned(&batch, "modificationTime")?.as_primitive::<Int64Type>();
            let statistics = scanned(&batch, "stats")?.as_string::<i32>();
            let constants = RecordBatch::from(scanned(&batch, "fileConstantValues")?.as_struct());
            let partitions = scanned(&constants, "partitionValues")?.as_map();
            for row in 0..batch.num_rows() {
                let bounds: FileBounds = serde_json::from_str(statistics.value(row)).unwrap_or_default();
                let file = DataFile {
                    path: paths.value(row).to_owned(),
                    bytes: sizes.value(row) as u64,
                    rows: bounds.num_records,
                    written_ms: times.value(row),
                    partition: partition_of(partitions, row, &self.layout.partition_by),
                };
                if is_wanted(&file, &bounds) {
                    wanted.push(file);
                }
            }
            Ok(())
        })?;
        wanted.sort_by_key(|file| file.written_ms);
        Ok(wanted)
    }
}

pub(super) fn scanned<'b>(batch: &'b RecordBatch, column: &str) -> Result<&'b ArrayRef> {
    batch
        .column_by_name(column)
        .ok_or_else(|| Error::fail(format!("the kernel's list of files lacks `{column}`")))
}

fn partition_of(partitions: &MapArray, row: usize, columns: &[String]) -> Vec<Option<String>> {
    let names = partitions.keys().as_string::<i32>();
    let values = partitions.values().as_string::<i32>();
    let offsets = partitions.value_offsets();
    let mut partition = vec![None; columns.len()];
    for entry in offsets[row] as usize..offsets[row + 1] as usize {
        // The protocol has an empty text mean null.
        if let Some(place) = columns.iter().position(|column| column == names.value(entry))
            && values.is_valid(entry)
            && !values.value(entry).is_empty()
        {
            partition[place] = Some(values.value(entry).to_owned());
        }
    }
    partition
}
