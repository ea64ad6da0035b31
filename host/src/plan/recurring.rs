//! What `[state]` and `[commit]` ask of a job.

use std::sync::Arc;
use std::time::Duration;

use jsonmill_sdk::connector::calls::Kind;

use super::{Node, Plan, RowTiming};
use crate::input::Input;
use crate::load::database::Database;
use crate::load::database::connector::Remote;
use crate::load::database::sqlite::Sqlite;
use crate::load::state::Home;
use crate::load::state::facts::Begun;
use crate::parallel::lock;
use crate::store::{self, Address};
use crate::{Control, Job, Result};

/// When a run commits before its end.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    /// After this many records.
    pub rows: u64,
    /// Or once the first of them has waited this long.
    pub longest_wait: Duration,
}

impl Job {
    pub(super) fn pace(&self) -> Result<Option<Pace>> {
        let (Some(commit), place) = (&self.file.commit, self.source.root().at("commit")) else {
            return Ok(None);
        };
        if commit.rows.is_none() && commit.seconds.is_none() {
            return Err(place.error("[commit] needs `seconds`, `rows` or both"));
        } else if commit.seconds.is_some_and(|seconds| seconds <= 0.0) {
            return Err(place.at("seconds").error("`seconds` must be more than 0"));
        }
        let longest_wait = commit.seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Ok(Some(Pace {
            rows: commit.rows.unwrap_or(u64::MAX),
            longest_wait: longest_wait.unwrap_or(Duration::MAX),
        }))
    }

    pub(super) fn sqlite_at(&self, path: &str) -> Result<Arc<dyn Database>> {
        Ok(Arc::new(Sqlite::at(&Address::new(store::of(path), path, self.settings.job_folder()))?))
    }

    /// The one database that an output writes, if it does.
    pub(crate) fn database_of(
        &self,
        number: usize,
        control: &Arc<Control>,
    ) -> Result<Option<Arc<dyn Database>>> {
        match self.output_connector(number, control)? {
            Some(connector) if connector.plugin.kind == Kind::Database => {
                let place = self.source.root().at("output").at(number);
                return Ok(Some(Arc::new(Remote::plan(connector, |failure| place.refuse_failure(failure))?)));
            }
            Some(_) => return Ok(None),
            None => {}
        }
        let output = &self.file.output[number];
        let format = self.formats.outputs.of_output(output, &self.source.root());
        if !format.is_ok_and(|format| format.is_database()) {
            return Ok(None);
        }
        let plain = |part| if let jsonmill_sdk::TemplatePart::Text(text) = part { Some(text) } else { None };
        let path = jsonmill_sdk::parse_template(&output.path)
            .ok()
            .and_then(|parts| parts.into_iter().map(plain).collect::<Option<String>>());
        Ok(path.and_then(|path| self.sqlite_at(&path).ok()))
    }

    /// The database that all outputs write, if there is one.
    pub(super) fn shared_database(&self, control: &Arc<Control>) -> Result<Option<Arc<dyn Database>>> {
        let all = (0..self.file.output.len()).map(|number| self.database_of(number, control));
        let databases = all.collect::<Result<Option<Vec<_>>>>()?.unwrap_or_default();
        let is_shared = databases.iter().all(|database| database.place() == databases[0].place());
        Ok(if is_shared { databases.into_iter().next() } else { None })
    }

    /// Where the job keeps its state, if it has one.
    pub(crate) fn home(&self, control: &Arc<Control>) -> Result<Option<Home>> {
        let (Some(state), place) = (&self.file.state, self.source.root().at("state")) else {
            return Ok(None);
        };
        if state.name.trim().is_empty() || state.name.contains(char::is_control) {
            return Err(place.at("name").error("the state needs a name, without control characters"));
        }
        let shared = self.shared_database(control)?;
        let database = match (&shared, &state.path) {
            (Some(database), _) => database.clone(),
            (None, Some(path)) => self
                .sqlite_at(path)
                .map_err(|_| place.at("path").error("the state must be a file on this machine"))?,
            (None, None) => {
                return Err(place.error("the outputs are not all in one database, so [state] needs a `path`"));
            }
        };
        Ok(Some(Home { name: state.name.clone(), database, is_shared: shared.is_some() }))
    }
}

impl Plan {
    /// Whether the next run gets again the rows that this one doesn't commit. A pipe won't give them twice.
    pub(crate) fn rereads(&self) -> bool {
        let gives_again =
            |input: &Input| input.has_marks || self.lookup_tables.contains(&input.id) || !input.is_pipe();
        self.replaying.is_some() || self.inputs.values().all(gives_again)
    }

    pub(super) fn check_recurring(&mut self, job: &Job) -> Result<()> {
        let root = job.source.root();
        let all = self.awaited_inputs();
        let main = self.main_inputs();
        let place_of = |name: &str| {
            let number =
                job.file.step.iter().position(|step| step.name.as_ref().unwrap_or(&step.r#use) == name);
            root.at("step").at(number.unwrap_or(0)).at("use")
        };
        let is_unbounded = |input: &&Input| input.is_endless && self.pace.is_none() && !self.is_rehearsal;
        if let Some(input) = self.inputs.values().find(is_unbounded) {
            let problem = format!("the input `{}` never ends, so the job needs [commit]", input.name);
            return Err(root.at("input").at(crate::id::Id::index(input.id)).at("use").error(problem));
        }
        for step in self.steps() {
            let mut tables =
                step.sides().iter().flat_map(|&side| &all[side]).map(|&input| &self.inputs[input]);
            if let Some(table) =
                tables.find(|input| input.passed_over.is_some() || self.has_state && input.has_marks)
            {
                let problem = format!(
                    "{} would see only the new rows of `{}`; a table to look things up in can't be incremental",
                    step.label, table.name
                );
                return Err(place_of(&step.name).error(problem));
            }
        }
        for node in self.nodes.values().filter(|_| self.pace.is_some() || self.replaying.is_some()) {
            let Some(&port) =
                node.ports().first().filter(|&&port| !main[port].is_subset(&self.lookup_tables))
            else {
                continue;
            };
            if let Node::Step(step) = node
                && self.ports[port].timing != RowTiming::Prompt
            {
                let consequence = match self.replaying {
                    Some(_) => "what it gives for some records can't be added to what it gave for the others",
                    None => "the job can't commit as it goes; take out the step or [commit]",
                };
                let problem = format!("{} holds rows back, so {consequence}", step.label);
                return Err(place_of(&step.name).error(problem));
            }
        }
        if let Some(replaying) = &mut self.replaying
            && let Some(backlog) = self.replay.as_ref().and_then(|replay| replay.backlog.as_ref())
        {
            replaying.have_given_rows.clone_from(&backlog.have_given_rows);
        }
        self.check_served_outputs(job)?;
        let mut state = lock(&self.state);
        // The files that a stopped run may have published stay, unless their rows come again.
        let comes_again = state.fact::<Begun>().is_none_or(|begun| begun.comes_again) && self.rereads();
        if state.is_begun() && !comes_again {
            state.pass_over_number();
        }
        if let Some(home) = state.home.as_ref().filter(|home| {
            home.is_shared && job.file.state.as_ref().is_some_and(|state| state.path.is_some())
        }) {
            self.notes.push(format!(
                "the state is kept in {}, with the rows, so its `path` isn't used",
                home.database.name()
            ));
        }
        Ok(())
    }
}

impl super::Step {
    /// Whether what it gives depends on rows that an earlier run has seen.
    pub fn sees_one_run(&self) -> bool {
        ["aggregate", "distinct"].contains(&&*self.plugin)
    }
}
