//! Runs a plan on all cores, with the same result on any number of them.
//!
//! A thread takes a chunk of an input and carries it, as a *wave*, through every step and through
//! the encoding for every output, so that it stays in that core's cache. Waves hold tickets in
//! source order. They take turns at the few nodes that need order, and what they produced is
//! committed in ticket order. A step that gives more rows than a wave should hold sends them ahead
//! as child waves, whose tickets stand just before their parent's.

mod commit;
mod finish;
mod keeper;
mod kept_line;
mod merge;
mod outlet;
mod pace;
mod publish;
mod read;
mod records;
mod rejects;
mod rejects_file;
mod set_aside;
mod step;
mod unfinished;
mod watch;
mod wave;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use commit::{Committer, Payload};
pub(crate) use set_aside::REJECTS_ADVICE;
pub use watch::Watching;
use wave::Wave;

use crate::id::{ById, InputId, NodeId, PortId};
use crate::input::{Context, DOCUMENT_BYTES};
use crate::output::Writing;
use crate::parallel::{Line, Pool, lock};
use crate::plan::{Node, Plan};
use crate::{Report, Result};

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
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        RunOptions {
            threads,
            batch_rows: 8192,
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
        }
    }
}

/// Runs the plan. A failure is in the report.
pub fn run(mut plan: Plan, options: &RunOptions) -> Report {
    let started = Instant::now();
    // Freeing one large block teaches glibc to keep its heap between chunks. Otherwise it returns
    // each chunk's buffers to the kernel, in plugins too, and the page faults cost more than parsing.
    drop(std::hint::black_box(Vec::<u8>::with_capacity(8 << 20)));
    let context = options.context(&plan);
    let pool = context.pool.clone();
    let reserved = std::mem::take(&mut plan.reserved);
    let mut writing = Writing::new(plan.settings.clone(), plan.control.clone(), pool.clone(), reserved);
    writing.replaying.clone_from(&plan.replaying);
    let mut report = pool.alone(|| {
        let engine = Engine::new(&plan, context, &writing, options);
        let flowed = engine.flow();
        let (tally, outcome) = engine.stop(flowed);
        finish::finish(plan, tally, outcome, &writing)
    });
    (report.seconds, report.timing) = (started.elapsed().as_secs_f64(), pool.timing());
    report
}

struct Engine<'p> {
    plan: &'p Plan,
    context: Context,
    writing: &'p Writing,
    /// The stages of this line are the gate and the nodes.
    line: Line<Payload>,
    gate: Mutex<pace::Gate>,
    states: ById<NodeId, State<'p>>,
    rows: ById<PortId, AtomicU64>,
    skipped: ById<PortId, AtomicBool>,
    committer: Mutex<Committer>,
}

#[derive(Default)]
struct State<'p> {
    is_needed: bool,
    /// The input with whose end the node ends.
    last_input: InputId,
    skipped: AtomicBool,
    step: step::Workers<'p>,
    merge: merge::Queues,
    records: Mutex<records::Tally>,
}

impl<'p> Engine<'p> {
    fn new(plan: &'p Plan, context: Context, writing: &'p Writing, options: &RunOptions) -> Self {
        let state = |node: &Node| State {
            is_needed: plan.is_needed(node),
            last_input: plan
                .last_read(node.sources().iter().map(|&port| plan.ports[port].last_input))
                .unwrap_or_default(),
            ..State::default()
        };
        Engine {
            plan,
            line: Line::new(context.control.clone()),
            context,
            writing,
            states: plan.nodes.map(state),
            rows: plan.ports.map(|_| AtomicU64::new(0)),
            skipped: plan.ports.map(|_| AtomicBool::new(false)),
            committer: Mutex::new(Committer::new(plan, options)),
            gate: Mutex::default(),
        }
    }

    fn flow(&self) -> Result<()> {
        let is_needed = |input: InputId| self.plan.ports[self.plan.input_ports[input]].is_needed;
        if let Some(missing) =
            self.plan.inputs.iter().find_map(|(id, input)| input.missing.clone().filter(|_| is_needed(id)))
        {
            return Err(missing);
        }
        lock(&self.committer).open(self.plan, self.writing)?;
        for &input in &self.plan.reading_order {
            if self.plan.inputs[input].is_skipped {
                self.skipped[self.plan.input_ports[input]].store(true, Ordering::Relaxed);
            } else if is_needed(input) {
                self.read(&self.plan.inputs[input])?;
            }
            let last = Wave { ends: Some(input), ..Wave::new(self.line.append(), self.plan) };
            self.context.pool.with_helpers(|| self.carry(last, None, Ok(())))?;
        }
        Ok(())
    }

    fn is_skipped(&self, port: PortId) -> bool {
        self.skipped[port].load(Ordering::Relaxed)
    }
}
