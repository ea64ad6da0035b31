//! A Python generator as a source. `_jsonmill_source.py` is the other end.
//!
//! After a `stream` request the process sends chunks unasked. A chunk has two parts, each with a line for every
//! record: the record, and the generator's state as it was then. The stream ends with a fault, or with an answer that
//! has `is_end` and the last state.

use std::collections::VecDeque;
use std::time::Instant;

use jsonmill_sdk::connector::{Records, Source, SourcePlan};
use jsonmill_sdk::{Conversion, Error, Result, Value};
use serde_json::Value as Json;

use super::channel::rubbish;
use super::process::Process;
use super::protocol::{Answer, Rejection, Setup, ask, parse_part};
use super::script::Launcher;
use super::time_limit::TimeLimit;

/// The name under which the state is stored, as the source's one position.
const POSITION: &str = "state";
const EMPTY_STATE: &str = "{}";

/// The line of a rejected record starts with this, and goes on with a [`Rejection`].
const REJECTED: char = '!';
/// In place of a state: it is that of the record before, or it wasn't taken.
const SAME_STATE: &str = "=";
const NO_STATE: &str = "";

/// Each record's position is a copy of the state, so a large state ends a `read` before its records fill it.
const MOST_POSITION_BYTES: usize = 1 << 20;

struct Yielded {
    record: String,
    state: String,
}

pub struct PythonSource {
    launcher: Launcher,
    time_limit: TimeLimit,
    /// From the first `read` that has found nothing, until the next answer.
    idle_since: Option<Instant>,
    /// From the first `read` on.
    process: Option<Process>,
    /// Whether the generator is running. After a `Retry` it must be asked for again.
    is_streaming: bool,
    waiting: VecDeque<Yielded>,
    /// As of the last record that the host has got.
    state: String,
}

impl PythonSource {
    pub fn new(launcher: Launcher, time_limit: TimeLimit, plan: &mut SourcePlan) -> Result<PythonSource> {
        plan.column("json", Conversion::untyped());
        if launcher.declaration.endless {
            plan.endless();
        }
        let stored = plan.resume().and_then(|mut positions| positions.remove(POSITION));
        Ok(PythonSource {
            launcher,
            time_limit,
            idle_since: None,
            process: None,
            is_streaming: false,
            waiting: VecDeque::new(),
            state: stored.unwrap_or_else(|| EMPTY_STATE.to_owned()),
        })
    }

    fn process(&mut self) -> Result<&mut Process> {
        let process = match self.process.take() {
            Some(process) => process,
            None => {
                let setup = Setup { state: Some(self.state.clone()), ..Setup::default() };
                self.launcher.start(&setup, &self.time_limit.start_call())?
            }
        };
        Ok(self.process.insert(process))
    }

    /// `None` while the generator is idle.
    fn next_answer(&mut self) -> Result<Option<Answer>> {
        if !self.is_streaming {
            self.process()?.send(&["stream"])?;
            self.is_streaming = true;
        }
        let Some(message) = self.process()?.try_receive()? else {
            // It is in order for a stream to have nothing to give.
            if !self.launcher.declaration.endless || self.time_limit.is_given() {
                self.time_limit.check(*self.idle_since.get_or_insert_with(Instant::now))?;
            }
            return Ok(None);
        };
        self.idle_since = None;
        let answer = Answer::parse(message);
        self.is_streaming = answer.is_ok();
        answer.map(Some)
    }

    fn take_chunk(&mut self, chunk: Answer) -> Result<()> {
        let [records, states] = chunk.into_texts()?.try_into().map_err(|_| rubbish())?;
        for (record, state) in records.split('\n').zip(states.split('\n')) {
            self.waiting.push_back(Yielded { record: record.to_owned(), state: state.to_owned() });
        }
        Ok(())
    }

    fn give_waiting(&mut self, out: &mut Records) -> Result<()> {
        let mut position_bytes = 0;
        while !out.is_full() && position_bytes < MOST_POSITION_BYTES {
            let Some(Yielded { record, state }) = self.waiting.pop_front() else { break };
            match record.strip_prefix(REJECTED) {
                Some(why) => out.reject(parse_part::<Rejection>(why.as_bytes())?.into(), &[Value::Null])?,
                None => out.row(&[Value::String(&record)])?,
            }
            if state == NO_STATE {
                continue;
            }
            if state != SAME_STATE {
                self.state = state;
            }
            out.reached(POSITION, &self.state);
            position_bytes += self.state.len();
        }
        Ok(())
    }

    /// The generator may have changed its state after its last record.
    fn end(&mut self, last: Answer, out: &mut Records) -> Result<()> {
        let state = last.into_texts()?.pop().ok_or_else(rubbish)?;
        let in_time = self.time_limit.start_call();
        let process = self.process()?;
        // No call is left to try again, so a `Retry` from `close` is a plain failure.
        ask(process, &["close"], &in_time).map_err(Error::fail)?;
        process.expect_end()?;
        out.reached(POSITION, state);
        Ok(())
    }
}

impl Source for PythonSource {
    type Options = Json;

    fn plan(_: Json, _: &mut SourcePlan) -> Result<Self> {
        Err(Error::fail("a Python source is planned from its file"))
    }

    fn read(&mut self, out: &mut Records) -> Result<bool> {
        if self.waiting.is_empty() {
            let Some(answer) = self.next_answer()? else { return Ok(true) };
            if answer.is_end {
                self.end(answer, out)?;
                return Ok(false);
            }
            self.take_chunk(answer)?;
        }
        self.give_waiting(out)?;
        Ok(true)
    }
}
