//! What `[rejects] replay` and `jsonmill replay` ask of a job.
//!
//! A replay is an ordinary run of the job, in which the records of the replay file stand in for those of the inputs.
//! Lookup tables are read as ever, since a corrected table is a common reason to replay.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jsonmill_runtime::batch::Schema;

use super::{Plan, Wiring};
use crate::id::{Id, InputId};
use crate::input::{Feed, Given, Input, Surroundings};
use crate::job::file;
use crate::job::load_options::Absent;
use crate::job::{Location, Replaying};
use crate::load::state::facts::LastBatch;
use crate::load::state::{Home, State};
use crate::plugins::Role;
use crate::replay::{Backlog, Batch, ReplayFile, Rules, SavingStep};
use crate::store::{self, Address};
use crate::{Control, Error, ErrorKind, Job, Result};

/// A job's replay file, and what this run does with it.
pub(crate) struct Replay {
    pub file: ReplayFile,
    /// The inputs whose records it keeps. A table to look things up in is read anew by every run.
    pub inputs: BTreeSet<InputId>,
    /// If this run is a replay.
    pub backlog: Option<Arc<Backlog>>,
}

/// Which inputs give the rows that flow to the outputs, and which those that steps look things up in.
#[derive(Default)]
struct InputRoles {
    flowing: BTreeSet<usize>,
    looked_up: BTreeSet<usize>,
}

/// The inputs behind each name so far, by their places in the job.
struct InputsByName<'j> {
    inputs: HashMap<&'j str, BTreeSet<usize>>,
    /// What is read when there is no `from`.
    default_name: &'j str,
}

impl InputsByName<'_> {
    /// `port` is a name, and perhaps a dot and more.
    fn behind_port(&self, port: &str) -> BTreeSet<usize> {
        let name = port.split('.').next().unwrap_or_default();
        self.inputs.get(name).cloned().unwrap_or_default()
    }

    fn behind(&self, from: Option<&file::OneOrMore>) -> BTreeSet<usize> {
        match from {
            Some(from) => from.as_slice().iter().flat_map(|port| self.behind_port(port)).collect(),
            None => self.behind_port(self.default_name),
        }
    }
}

impl Job {
    /// Plans a run of the records in the replay file. With `is_forced`, they replace what a merge has stored.
    pub fn plan_replay(mut self, is_forced: bool, wiring: Wiring) -> Result<Plan> {
        let Some(rejects) = self.file.rejects.as_mut().filter(|rejects| rejects.replay.is_some()) else {
            let problem =
                format!("{} keeps no records to replay; set `replay` under [rejects]", self.source.name());
            return Err(Error::job(problem));
        };
        // A record that fails again only stays where it is, so no number of them is too many.
        rejects.max = Some(u64::MAX);
        // One commit makes the replay happen whole or not at all.
        self.file.commit = None;
        let mut replaying =
            Replaying { is_forced, deleting: BTreeSet::new(), have_given_rows: BTreeSet::new() };
        for (section, output) in self.file.output.iter_mut().enumerate() {
            output.min_rows = None;
            // The kept records are no snapshot.
            let deletes_absent = output.load.absent.take() == Some(Absent::Delete);
            output.load.max_deleted = None;
            if deletes_absent || output.load.delete_where.is_some() {
                replaying.deleting.insert(section);
            }
        }
        self.replaying = Some(replaying);
        self.plan(wiring)
    }

    fn input_names(&self) -> Vec<&str> {
        if self.file.input.is_empty() {
            vec!["input"]
        } else {
            self.file.input.iter().map(file::Input::name).collect()
        }
    }

    /// It goes by names alone, as a replay must know this before it plans an input. Wrong names are reported later.
    fn roles(&self) -> InputRoles {
        let names = self.input_names();
        let mut known = InputsByName { inputs: HashMap::new(), default_name: names[0] };
        for (number, name) in names.into_iter().enumerate() {
            known.inputs.insert(name, BTreeSet::from([number]));
        }
        let mut roles = InputRoles::default();
        for step in &self.file.step {
            if let Ok(entry) = self.registry.get(&step.r#use, Role::Step) {
                for option in &entry.plugin.description.side_inputs {
                    if let Some(side) = step.options.get(option).and_then(|side| side.as_str()) {
                        roles.looked_up.extend(known.behind_port(side));
                    }
                }
            }
            let inputs = known.behind(step.from.as_ref());
            known.inputs.insert(step.name(), inputs);
            known.default_name = step.name();
        }
        for output in &self.file.output {
            roles.flowing.extend(known.behind(output.from.as_ref()));
        }
        if self.file.output.is_empty() {
            roles.flowing = known.behind(None);
        }
        roles
    }

    fn replay_file(&self) -> Result<Option<ReplayFile>> {
        let Some(rejects) = &self.file.rejects else { return Ok(None) };
        let Some(name) = &rejects.replay else { return Ok(None) };
        let place = self.source.root().at("rejects").at("replay");
        if rejects.keep_data == Some(false) {
            return Err(place.error("`replay` keeps whole records, which `keep_data = false` forbids"));
        }
        let file = ReplayFile::at(Address::new(store::of(name), name, self.settings.job_folder()));
        file.map(Some).ok_or_else(|| place.error("the replay file must be a plain file on this machine"))
    }

