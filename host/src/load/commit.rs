//! Has the tables and files of all outputs appear, and moves the state with them.
//!
//! Nothing shows until all that can fail has been done. Databases then commit first, since another program can still
//! make them fail. A state in the outputs' database moves in their transaction, so each row lands exactly once. Any
//! other state moves once the rows are safe on disk, so they land at least once.

use std::sync::MutexGuard;
use std::time::Duration;

use super::database::TableSession;
use super::state::facts::Begun;
use super::state::{Home, Progress, State};
use super::tables::{check_warnings, load_tables};
use crate::Result;
use crate::connector::retry::{self, Setback};
use crate::crash::may_crash;
use crate::output::{Commit, Writing};
use crate::parallel::lock;
use crate::store::{Identity, PUBLISHING};

/// How the state moves with a commit.
pub struct Advance<'a> {
    pub state: &'a mut State,
    pub moved: Progress,
    pub has_rows: bool,
    /// The state must then say that the commit has happened, even if nothing else has.
    pub changes_replay_file: bool,
    /// If the state doesn't move, the next run gets these rows again.
    pub comes_again: bool,
    /// Makes the rejected rows safe on disk. It is called once all are known and before anything shows, and
    /// again in each further attempt.
    pub secure_rejects: &'a mut dyn FnMut(&mut State) -> Result<()>,
}

/// Keeps a signal from ending the process between two outputs.
type Publishing = MutexGuard<'static, ()>;

impl Advance<'_> {
    /// Where the state is written, if the job has one and this commit has something to tell it.
    fn home(&self) -> Option<Home> {
        let has_news =
            self.has_rows || self.changes_replay_file || !self.moved.is_empty() || self.state.is_amended();
        if has_news { self.state.home.clone() } else { None }
    }
}

pub fn carry_out(commit: &mut Commit, mut advance: Advance, writing: &Writing) -> Result<()> {
    let home = advance.home();
    may_crash();
    // A state must never know of rows that a loss of power could still take away.
    commit.prepare_files(home.is_some())?;
    let _publishing = commit_databases(commit, &mut advance, home.as_ref(), writing)?;
    if let Err(error) = commit.publish_files() {
        disown_forgone_files(commit, &mut advance, home.as_ref(), writing)?;
        return Err(error);
    }

    let Advance { state, moved, has_rows, .. } = advance;
    let Some(home) = home else { return state.advance(None, moved, has_rows) };
    if !home.is_shared {
        change_alone(&home, |session| state.advance(Some(session), moved, has_rows))?;
    }
    state.settle();
    Ok(())
}

/// The rows wait in the spool, so a transaction that is lost to a passing fault can be made again.
fn commit_databases(
    commit: &mut Commit,
    advance: &mut Advance,
    home: Option<&Home>,
    writing: &Writing,
) -> Result<Publishing> {
    let revision = advance.state.revision();
    let mut is_first_attempt = true;
    let outcome = retry::until_done(&writing.control, || {
        if !is_first_attempt {
            let undone = advance.state.return_to(revision).and_then(|()| commit.forget_refusals(writing));
            undone.map_err(|error| Setback::Final(Box::new(error)))?;
        }
        is_first_attempt = false;
        try_databases(commit, advance, home, writing).map_err(|error| Setback::Passing {
            cause: Box::new(error),
            // It is 0 for a fault that won't pass.
            retries: take_retries(commit, home),
            least_wait: Duration::ZERO,
            has_progressed: false,
        })
    });
    outcome?.map_err(|given_up| *given_up.cause)
}

/// How often the work may be done again after the fault that has just occurred.
fn take_retries(commit: &Commit, home: Option<&Home>) -> u32 {
    let mut most = home.map_or(0, |home| home.database.take_retries());
    for load in &commit.loads {
        most = most.max(load.database.take_retries());
    }
    most
}

fn try_databases(
    commit: &mut Commit,
    advance: &mut Advance,
    home: Option<&Home>,
    writing: &Writing,
) -> Result<Publishing> {
    let mut sessions = load_tables(commit, writing)?;
    (advance.secure_rejects)(advance.state)?;
    may_crash();
    if let Some(home) = home
        && home.is_shared
    {
        let session = sessions.of(&home.database, commit)?;
        advance.state.advance(Some(session), advance.moved.clone(), advance.has_rows)?;
    }
    for (database, session) in sessions.iter_mut() {
        prepare(session, home.is_some())?;
        if let TableSession::Lake(lake) = session
            && let Some(load) = commit.loads.iter_mut().find(|load| load.database.place() == *database)
        {
            load.outcome.warnings.append(&mut lake.warnings);
        }
    }
    check_warnings(commit)?;

    let publishing = lock(&PUBLISHING);
    writing.control.check()?;
    let shows_rows = advance.has_rows && (commit.has_transactions() || !sessions.is_empty());
    // If the run dies from here on, the next one must know that some of this commit's files may be there.
    if let Some(home) = home
        && !home.is_shared
        && shows_rows
    {
        let begun = Begun { files: lock(&writing.numbered_files).clone(), comes_again: advance.comes_again };
        change_alone(home, |session| advance.state.begin(session, &begun))?;
    }
    for (database, session) in sessions.into_all() {
        session.commit()?;
        report_tables(commit, &database);
        may_crash();
    }
    Ok(publishing)
}

/// Takes out the loads of a database that has committed, so that no further attempt makes them again.
fn report_tables(commit: &mut Commit, database: &Identity) {
    for load in commit.loads.extract_if(.., |load| load.database.place() == *database) {
        let name = load.name();
        for note in load.outcome.notes {
            commit.notes.push(format!("output {name}: {note}"));
        }
        for warning in load.outcome.warnings {
            commit.warnings.push((load.output, warning));
        }
        commit.changes.push((load.label, load.outcome.changes));
    }
}

fn prepare(session: &mut TableSession, is_synced: bool) -> Result<()> {
    session.prepare()?;
    if is_synced {
        session.sync()?;
    }
    may_crash();
    Ok(())
}

/// The next run replaces or removes the files of a commit that was begun. Another writer's must not be among them.
fn disown_forgone_files(
    commit: &Commit,
    advance: &mut Advance,
    home: Option<&Home>,
    writing: &Writing,
) -> Result<()> {
    let Some(home) = home else { return Ok(()) };
    if commit.forgone_files.is_empty() || home.is_shared || !advance.state.is_begun() {
        return Ok(());
    }
    let mut begun = Begun { files: lock(&writing.numbered_files).clone(), comes_again: advance.comes_again };
    for name in &commit.forgone_files {
        begun.files.remove(name);
    }
    change_alone(home, |session| advance.state.begin(session, &begun))
}

/// Changes a state that has a file of its own, in a transaction of its own.
fn change_alone(home: &Home, change: impl FnOnce(&mut TableSession) -> Result<()>) -> Result<()> {
    let mut session = home.database.begin()?;
    change(&mut session)?;
    prepare(&mut session, true)?;
    session.commit()?;
    may_crash();
    Ok(())
}
