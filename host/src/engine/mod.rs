//! Runs a plan on all cores, with the same result on any number of them.
//!
//! A thread takes a chunk of an input and carries it, as a *wave*, through every step and through
//! the encoding for every output, so that it stays in that core's cache. Waves hold tickets in
//! source order. They take turns at the few nodes that need order, and what they produced is
//! committed in ticket order. A step that gives more rows than a wave should hold sends them ahead
//! as child waves, whose tickets stand just before their parent's.

mod commit;
mod finish;
mod merge;
mod order;
mod rejects;
mod step;
mod wave;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;

use commit::Committer;
pub(crate) use commit::REJECTS_ADVICE;
use jsonmill_abi::Origin;
use order::Order;
use wave::Wave;

use crate::input::{Chunk, Context, DOCUMENT_BYTES, Reader};
use crate::parallel::{lock, on_threads};
use crate::plan::Plan;
use crate::{Error, Report, Result};

#[derive(Clone, Debug)]
pub struct RunOptions {
    pub threads: usize,
    /// The most records in one chunk. Chunks are bounded in bytes too.
    pub batch_rows: usize,
    /// The size above which an array or object stays on disk.
    pub document_bytes: usize,
    pub deny_warnings: bool,
}

impl Default for RunOptions {
    fn default() -> Self {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        RunOptions { threads, batch_rows: 8192, document_bytes: DOCUMENT_BYTES, deny_warnings: false }
    }
}

impl RunOptions {
    pub(crate) fn context(&self, plan: &Plan) -> Context {
        Context {
            settings: plan.settings.clone(),
            control: plan.control.clone(),
            threads: self.threads.max(1),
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
    let engine = Engine::new(&plan, options.context(&plan));
    let flowed = engine.flow();
    let (tally, outcome) = engine.stop(flowed);
    let mut report = finish::finish(&mut plan, tally, outcome, options);
    report.seconds = started.elapsed().as_secs_f64();
    report
}

struct Engine<'p> {
    plan: &'p Plan,
    context: Context,
    order: Order,
    /// By node.
    states: Vec<State>,
    /// By port.
    rows: Vec<AtomicU64>,
    skipped: Vec<AtomicBool>,
    committer: Mutex<Committer>,
}

#[derive(Default)]
struct State {
    is_needed: bool,
    /// The input with whose end the node ends.
    last_input: usize,
    skipped: AtomicBool,
    step: step::Workers,
    merge: merge::Queues,
}

impl<'p> Engine<'p> {
    fn new(plan: &'p Plan, context: Context) -> Self {
        let turn = |input: &usize| plan.reading_order.iter().position(|own| own == input);
        let state = |node: &crate::plan::Node| State {
            is_needed: plan.is_needed(node),
            last_input: node
                .sources()
                .iter()
                .map(|&port| plan.ports[port].last_input)
                .max_by_key(turn)
                .unwrap_or(0),
            ..State::default()
        };
        Engine {
            plan,
            order: Order::new(context.control.clone()),
            context,
            states: plan.nodes.iter().map(state).collect(),
            rows: plan.ports.iter().map(|_| AtomicU64::new(0)).collect(),
            skipped: plan.ports.iter().map(|_| AtomicBool::new(false)).collect(),
            committer: Mutex::new(Committer::new(plan)),
        }
    }

    fn flow(&self) -> Result<()> {
        let needed = || self.plan.inputs.iter().filter(|(_, port)| self.plan.ports[*port].is_needed);
        needed().try_for_each(|(input, _)| input.missing.clone().map_or(Ok(()), Err))?;
        lock(&self.committer).open(self.plan)?;
        for (input, port) in self.plan.reading_order.iter().map(|&number| &self.plan.inputs[number]) {
            let reader =
                Mutex::new(self.plan.ports[*port].is_needed.then(|| Reader::new(input, &self.context)));
            on_threads(self.context.threads, || while self.next_wave(&reader) {});
            let mut last = Wave::new(self.order.append(), self.plan);
            last.ends = Some(input.number as usize);
            self.carry(last, 0, Ok(()))?;
        }
        Ok(())
    }

    /// `false` once the input or the run has ended.
    fn next_wave(&self, reader: &Mutex<Option<Reader>>) -> bool {
        let mut reader = lock(reader);
        let chunk = reader.as_mut().and_then(|reader| Error::catch(|| reader.next()).transpose());
        if !matches!(chunk, Some(Ok(_))) {
            *reader = None;
        }
        let Some(chunk) = chunk else { return false };
        let mut wave = Wave::new(self.order.append(), self.plan);
        drop(reader);
        let decoded = chunk.and_then(|chunk| Error::catch(|| self.decode(chunk, &mut wave)));
        self.carry(wave, 0, decoded).is_ok()
    }

    fn decode(&self, chunk: Chunk, wave: &mut Wave) -> Result<()> {
        let number = chunk.first.input as usize;
        let (input, port) = &self.plan.inputs[number];
        let decoded = chunk.decode(input);
        wave.payload
            .rejects
            .extend(decoded.refusals.into_iter().map(|refusal| rejects::Reject::of_input(number, refusal)));
        decoded.batch.into_iter().for_each(|batch| self.put(wave, *port, batch));
        Ok(())
    }

    fn is_skipped(&self, port: usize) -> bool {
        self.skipped[port].load(Ordering::Relaxed)
    }
}

/// The file and line of a row, for messages.
pub(crate) fn place(plan: &Plan, origin: Origin) -> Option<String> {
    let input = &plan.inputs.get(origin.input as usize).filter(|_| origin.record > 0)?.0;
    Some(
        match input
            .files
            .get(origin.file as usize)
            .map(|file| if file.name == "-" { "standard input" } else { &file.name })
        {
            Some(file) if origin.line > 0 => format!("{file}, line {}", origin.line),
            Some(file) => format!("{file}, record {}", origin.record),
            None => format!("record {}", origin.record),
        },
    )
}
