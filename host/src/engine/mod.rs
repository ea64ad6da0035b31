//! Runs a plan on all cores, with the same result on any number of them.
//!
//! # Words
//!
//! - A **wave** is the rows that come from one chunk of an input, as they move through the plan.
//! - A **ticket** is a wave's place in the input's order. The [`Line`] holds all tickets that are under way.
//! - A wave has its **turn** at a node when all waves with earlier tickets have passed that node.
//! - A **child** is a wave with some of another wave's rows. Its ticket stands just before its parent's.
//! - A wave's **payload** is what remains of it at the end: encoded rows, rejects, warnings and positions.
//!
//! # How a run works
//!
//! One thread carries a wave through every step and encodes it for every output, so the rows stay in that core's
//! cache. A thread for each step, with queues between them, would move every row between cores at every step, and
//! the slowest step would leave the other cores idle.
//!
//! Two rules make the result independent of timing. A wave waits for its turn at each node that depends on the
//! order of rows. And nothing that a user can see happens in a wave: the [`Committer`] takes the payloads one at
//! a time in the order of their tickets, and only it writes, counts and reports. A failure travels in a payload
//! too, so of several failures the first in the input is the one that is reported.
//!
//! # Where things are
//!
//! | The way of a row | |
//! |---|---|
//! | `read`, `pace` | Make waves of an input, and mark those after which the job commits |
//! | `wave`, `carry` | What a wave holds, and how it goes from node to node |
//! | `step`, `outlet` | Give rows to a step, and take what it gives |
//! | `attempts`, `held`, `deadline`, `concurrent`, `parking` | Retries, time-outs and concurrency, for a step that calls out |
//! | `merge`, `records` | Join several ports; let whole records into a merging output |
//!
//! | The way of a commit | |
//! |---|---|
//! | `payload`, `commit` | What a wave leaves, and how it is written |
//! | `publish`, `unfinished` | Make all that has been written appear at once |
//! | `rejects`, `shown_row`, `set_aside`, `rejects_file` | Rejected rows |
//! | `keeper`, `kept_line` | The records of those, for a replay |
//! | `accounts`, `watch`, `finish`, `summary` | Counts, logs and metrics; the end of a run, and its report |

mod accounts;
mod attempts;
mod carry;
mod commit;
mod concurrent;
mod deadline;
mod finish;
mod held;
mod keeper;
mod kept_line;
mod merge;
mod outlet;
mod pace;
mod parking;
mod payload;
mod publish;
mod read;
mod records;
mod rejects;
mod rejects_file;
mod saving;
mod set_aside;
mod shown_row;
mod step;
mod summary;
#[cfg(test)]
mod tests;
mod unfinished;
mod watch;
mod wave;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use commit::Committer;
use payload::Payload;
pub(crate) use rejects::REJECTS_ADVICE;
pub use watch::Watching;

use crate::id::{ById, InputId, NodeId, PortId};
use crate::input::{Context, DOCUMENT_BYTES};
use crate::output::Writing;
use crate::parallel::{Line, Pool, lock};
use crate::plan::{Node, Plan};
use crate::{Report, Result};

/// Enough rows to make the cost of a call into a plugin vanish. Most chunks reach their limit of bytes first.
const DEFAULT_BATCH_ROWS: usize = 8192;

#[derive(Clone, Debug)]
pub struct RunOptions {
    pub threads: usize,
    /// The most records in one chunk. Chunks are bounded in bytes too.
    pub batch_rows: usize,
    /// The size above which an array or object stays on disk.
    pub document_bytes: usize,
    pub deny_warnings: bool,
    /// Measures how much of the work only one thread can do at a time.
    pub is_timed: bool,
    pub watching: Watching,
}

impl Default for RunOptions {
    fn default() -> Self {
        RunOptions {
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            batch_rows: DEFAULT_BATCH_ROWS,
            document_bytes: DOCUMENT_BYTES,
            deny_warnings: false,
            is_timed: false,
            watching: Watching::default(),
        }
    }
}

impl RunOptions {
    pub(crate) fn context(&self, plan: &Plan) -> Context {
        Context {
            settings: plan.settings.clone(),
            control: plan.control.clone(),
            pool: Arc::new(Pool::new(self.threads, self.is_timed)),
            batch_rows: self.batch_rows.max(1),
            threshold: self.document_bytes.min(plan.settings.record_bytes),
            sets_rejects_aside: plan.rejects.is_some(),
        }
    }
}

