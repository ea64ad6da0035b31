//! Finds a job's state, and follows it when the job changes.
//!
//! A state's *home* is the outputs' database if they all write to one, and otherwise a SQLite file of its own. So
//! adding or removing an output can move the home. Starting afresh there would load every record a second time. The
//! state is therefore fetched from its former home, which keeps a note of where it has gone.

use std::sync::Arc;

use super::Replay;
use crate::connector::Connector;
use crate::input::{are_of_files, forgetting};
use crate::load::state::facts::{SourceIdentity, Sources};
use crate::load::state::{Home, Positions, State};
use crate::replay::{SET_ASIDE, records};
use crate::{Control, Error, Job, Result, log};

impl Job {
    pub(super) fn claim_state(&self, is_rehearsal: bool, control: &Arc<Control>) -> Result<State> {
        match self.home(control)? {
            Some(home) if !is_rehearsal => self.claim_at(home, control),
            _ => Ok(State::default()),
        }
    }

    fn claim_at(&self, home: Home, control: &Arc<Control>) -> Result<State> {
        let mut state = State::claim(home.clone())?;
        if state.is_vacant() {
            // The job is new, or its state is elsewhere.
            if let Some(old) = self.former_home(&home, &state, control)? {
                state.take_over(old)?;
            } else if let Some(left) = self.databases_left(&home, control)?.first() {
                let place = left.moved_to().unwrap_or_default();
                return Err(Error::run(format!(
                    "the state `{}` has moved from the outputs' database to {place}, and isn't found in {}\n  \
                     correct `path` under [state] or restore that file; or have all be read again with `jsonmill state reset`",
                    home.name,
                    home.database.name()
                )));
            }
        } else if let Some(path) = self.state_path()
            && let Some(apart) = self.file_apart_from(&home, path, control)?
            && let other = State::read(apart)?
            && other.has_positions()
            && !other.is_vacant()
        {
            // Going on with either would load again what only the other knows as loaded.
            let problem = format!(
                "all outputs are in {}, which keeps the state, but {path} has one too; remove `path` to go on with the first",
                home.database.name()
            );
            return Err(self.source.root().at("state").at("path").error(problem));
        }
        state.check_not_moved()?;
        Ok(state)
    }

    pub(super) fn state_path(&self) -> Option<&str> {
        self.file.state.as_ref()?.path.as_deref()
    }

    /// A file that may hold the state too, if `home` is the outputs' database.
    fn file_apart_from(&self, home: &Home, path: &str, control: &Arc<Control>) -> Result<Option<Home>> {
        let apart =
            Home { name: home.name.clone(), database: self.sqlite_at(path, control)?, is_shared: false };
        let is_apart = home.is_shared && apart.database.place() != home.database.place();
        Ok(if is_apart { Some(apart) } else { None })
    }

    /// Where the state was kept before the job gained or lost an output, if it is not at `home`.
    fn former_home(&self, home: &Home, at_home: &State, control: &Arc<Control>) -> Result<Option<Home>> {
        let mut candidates = Vec::new();
        if home.is_shared {
            for path in self.state_path().into_iter().chain(at_home.moved_to().as_deref()) {
                candidates.extend(self.file_apart_from(home, path, control)?);
            }
        } else {
            candidates = self.homes_among_outputs(home, control)?;
        }
        for candidate in candidates {
            if candidate.database.place() != home.database.place()
                && State::read(candidate.clone())?.is_worth_moving()
            {
                return Ok(Some(candidate));
            }
        }
        Ok(None)
    }

    /// The outputs' databases other than `home`, as places for its state.
    fn homes_among_outputs(&self, home: &Home, control: &Arc<Control>) -> Result<Vec<Home>> {
        let mut homes = Vec::new();
        for number in 0..self.file.output.len() {
            if let Some(database) = self.database_of(number, control)?
                && database.place() != home.database.place()
            {
                homes.push(Home { name: home.name.clone(), database, is_shared: true });
            }
        }
        Ok(homes)
    }

    /// What remains of the state in the outputs' databases that it has moved out of.
    fn databases_left(&self, home: &Home, control: &Arc<Control>) -> Result<Vec<State>> {
        let mut left = Vec::new();
        for other in self.homes_among_outputs(home, control)? {
            let state = State::read(other)?;
            if state.moved_to().is_some() {
                left.push(state);
            }
        }
        Ok(left)
    }

    fn required_home(&self, control: &Arc<Control>) -> Result<Home> {
        self.home(control)?
            .ok_or_else(|| Error::job(format!("{} has no [state] section", self.source.name())))
    }

