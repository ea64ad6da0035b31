//! What surrounds a run in a process of its own: signals, the progress bar and the report.

use std::io::{IsTerminal, Write};
use std::path::Path;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use super::args::{LogFormat, Telling, Work};
use super::signals;
use crate::console;
use crate::engine::Watching;
use crate::log::{self, Level};
use crate::metrics::Metrics;
use crate::plugins::process;
use crate::store::{self, Address, Showing, identity};
use crate::{Control, Error, Plan, Report, Result, RunOptions, Wiring};

pub struct Session {
    pub control: Arc<Control>,
    /// The signal that has stopped the run, or 0.
    signal: Arc<AtomicI32>,
    /// If they are served.
    metrics: OnceLock<Arc<Metrics>>,
}

fn tell_summary(report: &Report) {
    log::flush();
    let details = serde_json::json!({ "report": report });
    log::event(Level::Info, "summary", report.summary().trim_end(), details);
}

impl Session {
    pub fn start(log_format: LogFormat) -> Session {
        let session = Session { control: Arc::default(), signal: Arc::default(), metrics: OnceLock::new() };
        if log_format == LogFormat::Json {
            let switched = process::divert_stderr()
                .and_then(|(real, printed)| log::switch_to_json(Box::new(real), printed));
            if let Err(error) = switched {
                log::warning(&format!("can't set up the JSON log: {error}"));
            }
        }
        process::guard();
        signals::watch(session.control.clone(), session.signal.clone());
        session
    }

    /// Doesn't return if a signal has made the command fail.
    pub fn end(&self, has_failed: bool) {
        match self.signal.load(Ordering::SeqCst) {
            signal @ 1.. if has_failed => signals::die_by(signal),
            _ => process::release(),
        }
    }

    pub fn wiring(&self) -> Wiring {
        Wiring { control: self.control.clone(), ..Wiring::default() }
    }

    /// Shows a bar on a terminal while `work` reads `bytes` of input, once that takes a while.
    pub fn with_progress<T>(&self, bytes: Option<u64>, is_wanted: bool, work: impl FnOnce() -> T) -> T {
        if !is_wanted || !std::io::stderr().is_terminal() {
            return work();
        }
        let (done, waiting) = channel::<()>();
        // Inference may have read the input once already.
        let (bytes_before, records_before) = self.control.progress();
        let template = match bytes {
            Some(_) => "{elapsed_precise} {wide_bar} {bytes}/{total_bytes} read, {msg}",
            None => "{elapsed_precise} {spinner} {bytes} read, {msg}",
        };
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let bar = ProgressBar::with_draw_target(bytes, indicatif::ProgressDrawTarget::stderr());
                let bar = bar.with_style(
                    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()),
                );
                while waiting.recv_timeout(Duration::from_millis(250)) == Err(RecvTimeoutError::Timeout) {
                    let (bytes, records) = self.control.progress();
                    bar.set_position(bytes - bytes_before);
                    bar.set_message(format!("{} records", HumanCount(records - records_before)));
                }
                bar.finish_and_clear();
            });
            let result = work();
            drop(done);
            result
        })
    }

    pub fn serve_metrics(&self, address: &str, telling: &Telling) -> Result<()> {
        let bound = self.metrics.get_or_init(Arc::default).clone().serve(address)?;
        if !telling.quiet {
            log::note(&format!("the metrics are at http://{bound}/metrics"));
        }
        Ok(())
    }

    /// A stream has no end to wait for. On a terminal, the progress bar shows that it is alive.
    fn watching(&self, plan: &Plan, telling: &Telling) -> Watching {
        let is_stream = plan.pace.is_some();
        Watching {
            logs_commits: !telling.quiet && is_stream && !std::io::stderr().is_terminal(),
            logs_remarks: !telling.quiet && (is_stream || log::is_json()),
            metrics: self.metrics.get().cloned(),
        }
    }

    /// Runs a job file's plan, and prints the summary.
    pub fn run_job(&self, plan: Result<Plan>, work: &Work, telling: &Telling, job: &Path) -> Result<()> {
        let report = self.run(plan, work, telling, Some(job))?;
        if !telling.quiet && !report.inputs.is_empty() {
            tell_summary(&report);
        }
        report.error.map_or(Ok(()), Err)
    }

    /// The error is one of the report file itself; any other is in the report.
    pub fn run(
        &self,
        mut plan: Result<Plan>,
        work: &Work,
        telling: &Telling,
        job: Option<&Path>,
    ) -> Result<Report> {
        let name = telling.report.as_ref().map(|path| path.display().to_string()).unwrap_or_default();
        if name != "-"
            && let Some(path) = telling.report.as_deref().map(identity)
        {
            let is_taken = job.is_some_and(|job| identity(job) == path)
                || plan.as_mut().is_ok_and(|plan| plan.reserve(path, "the report"));
            if is_taken {
                return Err(Error::job(format!("the report {name} would replace a file of the job")));
            }
        }
        // Opened first, so that no run succeeds and then can't say so.
        let address = Address::new(store::of(&name), &name, Path::new(""));
        let draft = telling.report.as_ref().map(|_| address.put(Showing::AtCommit)).transpose()?;
        let is_timed = crate::plugins::VERBOSE.load(Ordering::Relaxed);
        let report = plan.map_or_else(Report::of_failure, |plan| {
            let watching = self.watching(&plan, telling);
            let options =
                RunOptions { deny_warnings: telling.deny_warnings, is_timed, watching, ..work.options() };
            let shares_terminal = console::stdout_is_terminal()
                && plan.outputs().any(|(_, output)| output.destination.is_stdout());
            self.with_progress(plan.input_bytes(), !telling.quiet && !shares_terminal, || {
                crate::run(plan, &options)
            })
        });
        if let Some(mut draft) = draft {
            let written = draft.stream.write_all(report.to_json().as_bytes());
            let written =
                written.map_err(|error| Error::writing(&name, error)).and_then(|()| draft.publish(&name));
            // The run's own failure is the one to tell.
            if report.error.is_none() {
                written?;
            }
        }
        Ok(report)
    }
}
