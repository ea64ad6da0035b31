//! What `[state]` and `[commit]` ask of a job.
//!
//! Such a job adds to what earlier runs or commits have written. That is right only if each row's result is complete
//! when its commit comes, and doesn't depend on rows that the job no longer reads.

use std::sync::Arc;
use std::time::Duration;

use jsonmill_runtime::connector::calls::Kind;
use jsonmill_sdk::{TemplatePart, parse_template};

use super::{Plan, Replay, RowTiming, Step};
use crate::id::{Id, PortId};
use crate::input::Input;
use crate::job::Location;
use crate::job::load_options::IfExists;
use crate::load::database::DatabaseClient;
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
        let Some(commit) = &self.file.commit else { return Ok(None) };
        let place = self.source.root().at("commit");
        if commit.rows.is_none() && commit.seconds.is_none() {
            return Err(place.error("[commit] needs `seconds`, `rows` or both"));
        }
        if commit.seconds.is_some_and(|seconds| seconds <= 0.0) {
            return Err(place.at("seconds").error("`seconds` must be more than 0"));
        }
        // A time too long to be held is as good as none.
        let longest_wait = commit.seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Ok(Some(Pace {
            rows: commit.rows.unwrap_or(u64::MAX),
            longest_wait: longest_wait.unwrap_or(Duration::MAX),
        }))
    }

    pub(super) fn sqlite_at(&self, path: &str, control: &Arc<Control>) -> Result<DatabaseClient> {
        let address = Address::new(store::of(path), path, self.settings.job_folder());
        DatabaseClient::of_file(&self.sqlite(control)?, &address)
    }

    /// The one database that an output writes, if it does.
    pub(crate) fn database_of(
        &self,
        number: usize,
        control: &Arc<Control>,
    ) -> Result<Option<DatabaseClient>> {
        match self.output_connector(number, control)? {
            Some(connector) if matches!(connector.plugin.kind, Kind::Database | Kind::Lake) => {
                let place = self.source.root().at("output").at(number);
                return DatabaseClient::plan(connector, &self.file.output[number], &place, &self.settings)
                    .map(Some);
            }
            Some(_) => return Ok(None),
            None => {}
        }
        let output = &self.file.output[number];
        let format = self.formats.outputs.of_output(output, &self.source.root());
        if !format.is_ok_and(|format| format.is_database()) {
            return Ok(None);
        }
        let Some(path) = without_placeholders(&output.path) else { return Ok(None) };
        // What is wrong with the path is reported when the output is planned.
        Ok(self.sqlite_at(&path, control).ok())
    }

    /// The database that all outputs write, if there is one.
    pub(super) fn shared_database(&self, control: &Arc<Control>) -> Result<Option<DatabaseClient>> {
        let mut databases = Vec::new();
        for number in 0..self.file.output.len() {
            let Some(database) = self.database_of(number, control)? else { return Ok(None) };
            databases.push(database);
        }
        let is_shared = databases.iter().all(|database| database.place() == databases[0].place());
        Ok(if is_shared { databases.into_iter().next() } else { None })
    }

    /// Whether a record that is read again leaves all outputs as they were.
    pub(super) fn do_all_outputs_merge(&self) -> bool {
        let outputs = &self.file.output;
        !outputs.is_empty() && outputs.iter().all(|output| output.load.if_exists == Some(IfExists::Merge))
    }

    pub(super) fn place_of_step(&self, step: &Step) -> Location<'_> {
        let number = self.file.step.iter().position(|section| section.name() == step.name);
        self.source.root().at("step").at(number.unwrap_or(0)).at("use")
    }

    /// Where the job keeps its state, if it has one.
    pub(crate) fn home(&self, control: &Arc<Control>) -> Result<Option<Home>> {
        let Some(state) = &self.file.state else { return Ok(None) };
        let place = self.source.root().at("state");
        if state.name.trim().is_empty() || state.name.contains(char::is_control) {
            return Err(place.at("name").error("the state needs a name, without control characters"));
        }
        let name = state.name.clone();
        // There it moves in the same transaction as the rows, so that each lands exactly once.
        if let Some(database) = self.shared_database(control)? {
            return Ok(Some(Home { name, database, is_shared: true }));
        }
        let Some(path) = &state.path else {
            return Err(place.error("the outputs are not all in one database, so [state] needs a `path`"));
        };
        let Ok(database) = self.sqlite_at(path, control) else {
            return Err(place.at("path").error("the state must be a file on this machine"));
        };
        Ok(Some(Home { name, database, is_shared: false }))
    }
}

