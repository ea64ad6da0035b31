//! Runs small jobs in this process, with steps that note what the engine does to them.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use jsonmill_sdk::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::parallel::lock;
use crate::{ErrorKind, Job, JobOptions, Report, RunOptions, Wiring};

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
    /// It meets a fault that may pass, after writing its rows, as often as a record's number stands here.
    busy_at: Vec<u64>,
    /// No call returns until so many have begun.
    meets: usize,
    /// It ignores the host for a minute at this record.
    hangs_at: Option<u64>,
    default_concurrency: Option<usize>,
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
        if let Some(calls) = options.default_concurrency {
            plan.default_concurrency(calls);
        }
        let port = plan.port("output", Columns::new().with("n", Type::Integer))?;
        Ok(Probe { options, port })
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        let record = row.origin().record();
        let folder = out.settings().job_folder().to_owned();
        lock(&CALLS).entry(folder.clone()).or_default().push(record);
        while lock(&CALLS)[&folder].len() < self.options.meets {
            out.check_cancelled()?;
            std::thread::sleep(Duration::from_millis(1));
        }
        if self.options.hangs_at == Some(record) {
            std::thread::sleep(Duration::from_secs(60));
        }
        if self.options.fails_at.contains(&record) {
            return Err(Error::fail(format!("record {record} is fatal")));
        }
        if self.options.rejects_every.is_some_and(|every| record.is_multiple_of(every)) {
            return Err(Error::reject(Code::BAD_VALUE, "unlucky"));
        }
        for _ in 0..self.options.copies.unwrap_or(1) {
            out.emit(self.port, (record as i64,))?;
        }
        let times_in = |records: &[u64]| records.iter().filter(|&&other| other == record).count();
        if self.options.busy_at.contains(&record)
            && times_in(&lock(&CALLS)[&folder]) <= times_in(&self.options.busy_at)
        {
            return Err(Error::transient("busy"));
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
        Trial::with_wiring(records, sections, options, Wiring::default())
    }

    fn with_wiring(records: u64, sections: &str, options: &RunOptions, wiring: Wiring) -> Trial {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("in.jsonl"), "{}\n".repeat(records as usize)).unwrap();
        let text = format!("[[input]]\npath = 'in.jsonl'\n{sections}\n[[output]]\npath = 'out.jsonl'");
        let job_options = JobOptions { only_given_plugins: true, ..JobOptions::default() };
        let job = Job::parse("job.toml", &text, folder.path(), &job_options).unwrap();
        let report = crate::run(job.plan(wiring).unwrap(), options);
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

    fn sorted_calls(&self) -> Vec<u64> {
        let mut calls = self.calls();
        calls.sort_unstable();
        calls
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
        assert_eq!(trial.sorted_calls(), one_to(300));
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

/// Each takes the rows of a step another way through the engine.
const HOSTS: [&str; 4] = [
    "",
    "host = { retries = 5 }",
    "host = { concurrency = 3 }",
    "host = { concurrency = 3, timeout_seconds = 60 }",
];

#[test]
fn only_the_row_that_meets_a_passing_fault_comes_again_and_what_it_gave_is_discarded() {
    for host in HOSTS {
        let trial =
            Trial::run(9, &format!("[[step]]\nuse = 'probe'\nbusy_at = [4]\n{host}"), &RunOptions::default());
        assert_eq!(trial.output(), one_to(9), "{host}");
        assert_eq!(trial.sorted_calls(), [1, 2, 3, 4, 4, 5, 6, 7, 8, 9], "{host}");
    }
}

#[test]
fn each_row_has_its_own_retries_and_the_last_fault_fails_the_job_in_spite_of_rejects() {
    let job = "[rejects]\n[[step]]\nuse = 'probe'\nbusy_at = [1, 2, 3, 3]\nhost = { retries = 1 }";
    let trial = Trial::run(5, job, &RunOptions::default());
    assert_eq!(trial.failure(), "step `probe` failed at in.jsonl, line 3: busy (tried 2 times)");
    assert_eq!(trial.calls(), [1, 1, 2, 2, 3, 3]);
}

#[test]
fn a_failed_call_is_discarded_even_if_it_has_sent_rows_ahead() {
    // So many that they pass the size up to which a plugin can take rows back.
    const COPIES: usize = 150_000;
    let job =
        format!("[[step]]\nuse = 'probe'\ncopies = {COPIES}\nbusy_at = [1]\nhost = {{ concurrency = 2 }}");
    let trial = Trial::run(1, &job, &RunOptions::default());
    assert!(trial.report.error.is_none());
    assert_eq!(trial.report.outputs[0].rows, COPIES as u64);
}

#[test]
fn concurrency_has_so_many_rows_in_flight_however_the_work_is_divided() {
    for options in divisions() {
        // The time-out only ends a test that fails.
        let job = "[[step]]\nuse = 'probe'\nmeets = 12\nhost = { concurrency = 12, timeout_seconds = 30 }";
        let trial = Trial::run(200, job, &options);
        assert_eq!(trial.output(), one_to(200));
        assert_eq!(trial.sorted_calls(), one_to(200));
    }
}

#[test]
fn no_more_rows_are_in_flight_than_the_job_allows_in_spite_of_a_default() {
    let job = "[[step]]\nuse = 'probe'\ndefault_concurrency = 8\nmeets = 3\n\
        host = { concurrency = 2, timeout_seconds = 0.2 }";
    let trial = Trial::run(10, job, &RunOptions::default());
    assert!(trial.failure().ends_with("a call took more than 0.2 s, which is its `timeout_seconds`"));
}

#[test]
fn concurrent_steps_work_among_steps_that_hold_rows_reject_them_or_have_side_inputs() {
    let job = "[rejects]\npath = 'rejects.jsonl'\n\
        [[step]]\nname = 'first'\nuse = 'probe'\nrejects_every = 10\ndefault_concurrency = 4\n\
        [[step]]\nuse = 'lookup'\ntable = 'first'\non = { n = 'n' }\non_missing = 'drop'\nhost = { concurrency = 3 }\n\
        [[step]]\nuse = 'sort'\nby = [{ column = 'n', descending = true }]\nhost = { timeout_seconds = 60 }\n\
        [[step]]\nname = 'last'\nuse = 'probe'\nhost = { concurrency = 5 }";
    let wanted = Vec::from_iter((1..=60).rev().filter(|n| n % 10 != 0));
    for options in divisions() {
        let trial = Trial::run(60, job, &options);
        assert_eq!(trial.output(), wanted);
        assert_eq!(trial.numbers_in("rejects.jsonl", "line"), [10, 20, 30, 40, 50, 60]);
    }
}

#[test]
fn a_concurrent_step_reports_its_first_failure_and_starts_few_rows_after_it() {
    for options in divisions() {
        let job = "[[step]]\nuse = 'probe'\nfails_at = [21, 20]\nhost = { concurrency = 4 }";
        let trial = Trial::run(500, job, &options);
        assert_eq!(trial.failure(), "step `probe` failed at in.jsonl, line 20: record 20 is fatal");
        assert!(trial.calls().len() < 100);
    }
}

#[test]
fn a_call_that_hangs_fails_the_job_with_the_name_of_its_step() {
    for step in [
        "in_order = true\nhost = { timeout_seconds = 0.3 }",
        "host = { concurrency = 2, timeout_seconds = 0.3 }",
    ] {
        let job = format!("[[step]]\nname = 'geocode'\nuse = 'probe'\nhangs_at = 1\n{step}");
        let started = Instant::now();
        let trial = Trial::run(5, &job, &RunOptions::default());
        assert_eq!(
            trial.failure(),
            "step `geocode` (probe) failed at in.jsonl, line 1: a call took more than 0.3 s, which is its `timeout_seconds`"
        );
        assert!(started.elapsed() < Duration::from_secs(60), "the run has waited for the call");
    }
}

#[test]
fn cancelling_ends_calls_that_wait() {
    for host in HOSTS {
        let wiring = Wiring::default();
        let control = wiring.control.clone();
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(100));
            control.cancel();
        });
        let job = format!("[[step]]\nuse = 'probe'\nmeets = 1000\n{host}");
        let trial = Trial::with_wiring(50, &job, &RunOptions::default(), wiring);
        assert_eq!(trial.report.error.unwrap().kind, ErrorKind::Cancelled, "{host}");
    }
}
