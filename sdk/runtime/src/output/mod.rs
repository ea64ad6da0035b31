//! Where a step's rows, rejects and warnings go.

mod cells;
mod columns;
mod new_row;
mod open_names;
mod port;
mod retry;

use std::sync::Arc;

use abi_stable::sabi_trait::TD_Opaque;
pub use cells::Cells;
use jsonmill_abi::{self as abi, Delivery, HostMut, PartsRef, Text};
pub use new_row::NewRow;
use port::{HeldRejects, PortRows, Rejects};
use retry::Undo;

use crate::batch::{Array, Schema};
use crate::document::Loaded;
use crate::export::{guard, guard_delivery};
use crate::plan::PortShape;
use crate::protocol::{Count, Notes, Warning};
use crate::{Document, Error, Origin, Port, Result, Settings, Value};

/// Rows are sent on once about this many bytes wait, so one input row may give any number of them.
const FLUSH_BYTES: usize = 2 << 20;

/// How many of the latest warnings or notes a new one is compared with. The host joins those that lie further apart.
const RECENT_NOTES: usize = 16;

/// Builds the rows that a step gives.
pub struct Output<'a> {
    host: HostMut<'a>,
    call: Call<'a>,
    ports: Vec<PortRows>,
    rejects: Rejects,
    held_rejects: Option<HeldRejects>,
    notes: Notes,
    waiting_bytes: usize,
    /// Rows that got all their values, but were neither ended, rejected nor counted as dropped.
    unended: usize,
    scratch: String,
    /// Texts that values are likely to be slices of, and so need not be copied from.
    sources: Vec<Text>,
    undo: Undo,
}

/// What stays the same for all parts of the work on one row.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub main_input: &'a Schema,
    pub shapes: &'a [PortShape],
    pub settings: &'a Arc<Settings>,
    pub columns: &'a [Array],
    /// The input row at hand.
    pub row: Option<u32>,
    pub origin: abi::Origin,
    pub is_side_input: bool,
    /// Clones of the step share the rows, so none of them has seen all.
    pub is_row_wise: bool,
    /// What the step holds may have come in an earlier commit or run.
    pub holds_past_the_run: bool,
}

type PartWork<'w> = &'w (dyn Fn(u64, &mut Output<'_>) -> Result<()> + Sync);

/// Lets the host run the parts of [`Output::in_parts`] on its threads.
struct PartRunner<'a> {
    call: Call<'a>,
    work: PartWork<'a>,
}

impl abi::Parts for PartRunner<'_> {
    fn run(&self, index: u64, mut host: HostMut<'_>) -> Delivery {
        Output::deliver(&mut host, self.call, |out| {
            (self.work)(index, out).or_else(|error| out.reject(error))
        })
    }
}

impl<'a> Output<'a> {
    /// Runs `work` with a fresh output, and gives all that it left there, a failure or panic included.
    pub(crate) fn deliver(
        host: &mut HostMut<'_>,
        call: Call<'_>,
        work: impl FnOnce(&mut Output<'_>) -> Result<()>,
    ) -> Delivery {
        guard_delivery(|| Output::collect(host, call, work))
    }

    fn collect(
        host: &mut HostMut<'_>,
        call: Call<'_>,
        work: impl FnOnce(&mut Output<'_>) -> Result<()>,
    ) -> Delivery {
        // Most steps write a row for each that they read. With many ports, most of those get few.
        const MOST_RESERVING_PORTS: usize = 8;
        let rows = match call.columns.first() {
            Some(column) if call.shapes.len() <= MOST_RESERVING_PORTS => column.0.rows,
            _ => 0,
        };
        let mut out = Output {
            host: host.sabi_reborrow_mut(),
            call,
            ports: call.shapes.iter().map(|shape| PortRows::new(shape, rows)).collect(),
            rejects: Rejects::default(),
            held_rejects: None,
            notes: Notes::default(),
            waiting_bytes: 0,
            unended: 0,
            scratch: String::new(),
            sources: likely_sources(call.columns),
            undo: Undo::default(),
        };
        if let Err(mut error) = guard(|| work(&mut out)) {
            error.0.origin = Some(out.call.origin.into());
            out.notes.failure = Some(*error.0);
        } else if out.unended > 0 {
            out.warn("the plugin lost rows: it pushed all their values, but never called `end()`");
        }
        out.take()
    }

    #[inline]
    pub(crate) fn move_to(&mut self, row: usize, origin: abi::Origin) {
        self.call.row = Some(row as u32);
        self.call.origin = origin;
    }

    /// Writes one row that comes from the row at hand: a value for each column that the port
    /// declared [`with`](crate::Columns::with), as in `out.emit(port, (name, count))`.
    #[inline(always)]
    pub fn emit<'v>(&mut self, port: Port, values: impl Cells<'v>) -> Result<()> {
        let mut row = self.row(port);
        values.push_to(&mut row).and_then(|()| row.end())
    }

    /// As [`emit`](Self::emit), for a row that comes from an earlier one. See [`held_row`](Self::held_row).
    #[inline]
    pub fn emit_held<'v>(&mut self, port: Port, origin: Origin, values: impl Cells<'v>) -> Result<()> {
        let mut row = self.held_row(port, origin);
        values.push_to(&mut row).and_then(|()| row.end())
    }

