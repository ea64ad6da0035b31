//! What surrounds a run in a process of its own: signals, the progress bar and the report.

use std::io::{IsTerminal, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use super::args::{Telling, Work};
use crate::output::{Sink, identity};
use crate::{Control, Error, Plan, Report, Result, RunOptions, Wiring};

pub struct Session {
    pub control: Arc<Control>,
    /// As shells count it: 128 and the signal's number.
    signal_status: Arc<AtomicU8>,
}

impl Session {
    pub fn start() -> Session {
        let session = Session { control: Arc::default(), signal_status: Arc::new(AtomicU8::new(1)) };
        #[cfg(unix)]
        session.watch_signals();
        session
    }

    #[cfg(unix)]
    fn watch_signals(&self) {
        use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
        /// For a run that is stuck in a write or in a plugin.
        const GRACE: Duration = Duration::from_millis(700);
        // Once SIGXFSZ is handled, passing a file size limit is a failed write like any other.
        let Ok(mut signals) = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGXFSZ]) else { return };
        let (control, status) = (self.control.clone(), self.signal_status.clone());
        let _ = std::thread::Builder::new().spawn(move || {
            let Some(signal) = signals.forever().find(|&signal| signal != SIGXFSZ) else { return };
            status.store(128 + signal as u8, Ordering::SeqCst);
            control.cancel();
            std::thread::sleep(GRACE);
            crate::output::abandon_staged_files(|| signal_hook::low_level::exit(128 + signal));
        });
    }

    pub fn signal_status(&self) -> u8 {
        self.signal_status.load(Ordering::SeqCst)
    }

    pub fn wiring(&self) -> Wiring {
        Wiring { control: self.control.clone(), ..Wiring::default() }
    }

    /// Shows a bar on a terminal while `work` reads `bytes` of input, once that takes a while.
    pub fn with_progress<T>(&self, bytes: Option<u64>, is_wanted: bool, work: impl FnOnce() -> T) -> T {
        if !is_wanted || !std::io::stderr().is_terminal() {
            return work();
        }
        let ((done, waiting), before) = (channel::<()>(), self.control.progress());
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
                    bar.set_position(bytes - before.0);
                    bar.set_message(format!("{} records", HumanCount(records - before.1)));
                }
                bar.finish_and_clear();
            });
            let result = work();
            drop(done);
            result
        })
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
        let path = telling.report.as_deref().filter(|_| name != "-");
        if let Some(path) = path.map(identity) {
            let is_taken = job.is_some_and(|job| identity(job) == path)
                || plan.as_mut().is_ok_and(|plan| plan.reserve(path, "the report"));
            if is_taken {
                return Err(Error::job(format!("the report {name} would replace a file of the job")));
            }
        }
        // Opened first, so that no run succeeds and then can't say so.
        let sink = telling.report.as_ref().map(|_| Sink::staged(&name, path, None)).transpose()?;
        let options = RunOptions { deny_warnings: telling.deny_warnings, ..work.options() };
        let report = plan.map_or_else(Report::of_failure, |plan| {
            let shares_terminal =
                std::io::stdout().is_terminal() && plan.outputs().any(|output| output.is_stdout());
            self.with_progress(plan.input_bytes(), !telling.quiet && !shares_terminal, || {
                crate::run(plan, &options)
            })
        });
        if let Some(mut sink) = sink {
            let staged = sink.write_all(report.to_json().as_bytes()).and_then(|()| sink.finish());
            let written = staged
                .map_err(|error| Error::writing(&name, error))
                .and_then(|staged| staged.map_or(Ok(()), |staged| staged.publish()));
            written.or_else(|error| if report.error.is_some() { Ok(()) } else { Err(error) })?;
        }
        Ok(report)
    }
}
