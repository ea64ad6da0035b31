//! What `[rejects] replay` and `jsonmill replay` ask of a job.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jsonmill_sdk::batch::Schema;

use super::{Plan, Wiring};
use crate::id::{Id, InputId};
use crate::input::{Feed, Given, Input, Surroundings};
use crate::job::file;
use crate::job::{Location, Replaying};
use crate::load::state::facts::LastBatch;
use crate::load::state::{Home, State};
use crate::load::{Absent, IfExists};
use crate::plugins::Role;
use crate::replay::{Backlog, Batch, ReplayFile, Rules};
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
struct Roles {
    flowing: BTreeSet<usize>,
    looked_up: BTreeSet<usize>,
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
    fn roles(&self) -> Roles {
        let names = self.input_names();
        let mut lineage: HashMap<&str, BTreeSet<usize>> =
            names.iter().enumerate().map(|(number, &name)| (name, BTreeSet::from([number]))).collect();
        let behind = |lineage: &HashMap<&str, BTreeSet<usize>>, from: &str| {
            lineage.get(from.split('.').next().unwrap_or_default()).cloned().unwrap_or_default()
        };
        let behind_all = |lineage: &HashMap<&str, BTreeSet<usize>>,
                          from: &Option<file::OneOrMore>,
                          last: &str| match from {
            Some(from) => from.as_slice().iter().flat_map(|port| behind(lineage, port)).collect(),
            None => behind(lineage, last),
        };
        let mut roles = Roles::default();
        let mut last = names[0];
        for step in &self.file.step {
            if let Ok(entry) = self.registry.get(&step.r#use, Role::Step) {
                let sides = entry.plugin.description.side_inputs.iter();
                for side in sides.filter_map(|option| step.options.get(option)?.as_str()) {
                    roles.looked_up.extend(behind(&lineage, side));
                }
            }
            let inputs = behind_all(&lineage, &step.from, last);
            last = step.name.as_ref().unwrap_or(&step.r#use);
            lineage.insert(last, inputs);
        }
        for output in &self.file.output {
            roles.flowing.extend(behind_all(&lineage, &output.from, last));
        }
        if self.file.output.is_empty() {
            roles.flowing = behind(&lineage, last);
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
        let kept = (0..names.len())
            .filter(|input| roles.flowing.contains(input) || !roles.looked_up.contains(input));
        let inputs = BTreeSet::from_iter(kept.map(InputId::at));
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
        let outputs = &self.file.output;
        let rules = Rules {
            inputs: BTreeMap::from_iter(
                inputs.iter().map(|input| (input.index() as u32, names[input.index()])),
            ),
            state: self.file.state.as_ref().map(|state| &*state.name),
            do_all_outputs_merge: !outputs.is_empty()
                && outputs.iter().all(|output| output.load.if_exists == Some(IfExists::Merge)),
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
        Ok(is_last_of(&other).then_some(true))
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
            _ => {
                let nothing =
                    Feed::Rows(Schema { fields: Vec::new(), open: true }, Box::new(std::iter::empty()));
                Input::plan(id, options, place, Given::Rows(nothing), around)?
            }
        };
        input.replay(backlog, options, place, around).map(|()| input)
    }
}
