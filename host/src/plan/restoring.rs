//! Gives each step what it saved in the last run, also after the job has been edited.
//!
//! A saved state may be the only copy of rows that a step holds. So none is ever dropped unasked: one that no step
//! of the job takes refuses the job.

use std::collections::{BTreeMap, BTreeSet};

use super::{Plan, Step};
use crate::id::InputId;
use crate::job::file;
use crate::load::state::State;
use crate::load::state::steps::{SavedStep, StepIdentity};
use crate::parallel::lock;
use crate::secrets::stand_in::{OPENING, unseal_json};
use crate::{Error, Job, Result};

pub(super) fn identity_of_step(section: &file::Step) -> StepIdentity {
    let mut options = serde_json::Value::from(section.options.clone());
    options.sort_all_objects();
    // The options may hold a secret. As with its stand-in, half of the hash can't confirm a guess at it.
    let hash = crate::digits::hash(&options.to_string()) as u32;
    StepIdentity { plugin: section.r#use.clone(), options: format!("{hash:08x}") }
}

/// What a step of the job starts from.
struct Inheritance {
    /// The name under which it was saved.
    former_name: String,
    saved: SavedStep,
}

/// The saved states, dealt out to the steps of the job as it is now.
#[derive(Default)]
pub(super) struct Restoring {
    by_step: BTreeMap<String, Inheritance>,
    /// Those that no step takes, by the names that they were saved under.
    unclaimed: BTreeMap<String, SavedStep>,
}

impl Restoring {
    pub fn new(sections: &[file::Step], state: &State) -> Result<Restoring> {
        let mut restoring = Restoring { by_step: BTreeMap::new(), unclaimed: state.saved_steps()? };
        // From the surest match to the least sure, so that two steps may even swap their names.
        restoring.deal(sections, |is_namesake, then, now| is_namesake && then == now);
        restoring.deal(sections, |_, then, now| then == now);
        restoring.deal(sections, |is_namesake, then, now| is_namesake && then.plugin == now.plugin);
        Ok(restoring)
    }

    /// Gives each step that has no state yet the one that fits it. If several fit, it gets none.
    fn deal(&mut self, sections: &[file::Step], fits: fn(bool, &StepIdentity, &StepIdentity) -> bool) {
        for section in sections {
            if self.by_step.contains_key(section.name()) {
                continue;
            }
            let identity = identity_of_step(section);
            let mut fitting = Vec::new();
            for (name, saved) in &self.unclaimed {
                if fits(name == section.name(), &saved.identity, &identity) {
                    fitting.push(name.clone());
                }
            }
            if let [name] = &fitting[..]
                && let Some((former_name, saved)) = self.unclaimed.remove_entry(name)
            {
                self.by_step.insert(section.name().to_owned(), Inheritance { former_name, saved });
            }
        }
    }

    /// The JSON that a step gets back.
    pub fn state_of(&self, section: &file::Step, job: &Job) -> Option<String> {
        let state = &self.by_step.get(section.name())?.saved.state;
        if !state.contains(OPENING) {
            return Some(state.clone());
        }
        // The step's own secrets would be learnt only once it is planned.
        job.learn_secrets_of_step(section);
        Some(unseal_json(state).into_owned())
    }

    /// Once the steps are planned: refuses a job that would lose a state, and has the next commit follow new names.
    pub fn settle(self, plan: &mut Plan, job: &Job) -> Result<()> {
        if let Some((name, saved)) = self.unclaimed.first_key_value() {
            return Err(Error::run(format!(
                "the state has what a step `{name}` ({}) has saved, and the job has no such step\n  \
                 if you have renamed it, run the job once with no other change to that step; {}",
                saved.identity.plugin,
                how_to_forget(name, job)
            )));
        }
        let mut notes = Vec::new();
        for step in plan.steps() {
            let Some(Inheritance { former_name, saved }) = self.by_step.get(&step.name) else { continue };
            let label = &step.label;
            let forgetting = how_to_forget(former_name, job);
            if !step.layout().saves_state {
                return Err(Error::run(format!(
                    "{label} has saved a state, and no longer restores one\n  \
                     go back to the plugin and the options that saved it; {forgetting}"
                )));
            }
            if saved.identity != step.identity {
                notes.push(format!("{label} goes on from what it saved with other options; {forgetting}"));
            }
        }
        plan.notes.extend(notes);
        self.follow_new_names(&mut lock(&plan.state));
        Ok(())
    }

    fn follow_new_names(mut self, state: &mut State) {
        self.by_step.retain(|name, inheritance| *name != inheritance.former_name);
        // All old names go first, since one of them may be another step's new one.
        for inheritance in self.by_step.values() {
            state.amend_step(&inheritance.former_name, None);
        }
        for (name, inheritance) in &self.by_step {
            state.amend_step(name, Some(&inheritance.saved));
        }
    }
}

fn how_to_forget(step: &str, job: &Job) -> String {
    format!("`jsonmill state forget {} --step {step}` drops what it has saved", job.source.name())
}

impl Plan {
    /// Whether the step's rows come only from tables that are looked up in, which every run reads whole.
    fn works_on_a_table(&self, step: &Step) -> bool {
        let awaited = self.awaited_inputs();
        let mut tables = BTreeSet::<InputId>::new();
        for &side in self.steps().flat_map(Step::sides) {
            tables.extend(&awaited[side]);
        }
        self.main_inputs()[step.main()].is_subset(&tables)
    }

    pub(super) fn check_saving_steps(&self, job: &Job) -> Result<()> {
        for step in self.steps() {
            if self.saves(step) && self.works_on_a_table(step) {
                return Err(job.place_of_step(step).error(format!(
                    "{} saves its state, but each run reads a lookup's table anew, so it would get those rows again; \
                     prepare the table in a job of its own",
                    step.label
                )));
            }
        }
        Ok(())
    }

    /// Whether each commit stores the step's state.
    pub(crate) fn saves(&self, step: &Step) -> bool {
        self.has_state && step.layout().saves_state
    }

    /// Whether what the step gives would depend on rows of earlier runs, of which it will know nothing.
    pub(crate) fn forgets(&self, step: &Step) -> bool {
        let has_earlier_runs = self.has_state || self.replaying.is_some();
        has_earlier_runs
            && step.layout().flow.keeps_state()
            && !self.saves(step)
            && !self.works_on_a_table(step)
    }

    /// Whether the step's rows may leave long after the rows that cause them. One that saves what it holds never
    /// writes at the end of a run: it writes while it has a later row, and the rows count as coming from that.
    pub(super) fn holds_to_the_end(&self, step: &Step) -> bool {
        // A replay's records are long past, and would come to such a step out of order.
        let carries_over = self.saves(step) && self.replaying.is_none();
        step.layout().flow.holds_rows() && !carries_over
    }
}

impl Job {
    /// Has the next run start these steps afresh. It only amends the state.
    pub(super) fn forget_steps(&self, names: &[String], state: &mut State) -> Result<()> {
        let saved = state.saved_steps()?;
        for name in names {
            if !saved.contains_key(name) {
                let near = jsonmill_sdk::did_you_mean(name, saved.keys());
                return Err(Error::job(format!(
                    "the state has nothing that a step `{name}` has saved{near}"
                )));
            }
            state.amend_step(name, None);
        }
        Ok(())
    }

    /// The steps down to the first that has saved a state, if one has. That one hasn't counted what these rejected.
    pub(super) fn steps_until_saving(&self, state: &State) -> Result<Option<&[file::Step]>> {
        let steps = &self.file.step;
        let restoring = Restoring::new(steps, state)?;
        let first = steps.iter().position(|step| restoring.by_step.contains_key(step.name()));
        Ok(first.map(|first| &steps[..=first]))
    }
}
