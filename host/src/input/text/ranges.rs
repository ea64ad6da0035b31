//! Reads a plain file on all threads.
//!
//! Each thread takes a range of bytes, and owns the records that start in it. It guesses where the first one
//! starts, and cuts them on trial. In its turn it then learns where the range before has really ended. If the
//! guess was right, the turn only adds up records and lines; if not, or if the range holds anything unusual,
//! the thread cuts it again from there, as a lone reader would.
//!
//! JSON values without lines end only where they are valid. They are numbered as if they were, all threads
//! validate theirs at once, and a second turn settles them. No step gets a row before that.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use jsonmill_abi::Column;
use jsonmill_runtime::batch::Raw;
use jsonmill_runtime::driver::with_scanner;

use super::stream::Stream;
use super::window::CHUNK_BYTES;
use super::{Context, Framed, PassedOver, Position, TextFile, Window};
use crate::input::Decoded;
use crate::input::supply::{CutRecords, Reader, Share};
use crate::input::turn::{Stage, Taker, Turn};
use crate::parallel::lock;
use crate::store::Ranges;
use crate::{Error, Result};

/// How far a guess may look back.
const BEHIND_BYTES: u64 = 64;
/// Until records have been seen.
const RECORD_BYTES: usize = 64;
/// A range of records that are shorter than was guessed has several.
const WAITING_CHUNKS: usize = 4;

pub struct Extent {
    file: Arc<dyn Ranges>,
    bytes: Range<u64>,
}

/// The length of a range.
struct RangeSize {
    bytes: u64,
    /// How far past its end its last record may well reach. So much more is read at once.
    slack: usize,
}

impl RangeSize {
    /// For records of about `record_bytes` each.
    fn new(record_bytes: usize, batch_rows: usize) -> RangeSize {
        const SLACK_RECORDS: usize = 4;
        const LEAST_SLACK: usize = 4 << 10;
        const LEAST_BYTES: usize = 16;
        let slack = record_bytes.saturating_mul(SLACK_RECORDS).clamp(LEAST_SLACK, CHUNK_BYTES / 3);
        // An eighth less than a batch, so that shorter records seldom spill into a tiny second one.
        let batch = record_bytes.saturating_mul(batch_rows) / 8 * 7;
        // With what is read behind and beyond it, a range must fit one chunk's buffer.
        let bytes = batch.clamp(LEAST_BYTES, CHUNK_BYTES - slack - BEHIND_BYTES as usize);
        RangeSize { bytes: bytes as u64, slack }
    }
}

/// The rest of the window's file, if that can be read in ranges and is more than one.
pub fn extent(window: &Window, batch_rows: usize) -> Result<Option<Extent>> {
    let Some(file) = window.plain_file() else { return Ok(None) };
    let bytes = window.position..file.length().map_err(|error| Error::reading(&window.name, error))?;
    if bytes.end <= bytes.start + RangeSize::new(RECORD_BYTES, batch_rows).bytes {
        return Ok(None);
    }
    Ok(Some(Extent { file, bytes }))
}

/// The start of a record.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Cursor {
    offset: u64,
    position: Position,
    /// How many the input has before it.
    records: u64,
}

struct Progress {
    settled: Cursor,
    /// Where `settled` will be if the ranges on trial hold.
    guessed: Option<Cursor>,
    record_bytes: usize,
    /// A range has failed after giving some of its records, so `settled` stands before records that have been given.
    has_failed: bool,
}

struct FileInRanges {
    text: Arc<TextFile>,
    extent: Extent,
    progress: Mutex<Progress>,
}

pub struct RangedFile {
    shared: Arc<FileInRanges>,
    dealt: u64,
}

impl RangedFile {
    pub fn new(text: Arc<TextFile>, extent: Extent, position: Position) -> RangedFile {
        let settled = Cursor { offset: extent.bytes.start, position, records: 0 };
        let progress =
            Mutex::new(Progress { settled, guessed: None, record_bytes: RECORD_BYTES, has_failed: false });
        RangedFile { dealt: extent.bytes.start, shared: Arc::new(FileInRanges { text, extent, progress }) }
    }
}

impl Reader for RangedFile {
    fn next(&mut self, context: &Context) -> Result<Option<Box<dyn Share>>> {
        if self.dealt == u64::MAX {
            return Ok(None);
        }
        let progress = lock(&self.shared.progress);
        let end = self.shared.extent.bytes.end;
        let start = self.dealt.max(progress.settled.offset);
        let RangeSize { bytes: length, slack } =
            RangeSize::new(progress.record_bytes, self.shared.text.framing.batch_rows(context));
        // The last range has no end, since the file may grow.
        self.dealt = if start.saturating_add(length) < end { start + length } else { u64::MAX };
        Ok(Some(Box::new(RangeShare { shared: self.shared.clone(), bytes: start..self.dealt, slack })))
    }
}