    /// Sends the row at hand on, to a port for which the step writes no column.
    #[inline]
    pub fn pass(&mut self, port: Port) -> Result<()> {
        self.row(port).end()
    }

    /// Starts a row that comes from the row at hand.
    #[inline(always)]
    pub fn row(&mut self, port: Port) -> NewRow<'_, 'a> {
        NewRow::new(self, port, None)
    }

    /// Starts a row that comes from an earlier one. The port must pass no input column, and the plan
    /// must have called [`hold_rows`](crate::Plan::hold_rows) or [`hold_groups`](crate::Plan::hold_groups).
    ///
    /// If the step [saves](crate::Step::save) what it holds, an earlier row may be of another run. In a job with
    /// `[state]` the new row therefore counts as coming from the row at hand.
    #[inline]
    pub fn held_row(&mut self, port: Port, origin: Origin) -> NewRow<'_, 'a> {
        let origin = self.origin_of_held(origin);
        NewRow::new(self, port, Some(origin))
    }

    #[inline]
    fn origin_of_held(&self, origin: Origin) -> abi::Origin {
        if self.call.holds_past_the_run { self.call.origin } else { origin.0 }
    }

    /// Rejects the row at hand and goes on. An error that is no rejection is handed back.
    pub fn reject(&mut self, error: Error) -> Result<()> {
        self.note_reject(error, None)
    }

    /// Rejects one part of the row's document, and goes on with the rest. The rejected row holds
    /// `part` in place of the document, and the message says where that lies.
    pub fn reject_part(&mut self, error: Error, part: Document<'_>) -> Result<()> {
        if error.code().is_none() {
            return Err(error);
        }
        self.note_reject(error.context(part.location()), Some(part))
    }

