//! A Python function or class as a sink. `_jsonmill_sink.py` is the other end.
//!
//! Python has no second phase: rows are delivered by the call that gets them. The last batch of a commit is sent in
//! `prepare`, so its rejects are known in time, and all rows have arrived before the job's state moves.

use jsonmill_sdk::connector::{AsObject, Sink, SinkPlan};
use jsonmill_sdk::{Error, Result, Row};
use serde_json::Value as Json;

use super::channel::rubbish;
use super::process::Process;
use super::protocol::{Fate, Setup, ask, rows_request};
use super::script::Launcher;
use super::time_limit::TimeLimit;

/// A batch of large rows is sent before it has `batch_rows`, since Python needs several times its size.
const MOST_BATCH_BYTES: usize = 8 << 20;

struct WaitingRow {
    position: u64,
    object: String,
}

pub struct PythonSink {
    launcher: Launcher,
    time_limit: TimeLimit,
    setup: Setup,
    /// From the first batch on, so that `check` makes no class.
    process: Option<Process>,
    as_object: AsObject,
    batch: Vec<WaitingRow>,
    batch_bytes: usize,
    rejected: Vec<(u64, Error)>,
}

impl PythonSink {
    pub fn new(launcher: Launcher, time_limit: TimeLimit, plan: &SinkPlan) -> Result<PythonSink> {
        // A sink gets all columns, under their own names. These are the ones that its options name.
        for name in launcher.declaration.reads.iter().flatten() {
            plan.column(name)?;
            if !plan.fields().iter().any(|field| field.name() == name) {
                let message = format!("the column `{name}` must be spelled exactly as the input spells it");
                return Err(Error::fail(message).about(name));
            }
        }
        Ok(PythonSink {
            launcher,
            time_limit,
            setup: Setup { fields: plan.fields().to_vec(), ..Setup::default() },
            process: None,
            as_object: plan.as_object(),
            batch: Vec::new(),
            batch_bytes: 0,
            rejected: Vec::new(),
        })
    }

    fn process(&mut self) -> Result<&mut Process> {
        let process = match self.process.take() {
            Some(process) => process,
            None => self.launcher.start(&self.setup, &self.time_limit.start_call())?,
        };
        Ok(self.process.insert(process))
    }

    /// After an error the batch still waits, so that it can be tried again.
    fn deliver(&mut self) -> Result<()> {
        if self.batch.is_empty() {
            return Ok(());
        }
        let mut request = rows_request(self.batch.len());
        request.extend(self.batch.iter().map(|row| row.object.clone().into_bytes()));
        let time_limit = self.time_limit;
        let answer = ask(self.process()?, &request, &time_limit.start_call())?;
        for (index, fate) in answer.fates {
            let row = self.batch.get(index).ok_or_else(rubbish)?;
            let Fate::Rejected(rejection) = fate else { return Err(rubbish()) };
            self.rejected.push((row.position, rejection.into()));
        }
        self.batch.clear();
        self.batch_bytes = 0;
        Ok(())
    }
}

impl Sink for PythonSink {
    type Options = Json;

    const REJECTS_LATE: bool = true;
    const RETRIES_ROWS: bool = true;

    fn plan(_: Json, _: &SinkPlan) -> Result<Self> {
        Err(Error::fail("a Python sink is planned from its file"))
    }

    fn row(&mut self, row: &Row) -> Result<()> {
        // Before the row is added, since the host gives it again after a transient error.
        if self.batch.len() >= self.launcher.declaration.batch_rows || self.batch_bytes >= MOST_BATCH_BYTES {
            self.deliver()?;
        }
        let mut object = String::new();
        self.as_object.write(row, &mut object);
        self.batch_bytes += object.len();
        self.batch.push(WaitingRow { position: row.position(), object });
        Ok(())
    }

    fn take_rejected(&mut self) -> Vec<(u64, Error)> {
        std::mem::take(&mut self.rejected)
    }

    fn prepare(&mut self) -> Result<()> {
        self.deliver()
    }

    fn finish(&mut self) -> Result<()> {
        let time_limit = self.time_limit;
        let process = self.process()?;
        // It is closed only once, so a `Retry` from that is a plain failure.
        ask(process, &["close"], &time_limit.start_call()).map_err(Error::fail)?;
        process.expect_end()
    }

    fn commit(&mut self) -> Result<()> {
        Ok(())
    }
}
