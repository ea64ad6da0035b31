//! Checks a job from top to bottom, and makes its plan.

use std::collections::BTreeSet;

use super::builder::Builder;
use super::restoring::Restoring;
use super::{Node, Plan, Wiring};
use crate::id::ById;
use crate::output::Reserved;
use crate::parallel::lock;
use crate::{Error, Job, Result};

impl Job {
    /// Checks all of the job. No row flows, but the headers of CSV files and the like are read.
    pub fn plan(&self, wiring: Wiring) -> Result<Plan> {
        let mut builder = Builder::new(self, self.empty_plan(&wiring)?);
        // Before the inputs, since this needs no file, and reading a header may have to wait.
        builder.check_plugins_of_steps()?;
        if self.file.input.is_empty() && self.files.is_empty() && wiring.feeds.is_empty() {
            return Err(Error::job("the job has no [[input]]"));
        }
        builder.add_inputs(wiring.feeds)?;
        builder.restoring = Restoring::new(&self.file.step, &lock(&builder.plan.state))?;
        builder.add_steps(wiring.resume, wiring.thorough)?;
        if wiring.taps.is_empty() {
            builder.add_outputs()?;
        } else {
            builder.add_taps(wiring.taps)?;
        }

        let restoring = std::mem::take(&mut builder.restoring);
        let mut plan = builder.finish();
        // An output that reads several ports has added their merge just before itself, among the other outputs.
        plan.nodes.values_mut().sort_by_key(|node| matches!(node, Node::Output(_)));
        plan.schedule();
        plan.check_recurring(self)?;
        plan.check_snapshots(self)?;
        plan.check_conflicts(self)?;
        plan.check_effects(self)?;
        plan.check_saving_steps(self)?;
        restoring.settle(&mut plan, self)?;
        Ok(plan)
    }

    /// A plan of the inputs alone, with the files that the next run would read. It claims and changes nothing.
    pub(crate) fn plan_unread(&self, wiring: Wiring) -> Result<Plan> {
        let wiring = Wiring { is_rehearsal: true, ..wiring };
        let mut plan = self.empty_plan(&wiring)?;
        plan.state = self.read_state(&wiring.control)?.into();
        let mut builder = Builder::new(self, plan);
        builder.add_inputs(wiring.feeds)?;
        Ok(builder.finish())
    }

    /// A plan without inputs or nodes. It has claimed the job's state and replay file, so no other run can start.
    fn empty_plan(&self, wiring: &Wiring) -> Result<Plan> {
        let has_taps = !wiring.taps.is_empty();
        let is_rehearsal = wiring.is_rehearsal || has_taps;
        let pace = self.pace()?;
        let mut state = self.claim_state(is_rehearsal, &wiring.control)?;
        let mut replay = self.claim_replay(&mut state, is_rehearsal, &wiring.control)?;
        if has_taps {
            // No output is written, so no record is missing from one.
            replay = None;
        }
        Ok(Plan {
            settings: self.settings.clone(),
            control: wiring.control.clone(),
            inputs: ById::default(),
            input_ports: ById::default(),
            ports: ById::default(),
            nodes: ById::default(),
            rejects: self.file.rejects.clone(),
            reserved: Reserved::default(),
            plugins: Vec::new(),
            reading_order: Vec::new(),
            lookup_tables: BTreeSet::new(),
            pace,
            has_state: self.file.state.is_some(),
            state_name: self.file.state.as_ref().map(|state| state.name.clone()),
            state: state.into(),
            replay,
            replaying: self.replaying.clone(),
            is_rehearsal,
            effects: wiring.effects,
            left_out: Vec::new(),
            notes: Vec::new(),
            warnings: Vec::new(),
        })
    }
}
