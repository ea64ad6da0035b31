//! Puts each input record of which anything was rejected into the replay file, whole and once.
//!
//! An output may refuse a row as late as the commit. So all records of a commit wait in a spool, with notes on which
//! were rejected and how many rows each has given. At the commit, all that concerns the rejected ones is sorted by
//! record. In memory there is a bit for each record at most.

use std::collections::BTreeMap;

use jsonmill_abi::Origin;
use jsonmill_runtime::batch::Batch;
use jsonmill_sdk::Code;
use jsonmill_sdk::spill::{Budget, Sorter};
use serde::{Deserialize, Serialize};

use super::kept_line::{line_of_refusal, line_of_row};
use super::rejects::{Reject, Rejecter};
use crate::id::{Id, InputId};
use crate::load::state::State;
use crate::load::state::facts::LastBatch;
use crate::output::Refusal;
use crate::plan::{Node, Plan, Replay};
use crate::replay::{self, Line, Reason, records};
use crate::report::FileReport;
use crate::spool::{Entries, Queue};
use crate::{Error, Result, clock};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct RecordId {
    /// The input's place in the job.
    input: u32,
    /// The record's number in that input.
    number: u64,
}

impl From<Origin> for RecordId {
    fn from(origin: Origin) -> RecordId {
        RecordId { input: origin.input, number: origin.record }
    }
}

/// A bit for each record, in words. A word is there only if it has a bit set.
#[derive(Clone, Default)]
struct RecordSet {
    /// By the first record of each.
    words: BTreeMap<RecordId, u64>,
}

impl RecordSet {
    /// The key of the record's word, and its bit in that.
    fn locate(record: RecordId) -> (RecordId, u64) {
        let place_in_word = record.number % u64::from(u64::BITS);
        let first = RecordId { number: record.number - place_in_word, ..record };
        (first, 1 << place_in_word)
    }

    fn insert(&mut self, record: RecordId) {
        let (first, bit) = RecordSet::locate(record);
        *self.words.entry(first).or_default() |= bit;
    }

    fn contains(&self, record: RecordId) -> bool {
        let (first, bit) = RecordSet::locate(record);
        self.words.get(&first).is_some_and(|word| word & bit != 0)
    }
}

/// Records that follow each other, and have each brought the same number of rows to an output.
#[derive(Serialize, Deserialize)]
pub struct DeliveredRows {
    first: RecordId,
    records: u64,
    rows_each: u64,
}

impl DeliveredRows {
    pub fn of(origins: &[Origin]) -> Vec<DeliveredRows> {
        let mut all: Vec<DeliveredRows> = Vec::new();
        for rows in origins.chunk_by(|left, right| left == right) {
            let next = DeliveredRows { first: rows[0].into(), records: 1, rows_each: rows.len() as u64 };
            match all.last_mut() {
                Some(last) if last.goes_on_with(&next) => last.records += 1,
                _ => all.push(next),
            }
        }
        all
    }

    fn goes_on_with(&self, next: &DeliveredRows) -> bool {
        self.rows_each == next.rows_each && self.record(self.records) == next.first
    }

    fn record(&self, index: u64) -> RecordId {
        RecordId { number: self.first.number + index, ..self.first }
    }
}

/// One thing that is known of a record.
#[derive(Serialize, Deserialize)]
enum Finding {
    Rejected(Reason),
    /// In a replay: a merge may have something newer.
    HeldBack,
    /// So many more of its rows have reached an output, or fewer.
    Rows(i64),
    /// The record itself.
    Line(String),
    /// A line that a replay hasn't run, and that follows this record's.
    Unrun(String),
}

impl Finding {
    /// All else is known of a record when its line comes.
    fn rank(&self) -> u8 {
        match self {
            Finding::Line(_) => 1,
            Finding::Unrun(_) => 2,
            Finding::Rejected(_) | Finding::HeldBack | Finding::Rows(_) => 0,
        }
    }
}

/// Findings in the order of their records, and otherwise in that of their coming.
struct Findings {
    sorter: Sorter,
    count: u64,
}