    /// In [`finish`](crate::Step::finish), rejects a row that the step has held, and goes on. `values` are the
    /// row as it came: one for each of [`Plan::fields`](crate::Plan::fields), and then on an open input the object of
    /// [`Plan::open_columns`](crate::Plan::open_columns). An error that is no rejection is handed back.
    pub fn reject_held(&mut self, error: Error, origin: Origin, values: &[Value<'_>]) -> Result<()> {
        let Some(code) = &error.0.code else { return Err(error) };
        if self.call.row.is_some() || self.call.is_side_input || self.call.is_row_wise {
            return Err(Error::fail("`reject_held` is for the `finish` of a step that holds rows"));
        }
        let origin = self.origin_of_held(origin);
        let rejects = self.held_rejects.get_or_insert_with(|| HeldRejects::new(self.call.main_input));
        self.waiting_bytes += rejects.push(origin, code, &error.0.message, values)?;
        self.unended = self.unended.saturating_sub(1);
        self.flush_if_full()
    }

    fn note_reject(&mut self, error: Error, part: Option<Document<'_>>) -> Result<()> {
        let Some(code) = &error.0.code else { return Err(error) };
        // Outside of a row, as in `finish`, there is nothing to reject.
        let Some(row) = self.call.row else { return Err(error) };
        self.unended = self.unended.saturating_sub(1);
        if let Some(lines @ 1..) = part.map(Document::lines_down) {
            self.notes.lines_down.resize(self.rejects.rows(), 0);
            self.notes.lines_down.push(lines);
        }
        self.waiting_bytes += self.rejects.push(row, code, &error.0.message, part);
        self.flush_if_full()
    }

    /// Adds a warning to the run's summary. Equal messages are counted, so leave values out of them.
    pub fn warn(&mut self, message: &str) {
        let warnings = &mut self.notes.warnings;
        let mut recent = (0..warnings.len()).rev().take(RECENT_NOTES);
        let place = match recent.find(|&place| warnings[place].message == message) {
            Some(place) => place,
            None => {
                let origin = self.call.origin.into();
                warnings.push(Warning { message: message.to_owned(), count: 0, origin });
                self.waiting_bytes += message.len();
                warnings.len() - 1
            }
        };
        warnings[place].count += 1;
        self.row_notes().add_warning(place);
    }

    /// Adds a note to the run's summary, once however often it is given. Unlike a warning, it never
    /// fails a job.
    pub fn note(&mut self, message: &str) {
        if !self.notes.remarks.iter().rev().take(RECENT_NOTES).any(|known| known == message) {
            self.notes.remarks.push(message.to_owned());
            self.waiting_bytes += message.len();
        }
    }

    /// Counts a row as left out on purpose. The summary shows the count.
    #[inline]
    pub fn count_dropped(&mut self) {
        self.unended = self.unended.saturating_sub(1);
        self.notes.dropped += 1;
        self.row_notes().dropped += 1;
    }

    /// Adds rows to a count of the step's own, which the summary and the report show by name.
    pub fn count(&mut self, name: &str, rows: u64) {
        let counts = &mut self.notes.counts;
        let place = match counts.iter().position(|count| count.name == name) {
            Some(place) => place,
            None => {
                counts.push(Count { name: name.to_owned(), rows: 0 });
                counts.len() - 1
            }
        };
        counts[place].rows += rows;
        self.row_notes().add_count(place, rows);
    }

    /// Notes that the next rows of these ports belong to a new record.
    fn start_record(&mut self, family: &[usize]) {
        self.notes.record_starts.resize(self.ports.len(), Vec::new());
        for &port in family {
            self.notes.record_starts[port].push(self.ports[port].rows as u32);
        }
    }

    /// An error if the job is ending. Call it now and then in long work that writes no rows.
    pub fn check_cancelled(&self) -> Result<()> {
        if self.host.is_cancelled() { Err(Error::stopped()) } else { Ok(()) }
    }

    /// The job's folder, variables and limits.
    #[inline]
    pub fn settings(&self) -> &Settings {
        self.call.settings
    }

    /// Calls `work` for each number below `count`, on whichever threads are free. The rows leave in the order
    /// of the numbers, after those that were written before.
    pub fn in_parts(
        &mut self,
        count: u64,
        work: impl Fn(u64, &mut Output<'_>) -> Result<()> + Sync,
    ) -> Result<()> {
        self.flush()?;
        // The parts send their rows on themselves.
        self.note_flush();
        let runner = PartRunner { call: self.call, work: &work };
        if self.host.run_parts(count, PartsRef::from_ptr(&runner, TD_Opaque)) {
            Ok(())
        } else {
            Err(Error::stopped())
        }
    }

    pub(crate) fn borrow_from(&mut self, loaded: &Loaded) {
        if let Loaded::Run(_, text) = loaded {
            self.sources.push(text.clone());
        }
    }

    #[inline]
    fn flush_if_full(&mut self) -> Result<()> {
        if self.waiting_bytes < FLUSH_BYTES { Ok(()) } else { self.flush_unless_row_may_repeat() }
    }

    #[inline(never)]
    fn flush_unless_row_may_repeat(&mut self) -> Result<()> {
        if self.waits_for_row() { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<()> {
        if self.waiting_bytes == 0 {
            return Ok(());
        }
        let delivery = self.take();
        self.note_flush();
        if self.host.emit(delivery) { Ok(()) } else { Err(Error::stopped()) }
    }

    fn take(&mut self) -> Delivery {
        self.waiting_bytes = 0;
        let ports = self.ports.iter_mut().zip(self.call.shapes).enumerate();
        let emissions = ports.filter_map(|(number, (rows, shape))| rows.take(number, shape, &self.sources));
        let held_rejects = self.held_rejects.take().and_then(HeldRejects::into_emission);
        Delivery {
            emissions: emissions.chain(self.rejects.take()).chain(held_rejects).collect(),
            notes: std::mem::take(&mut self.notes).encode(),
        }
    }
}

/// The texts of the input that written values are likely to be slices of.
fn likely_sources(columns: &[Array]) -> Vec<Text> {
    // Each written text is looked for in each of them.
    const MOST_SOURCES: usize = 4;
    let mut sources: Vec<Text> = Vec::new();
    for text in columns.iter().flat_map(Array::texts) {
        let is_known = sources.iter().any(|known| std::ptr::eq(known.as_ref(), text.as_ref()));
        if !is_known && !text.as_ref().is_empty() && sources.len() < MOST_SOURCES {
            sources.push(text.clone());
        }
    }
    sources
}