/// A path as it is spelled on disk, unless it has a part such as `{port}` and so names several files.
fn without_placeholders(template: &str) -> Option<String> {
    let mut path = String::new();
    for part in parse_template(template).ok()? {
        let TemplatePart::Text(text) = part else { return None };
        path.push_str(text);
    }
    Some(path)
}

impl Plan {
    /// Whether the next run gets again the rows that this one doesn't commit. A pipe won't give them twice.
    pub(crate) fn rereads(&self) -> bool {
        let gives_again =
            |input: &Input| input.has_marks || self.lookup_tables.contains(&input.id) || !input.is_pipe();
        self.replaying.is_some() || self.inputs.values().all(gives_again)
    }

    pub(super) fn check_recurring(&mut self, job: &Job) -> Result<()> {
        self.check_endless_inputs(job)?;
        self.check_tables_are_whole(job)?;
        if self.pace.is_some() || self.replaying.is_some() {
            self.check_no_rows_are_held(job)?;
        }
        if let Some(replaying) = &mut self.replaying
            && let Some(replay) = &self.replay
            && let Some(backlog) = &replay.backlog
        {
            replaying.have_given_rows.clone_from(&backlog.have_given_rows);
        }
        self.check_served_outputs(job)?;
        self.settle_unfinished_commit();
        self.note_unused_state_path(job);
        Ok(())
    }

    fn check_endless_inputs(&self, job: &Job) -> Result<()> {
        // A rehearsal commits nothing.
        if self.pace.is_some() || self.is_rehearsal {
            return Ok(());
        }
        let Some(input) = self.inputs.values().find(|input| input.is_endless) else { return Ok(()) };
        let problem = format!("the input `{}` never ends, so the job needs [commit]", input.name);
        Err(job.source.root().at("input").at(input.id.index()).at("use").error(problem))
    }

    fn check_tables_are_whole(&self, job: &Job) -> Result<()> {
        let awaited = self.awaited_inputs();
        for step in self.steps() {
            for &input in step.sides().iter().flat_map(|&side| &awaited[side]) {
                let table = &self.inputs[input];
                if table.passed_over.is_some() || (self.has_state && table.has_marks) {
                    return Err(job.place_of_step(step).error(format!(
                        "{} would see only the new rows of `{}`; a table to look things up in can't be incremental",
                        step.label, table.name
                    )));
                }
            }
        }
        Ok(())
    }

    fn check_no_rows_are_held(&self, job: &Job) -> Result<()> {
        let main_inputs = self.main_inputs();
        for step in self.steps() {
            let port = step.ports[0];
            // A lookup table is complete before the first commit, so its steps may hold what they like.
            let prepares_a_table = main_inputs[port].is_subset(&self.lookup_tables);
            if prepares_a_table || self.ports[port].timing == RowTiming::Prompt {
                continue;
            }
            let consequence = match self.replaying {
                Some(_) => "what it gives for some records can't be added to what it gave for the others",
                None if step.layout().saves_state && !self.has_state => {
                    "a crash between two commits would lose them; add [state], where it will save them"
                }
                None => "the job can't commit as it goes; take out the step or [commit]",
            };
            return Err(job
                .place_of_step(step)
                .error(format!("{} holds rows back, so {consequence}", step.label)));
        }
        Ok(())
    }

    /// Why `jsonmill replay` would refuse this job, if it would.
    pub(crate) fn obstacle_to_replay(&self, replay: &Replay) -> Option<String> {
        let main_inputs = self.main_inputs();
        let has_kept_records =
            |port: PortId| main_inputs[port].iter().any(|input| replay.inputs.contains(input));
        for step in self.steps() {
            if step.layout().flow.holds_rows() && has_kept_records(step.main()) {
                return Some(format!("{} holds rows back", step.label));
            }
            if step.sides().iter().any(|&side| has_kept_records(side)) {
                return Some(format!("{} looks things up in an input that also gives rows", step.label));
            }
        }
        let (_, output) = self.outputs().find(|(_, output)| output.replaces_earlier_rows)?;
        Some(format!("each run replaces {}", output.label()))
    }

    /// A run that was stopped in a commit may have published files under that commit's number. If their rows come
    /// again, this run takes the number and replaces them. If not, they must stay.
    fn settle_unfinished_commit(&self) {
        let mut state = lock(&self.state);
        let do_rows_come_again =
            state.fact::<Begun>().is_none_or(|begun| begun.comes_again) && self.rereads();
        if state.is_begun() && !do_rows_come_again {
            state.pass_over_number();
        }
    }

    fn note_unused_state_path(&mut self, job: &Job) {
        if let Some(home) = &lock(&self.state).home
            && home.is_shared
            && job.state_path().is_some()
        {
            let database = home.database.name();
            self.notes
                .push(format!("the state is kept in {database}, with the rows, so its `path` isn't used"));
        }
    }
}
