//! What reading has passed over, which the user must hear of.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use jsonmill_sdk::batch::{Batch, Raw};

use super::Input;
use super::text::warning_if_broken;
use crate::parallel::lock;

/// A folder of broken files gets no more warnings than this, and one that counts the others.
const MOST_WARNINGS: usize = 10;

/// Of one input, from any thread.
#[derive(Default)]
pub struct Findings {
    empty_rows: AtomicU64,
    /// Each with its file's name, by which they are sorted, since threads find them in any order.
    broken_files: Mutex<Vec<String>>,
    /// By the file's place: the length of its one JSON value, which the first step that reads it validates.
    unchecked_files: Mutex<HashMap<u32, usize>>,
}

impl Input {
    /// Call it for each rejected row of this input. If that holds a whole file that is broken, a warning counts its
    /// lines. Asking only now spares the valid files a second validation.
    pub fn note_rejected(&self, batch: &Batch, row: usize, depth: usize) {
        let origin = batch.origins[row];
        let Some(length) = lock(&self.findings.unchecked_files).get(&origin.file).copied() else { return };
        for column in batch.columns.iter().filter(|column| !column.is_checked()) {
            if let Raw::Text(value) = column.raw(row)
                && value.len() == length
                // Other branches may reject the same row.
                && lock(&self.findings.unchecked_files).remove(&origin.file).is_some()
                && let Some(warning) = warning_if_broken(value.as_bytes(), depth)
            {
                self.findings.warn_of_broken_file(self.file_of(origin).unwrap_or(&self.name), &warning);
            }
        }
    }
}

impl Findings {
    pub fn count_empty_rows(&self, rows: u64) {
        if rows > 0 {
            self.empty_rows.fetch_add(rows, Ordering::Relaxed);
        }
    }

    pub fn note_unchecked_file(&self, file: u32, length: usize) {
        lock(&self.unchecked_files).insert(file, length);
    }

    pub fn warn_of_broken_file(&self, name: &str, warning: &str) {
        lock(&self.broken_files).push(format!("{name}: {warning}"));
    }

    /// For an input that is read once more.
    pub fn reset(&self) {
        self.empty_rows.store(0, Ordering::Relaxed);
        lock(&self.broken_files).clear();
        lock(&self.unchecked_files).clear();
    }

    pub fn note(&self) -> Option<String> {
        match self.empty_rows.load(Ordering::Relaxed) {
            0 => None,
            1 => Some("skipped 1 row of only empty cells".to_owned()),
            rows => Some(format!("skipped {rows} rows of only empty cells")),
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = lock(&self.broken_files).clone();
        warnings.sort();
        if warnings.len() > MOST_WARNINGS {
            let others = warnings.split_off(MOST_WARNINGS).len();
            warnings.push(format!("further files of several lines that count as one broken row: {others}"));
        }
        warnings
    }
}
