//! Makes the results of waves count, one wave at a time and in source order.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::{IndexMap, IndexSet};
use jsonmill_abi::Origin;
use jsonmill_sdk::batch::{Array, Batch};
use jsonmill_sdk::protocol::{Notes, Warning};

use super::RunOptions;
use super::keeper::{Brought, Keeper};
use super::publish::warner;
use super::rejects::{Reject, Rejecter};
use super::rejects_file::RejectsFile;
use super::set_aside::too_many;
use super::watch::{Intake, Watch};
use crate::id::{ById, InputId, NodeId};
use crate::input::Mark;
use crate::load::state::Progress;
use crate::output::{Piece, Writing};
use crate::parallel::lock;
use crate::plan::{Node, Plan};
use crate::report::{Changes, FileReport};
use crate::{Error, Result};

/// A plugin that puts values into its warnings must not fill the memory with them.
const MOST_WARNINGS: usize = 20_000;
/// Nor must a stream that writes a file with each commit.
const MOST_LISTED_FILES: usize = 10_000;

/// What a wave leaves behind.
#[derive(Default)]
pub struct Payload {
    pub pieces: Vec<(NodeId, Piece)>,
    pub rejects: Vec<Reject>,
    /// The codes of the rows that a step has rejected, and that have gone on through its `rejected` port.
    pub diverted: Vec<(NodeId, String)>,
    pub intake: Option<Intake>,
    pub notes: Vec<(NodeId, Notes)>,
    /// For a replay file: an input's rows, and how many rows of which records have reached an output.
    pub records: Option<(InputId, Batch)>,
    pub brought: Vec<Brought>,
    pub failure: Option<Error>,
    pub failed_at: Option<Origin>,
    /// Where an input stands after these rows.
    pub marks: Option<(InputId, Vec<Mark>)>,
    /// A commit follows them.
    pub commits: bool,
}

impl Payload {
    pub fn bytes(&self) -> usize {
        let rejects = self.rejects.iter().map(|reject| 256 + reject.row.len());
        let columns = self.records.iter().flat_map(|(_, batch)| &batch.columns);
        // Columns may share one text, so the longest stands for all.
        let records = columns.flat_map(Array::texts).map(|text| text.as_ref().len()).max();
        // Even an empty wave takes a place in line.
        (32 << 10)
            + self.pieces.iter().map(|(_, piece)| piece.bytes).chain(rejects).chain(records).sum::<usize>()
    }
}

/// What has been committed of one node.
#[derive(Default)]
pub struct Account {
    /// The rows that an output's sink has taken.
    pub taken: u64,
    /// Those among them that its destination has refused.
    pub refused: u64,
    /// What [`written`](Self::written) gave at the last commit.
    pub committed: u64,
    /// Those taken since the last commit.
    pub uncommitted: u64,
    /// Whoever read an output's rows has stopped.
    pub is_closed: bool,
    pub dropped: u64,
    pub counts: IndexMap<String, u64>,
}

impl Account {
    pub fn written(&self) -> u64 {
        self.taken.saturating_sub(self.refused)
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
        if is_last_commit || self.files.len() < MOST_LISTED_FILES || self.files.contains_key(&key) {
            *self.files.entry(key).or_default() += file.rows;
        } else {
            self.notes.insert(format!(
                "the report lists only the first {MOST_LISTED_FILES} files, and the last commit's"
            ));
        }
    }
}

pub struct Committer {
    /// Since the last commit.
    pub moved: Progress,
    pub published: Published,
    pub denies_warnings: bool,
    /// Set before the last commit: why the input may lack records that exist, if it may.
    pub gap_in_input: Option<String>,
    pub accounts: ById<NodeId, Account>,
    pub rejects_file: Option<RejectsFile>,
    pub keeper: Keeper,
    pub watch: Watch,
    /// Only the rows that no port took.
    pub rejected: BTreeMap<Rejecter, u64>,
    /// By node and message.
    pub warnings: BTreeMap<(Rejecter, String), Warning>,
    pub notes: BTreeSet<(NodeId, String)>,
    /// Set once nothing more is committed. It is a success if no one reads on.
    pub outcome: Option<Result<()>>,
}

impl Committer {
    pub fn new(plan: &Plan, options: &RunOptions) -> Committer {
        Committer {
            moved: Progress::new(),
            published: Published::default(),
            denies_warnings: options.deny_warnings,
            accounts: plan.nodes.map(|_| Account::default()),
            rejects_file: None,
            gap_in_input: None,
            keeper: Keeper::default(),
            watch: Watch::new(options.watching.clone(), plan),
            rejected: BTreeMap::new(),
            warnings: BTreeMap::new(),
            notes: BTreeSet::new(),
            outcome: None,
        }
    }

    pub fn open(&mut self, plan: &Plan, writing: &Writing) -> Result<()> {
        writing.follow(&lock(&plan.state));
        for message in plan.warnings.iter().cloned() {
            self.warn(
                Rejecter::Input(InputId::default()),
                Warning { message, count: 1, ..Warning::default() },
                plan,
            );
        }
        for (id, node) in plan.nodes.iter() {
            match node {
                Node::Output(output) => output.sink.open(writing),
                Node::Step(step) if (plan.has_state || plan.replaying.is_some()) && step.sees_one_run() => {
                    let message =
                        "it sees the rows of this run only, and none that earlier runs have read".to_owned();
                    self.warn_once(Rejecter::Node(id), message, plan);
                }
                _ => {}
            }
        }
        let path = plan.rejects.as_ref().and_then(|rejects| rejects.path.as_ref());
        self.rejects_file = path.map(|path| RejectsFile::create(plan.address(path), plan)).transpose()?;
        plan.replay.as_ref().map_or(Ok(()), |replay| replay.file.create())
    }