impl Findings {
    fn add(&mut self, record: RecordId, finding: &Finding) -> Result<()> {
        // Keys sort as bytes, so their numbers are big-endian.
        let mut key = Vec::from(record.input.to_be_bytes());
        key.extend(record.number.to_be_bytes());
        key.push(finding.rank());
        key.extend(self.count.to_be_bytes());
        self.count += 1;
        let value = serde_json::to_vec(&(record, finding)).map_err(Error::spooling)?;
        self.sorter.push(&key, &value).map_err(Error::run)
    }

    fn drain(mut self, mut each: impl FnMut(RecordId, Finding) -> Result<()>) -> Result<()> {
        let drained = self.sorter.drain(|_, value| {
            let (record, finding) = serde_json::from_slice(value).map_err(jsonmill_sdk::Error::fail)?;
            each(record, finding).map_err(jsonmill_sdk::Error::fail)
        });
        drained.map_err(Error::run)
    }
}

/// What the findings on one record add up to.
#[derive(Default)]
struct RecordVerdict {
    /// Of the first rejection. Without one, the record is held back.
    reason: Option<Reason>,
    /// How many of its rows have landed.
    rows: i64,
}

#[derive(Clone, Copy, Default)]
struct KeptCounts {
    rejected: u64,
    held_back: u64,
}

/// What has come since the last commit.
#[derive(Default)]
struct SinceLastCommit {
    /// By input. A replay has its records in the backlog instead.
    rows: BTreeMap<InputId, Queue>,
    delivered: Entries<DeliveredRows>,
    findings: Entries<(RecordId, Finding)>,
    rejected: RecordSet,
}

#[derive(Default)]
pub struct ReplayKeeper {
    waiting: SinceLastCommit,
    /// The lines that are in the file, and whose commit is under way.
    batch: Option<replay::Batch>,
    counts_of_batch: KeptCounts,
    /// Of the commits so far.
    counts: KeptCounts,
}

/// What a rejection tells of its record.
fn findings_of(reject: &Reject, plan: &Plan) -> Vec<Finding> {
    let step = reject.by.name(plan).to_owned();
    let mut findings =
        vec![Finding::Rejected(Reason { step, code: reject.code.clone(), message: reject.message.clone() })];
    // A row was counted as delivered when it reached the output that has now rejected it.
    if let Rejecter::Node(node) = reject.by
        && let Node::Output(_) = plan.nodes[node]
    {
        findings.push(Finding::Rows(-1));
    }
    findings
}

/// A row that a step has made of many records has none to keep.
fn is_kept(origin: Origin, replay: &Replay) -> bool {
    origin.record > 0 && replay.inputs.contains(&InputId::at(origin.input as usize))
}

impl ReplayKeeper {
    pub fn take_rows(&mut self, input: InputId, rows: &Batch) -> Result<()> {
        self.waiting.rows.entry(input).or_default().push(rows)
    }

    pub fn note_delivered(&mut self, delivered: &[DeliveredRows]) -> Result<()> {
        for rows in delivered {
            self.waiting.delivered.push(rows)?;
        }
        Ok(())
    }

    pub fn note_reject(&mut self, reject: &Reject, replay: &Replay, plan: &Plan) -> Result<()> {
        if !is_kept(reject.origin, replay) {
            return Ok(());
        }
        let mut findings = findings_of(reject, plan);
        // An input's own reject is among none of its rows, so its line is made now. A replay has the line already.
        if let Rejecter::Input(input) = reject.by
            && replay.backlog.is_none()
        {
            // A record with a bad value has been read whole. Any other may be cut short, or in another encoding.
            let is_damaged = reject.code != Code::BAD_VALUE.as_str();
            findings.push(Finding::Line(line_of_refusal(input, reject, is_damaged, plan)?.to_string()));
        }
        let record = RecordId::from(reject.origin);
        self.waiting.rejected.insert(record);
        for finding in findings {
            self.waiting.findings.push(&(record, finding))?;
        }
        Ok(())
    }

    /// Whether the coming commit changes the file, even if no output refuses a row in it.
    pub fn has_work(&self, replay: &Replay) -> bool {
        match &replay.backlog {
            Some(backlog) => backlog.due() > 0,
            None => self.waiting.findings.count() > 0,
        }
    }

