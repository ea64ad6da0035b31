//! Finds a job's state, and makes sure that it is this job's own.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Plan;
use crate::connector::Connector;
use crate::input::{are_of_files, forgetting};
use crate::parallel::lock;
use crate::state::facts::{SourceIdentity, Sources, Tables};
use crate::state::{Home, Positions, State};
use crate::{Control, Error, Job, Result};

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
            if let Some(old) = self.former_home(&home, &state, control)? {
                state.take_over(old)?;
            }
        } else if let Some(path) = self.state_path()
            && let Some(apart) = self.file_apart_from(&home, path)?
            && State::read(apart).map(|other| other.has_positions() && !other.is_vacant())?
        {
            // Going on with either would load again what only the other knows as loaded.
            let problem = format!(
                "all outputs are in {}, which keeps the state, but {path} has one too; remove `path` to go on with the first",
                home.database.name()
            );
            return Err(self.source.root().at("state").at("path").error(problem));
        }
        state.check_not_moved().map(|()| state)
    }

    fn state_path(&self) -> Option<&str> {
        self.file.state.as_ref()?.path.as_deref()
    }

    /// A file that may hold the state too, if `home` is the outputs' database.
    fn file_apart_from(&self, home: &Home, path: &str) -> Result<Option<Home>> {
        let apart = Home { name: home.name.clone(), database: self.sqlite_at(path)?, is_shared: false };
        let is_apart = home.is_shared && apart.database.place() != home.database.place();
        Ok(is_apart.then_some(apart))
    }

    /// Where the state was kept before the job gained or lost an output, if it is not at `home`.
    fn former_home(&self, home: &Home, at_home: &State, control: &Arc<Control>) -> Result<Option<Home>> {
        let mut candidates = Vec::new();
        if home.is_shared {
            for path in self.state_path().into_iter().chain(at_home.moved_to().as_deref()) {
                candidates.extend(self.file_apart_from(home, path)?);
            }
        } else {
            for number in 0..self.file.output.len() {
                if let Some(database) = self.database_of(number, control)? {
                    candidates.push(Home { name: home.name.clone(), database, is_shared: true });
                }
            }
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
            && let Some(old) = self.former_home(&home, &state, control)?
        {
            state.take_over(old)?;
        }
        State::reset(home)
    }

    /// Has the next run read these files again.
    pub(crate) fn forget_files(&self, names: &[String], control: &Arc<Control>) -> Result<()> {
        let mut state = self.claim_at(self.required_home(control)?, control)?;
        state.amend_all(forgetting(names, &state, self.settings.job_folder())?);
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
        if state.positions(name).is_some() || sources.as_ref().is_some_and(|known| known.0.contains_key(name))
        {
            return Ok(None);
        }
        let mut doubtful = None;
        for (former, positions) in self.former_inputs(state) {
            match sources.as_ref().map(|known| known.0.get(former)) {
                Some(Some(then)) if then == now => return Ok(Some(former.to_owned())),
                Some(Some(then)) if then.plugin == now.plugin => doubtful = Some(former),
                // Release 1.1 didn't note what its inputs were.
                None if !are_of_files(positions) => doubtful = Some(former),
                _ => {}
            }
        }
        let Some(former) = doubtful else { return Ok(None) };
        Err(Error::run(format!(
            "the state has positions for the input `{former}`, which the job no longer has, and none for `{name}`\n  \
             if they are one input, run the job once as it is but with the old name; if not, run it once with both"
        )))
    }
}

pub(super) fn identity_of(connector: &Connector) -> SourceIdentity {
    let mut options = connector.options.clone();
    options.sort_all_objects();
    let hash = crate::digits::hash(&connector.secrets.hide(&options.to_string()));
    SourceIdentity { plugin: connector.name().to_owned(), options: format!("{hash:016x}") }
}

impl Plan {
    /// A copy of a job that kept the state's name would take all files for read, and leave its own tables empty.
    pub(super) fn check_served_tables(&self) -> Result<()> {
        if !self.has_state {
            return Ok(());
        }
        let lasting = self.outputs().filter(|(_, output)| !output.destination.path.has_commit());
        let named = lasting.filter_map(|(_, output)| output.destination.table.as_deref());
        let tables = BTreeSet::from_iter(named.map(str::to_lowercase));
        let mut state = lock(&self.state);
        if let (Some(Tables(served)), Some(home)) = (state.fact(), &state.home)
            && served.is_disjoint(&tables)
            && state.has_positions()
        {
            let served = Vec::from_iter(served.iter().map(|table| format!("`{table}`"))).join(", ");
            return Err(Error::run(format!(
                "{} knows what has been loaded into {served}, and this job loads none of that\n  \
                 give this job's [state] a `name` of its own; or, to go on into other tables, run it once with both",
                home.label()
            )));
        }
        if !tables.is_empty() {
            state.set_fact(&Tables(tables));
        }
        Ok(())
    }
}
