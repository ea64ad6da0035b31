//! Validates and indexes a value of any size in one pass, before its row flows.
//!
//! One thread at a time cuts the text between children, which is cheap; all threads validate the
//! runs that it cuts. Only a child that is itself large is entered.

use std::sync::Mutex;

use jsonmill_abi::DocumentRef;
use jsonmill_json::{Boundary, Fault, Vector, text};
use jsonmill_runtime::driver::with_scanner;

use super::Context;
use super::broken::Break;
use super::document::{Container, Content, Index, IndexedPart, brackets, broken};
use super::flaw::{Flaw, Position};
use super::measure::Measure;
use super::window::{Backing, Buffer, CHUNK_BYTES, Window, blank_length, count_lines};
use crate::parallel::{lock, unlock};
use crate::{Error, Result};

/// The children between two separators, and those separators.
struct Run {
    bytes: Buffer,
    offset: u64,
    container: usize,
    part: usize,
    is_object: bool,
    depth: usize,
    /// The text ended before the run did, so it has no last separator.
    is_cut: bool,
}

struct Cutter<'a> {
    window: &'a mut Window,
    context: &'a Context,
    backing: &'a Backing,
    start: u64,
    /// Until the end, each one's `lines_down` counts the line breaks between its end and the next token.
    containers: Vec<Container>,
    open: Vec<usize>,
    /// The first flaw in the text, and its offset.
    flaw: Option<(u64, Flaw)>,
    error: Option<Error>,
}

/// An array or object that has been read to its end, or to its first flaw.
pub struct Indexed {
    /// Every reader rejects it if there is a flaw.
    pub document: DocumentRef,
    pub flaw: Option<Break>,
    /// The text from the value's start. After a flaw, the window still adds to it.
    pub backing: Backing,
}

/// Reads the array or object that starts the window, and moves `position` past it. With
/// `is_whole_line`, nothing may follow it.
pub fn index(
    window: &mut Window,
    position: &mut Position,
    is_whole_line: bool,
    context: &Context,
) -> Result<Indexed> {
    let head = window.bytes()[..window.bytes().len().min(super::SHOWN_BYTES + 1)].to_vec();
    let backing = window.keep()?;
    let start = window.position;
    let mut cutter = Cutter {
        window,
        context,
        backing: &backing,
        start,
        containers: Vec::new(),
        open: Vec::new(),
        flaw: None,
        error: None,
    };
    cutter.enter();
    let cutter = Mutex::new(cutter);
    context.pool.spread(usize::MAX, || {
        let mut checked = None;
        loop {
            let mut cutter = lock(&cutter);
            // The last verdict is handed in under the same lock that cuts the next run.
            if let Some((run, verdict)) = checked.take() {
                cutter.record(run, verdict);
            }
            let Some(mut run) = context.pool.alone(|| cutter.next_run()) else { return };
            drop(cutter);
            let verdict = run.validate(context.settings.depth);
            checked = Some(((run.container, run.part), verdict));
        }
    });
    let Cutter { window, mut containers, mut flaw, error, .. } = unlock(cutter);
    if let Some(error) = error {
        return Err(error);
    }
    if is_whole_line && flaw.is_none() {
        window.skip_blank()?;
        if !window.bytes().is_empty() {
            flaw = Some((window.position - start, Flaw::Syntax(Fault::Trailing)));
        }
    }
    if let Some((offset, flaw)) = flaw {
        let mut place = *position;
        for at in (0..offset).step_by(CHUNK_BYTES) {
            let length = CHUNK_BYTES.min((offset - at) as usize);
            place.pass(&backing.read(at, length).map_err(|error| Error::reading(&window.name, error))?);
        }
        let error = flaw.explain(place, &context.settings);
        let mut flaw = Break::new(error.to_string(), *position);
        // The other threads have cut on past the flaw, and all that has left the window.
        flaw.pass_again(&backing, window.position - start)
            .map_err(|error| Error::reading(&window.name, error))?;
        return Ok(Indexed { document: broken(error, &head), flaw: Some(flaw), backing });
    }
    window.stop_keeping();
    position.pass_unseen(accumulate(&mut containers), window.position - start);
    let document = Index { name: window.name.clone(), backing: backing.clone(), containers }.into_document();
    Ok(Indexed { document, flaw: None, backing })
}

