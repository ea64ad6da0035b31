//! Chooses the stored files that are written anew, and which of them become one.

use std::collections::BTreeMap;

use jsonmill_sdk::Result;

use super::stored_rows::{FileRows, StoredRows};
use crate::log::TableLog;
use crate::parquet::{FILE_BYTES, FILE_ROWS};

/// A file is small below this share of a full one.
const SMALL_SHARE: f64 = 0.25;
/// With keys in no order, a merge must look into every file. So once it has looked into this many small ones of a
/// partition, it joins them.
const SEARCHED_SMALL_FILES: usize = 16;
/// Any commit pays a little for each file in the log. Other tools compact a table better, and have time to do so before
/// a partition has this many small files.
const UNSEARCHED_SMALL_FILES: usize = 256;

/// The files that a change replaces, with the rows that they keep.
pub fn rewritten_files(stored: &StoredRows) -> Result<Vec<FileRows>> {
    if stored.reshaping.needs_new_files() {
        return stored.all();
    }
    let (mut thinned, whole): (Vec<_>, Vec<_>) =
        stored.searched.values().cloned().partition(|rows| rows.picked.is_some());
    let is_append_only = stored.log.properties().is_some_and(|table| table.append_only == Some(true));
    if !is_append_only {
        thinned.extend(crowded(&stored.log, whole, SEARCHED_SMALL_FILES));
    }
    Ok(thinned)
}

/// The small files that have piled up, though no merge had to look into them.
pub fn piled_up_files(log: &TableLog) -> Result<Vec<FileRows>> {
    let files = log.files(|_, _| true)?.into_iter().map(|file| FileRows { file, picked: None });
    Ok(crowded(log, files.collect(), UNSEARCHED_SMALL_FILES))
}

/// The small files of each partition that has at least `limit` of them.
fn crowded(log: &TableLog, mut files: Vec<FileRows>, limit: usize) -> Vec<FileRows> {
    if log.properties().is_some_and(|table| table.auto_compact == Some(false)) {
        return Vec::new();
    }
    files.retain(|rows| fullness(rows) < SMALL_SHARE);
    by_partition(files).filter(|files| files.len() >= limit).flatten().collect()
}

/// Each group becomes a file, or several. Only small files are joined, so that the others keep their range of keys.
pub fn group(mut files: Vec<FileRows>) -> Vec<Vec<FileRows>> {
    files.retain(|rows| rows.count() != Some(0));
    let mut groups = Vec::new();
    for partition in by_partition(files) {
        let mut small = Vec::new();
        let mut small_fullness = 0.0;
        for rows in partition {
            let share = fullness(&rows);
            if share >= SMALL_SHARE {
                groups.push(vec![rows]);
                continue;
            }
            if small_fullness + share > 1.0 {
                groups.push(std::mem::take(&mut small));
                small_fullness = 0.0;
            }
            small_fullness += share;
            small.push(rows);
        }
        if !small.is_empty() {
            groups.push(small);
        }
    }
    groups
}

/// Those of each partition come oldest first.
fn by_partition(mut files: Vec<FileRows>) -> impl Iterator<Item = Vec<FileRows>> {
    files.sort_by_key(|rows| rows.file.written_ms);
    let mut partitions: BTreeMap<_, Vec<FileRows>> = BTreeMap::new();
    for rows in files {
        partitions.entry(rows.file.partition.clone()).or_default().push(rows);
    }
    partitions.into_values()
}

/// Which share of a full file these rows would take.
fn fullness(rows: &FileRows) -> f64 {
    let count = rows.count().unwrap_or(0) as f64;
    let kept_share = rows.picked.as_ref().map_or(1.0, |picked| count / picked.len().max(1) as f64);
    let bytes = rows.file.bytes as f64 * kept_share;
    f64::max(count / FILE_ROWS as f64, bytes / FILE_BYTES as f64)
}
