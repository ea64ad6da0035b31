//! The commands. Data goes to standard output, and all else to standard error.

mod args;
mod conformance;
mod destination;
mod functions;
mod infer;
mod install;
mod key_values;
mod peek;
mod plugin;
mod query;
mod reading;
mod scaffold;
mod schema;
mod session;
mod signals;
mod tables;
mod tabulate;
mod temporary;

use std::io::Write;
use std::process::ExitCode;
use std::sync::atomic::Ordering;

use args::{Cli, Command, PluginCommand, StateCommand, Work};
use clap::{CommandFactory, Parser};
use session::Session;

use crate::console::{self, tell};

use crate::{Effects, Error, ErrorKind, JobOptions, Result, Wiring, log, scenario};

pub fn main() -> ExitCode {
    // Windows gives the first thread 1 MiB of stack, which is too little for the nesting that the limits allow.
    if cfg!(windows)
        && let Ok(thread) = crate::parallel::new_thread().spawn(run_command_line)
    {
        return thread.join().unwrap_or(ExitCode::FAILURE);
    }
    run_command_line()
}

fn run_command_line() -> ExitCode {
    let Cli { command, log_format, plugins } = Cli::parse();
    crate::plugins::VERBOSE.store(plugins.verbose, Ordering::Relaxed);
    let session = Session::start(log_format);
    let is_supervised = matches!(command, Command::Plugin(PluginCommand::Check { in_process: true, .. }));
    let result = Error::catch(|| execute(command, plugins.options(), &session));
    log::flush();
    if let Some(error) = result.as_ref().err().filter(|error| !error.message.is_empty()) {
        log::error(&error.message);
    }
    session.end(result.is_err());
    let status = match result.map_err(|error| error.kind) {
        Ok(()) => 0,
        Err(ErrorKind::Run | ErrorKind::Refused | ErrorKind::Cancelled | ErrorKind::Halted) => 1,
        Err(ErrorKind::Job) => 2,
    };
    ExitCode::from(if is_supervised { conformance::VERDICT + status } else { status })
}

/// `false` if the reader has gone, which is no error.
fn try_print(bytes: &[u8]) -> Result<bool> {
    let mut stdout = console::stdout();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::writing("standard output", error))
        }
        written => Ok(written.is_ok()),
    }
}

fn print(text: &str) -> Result<()> {
    try_print(text.as_bytes()).map(drop)
}

fn execute(command: Command, options: JobOptions, session: &Session) -> Result<()> {
    match command {
        Command::Run { job, files, work, telling, metrics } => {
            if let Some(address) = metrics {
                session.serve_metrics(&address, &telling)?;
            }
            let options = JobOptions { is_parallel: work.options().threads > 1, ..options };
            let plan = job.load(&files, options).and_then(|loaded| loaded.plan(session.wiring()));
            session.run_job(plan, &work, &telling, &job.job)
        }
        Command::Replay { job, force, work, telling } => {
            let options = JobOptions { is_parallel: work.options().threads > 1, ..options };
            let plan = job.load(&[], options).and_then(|loaded| loaded.plan_replay(force, session.wiring()));
            session.run_job(plan, &work, &telling, &job.job)
        }
        Command::Check { job, files, graph } => {
            let plan = job.load(&files, options)?.plan(Wiring { is_rehearsal: true, ..session.wiring() })?;
            plan.inputs
                .values()
                .filter_map(|input| input.missing.as_ref())
                .for_each(|missing| log::note(&missing.message));
            print(&if graph { plan.graph() } else { plan.outline() })
        }
        Command::Peek { job, port, files, rows, effects } => {
            peek::peek(job.load(&files, options)?, port, rows.get(), Effects::by_flag(effects), session)
        }
        Command::Test { folders, update, effects, work } => {
            test(&folders, &options, &work, update, Effects::by_flag(effects), session)
        }
        Command::Query { path, files, strict, reading } => {
            query::query(&path, strict, &files, &reading, &options, session).map_err(reading::for_flags)
        }
        Command::Infer(arguments) => infer::infer(&arguments, &options, session),
        Command::Tables(command) => tables::execute(command, &options, session),
        Command::Tabulate(arguments) => tabulate::tabulate(&arguments, options, session),
        Command::Plugin(command) => plugin::execute(command, &options, session),
        Command::State(StateCommand::Show { job }) => {
            print(&job.load(&[], options)?.read_state(&session.control)?.show()?)
        }
        Command::State(StateCommand::Reset { job }) => job.load(&[], options)?.reset_state(&session.control),
        Command::State(StateCommand::Forget { job, files, steps }) => {
            job.load(&[], options)?.forget(&files, &steps, &session.control)
        }
        Command::Functions { name } => print(&functions::manual(name.as_deref())?),
        Command::Schema => print(&format!("{:#}\n", schema::job_schema(&options.registry(&[])?))),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "jsonmill", &mut script);
            try_print(&script).map(drop)
        }
    }
}

fn test(
    folders: &[std::path::PathBuf],
    options: &JobOptions,
    work: &Work,
    update: bool,
    effects: Effects,
    session: &Session,
) -> Result<()> {
    let scenarios = folders.iter().map(|folder| scenario::find(folder)).collect::<Result<Vec<_>>>()?.concat();
    let mut failed = 0;
    for folder in &scenarios {
        session.control.check()?;
        let result = scenario::run(folder, options, &work.options(), update, effects);
        failed += usize::from(result.is_err());
        print(&match result {
            Ok(left_out) => {
                let mut lines = format!("{} {}\n", if update { "updated" } else { "ok" }, folder.display());
                for output in left_out {
                    lines += &format!("  left out: {output}\n");
                }
                lines
            }
            Err(error) => format!("FAILED {}\n{error}\n", folder.display()),
        })?;
    }
    print(&format!("{} passed, {failed} failed\n", scenarios.len() - failed))?;
    if failed == 0 {
        Ok(())
    } else {
        Err(Error::run(format!("{failed} of {} scenarios failed", scenarios.len())))
    }
}