    /// Has this commit's records on disk, in place of those of an earlier attempt, and has the state say so.
    pub fn secure(
        &mut self,
        refusals: &Entries<Refusal>,
        state: &mut State,
        replay: &Replay,
        plan: &Plan,
    ) -> Result<()> {
        if let Some(earlier_attempt) = self.batch.take() {
            replay.file.take_back(&earlier_attempt)?;
        } else if let Some(backlog) = &replay.backlog
            && backlog.due() > 0
            && backlog.stamp != replay.file.stamp()
        {
            // The replay is about to rewrite the file, which would undo someone's edit.
            return Err(Error::run(format!(
                "{} has changed during the replay, so nothing is loaded",
                replay.file.name()
            )));
        }
        if !self.has_work(replay) && refusals.count() == 0 {
            return Ok(());
        }
        let findings = self.gather(refusals, replay, plan)?;

        // Rows may land though a state apart from them doesn't move, and a pipe won't give those again.
        let witness = state.home.as_ref().filter(|home| home.is_shared || plan.rereads());
        let mut batch = replay::Batch::new(replay.backlog.is_some(), witness.map(|home| home.name.clone()));
        // A test must give the same bytes each time.
        if plan.is_rehearsal {
            batch.name = "test".to_owned();
        }
        state.set_fact(&LastBatch(batch.name.clone()));
        self.counts_of_batch = KeptCounts::default();
        let batch = self.batch.insert(batch);
        replay.file.append(batch, |write| write_lines(findings, &mut self.counts_of_batch, plan, write))
    }

    /// All that is known of the records that go into the file.
    fn gather(&self, refusals: &Entries<Refusal>, replay: &Replay, plan: &Plan) -> Result<Findings> {
        let mut findings = Findings { sorter: Sorter::new(Budget::new(&plan.settings)), count: 0 };
        for entry in self.waiting.findings.iter() {
            let (record, finding) = entry?;
            findings.add(record, &finding)?;
        }
        // A copy, since another attempt at this commit may have other refusals.
        let mut rejected = self.waiting.rejected.clone();
        for refusal in refusals.iter() {
            let refusal = refusal?;
            if !is_kept(refusal.origin(), replay) {
                continue;
            }
            let record = RecordId::from(refusal.origin());
            rejected.insert(record);
            let of_refusal = if refusal.is_held_back {
                vec![Finding::HeldBack, Finding::Rows(-1)]
            } else {
                findings_of(&Reject::of_refusal(plan, refusal)?, plan)
            };
            for finding in &of_refusal {
                findings.add(record, finding)?;
            }
        }
        self.gather_delivered_rows(&rejected, &mut findings)?;
        self.gather_lines(&rejected, &mut findings, replay, plan)?;
        Ok(findings)
    }

    fn gather_delivered_rows(&self, rejected: &RecordSet, findings: &mut Findings) -> Result<()> {
        for delivered in self.waiting.delivered.iter() {
            let delivered = delivered?;
            for index in 0..delivered.records {
                let record = delivered.record(index);
                if rejected.contains(record) {
                    findings.add(record, &Finding::Rows(delivered.rows_each as i64))?;
                }
            }
        }
        Ok(())
    }

    fn gather_lines(
        &self,
        rejected: &RecordSet,
        findings: &mut Findings,
        replay: &Replay,
        plan: &Plan,
    ) -> Result<()> {
        for (&input, queue) in &self.waiting.rows {
            for place in 0..queue.batches() {
                let rows = queue.peek(place)?;
                for (row, &origin) in rows.origins.iter().enumerate() {
                    if rejected.contains(origin.into()) {
                        let line = line_of_row(input, &rows, row, plan)?;
                        findings.add(origin.into(), &Finding::Line(line.to_string()))?;
                    }
                }
            }
        }
        let Some(backlog) = &replay.backlog else { return Ok(()) };
        for slot in backlog.slots.iter() {
            let slot = slot?;
            let record = RecordId { input: slot.input, number: slot.record };
            if !slot.is_run {
                findings.add(record, &Finding::Unrun(slot.text))?;
            } else if rejected.contains(record) {
                findings.add(record, &Finding::Line(slot.text))?;
            }
        }
        Ok(())
    }