struct RangeShare {
    shared: Arc<FileInRanges>,
    bytes: Range<u64>,
    slack: usize,
}

/// The records of a range if the first starts at `start`. Their positions count from there.
struct Trial {
    start: u64,
    chunks: Vec<Framed>,
    end: (u64, Position),
    passed_over: PassedOver,
}

impl Trial {
    fn records(&self) -> usize {
        self.chunks.iter().map(Framed::records).sum()
    }

    fn end_from(&self, from: Cursor) -> Cursor {
        let (offset, position) = self.end;
        Cursor {
            offset,
            position: from.position.followed_by(position),
            records: from.records + self.records() as u64,
        }
    }
}

/// Records, and how many the input has before them.
struct Numbered {
    records: Box<dyn CutRecords>,
    before: u64,
}

impl Share for RangeShare {
    fn read(self: Box<Self>, turn: &Turn, taker: &mut dyn Taker) -> Result<()> {
        let is_edge = self.bytes.start == self.shared.extent.bytes.start || self.bytes.end == u64::MAX;
        // An error shows again when the range is cut in its turn, if it has any records.
        let trial = if is_edge { None } else { self.cut_on_trial(turn.context()).unwrap_or(None) };
        match trial {
            Some(trial) if self.shared.text.framing.needs_valid_json() => {
                if let Some(rows) = self.prove(trial, turn, taker)? {
                    return give_all(rows.into_iter(), taker);
                }
            }
            Some(trial) => {
                if let Some(chunks) = self.settle(trial, turn)? {
                    // One at a time, since the rows of a chunk may take far more memory than its text.
                    let rows = chunks.into_iter().map(|chunk| turn.decode(chunk.records, chunk.before));
                    return give_all(rows, taker);
                }
            }
            None => {}
        }
        self.cut_in_turn(turn, taker)
    }
}

fn give_all(rows: impl ExactSizeIterator<Item = Decoded>, taker: &mut dyn Taker) -> Result<()> {
    let count = rows.len();
    rows.zip(1..).try_for_each(|(decoded, number)| taker.take(decoded, number == count))
}

impl RangeShare {
    fn window(&self, offset: u64, context: &Context) -> Window {
        let stream = Stream::Plain { file: self.shared.extent.file.clone(), offset, end: u64::MAX };
        let mut window = Window::new(&self.shared.text.entry.address.name, stream, &context.control);
        window.until = self.bytes.end;
        // A range may be read twice, so `advance` counts its bytes.
        window.counts_bytes = false;
        window
    }

    fn cut_on_trial(&self, context: &Context) -> Result<Option<Trial>> {
        let behind = BEHIND_BYTES.min(self.bytes.start - self.shared.extent.bytes.start);
        let mut window = self.window(self.bytes.start - behind, context);
        let framing = &self.shared.text.framing;
        window.is_on_trial = true;
        window.fill((self.bytes.end - window.position) as usize + self.slack)?;
        let Some(first) = framing.guess_start(window.bytes(), behind as usize) else { return Ok(None) };
        window.skip(first)?;
        let start = window.position;
        let mut framer = framing.framer(window, Position::START);
        let mut chunks = Vec::new();
        while let Some(framed) = framer.next(context)? {
            chunks.push(framed);
        }
        // It has stopped at something unusual, which only a cut in its turn may deal with.
        if !framer.is_done() {
            return Ok(None);
        }
        Ok(Some(Trial { start, chunks, end: framer.place(), passed_over: framer.take_passed_over() }))
    }

    fn number(&self, chunks: Vec<Framed>, from: Cursor) -> Result<Vec<Numbered>> {
        let mut numbered = Vec::with_capacity(chunks.len());
        let mut before = from.records;
        for framed in chunks {
            let count = framed.records() as u64;
            numbered.push(Numbered {
                records: self.shared.text.records(framed, from.position.line - 1)?,
                before,
            });
            before += count;
        }
        Ok(numbered)
    }

    /// Moves the settled cursor, in this share's turn.
    fn advance(&self, to: Cursor, records: u64, context: &Context) {
        let mut progress = lock(&self.shared.progress);
        let bytes = to.offset.min(self.shared.extent.bytes.end).saturating_sub(progress.settled.offset);
        context.control.count_bytes(bytes as usize);
        progress.record_bytes =
            bytes.checked_div(records).map_or(progress.record_bytes, |mean| mean as usize);
        progress.settled = to;
    }

    /// Counts the records that were cut from `from`, if the range before has really ended there.
    fn accept(&self, from: Cursor, to: Cursor, turn: &Turn) -> bool {
        let is_right = lock(&self.shared.progress).settled == from;
        if is_right {
            turn.count((to.records - from.records) as usize);
            self.advance(to, to.records - from.records, turn.context());
            turn.pass(Stage::Settled);
        }
        is_right
    }

