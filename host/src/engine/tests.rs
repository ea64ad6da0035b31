//! Runs small jobs in this process, with steps that note what the engine does to them.

use std::collections::BTreeMap;
use std::sync::Mutex;

use jsonmill_sdk::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::parallel::lock;
use crate::{Job, JobOptions, Report, RunOptions, Wiring};

/// The numbers of the records that probes have been called for, by the folder of their job.
static CALLS: Mutex<BTreeMap<std::path::PathBuf, Vec<u64>>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
struct ProbeOptions {
    in_order: bool,
    /// How many rows it gives for each. Default: 1.
    copies: Option<u64>,
    /// The numbers of the records at which it fails.
    fails_at: Vec<u64>,
    rejects_every: Option<u64>,
}

/// Gives each record's number, as `n`.
#[derive(Clone)]
struct Probe {
    options: ProbeOptions,
    port: Port,
}

jsonmill_sdk::register!("probe", Probe);

impl Step for Probe {
    type Options = ProbeOptions;

    fn plan(options: ProbeOptions, plan: &mut Plan) -> Result<Self> {
        if options.in_order {
            plan.in_order();
        }
        let port = plan.port("output", Columns::new().with("n", Type::Integer))?;
        Ok(Probe { options, port })
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        let record = row.origin().record();
        lock(&CALLS).entry(out.settings().job_folder().to_owned()).or_default().push(record);
        if self.options.fails_at.contains(&record) {
            return Err(Error::fail(format!("record {record} is fatal")));
        }
        if self.options.rejects_every.is_some_and(|every| record.is_multiple_of(every)) {
            return Err(Error::reject(Code::BAD_VALUE, "unlucky"));
        }
        for _ in 0..self.options.copies.unwrap_or(1) {
            out.emit(self.port, (record as i64,))?;
        }
        Ok(())
    }
}

/// Gives for each row how many side rows its own instance has got, as `n`.
#[derive(Clone)]
struct SideCounter {
    side_rows: i64,
    port: Port,
}

#[derive(Deserialize, JsonSchema)]
struct NoOptions {}

jsonmill_sdk::register!("side-counter", SideCounter);

impl Step for SideCounter {
    type Options = NoOptions;
    const SIDE_INPUTS: &'static [&'static str] = &["left", "right"];

    fn plan(_: NoOptions, plan: &mut Plan) -> Result<Self> {
        let port = plan.port("output", Columns::new().with("n", Type::Integer))?;
        Ok(SideCounter { side_rows: 0, port })
    }

    fn side_row(&mut self, _input: &str, _row: &Row, _out: &mut Output) -> Result<()> {
        self.side_rows += 1;
        Ok(())
    }

    fn row(&mut self, _row: &Row, out: &mut Output) -> Result<()> {
        out.emit(self.port, (self.side_rows,))
    }
}

struct Trial {
    folder: tempfile::TempDir,
    report: Report,
}

impl Trial {
    /// `sections` stand between the input, which has so many records, and the output.
    fn run(records: u64, sections: &str, options: &RunOptions) -> Trial {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("in.jsonl"), "{}\n".repeat(records as usize)).unwrap();
        let text = format!("[[input]]\npath = 'in.jsonl'\n{sections}\n[[output]]\npath = 'out.jsonl'");
        let job_options = JobOptions { only_given_plugins: true, ..JobOptions::default() };
        let job = Job::parse("job.toml", &text, folder.path(), &job_options).unwrap();
        let report = crate::run(job.plan(Wiring::default()).unwrap(), options);
        Trial { folder, report }
    }

    fn numbers_in(&self, file: &str, member: &str) -> Vec<u64> {
        let text = std::fs::read_to_string(self.folder.path().join(file)).unwrap();
        let number_in = |line: &str| line.parse::<serde_json::Value>().unwrap()[member].as_u64().unwrap();
        text.lines().map(number_in).collect()
    }

    #[track_caller]
    fn output(&self) -> Vec<u64> {
        assert!(self.report.error.is_none(), "{:?}", self.report.error);
        self.numbers_in("out.jsonl", "n")
    }

    /// A failure must leave no output.
    #[track_caller]
    fn failure(&self) -> &str {
        assert!(!self.folder.path().join("out.jsonl").exists());
        &self.report.error.as_ref().unwrap().message
    }

    fn calls(&self) -> Vec<u64> {
        lock(&CALLS)[self.folder.path()].clone()
    }
}

/// Ways to divide the work, which must all give the same result.
fn divisions() -> [RunOptions; 3] {
    let options = |threads, batch_rows| RunOptions { threads, batch_rows, ..RunOptions::default() };
    [options(1, 1), options(4, 7), options(2, 8192)]
}

fn one_to(last: u64) -> Vec<u64> {
    (1..=last).collect()
}

#[test]
fn a_step_sees_each_row_once_and_the_output_keeps_their_order() {
    for options in divisions() {
        let trial = Trial::run(300, "[[step]]\nuse = 'probe'", &options);
        assert_eq!(trial.output(), one_to(300));
        let mut calls = trial.calls();
        calls.sort_unstable();
        assert_eq!(calls, one_to(300));
    }
}

#[test]
fn a_step_in_order_is_called_in_order() {
    for options in divisions() {
        let trial = Trial::run(300, "[[step]]\nuse = 'probe'\nin_order = true", &options);
        assert_eq!(trial.calls(), one_to(300));
    }
}

#[test]
fn of_several_failures_the_first_in_the_input_is_reported() {
    for options in divisions() {
        let trial = Trial::run(300, "[[step]]\nuse = 'probe'\nfails_at = [250, 101, 108]", &options);
        assert_eq!(trial.failure(), "step `probe` failed at in.jsonl, line 101: record 101 is fatal");
    }
}

#[test]
fn rejects_stand_in_the_order_of_their_records_and_end_at_the_first_too_many() {
    let job = "[rejects]\npath = 'rejects.jsonl'\nmax = 4\n\
        [[step]]\nname = 'first'\nuse = 'probe'\nrejects_every = 7\n\
        [[step]]\nname = 'second'\nuse = 'probe'\nrejects_every = 5";
    for options in divisions() {
        let trial = Trial::run(100, job, &options);
        assert!(trial.failure().starts_with("step `second` (probe) rejected a row from in.jsonl, line 15"));
        assert_eq!(trial.numbers_in("rejects.jsonl", "line"), [5, 7, 10, 14, 15]);
    }
}

#[test]
fn a_merge_orders_by_record_even_if_one_branch_sends_rows_ahead() {
    // So many that the rows of two records pass the size at which a step sends its rows ahead.
    const COPIES: usize = 40_000;
    let job = format!(
        "[[step]]\nname = 'many'\nuse = 'probe'\ncopies = {COPIES}\n\
        [[step]]\nname = 'one'\nuse = 'probe'\nfrom = 'input'\n\
        [[step]]\nuse = 'select'\nfrom = ['one', 'many']\ncolumns = ['n']"
    );
    let output = Trial::run(3, &job, &RunOptions::default()).output();
    assert_eq!(output.len(), 3 * (COPIES + 1));
    assert!(output.is_sorted());
}

#[test]
fn one_instance_gets_all_side_rows_before_any_main_row() {
    for options in divisions() {
        let trial =
            Trial::run(20, "[[step]]\nuse = 'side-counter'\nleft = 'input'\nright = 'input'", &options);
        assert_eq!(trial.output(), [40; 20]);
    }
}
