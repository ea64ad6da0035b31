//! `jsonmill query`: each match of a path, as a line.

use std::ops::ControlFlow;
use std::sync::Arc;

use jsonmill_json::Path;
use jsonmill_runtime::batch::Raw;
use jsonmill_runtime::driver::{open_document, with_scanner};
use jsonmill_sdk::{Conversion, Document};

use super::args::Reading;
use super::reading::CommandInput;
use super::{Session, try_print};
use crate::input::{Decoded, Taker};
use crate::{Error, JobOptions, Plan, Result, RunOptions, input};

/// One document may have any number of matches, so their text is printed whenever it has this many bytes.
const PRINTED_AT_ONCE: usize = 256 << 10;

pub fn query(
    text: &str,
    strict: bool,
    files: &[String],
    reading: &Reading,
    options: &JobOptions,
    session: &Session,
) -> Result<()> {
    let path = if strict { Path::parse_strict(text) } else { Path::parse(text) };
    let path = path.map_err(|error| Error::job(format!("invalid path `{text}`: {error}")))?;
    let piped = ["-".to_owned()];
    let files = if files.is_empty() { &piped } else { files };
    let mut command_input = CommandInput::new(reading, files, options.clone())?;
    let plan = command_input.plan(None, &RunOptions::default(), session)?;
    let input = plan.first_input();
    let context = RunOptions::default().context(&plan);
    input.missing.clone().map_or(Ok(()), Err)?;
    let reading = input::Reading::new(input, &context);
    let lines = Lines { text: String::new(), scratch: String::new(), is_read: true };
    let mut printer = Printer { plan: &plan, settings: Arc::new(plan.settings.clone()), path, lines };
    while printer.lines.is_read
        && let Some(claim) = reading.claim()
    {
        claim.read(&mut printer)?;
    }
    input.remarks().iter().for_each(|note| super::tell(&format!("note: {note}\n")));
    Ok(())
}

struct Printer<'a> {
    plan: &'a Plan,
    settings: Arc<jsonmill_sdk::Settings>,
    path: Path,
    lines: Lines,
}

impl Taker for Printer<'_> {
    fn take(&mut self, decoded: Decoded, _is_last: bool) -> Result<()> {
        let Printer { plan, settings, path, lines } = self;
        let mut flaw = decoded.refusals.into_iter().next().map(|refusal| (refusal.origin, refusal.error));
        for (batch, row) in
            decoded.batch.iter().flat_map(|batch| (0..batch.rows()).map(move |row| (batch, row)))
        {
            if flaw.as_ref().is_some_and(|flaw| flaw.0 < batch.origins[row]) {
                break;
            }
            let printed = match batch.columns[0].raw(row) {
                Raw::Text(text) => with_scanner(settings.depth, |scanner| {
                    lines.add(
                        scanner
                            .scan(text)
                            .map_err(|error| jsonmill_sdk::Error::invalid_json(error, text))?
                            .into(),
                        path,
                    )
                }),
                Raw::Document(handle) => {
                    open_document(handle, settings, |document| lines.add(document, path))
                }
                Raw::Null => Ok(()),
            };
            flaw = printed.err().map(|error| (batch.origins[row], error)).or(flaw);
        }
        lines.flush()?;
        // Once the reader has gone, as `head` does, later records don't matter.
        if lines.is_read
            && let Some((origin, error)) = flaw
        {
            return Err(Error::run(format!("{}: {error}", plan.place(origin).unwrap_or_default())));
        }
        Ok(())
    }
}

struct Lines {
    text: String,
    scratch: String,
    /// Standard output still has its reader.
    is_read: bool,
}

impl Lines {
    fn add(&mut self, document: Document, path: &Path) -> jsonmill_sdk::Result<()> {
        let untyped = Conversion::untyped();
        let mut write = |found: Document| {
            let cell = found.ended(path.ending());
            if cell.is_match() {
                untyped.apply(cell, &mut self.scratch)?.write_json(&mut self.text);
                self.text.push('\n');
            }
            if self.text.len() > PRINTED_AT_ONCE {
                self.flush().map_err(jsonmill_sdk::Error::fail)?;
            }
            Ok(if self.is_read { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        };
        document.visit(path.segments(), document, &mut write).map(drop)
    }

    fn flush(&mut self) -> Result<()> {
        self.is_read &= try_print(self.text.as_bytes())?;
        self.text.clear();
        Ok(())
    }
}