    fn settle(&self, trial: Trial, turn: &Turn) -> Result<Option<Vec<Numbered>>> {
        turn.wait(Stage::Settled)?;
        let from = Cursor { offset: trial.start, ..lock(&self.shared.progress).settled };
        if !self.accept(from, trial.end_from(from), turn) {
            return Ok(None);
        }
        self.shared.text.report(trial.passed_over);
        self.number(trial.chunks, from).map(Some)
    }

    fn prove(&self, trial: Trial, turn: &Turn, taker: &mut dyn Taker) -> Result<Option<Vec<Decoded>>> {
        turn.wait(Stage::Guessed)?;
        let mut progress = lock(&self.shared.progress);
        let Some(from) = progress.guessed.filter(|guessed| guessed.offset == trial.start) else {
            return Ok(None);
        };
        let to = *progress.guessed.insert(trial.end_from(from));
        drop(progress);
        turn.pass(Stage::Guessed);

        let chunks = self.number(trial.chunks, from)?;
        let mut rows =
            Vec::from_iter(chunks.into_iter().map(|chunk| turn.decode(chunk.records, chunk.before)));
        if let [Decoded { batch: Some(batch), was_tried, .. }] = &mut rows[..] {
            *was_tried = taker.try_out(batch);
        }
        let is_valid = rows.iter_mut().all(|decoded| validate(decoded, turn.context()));
        turn.wait(Stage::Settled)?;
        if is_valid && self.accept(from, to, turn) { Ok(Some(rows)) } else { Ok(None) }
    }

    /// The rows wait for the end of the turn, within bounds, so that a slow step holds up no other range.
    fn cut_in_turn(&self, turn: &Turn, taker: &mut dyn Taker) -> Result<()> {
        turn.wait(Stage::Settled)?;
        // The failed range reports its error. Cutting from where that began would give its records a second time.
        if lock(&self.shared.progress).has_failed {
            return Ok(());
        }
        let mut waiting = VecDeque::new();
        let mut give =
            |Numbered { records, before }, is_last| taker.take(turn.decode(records, before), is_last);
        let last = self.cut_and_settle(turn, |chunk| {
            waiting.push_back(chunk);
            if waiting.len() > WAITING_CHUNKS
                && let Some(oldest) = waiting.pop_front()
            {
                give(oldest, false).inspect_err(|_| waiting.clear())?;
            }
            Ok(())
        });
        if last.is_err() {
            lock(&self.shared.progress).has_failed = true;
        }
        waiting.into_iter().try_for_each(|chunk| give(chunk, false))?;
        last?.map_or(Ok(()), |chunk| give(chunk, true))
    }

    /// Gives the chunk that is known to be the last, if one is, and the others to `take`.
    fn cut_and_settle(
        &self,
        turn: &Turn,
        mut take: impl FnMut(Numbered) -> Result<()>,
    ) -> Result<Option<Numbered>> {
        let context = turn.context();
        let text = &self.shared.text;
        let from = lock(&self.shared.progress).settled;
        let mut framer = text.framing.framer(self.window(from.offset, context), from.position);
        let first = turn.count(0);
        let last = loop {
            let Some(framed) = context.pool.alone(|| framer.next(context))? else { break None };
            let chunk = Numbered { before: turn.count(framed.records()), records: text.records(framed, 0)? };
            if framer.is_done() {
                break Some(chunk);
            }
            take(chunk)?;
        };
        text.report(framer.take_passed_over());
        if self.bytes.end == u64::MAX {
            text.entry.check_whole()?;
        }
        let (offset, position) = framer.place();
        let records = turn.count(0);
        let to = Cursor { offset, position, records };
        self.advance(to, records - first, context);
        lock(&self.shared.progress).guessed = Some(to);
        turn.pass(Stage::Settled);
        Ok(last)
    }
}

/// Whether all records are valid JSON. If they are compact too, their column says so, which spares each output
/// and each step that reads them as values a pass of its own.
fn validate(decoded: &mut Decoded, context: &Context) -> bool {
    let Some(batch) = &mut decoded.batch else { return false };
    if !decoded.refusals.is_empty() {
        return false;
    }
    if decoded.was_tried {
        return true;
    }
    let rows = batch.rows();
    let column = &mut batch.columns[0];
    with_scanner(context.settings.depth, |scanner| {
        let mut needs_no_rewriting = true;
        for row in 0..rows {
            let Raw::Text(text) = column.raw(row) else { return false };
            let Ok(summary) = scanner.validate(text) else { return false };
            // A checked column has no blanks around a value, and has a null in place of the text `null`.
            needs_no_rewriting &=
                summary.compact && text.ends_with(['}', ']']) && text.starts_with(['{', '[']);
        }
        if needs_no_rewriting {
            column.0.flags |= Column::CHECKED;
        }
        true
    })
}