/// Runs the plan. A failure is in the report.
pub fn run(mut plan: Plan, options: &RunOptions) -> Report {
    let started = Instant::now();
    keep_heap_between_chunks();
    let context = options.context(&plan);
    let pool = context.pool.clone();
    let reserved = std::mem::take(&mut plan.reserved);
    let mut writing = Writing::new(plan.settings.clone(), plan.control.clone(), pool.clone(), reserved);
    writing.replaying.clone_from(&plan.replaying);

    let mut report = pool.alone(|| {
        let engine = Engine::new(&plan, context, &writing, options);
        let flowed = engine.with_concurrent_steps(|| engine.flow());
        let ending = engine.stop(flowed);
        ending.finish(plan, &writing)
    });
    report.seconds = started.elapsed().as_secs_f64();
    report.timing = pool.timing();
    report
}

/// glibc keeps freed memory up to twice the size of the largest block that has been freed. Without this it returns
/// each chunk's buffers to the kernel, in plugins too, and the page faults cost more than parsing.
fn keep_heap_between_chunks() {
    const LARGER_THAN_ANY_CHUNK: usize = 8 << 20;
    drop(std::hint::black_box(Vec::<u8>::with_capacity(LARGER_THAN_ANY_CHUNK)));
}

/// What all threads of a run share.
struct Engine<'p> {
    plan: &'p Plan,
    context: Context,
    writing: &'p Writing,
    line: Line<Payload>,
    commit_gate: Mutex<pace::CommitGate>,
    nodes: ById<NodeId, RunningNode<'p>>,
    ports: ById<PortId, RunningPort>,
    committer: Mutex<Committer>,
}

/// What a node remembers from wave to wave. Each kind of node uses one of the last three fields.
#[derive(Default)]
struct RunningNode<'p> {
    is_needed: bool,
    /// The input with whose end the node ends.
    last_input: InputId,
    /// Set when the node ends, if all ports that it gets its rows from were skipped.
    is_skipped: AtomicBool,
    step: step::RunningStep<'p>,
    merge: merge::WaitingRows,
    records: Mutex<records::AdmittedRecords>,
}

/// These are read only after all earlier waves are done, so they need no ordering of their own.
#[derive(Default)]
struct RunningPort {
    rows: AtomicU64,
    /// Its branch doesn't run, and the outputs on it leave their files and tables as they are.
    is_skipped: AtomicBool,
}

impl RunningNode<'_> {
    fn new(node: &Node, plan: &Plan) -> Self {
        let sources = node.sources();
        let last_inputs = sources.iter().map(|&port| plan.ports[port].last_input);
        let mut running = RunningNode {
            is_needed: plan.is_needed(node),
            last_input: plan.last_read(last_inputs).unwrap_or_default(),
            ..RunningNode::default()
        };
        if let Node::Step(step) = node
            && running.is_needed
        {
            running.step.concurrent = step.call_rules.concurrency.map(concurrent::ConcurrentCalls::new);
        }
        running
    }
}

impl<'p> Engine<'p> {
    fn new(plan: &'p Plan, context: Context, writing: &'p Writing, options: &RunOptions) -> Self {
        Engine {
            plan,
            line: Line::new(context.control.clone()),
            context,
            writing,
            commit_gate: Mutex::default(),
            nodes: plan.nodes.map(|node| RunningNode::new(node, plan)),
            ports: plan.ports.map(|_| RunningPort::default()),
            committer: Mutex::new(Committer::new(plan, options)),
        }
    }

    /// Moves all rows. The inputs are read one after another, each on all threads.
    fn flow(&self) -> Result<()> {
        // A missing file fails the run before any output is touched.
        for (id, input) in self.plan.inputs.iter() {
            if let Some(missing) = &input.missing
                && self.plan.is_input_needed(id)
            {
                return Err(missing.clone());
            }
        }
        lock(&self.committer).open(self.plan, self.writing)?;

        for &id in &self.plan.reading_order {
            let input = &self.plan.inputs[id];
            if input.is_skipped {
                self.ports[self.plan.input_ports[id]].is_skipped.store(true, Ordering::Relaxed);
            } else if self.plan.is_input_needed(id) {
                self.read(input)?;
            }
            self.end_input(id)?;
        }
        Ok(())
    }

    /// Sends the wave that tells every node of an input's end. Steps give the rows that they have held in it.
    fn end_input(&self, input: InputId) -> Result<()> {
        let mut wave = self.next_wave();
        wave.ends_input = Some(input);
        // One thread carries it, so the others are free to compress and store what it gives.
        self.context.pool.with_helpers(|| {
            let carried = self.carry(wave, None, Ok(()));
            // It may be parked at a concurrent step, behind others.
            self.line.wait_until_empty()?;
            carried
        })
    }
}