    /// Claims the replay file, and clears up after a run that was stopped while it changed that.
    ///
    /// A replay of a job without `[state]` gets one in the outputs' database, just to note that it has committed.
    pub(super) fn claim_replay(
        &self,
        state: &mut State,
        is_rehearsal: bool,
        control: &Arc<Control>,
    ) -> Result<Option<Replay>> {
        let Some(mut file) = self.replay_file()? else { return Ok(None) };
        let roles = self.roles();
        let names = self.input_names();
        let mut inputs = BTreeSet::new();
        for input in 0..names.len() {
            let is_only_a_table = roles.looked_up.contains(&input) && !roles.flowing.contains(&input);
            if !is_only_a_table {
                inputs.insert(InputId::at(input));
            }
        }
        if is_rehearsal {
            return Ok(Some(Replay { file, inputs, backlog: None }));
        }
        file.claim()?;
        if let Some(batch) = file.open_batch()? {
            match self.has_committed(&batch, state, control)? {
                Some(true) => file.finish(&batch)?,
                Some(false) => file.take_back(&batch)?,
                None => file.leave_in_doubt(&batch)?,
            }
        }
        if self.replaying.is_none() {
            return Ok(Some(Replay { file, inputs, backlog: None }));
        }

        if let Some(&input) = roles.flowing.intersection(&roles.looked_up).next() {
            let problem = format!(
                "a step looks things up in `{}`, which also gives rows, so a replay would show it only the kept records; \
                 read the table as an input of its own",
                names[input]
            );
            return Err(self.source.root().at("input").at(input).error(problem));
        }
        if state.home.is_none()
            && let Some(database) = self.shared_database(control)?
        {
            let name = format!("replay of {}", file.path().display());
            *state = State::claim(Home { name, database, is_shared: true })?;
        }
        let is_forced = self.replaying.as_ref().is_some_and(|replaying| replaying.is_forced);
        let mut saving_step = None;
        if !is_forced && let Some(steps @ [.., saving]) = self.steps_until_saving(state)? {
            let rejecters = names.iter().copied().chain(steps.iter().map(file::Step::name));
            saving_step = Some(SavingStep { name: saving.name(), rejecters_before: rejecters.collect() });
        }
        let rules = Rules {
            saving_step,
            inputs: BTreeMap::from_iter(
                inputs.iter().map(|input| (input.index() as u32, names[input.index()])),
            ),
            state: self.file.state.as_ref().map(|state| &*state.name),
            do_all_outputs_merge: self.do_all_outputs_merge(),
        };
        let backlog = Some(Arc::new(Backlog::read(&file, &rules)?));
        Ok(Some(Replay { file, inputs, backlog }))
    }

    /// `None` if no state can tell.
    fn has_committed(&self, batch: &Batch, state: &State, control: &Arc<Control>) -> Result<Option<bool>> {
        let is_last_of = |state: &State| state.fact::<LastBatch>().is_some_and(|last| last.0 == batch.name);
        let Some(name) = batch.state.clone() else { return Ok(None) };
        if state.home.as_ref().is_some_and(|home| home.name == name) {
            return Ok(Some(is_last_of(state)));
        }
        // Another state's word counts only for a commit, as this may not be the database that had it.
        let Some(database) = self.shared_database(control)? else { return Ok(None) };
        let other = State::read(Home { name, database, is_shared: true })?;
        Ok(if is_last_of(&other) { Some(true) } else { None })
    }
}

impl Replay {
    /// Whether the rows of an input must be kept until their commit, in case one is rejected. A replay has its
    /// records in the backlog.
    pub fn needs_rows_of(&self, input: InputId) -> bool {
        self.backlog.is_none() && self.inputs.contains(&input)
    }

    /// Plans an input. In a replay, one whose records are kept gets those in place of its own.
    pub(super) fn plan_input(
        &self,
        id: InputId,
        options: &file::Input,
        place: &Location,
        given: Given,
        around: &Surroundings,
    ) -> Result<Input> {
        let backlog = match &self.backlog {
            Some(backlog) if self.inputs.contains(&id) => backlog,
            _ => return Input::plan(id, options, place, given, around),
        };
        // The input is planned only to learn which columns it has now. Its files may be gone, and its server down.
        let has_records = backlog.inputs.contains_key(&(id.index() as u32));
        let planned = match given {
            Given::Plugin { .. } if has_records => None,
            Given::Plugin { connector, .. } => {
                Some(Input::plan(id, options, place, Given::Plugin { connector, is_rehearsal: true }, around))
            }
            _ if options.path.is_none() || around.formats.reads_header_from_stdin(options, place)? => None,
            given => Some(Input::plan(id, options, place, given, around)),
        };
        let mut input = match planned {
            Some(Ok(input)) => input,
            Some(Err(error)) if error.kind != ErrorKind::Run => return Err(error),
            // Its columns are unknown, so the records bring their own.
            _ => {
                let nothing =
                    Feed::Rows(Schema { fields: Vec::new(), open: true }, Box::new(std::iter::empty()));
                Input::plan(id, options, place, Given::Rows(nothing), around)?
            }
        };
        input.replay(backlog, options, place, around)?;
        Ok(input)
    }
}