    /// After the commit.
    pub fn finish(&mut self, replay: &Replay) -> Result<()> {
        self.waiting = SinceLastCommit::default();
        let Some(batch) = self.batch.take() else { return Ok(()) };
        self.counts.rejected += self.counts_of_batch.rejected;
        self.counts.held_back += self.counts_of_batch.held_back;
        replay.file.finish(&batch)
    }

    /// After a commit that has failed. If a state can tell whether it has happened all the same, the next run asks.
    pub fn give_up(&mut self, replay: &Replay, plan: &Plan) -> Result<()> {
        match self.batch.take() {
            Some(batch) if batch.state.is_none() && plan.rereads() => replay.file.take_back(&batch),
            _ => Ok(()),
        }
    }

    pub fn file_report(&self, replay: &Replay) -> FileReport {
        let rows = self.counts.rejected + self.counts.held_back;
        FileReport { path: replay.file.name().to_owned(), table: None, rows }
    }

    /// For the summary of a run that has succeeded, or not.
    pub fn notes(&self, replay: &Replay, plan: &Plan, has_succeeded: bool) -> Vec<String> {
        let name = replay.file.name();
        let KeptCounts { rejected, held_back } = self.counts;
        let mut notes = Vec::new();
        let Some(backlog) = &replay.backlog else {
            if rejected > 0 {
                let kept = format!("{} kept in {name}", records(rejected));
                notes.push(match plan.obstacle_to_replay(replay) {
                    Some(obstacle) => format!("{kept}, but this job can't be replayed, since {obstacle}"),
                    None => format!("{kept}, for `jsonmill replay`"),
                });
            }
            return notes;
        };
        if has_succeeded {
            let passed = backlog.due() - rejected - held_back;
            notes.push(format!(
                "{} replayed; {} left in {name}",
                records(passed),
                backlog.slots.count() - passed
            ));
        }
        if held_back > 0 {
            notes.push(format!(
                "{} not replayed: the key is stored, or may have been deleted since, and no `version` tells which \
                 record is the newer; `--force` replays such records",
                records(held_back)
            ));
        }
        notes.extend(backlog.notes());
        notes
    }
}

fn write_lines(
    findings: Findings,
    counts: &mut KeptCounts,
    plan: &Plan,
    write: &mut dyn FnMut(Line) -> Result<()>,
) -> Result<()> {
    let time = clock::now();
    let mut verdict = RecordVerdict::default();
    let mut current_record = None;
    findings.drain(|record, finding| {
        if current_record != Some(record) {
            current_record = Some(record);
            verdict = RecordVerdict::default();
        }
        match finding {
            Finding::Rejected(reason) => _ = verdict.reason.get_or_insert(reason),
            Finding::HeldBack => {}
            Finding::Rows(rows) => verdict.rows += rows,
            Finding::Unrun(text) => write(Line::restore(&text).map_err(Error::spooling)?)?,
            Finding::Line(text) => {
                let mut line = Line::restore(&text).map_err(Error::spooling)?;
                if let Some(reason) = &verdict.reason {
                    if !plan.is_rehearsal {
                        line.set_time(&time);
                    }
                    line.set_reason(reason);
                    counts.rejected += 1;
                } else {
                    counts.held_back += 1;
                }
                if verdict.rows > 0 {
                    line.mark_as_having_given_rows();
                }
                write(line)?;
            }
        }
        Ok(())
    })
}

#[test]
fn a_set_tells_apart_neighbours_and_inputs() {
    let record = |input, number| RecordId { input, number };
    let mut set = RecordSet::default();
    set.insert(record(0, 63));
    set.insert(record(1, 64));
    assert!(set.contains(record(0, 63)) && set.contains(record(1, 64)));
    for absent in [record(0, 62), record(0, 64), record(0, 127), record(1, 63), record(1, 0)] {
        assert!(!set.contains(absent));
    }
}

#[test]
fn records_with_as_many_rows_each_are_noted_together() {
    let origins = [1, 2, 3, 3, 4, 4, 6, 6].map(|record| Origin { record, ..Origin::default() });
    let runs = DeliveredRows::of(&origins);
    let runs = Vec::from_iter(runs.iter().map(|run| [run.first.number, run.records, run.rows_each]));
    assert_eq!(runs, [[1, 2, 1], [3, 2, 2], [6, 1, 2]]);
}