    /// The state as the next run would find it, wherever it is until then.
    pub(crate) fn read_state(&self, control: &Arc<Control>) -> Result<State> {
        let home = self.required_home(control)?;
        let state = State::read(home.clone())?;
        if state.is_vacant()
            && let Some(old) = self.former_home(&home, &state, control)?
        {
            return State::read(old);
        }
        Ok(state)
    }

    pub(crate) fn reset_state(&self, control: &Arc<Control>) -> Result<()> {
        let home = self.required_home(control)?;
        // The next run would fetch a state that is still in its former home. A damaged one is reset all the same.
        if let Ok(mut state) = State::claim(home.clone())
            && state.is_vacant()
        {
            if let Some(old) = self.former_home(&home, &state, control)? {
                state.take_over(old)?;
            } else {
                // Its file is lost. It starts anew where it came from, and the next run moves it again.
                for left in self.databases_left(&home, control)?.into_iter().filter_map(|left| left.home) {
                    State::reset(left)?;
                }
            }
        }
        State::reset(home)
    }

    /// Has the next run read these files again. Their records leave the replay file, or they would land twice.
    /// Also drops what these steps have saved.
    pub(crate) fn forget(&self, names: &[String], steps: &[String], control: &Arc<Control>) -> Result<()> {
        let home = self.required_home(control)?;
        let mut state = self.claim_at(home.clone(), control)?;
        let replay = self.claim_replay(&mut state, false, control)?;
        self.forget_steps(steps, &mut state)?;
        if names.is_empty() {
            return state.save();
        }
        let mut forgotten = forgetting(names, &state, self.settings.job_folder())?;
        // The records go first, so that after a crash the same command can finish the work.
        if let Some(Replay { file, .. }) = &replay {
            let count = file.set_aside(|line| {
                line.state().is_none_or(|name| name == home.name) && forgotten.comes_again(&line.file())
            })?;
            if count > 0 {
                log::note(&format!(
                    "{} taken out of {}, as the next run reads the same files again; a copy is in {}{SET_ASIDE}",
                    records(count),
                    file.name(),
                    file.name()
                ));
            }
        }
        for step in state.saved_steps()?.keys().filter(|step| !steps.contains(step)) {
            log::note(&format!(
                "the step `{step}` keeps what it has saved, and will get these files' rows again"
            ));
        }
        state.amend_all(forgotten.amendments);
        state.save()
    }

    fn has_input(&self, name: &str) -> bool {
        self.file.input.iter().any(|input| input.name() == name)
            || (self.file.input.is_empty() && name == "input")
    }

    /// The positions of the inputs that this job had in earlier runs, and no longer has under those names.
    pub(super) fn former_inputs<'s>(&self, state: &'s State) -> Vec<(&'s str, &'s Positions)> {
        state.inputs().filter(|(name, _)| !self.has_input(name)).collect()
    }

    /// The name under which the state has this plugin input's positions, if the input has been renamed.
    pub(super) fn former_name(
        &self,
        name: &str,
        now: &SourceIdentity,
        state: &State,
    ) -> Result<Option<String>> {
        let sources = state.fact::<Sources>();
        let is_known = sources.as_ref().is_some_and(|known| known.0.contains_key(name));
        if is_known || state.positions(name).is_some() {
            return Ok(None);
        }
        // A former input that may be this one with other options.
        let mut doubtful = None;
        for (former, positions) in self.former_inputs(state) {
            let Some(Sources(known)) = &sources else {
                // Release 1.1 didn't note what its inputs were.
                if !are_of_files(positions) {
                    doubtful = Some(former);
                }
                continue;
            };
            let Some(then) = known.get(former) else { continue };
            if then == now {
                return Ok(Some(former.to_owned()));
            }
            if then.plugin == now.plugin {
                doubtful = Some(former);
            }
        }
        let Some(former) = doubtful else { return Ok(None) };
        Err(Error::run(format!(
            "the state has positions for the input `{former}`, which the job no longer has, and none for `{name}`\n  \
             if they are one input, run the job once as it is but with the old name; if not, run it once with both"
        )))
    }
}

/// The plugin, and a hash of its options without their secrets, so that a new password makes no new source.
pub(super) fn identity_of(connector: &Connector) -> SourceIdentity {
    let mut options = connector.options.clone();
    options.sort_all_objects();
    let hash = crate::digits::hash(&connector.secrets.hide(&options.to_string()));
    SourceIdentity { plugin: connector.name().to_owned(), options: format!("{hash:016x}") }
}