    /// Gives whether the run goes on.
    pub fn commit(&mut self, payload: Payload, plan: &Plan, writing: &Writing) -> bool {
        if self.outcome.is_none() {
            let result = Error::catch(|| self.take(payload, plan, writing));
            // Rows before a failure may have been all that the reader wanted.
            let is_unheard = plan.outputs().all(|(node, _)| self.accounts[node].is_closed);
            self.outcome = match writing.pool.check() {
                Ok(()) if is_unheard => Some(Ok(())),
                written => written.and(result).err().map(Err),
            };
        }
        self.outcome.is_none()
    }

    fn note(&mut self, node: NodeId, notes: Notes, plan: &Plan) {
        let account = &mut self.accounts[node];
        let room = MOST_WARNINGS.saturating_sub(self.notes.len());
        account.dropped += notes.dropped;
        for count in notes.counts {
            if account.counts.len() < MOST_WARNINGS {
                *account.counts.entry(count.name).or_default() += count.rows;
            }
        }
        self.notes.extend(notes.remarks.into_iter().take(room).map(|remark| (node, remark)));
        notes.warnings.into_iter().for_each(|warning| self.warn(Rejecter::Node(node), warning, plan));
    }

    fn take(&mut self, payload: Payload, plan: &Plan, writing: &Writing) -> Result<()> {
        let Payload {
            pieces,
            diverted,
            intake,
            mut rejects,
            notes,
            records,
            brought,
            mut failure,
            mut failed_at,
            marks,
            commits,
        } = payload;
        if let Some(intake) = intake {
            self.watch.read(&intake, plan);
        }
        for (node, code) in diverted {
            self.watch.rejected(Rejecter::Node(node), &code, plan);
        }
        if let Some((input, rows)) = records {
            self.keeper.take_rows(input, &rows)?;
        }
        self.keeper.note_brought(&brought)?;
        notes.into_iter().for_each(|(node, notes)| self.note(node, notes, plan));
        rejects.sort_by_key(|reject| (reject.origin, reject.by));
        rejects.retain(|reject| failed_at.is_none_or(|failed_at| reject.origin <= failed_at));
        let room = self.room(plan);
        if let Some(fatal) = usize::try_from(room).ok().and_then(|room| rejects.get(room)) {
            (failure, failed_at) = (Some(too_many(fatal, plan)), Some(fatal.origin));
            rejects.truncate(room as usize + 1);
        }
        self.set_aside(&rejects, plan)?;
        self.share_tolerance(plan, writing);
        // What is seen as the job runs gets every record before the failure, and none after.
        let until = failure.as_ref().map(|_| failed_at.unwrap_or_default());
        for (node, piece) in pieces {
            let Node::Output(output) = &plan.nodes[node] else { continue };
            let account = &mut self.accounts[node];
            if account.is_closed || (until.is_some() && !output.destination.is_live) {
                continue;
            }
            let written = output.sink.write(piece, until, writing);
            if let Ok(written) = &written {
                account.taken += written.rows;
                account.uncommitted += written.rows;
                account.is_closed = written.is_closed;
                if output.destination.is_live {
                    self.watch.written(output, written.rows);
                }
            }
            // If a refusal has stopped the sink, this knows the reason.
            self.take_refusals(plan, writing)?;
            written?;
        }
        failure.map_or(Ok(()), Err)?;
        if let Some((input, marks)) = marks {
            let positions = marks.into_iter().map(|mark| (mark.part, mark.position));
            self.moved.entry(plan.inputs[input].name.clone()).or_default().extend(positions);
        }
        if commits {
            self.check_heard(plan)?;
            let due = plan.outputs().filter(|&(node, output)| {
                self.has_news(plan, node, output) && !self.accounts[node].is_closed
            });
            self.publish(&Vec::from_iter(due), false, plan, writing)?;
        }
        Ok(())
    }

    /// An input must not move on past rows that no one has taken.
    pub fn check_heard(&self, plan: &Plan) -> Result<()> {
        match plan
            .outputs()
            .find(|&(node, _)| self.accounts[node].is_closed && !self.moved.is_empty() && !plan.is_rehearsal)
        {
            Some((_, output)) => {
                Err(Error::writing(output.label(), "its reader has gone, so the last rows aren't committed"))
            }
            None => Ok(()),
        }
    }

    pub fn warn(&mut self, by: Rejecter, Warning { message, count, origin }: Warning, plan: &Plan) {
        let mut key = (by, message);
        if self.warnings.len() >= MOST_WARNINGS && !self.warnings.contains_key(&key) {
            key = (by, "further warnings, too varied to list".to_owned());
        }
        if !self.warnings.contains_key(&key) {
            self.watch.warned(&warner(plan, by), &key.1, plan.place(origin.into()));
        }
        self.warnings.entry(key).or_insert(Warning { origin, ..Warning::default() }).count += count;
    }

    /// For a warning that no row has caused, and that may be reported any number of times.
    pub fn warn_once(&mut self, by: Rejecter, message: String, plan: &Plan) {
        let key = (by, message);
        if !self.warnings.contains_key(&key) {
            self.warn(by, Warning { message: key.1, count: 1, ..Warning::default() }, plan);
        }
    }

    /// Takes in what source plugins have warned of so far, which they may do while they give no rows.
    pub fn hear_sources(&mut self, plan: &Plan) {
        for (id, input) in plan.inputs.iter() {
            for message in input.spots.iter().flat_map(|spots| spots.warnings()) {
                self.warn_once(Rejecter::Input(id), message, plan);
            }
        }
    }
}
