//! Puts each input record of which anything was rejected into the replay file, whole and once.
//!
//! An output may refuse a row as late as the commit. So all records of a commit wait in a spool, with notes on which
//! were rejected and how many rows each has given. At the commit, all that concerns the rejected ones is sorted by
//! record. In memory there is a bit for each record at most.

use std::collections::BTreeMap;

use jsonmill_abi::Origin;
use jsonmill_sdk::Code;
use jsonmill_sdk::batch::Batch as Rows;
use jsonmill_sdk::spill::{Budget, Sorter};
use serde::{Deserialize, Serialize};

use super::kept_line::{line_of_refusal, line_of_row};
use super::rejects::{Reject, Rejecter};
use crate::id::{Id, InputId};
use crate::load::state::State;
use crate::load::state::facts::LastBatch;
use crate::output::Refusal;
use crate::plan::{Node, Plan, Replay};
use crate::replay::{Batch, Line, Reason, records};
use crate::report::FileReport;
use crate::spool::{Entries, Queue};
use crate::{Error, Result, clock};

/// An input's place in the job, and a record's number in that input.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct RecordId(u32, u64);

impl From<Origin> for RecordId {
    fn from(origin: Origin) -> RecordId {
        RecordId(origin.input, origin.record)
    }
}

#[derive(Clone, Default)]
struct RecordSet(BTreeMap<(u32, u64), u64>);

impl RecordSet {
    const WORD_BITS: u64 = u64::BITS as u64;

    fn insert(&mut self, RecordId(input, record): RecordId) {
        *self.0.entry((input, record / Self::WORD_BITS)).or_default() |= 1 << (record % Self::WORD_BITS);
    }

    fn contains(&self, RecordId(input, record): RecordId) -> bool {
        let word = self.0.get(&(input, record / Self::WORD_BITS));
        word.is_some_and(|word| word >> (record % Self::WORD_BITS) & 1 == 1)
    }
}

/// Records that follow each other, and have each brought the same number of rows to an output.
#[derive(Serialize, Deserialize)]
pub struct Brought {
    first: RecordId,
    records: u64,
    rows_each: u64,
}

impl Brought {
    pub fn of(origins: &[Origin]) -> Vec<Brought> {
        let mut all: Vec<Brought> = Vec::new();
        for rows in origins.chunk_by(|left, right| left == right) {
            let next = Brought { first: rows[0].into(), records: 1, rows_each: rows.len() as u64 };
            match all.last_mut() {
                Some(last) if last.rows_each == next.rows_each && last.record(last.records) == next.first => {
                    last.records += 1
                }
                _ => all.push(next),
            }
        }
        all
    }