/// Turns each part's own counts into those of all that stands before it. Gives all line breaks.
fn accumulate(containers: &mut [Container]) -> u64 {
    struct Visit {
        container: usize,
        next_part: usize,
        breaks_after: u64,
    }
    let mut breaks = 0;
    let mut open = vec![Visit { container: 0, next_part: 0, breaks_after: 0 }];
    while let Some(visit) = open.last_mut() {
        let container = &mut containers[visit.container];
        let Some(part) = container.parts.get_mut(visit.next_part) else {
            breaks += visit.breaks_after;
            open.pop();
            continue;
        };
        visit.next_part += 1;
        container.children += std::mem::replace(&mut part.children_before, container.children);
        breaks += std::mem::replace(&mut part.breaks_before, breaks);
        if let Content::Nested { container, .. } = part.content {
            let breaks_after = std::mem::replace(&mut containers[container].lines_down, breaks);
            open.push(Visit { container, next_part: 0, breaks_after });
        }
    }
    breaks
}

/// The children and the line breaks in a run, or its first flaw.
type Verdict = Result<(u64, u64), (u64, Flaw)>;

impl Run {
    fn validate(&mut self, most_depth: usize) -> Verdict {
        // With brackets in place of its separators, the run is a container of its own.
        let [opening, closing] = brackets(self.is_object);
        let last = self.bytes.len() - 1;
        let has_siblings = self.bytes[0] == b',' || self.bytes[last] == b',';
        self.bytes[0] = opening;
        if !self.is_cut && self.bytes[last] == b',' {
            self.bytes[last] = closing;
        }
        let summary = Flaw::check(&self.bytes, most_depth.saturating_sub(self.depth));
        match summary.map_err(|(at, flaw)| (self.offset + at as u64, flaw))? {
            summary if summary.children == 0 && has_siblings => {
                Err((self.offset + last as u64, Flaw::Syntax(Fault::Expected("a value"))))
            }
            summary => {
                Ok((summary.children as u64, if summary.compact { 0 } else { count_lines(&self.bytes) }))
            }
        }
    }
}

