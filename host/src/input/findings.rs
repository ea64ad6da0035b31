//! What reading has passed over, which the user must hear of.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use jsonmill_runtime::batch::{Batch, Raw};
use jsonmill_runtime::driver::only_opens_a_document;

use super::Input;
use super::text::warning_if_broken;
use crate::parallel::lock;

/// A folder of broken files gets no more warnings than this, and one that counts the others.
const MOST_WARNINGS: usize = 10;

/// Of one input, from any thread.
#[derive(Default)]
pub struct Findings {
    empty_rows: AtomicU64,
    /// What a plugin's format has said of its files.
    format_notes: Mutex<FirstMessages>,
    format_warnings: Mutex<FirstMessages>,
    /// The names in a format's options that all files so far lack, each with its warning. `None` before the first file.
    lacking: Mutex<Option<BTreeMap<String, String>>>,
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

/// Whether a row shows that its file is read in the wrong format. Setting such rows aside would load nothing.
pub fn is_in_wrong_format(batch: &Batch, row: usize) -> bool {
    let mut unchecked = batch.columns.iter().filter(|column| !column.is_checked());
    unchecked
        .any(|column| matches!(column.raw(row), Raw::Text(line) if only_opens_a_document(line.as_bytes())))
}

/// The first few messages in sorted order, so that it is the same few whichever thread finds which.
#[derive(Default)]
struct FirstMessages {
    kept: BTreeSet<String>,
    has_more: bool,
}

impl FirstMessages {
    fn add(&mut self, message: String) {
        self.kept.insert(message);
        if self.kept.len() > MOST_WARNINGS {
            self.kept.pop_last();
            self.has_more = true;
        }
    }

    fn to_vec(&self) -> Vec<String> {
        let mut messages: Vec<String> = self.kept.iter().cloned().collect();
        if self.has_more {
            messages.push("the format has more to say of its files, which is left out".to_owned());
        }
        messages
    }
}

impl Findings {
    pub fn add_note(&self, note: String) {
        lock(&self.format_notes).add(note);
    }

    pub fn add_warning(&self, warning: String) {
        lock(&self.format_warnings).add(warning);
    }

    /// Call it for each file that has given records, also if it lacks nothing.
    pub fn note_lacking(&self, in_file: BTreeMap<String, String>) {
        match &mut *lock(&self.lacking) {
            Some(in_all) => in_all.retain(|name, _| in_file.contains_key(name)),
            first => *first = Some(in_file),
        }
    }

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
        *lock(&self.format_notes) = FirstMessages::default();
        *lock(&self.format_warnings) = FirstMessages::default();
        *lock(&self.lacking) = None;
        lock(&self.broken_files).clear();
        lock(&self.unchecked_files).clear();
    }

    pub fn notes(&self) -> Vec<String> {
        let mut notes = lock(&self.format_notes).to_vec();
        match self.empty_rows.load(Ordering::Relaxed) {
            0 => {}
            1 => notes.push("skipped 1 row of only empty cells".to_owned()),
            rows => notes.push(format!("skipped {rows} rows of only empty cells")),
        }
        notes
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = lock(&self.broken_files).clone();
        warnings.sort();
        if warnings.len() > MOST_WARNINGS {
            let others = warnings.split_off(MOST_WARNINGS).len();
            warnings.push(format!("further files of several lines that count as one broken row: {others}"));
        }
        warnings.extend(lock(&self.format_warnings).to_vec());
        warnings.extend(lock(&self.lacking).iter().flat_map(BTreeMap::values).cloned());
        warnings
    }
}