    fn record(&self, index: u64) -> RecordId {
        RecordId(self.first.0, self.first.1 + index)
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
            _ => 0,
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
        let mut key = Vec::from(record.0.to_be_bytes());
        key.extend(record.1.to_be_bytes());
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
struct Verdict {
    reason: Option<Reason>,
    rows: i64,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    rejected: u64,
    held_back: u64,
}

/// What has come since the last commit.
#[derive(Default)]
struct Waiting {
    /// By input. A replay has its records in the backlog instead.
    rows: BTreeMap<InputId, Queue>,
    brought: Entries<Brought>,
    findings: Entries<(RecordId, Finding)>,
    rejected: RecordSet,
}

#[derive(Default)]
pub struct Keeper {
    waiting: Waiting,
    /// The one that is in the file, and whose commit is under way.
    batch: Option<(Batch, Counts)>,
    /// Of the commits so far.
    counts: Counts,
}

/// What a rejection tells of its record.
fn findings_of(reject: &Reject, plan: &Plan) -> Vec<Finding> {
    let step = reject.by.name(plan).to_owned();
    let mut findings =
        vec![Finding::Rejected(Reason { step, code: reject.code.clone(), message: reject.message.clone() })];
    if matches!(reject.by, Rejecter::Node(node) if matches!(plan.nodes[node], Node::Output(_))) {
        findings.push(Finding::Rows(-1));
    }
    findings
}

/// A row that a step has made of many records has none to keep.
fn is_kept(origin: Origin, replay: &Replay) -> bool {
    origin.record > 0 && replay.inputs.contains(&InputId::at(origin.input as usize))
}

impl Keeper {
    pub fn take_rows(&mut self, input: InputId, rows: &Rows) -> Result<()> {
        self.waiting.rows.entry(input).or_default().push(rows)
    }

    pub fn note_brought(&mut self, brought: &[Brought]) -> Result<()> {
        brought.iter().try_for_each(|brought| self.waiting.brought.push(brought))
    }

    pub fn note_reject(&mut self, reject: &Reject, replay: &Replay, plan: &Plan) -> Result<()> {
        if !is_kept(reject.origin, replay) {
            return Ok(());
        }
        let mut findings = findings_of(reject, plan);
        if let (Rejecter::Input(input), None) = (reject.by, &replay.backlog) {
            // A record with a bad value has been read whole. Any other may be cut short, or in another encoding.
            let is_damaged = reject.code != Code::BAD_VALUE.as_str();
            findings.push(Finding::Line(line_of_refusal(input, reject, is_damaged, plan)?.to_string()));
        }
        self.waiting.rejected.insert(reject.origin.into());
        findings
            .into_iter()
            .try_for_each(|finding| self.waiting.findings.push(&(reject.origin.into(), finding)))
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
        if let Some((earlier, _)) = self.batch.take() {
            replay.file.take_back(&earlier)?;
        } else if replay
            .backlog
            .as_ref()
            .is_some_and(|backlog| backlog.due() > 0 && backlog.stamp != replay.file.stamp())
        {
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
        let mut batch = Batch::new(replay.backlog.is_some(), witness.map(|home| home.name.clone()));
        if plan.is_rehearsal {
            batch.name = "test".to_owned();
        }
        state.set_fact(&LastBatch(batch.name.clone()));
        let (batch, counts) = self.batch.insert((batch, Counts::default()));
        replay.file.append(batch, |write| write_lines(findings, counts, plan, write))
    }

    fn gather(&self, refusals: &Entries<Refusal>, replay: &Replay, plan: &Plan) -> Result<Findings> {
        let mut findings = Findings { sorter: Sorter::new(Budget::new(&plan.settings)), count: 0 };
        let mut rejected = self.waiting.rejected.clone();
        for entry in self.waiting.findings.iter() {
            let (record, finding) = entry?;
            findings.add(record, &finding)?;
        }
        for refusal in refusals.iter() {
            let refusal = refusal?;
            let origin = refusal.origin();
            if !is_kept(origin, replay) {
                continue;
            }
            rejected.insert(origin.into());
            let found = if refusal.is_held_back {
                vec![Finding::HeldBack, Finding::Rows(-1)]
            } else {
                findings_of(&Reject::of_refusal(plan, refusal)?, plan)
            };
            found.iter().try_for_each(|finding| findings.add(origin.into(), finding))?;
        }
        for brought in self.waiting.brought.iter() {
            let brought = brought?;
            let all = (0..brought.records).map(|index| brought.record(index));
            for record in all.filter(|&record| rejected.contains(record)) {
                findings.add(record, &Finding::Rows(brought.rows_each as i64))?;
            }
        }
        for (&input, queue) in &self.waiting.rows {
            for place in 0..queue.batches() {
                let rows = queue.peek(place)?;
                for row in (0..rows.rows()).filter(|&row| rejected.contains(rows.origins[row].into())) {
                    let line = line_of_row(input, &rows, row, plan)?;
                    findings.add(rows.origins[row].into(), &Finding::Line(line.to_string()))?;
                }
            }
        }
        for slot in replay.backlog.iter().flat_map(|backlog| backlog.slots.iter()) {
            let slot = slot?;
            let record = RecordId(slot.input, slot.record);
            if !slot.is_run {
                findings.add(record, &Finding::Unrun(slot.text))?;
            } else if rejected.contains(record) {
                findings.add(record, &Finding::Line(slot.text))?;
            }
        }
        Ok(findings)
    }

    /// After the commit.
    pub fn finish(&mut self, replay: &Replay) -> Result<()> {
        self.waiting = Waiting::default();
        let Some((batch, counts)) = self.batch.take() else { return Ok(()) };
        self.counts.rejected += counts.rejected;
        self.counts.held_back += counts.held_back;
        replay.file.finish(&batch)
    }

    /// After a commit that has failed. If a state can tell whether it has happened all the same, the next run asks.
    pub fn give_up(&mut self, replay: &Replay, plan: &Plan) -> Result<()> {
        match self.batch.take() {
            Some((batch, _)) if batch.state.is_none() && plan.rereads() => replay.file.take_back(&batch),
            _ => Ok(()),
        }
    }

    pub fn file_report(&self, replay: &Replay) -> FileReport {
        let rows = self.counts.rejected + self.counts.held_back;
        FileReport { path: replay.file.name().to_owned(), table: None, rows }
    }

    /// For the summary of a run that has succeeded, or not.
    pub fn notes(&self, replay: &Replay, has_succeeded: bool) -> Vec<String> {
        let name = replay.file.name();
        let Counts { rejected, held_back } = self.counts;
        let mut notes = Vec::new();
        let Some(backlog) = &replay.backlog else {
            if rejected > 0 {
                notes.push(format!("{} kept in {name}, for `jsonmill replay`", records(rejected)));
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
    counts: &mut Counts,
    plan: &Plan,
    write: &mut dyn FnMut(Line) -> Result<()>,
) -> Result<()> {
    let time = clock::now();
    let mut verdict = Verdict::default();
    let mut subject = None;
    findings.drain(|record, finding| {
        if subject.replace(record) != Some(record) {
            verdict = Verdict::default();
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