impl Cutter<'_> {
    fn offset(&self) -> u64 {
        self.window.position - self.start
    }

    fn note(&mut self, offset: u64, flaw: Flaw) {
        if self.flaw.as_ref().is_none_or(|known| offset < known.0) {
            self.flaw = Some((offset, flaw));
        }
    }

    fn record(&mut self, (container, part): (usize, usize), verdict: Verdict) {
        match verdict {
            Ok((children, lines)) => {
                let part = &mut self.containers[container].parts[part];
                // These are the part's own counts, until `accumulate` sums them up.
                part.children_before = children;
                part.breaks_before = lines;
            }
            Err((offset, flaw)) => self.note(offset, flaw),
        }
    }

    /// Opens the container whose bracket starts the window.
    fn enter(&mut self) {
        let is_object = self.window.bytes()[0] == b'{';
        let offset = self.offset();
        if self.open.len() >= self.context.settings.depth {
            self.note(offset, Flaw::Syntax(Fault::Depth(0)));
        }
        self.open.push(self.containers.len());
        self.containers.push(Container {
            is_object,
            bytes: offset..offset,
            children: 0,
            lines_down: 0,
            parts: Vec::new(),
        });
    }

    fn next_run(&mut self) -> Option<Run> {
        while self.flaw.is_none() && self.error.is_none() {
            let container = *self.open.last()?;
            match Error::catch(|| self.cut(container)) {
                Ok(None) => {}
                Ok(run) => return run,
                Err(error) => self.error = Some(error),
            }
        }
        None
    }

    /// The window starts with the bracket or comma before a child. Gives a run, or enters that child.
    fn cut(&mut self, container: usize) -> Result<Option<Run>> {
        let threshold = self.context.threshold.max(2);
        let offset = self.offset();
        let vector = Vector::best();
        let is_object = self.containers[container].is_object;
        let part = self.containers[container].parts.len();
        let mut wanted = CHUNK_BYTES.min(threshold);
        let (bytes, last) = loop {
            self.window.fill(wanted)?;
            let seen = &self.window.bytes()[1..wanted.min(self.window.bytes().len())];
            // Looking for commas is the slow part, so it starts near the end if that finds one.
            let late = seen.len() - seen.len() / 16;
            match vector.boundary(seen, late..late).or_else(|| vector.boundary(seen, 0..usize::MAX)) {
                Some(Boundary::Comma(at) | Boundary::Close(at)) => {
                    let last = seen[at];
                    break (self.window.take(at + 1, 1)?, Some(last));
                }
                None if seen.len() + 1 < wanted && self.window.ended => {
                    break (self.window.take(seen.len() + 1, 0)?, None);
                }
                // A pipe has paused.
                None if seen.len() + 1 < wanted => {}
                None if wanted < threshold => wanted = threshold.min(wanted * 2),
                None if self.enter_child(container)? => return Ok(None),
                None => match self.take_long_child()? {
                    Some(taken) => break taken,
                    None => return Ok(None),
                },
            }
        };
        let content = Content::Run(offset..offset + bytes.len() as u64);
        self.containers[container].parts.push(IndexedPart { children_before: 0, breaks_before: 0, content });
        let run = Run {
            bytes,
            offset,
            container,
            part,
            is_object,
            depth: self.open.len() - 1,
            is_cut: last.is_none(),
        };
        match last {
            Some(b',') => {}
            Some(_) => self.close()?,
            None => self.note(self.offset(), Flaw::Syntax(Fault::Truncated)),
        }
        Ok(Some(run))
    }

    /// Enters the next child if it is a container.
    fn enter_child(&mut self, parent: usize) -> Result<bool> {
        self.window.fill(CHUNK_BYTES)?;
        let bytes = self.window.bytes();
        let mut at = 1 + blank_length(&bytes[1..]);
        let mut key = "";
        if self.containers[parent].is_object {
            if bytes.get(at) != Some(&b'"') {
                return Ok(false);
            }
            let Some(end) = text::string_end(bytes, at) else { return Ok(false) };
            let colon = end + blank_length(&bytes[end..]);
            if Flaw::check(&bytes[at..end], 0).is_err() || bytes.get(colon) != Some(&b':') {
                return Ok(false);
            }
            key = std::str::from_utf8(&bytes[at..end]).unwrap_or_default();
            at = colon + 1 + blank_length(&bytes[colon + 1..]);
        }
        if !matches!(bytes.get(at), Some(b'{' | b'[')) {
            return Ok(false);
        }
        // Entering costs a search for each level, so endless brackets are caught here first.
        let room = self.context.settings.depth.saturating_sub(self.open.len());
        let start = bytes[at..bytes.len().min(at + CHUNK_BYTES)]
            .utf8_chunks()
            .next()
            .map_or("", |chunk| chunk.valid());
        let too_deep = with_scanner(room, |scanner| scanner.validate(start))
            .err()
            .filter(|error| error.fault.is_limit());
        let nested = Content::Nested { container: self.containers.len(), key: key.to_owned() };
        let part =
            IndexedPart { children_before: 1, breaks_before: count_lines(&bytes[..at]), content: nested };
        self.containers[parent].parts.push(part);
        self.window.skip(at)?;
        self.enter();
        if let Some(error) = too_deep {
            self.window.skip(error.offset)?;
            self.note(self.offset(), Flaw::Syntax(error.fault));
        }
        Ok(true)
    }

    /// A child that can't be split, such as a long string. It is measured before it is held.
    fn take_long_child(&mut self) -> Result<Option<(Buffer, Option<u8>)>> {
        let offset = self.offset();
        let limit = self.context.settings.record_bytes as u64;
        self.window.skip(1)?;
        let mut measure = Measure::default();
        let found = self.window.skip_until(limit, |bytes| measure.end_of_child(bytes))?;
        let length = (self.offset() - offset) as usize;
        if length as u64 > limit + 1 {
            self.note(offset + 1, Flaw::TooLarge);
            return Ok(None);
        }
        let last = if found { Some(self.window.bytes()[0]) } else { None };
        let mut bytes = Buffer::new(length + usize::from(found));
        self.backing
            .file
            .read_exact_at(self.backing.start + offset, &mut bytes[..length])
            .map_err(|error| Error::reading(&self.window.name, error))?;
        bytes[length..].copy_from_slice(last.as_slice());
        Ok(Some((bytes, last)))
    }

    /// Passes the closing bracket that starts the window, and any that follow it, up to a comma.
    fn close(&mut self) -> Result<()> {
        while let Some(closed) = self.open.pop() {
            self.window.skip(1)?;
            self.containers[closed].bytes.end = self.offset();
            let Some(&parent) = self.open.last() else { break };
            self.containers[closed].lines_down = self.window.skip_blank()?;
            let is_object = self.containers[parent].is_object;
            let fault = match self.window.bytes().first() {
                Some(b',') => break,
                Some(&byte) if byte == brackets(is_object)[1] => continue,
                Some(_) => Fault::Expected(if is_object { "`,` or `}`" } else { "`,` or `]`" }),
                None => Fault::Truncated,
            };
            self.note(self.offset(), Flaw::Syntax(fault));
            break;
        }
        Ok(())
    }
}
