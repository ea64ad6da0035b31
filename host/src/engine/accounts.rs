//! What the committer counts and remembers for the report. A stream runs for months, so all of it is bounded.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::{IndexMap, IndexSet};
use jsonmill_runtime::protocol::{Count, Warning};

use super::rejects::Rejecter;
use crate::id::{ById, NodeId};
use crate::report::{Changes, FileReport};

/// A plugin that puts values into its warnings, notes or counts must not fill the memory with them.
const MOST_REMARKS: usize = 20_000;
/// Nor must a stream that writes a file with each commit.
const MOST_LISTED_FILES: usize = 10_000;

/// The counts of one step or output.
#[derive(Default)]
pub struct NodeAccount {
    /// The rows that an output has taken.
    pub taken: u64,
    /// Those among them that its destination has refused.
    pub refused: u64,
    /// What [`written`](Self::written) gave at the last commit.
    pub committed: u64,
    /// The rows that an output has taken since the last commit.
    pub uncommitted: u64,
    /// Whoever read an output's rows has stopped, as `head` does.
    pub is_closed: bool,
    /// The rows that a step has left out on purpose.
    pub dropped: u64,
    /// What a step counts itself, by name.
    pub counts: IndexMap<String, u64>,
}

impl NodeAccount {
    pub fn written(&self) -> u64 {
        self.taken.saturating_sub(self.refused)
    }

    pub fn add_count(&mut self, count: Count) {
        if self.counts.len() < MOST_REMARKS {
            *self.counts.entry(count.name).or_default() += count.rows;
        }
    }
}

/// The warnings and notes so far. They are sorted, so that their order is the same in every run.
#[derive(Default)]
pub struct Remarks {
    /// By who has given them, and their message.
    pub warnings: BTreeMap<(Rejecter, String), Warning>,
    pub notes: BTreeSet<(NodeId, String)>,
}

impl Remarks {
    pub fn add_note(&mut self, node: NodeId, note: String) {
        if self.notes.len() < MOST_REMARKS {
            self.notes.insert((node, note));
        }
    }

    /// Gives the message under which the warning is listed, if that is new.
    pub fn add_warning(&mut self, by: Rejecter, warning: Warning) -> Option<String> {
        let mut key = (by, warning.message);
        if self.warnings.len() >= MOST_REMARKS && !self.warnings.contains_key(&key) {
            key = (by, "further warnings, too varied to list".to_owned());
        }
        if let Some(known) = self.warnings.get_mut(&key) {
            known.count += warning.count;
            return None;
        }
        let message = key.1.clone();
        self.warnings
            .insert(key, Warning { count: warning.count, origin: warning.origin, ..Warning::default() });
        Some(message)
    }

    pub fn has_warning(&self, by: Rejecter, message: &str) -> bool {
        self.warnings.contains_key(&(by, message.to_owned()))
    }

    pub fn has_any_warning_by(&self, by: Rejecter) -> bool {
        self.warnings.keys().any(|(warner, _)| *warner == by)
    }
}

/// What all commits so far have done.
#[derive(Default)]
pub struct Published {
    /// Those that had rows.
    pub commits: u64,
    pub notes: IndexSet<String>,
    /// Rows by path and table.
    pub files: IndexMap<(String, Option<String>), u64>,
    /// By the output's label.
    pub changes: IndexMap<String, Changes>,
}

impl Published {
    /// Takes a commit's files and tables, with the output that writes each. They were listed before their database
    /// refused any rows, so `refused` has those by output.
    pub fn add_files(
        &mut self,
        files: Vec<FileReport>,
        writers: &[NodeId],
        mut refused: ById<NodeId, u64>,
        is_last_commit: bool,
    ) {
        for (file, &writer) in files.into_iter().zip(writers) {
            let left_out = refused[writer].min(file.rows);
            refused[writer] -= left_out;
            self.list(FileReport { rows: file.rows - left_out, ..file }, is_last_commit);
        }
    }

    fn list(&mut self, file: FileReport, is_last_commit: bool) {
        let key = (file.path, file.table);
        // A job that commits once lists all of its files, however many.
        if is_last_commit || self.files.len() < MOST_LISTED_FILES || self.files.contains_key(&key) {
            *self.files.entry(key).or_default() += file.rows;
        } else {
            self.notes.insert(format!(
                "the report lists only the first {MOST_LISTED_FILES} files, and the last commit's"
            ));
        }
    }
}

#[test]
fn warnings_are_counted_by_message_and_bounded_in_number() {
    let by = Rejecter::Node(NodeId::default());
    let warning = |number: usize| Warning { message: number.to_string(), count: 1, ..Warning::default() };
    let mut remarks = Remarks::default();
    assert_eq!(remarks.add_warning(by, warning(0)).as_deref(), Some("0"));
    for number in 0..MOST_REMARKS + 5 {
        remarks.add_warning(by, warning(number));
    }
    assert_eq!(remarks.add_warning(by, warning(0)), None);

    assert_eq!(remarks.warnings.len(), MOST_REMARKS + 1);
    assert_eq!(remarks.warnings[&(by, "0".to_owned())].count, 3);
    assert_eq!(remarks.warnings[&(by, "further warnings, too varied to list".to_owned())].count, 5);
}
