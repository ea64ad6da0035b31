//! Makes sure that a state is this job's own. A copy of a job that kept the state's name would take the original's
//! files for read, and the original would take the copy's.

use std::collections::BTreeSet;

use super::Plan;
use crate::load::state::State;
use crate::load::state::facts::{Paths, Tables};
use crate::parallel::lock;
use crate::{Error, Job, Result};

/// Where a job's rows go.
#[derive(Default)]
struct ServedOutputs {
    tables: BTreeSet<String>,
    paths: BTreeSet<String>,
}

impl ServedOutputs {
    fn by(state: &State) -> ServedOutputs {
        ServedOutputs {
            tables: state.fact().map(|Tables(tables)| tables).unwrap_or_default(),
            paths: state.fact().map(|Paths(paths)| paths).unwrap_or_default(),
        }
    }

    fn is_unknown(&self) -> bool {
        self.tables.is_empty() && self.paths.is_empty()
    }

    /// Whether the rows pile up somewhere, unlike those that are only passed on.
    fn is_lasting(&self) -> bool {
        !self.tables.is_empty() || self.paths.iter().any(|path| path.contains("{commit}"))
    }

    /// Tables decide if both have some, as a copy may have kept a minor output of the original.
    fn overlaps(&self, other: &ServedOutputs) -> bool {
        if self.tables.is_empty() || other.tables.is_empty() {
            !self.paths.is_disjoint(&other.paths)
        } else {
            !self.tables.is_disjoint(&other.tables)
        }
    }

    fn listed(&self) -> String {
        let names = if self.tables.is_empty() { &self.paths } else { &self.tables };
        Vec::from_iter(names.iter().map(|name| format!("`{name}`"))).join(", ")
    }
}

impl Plan {
    pub(super) fn check_served_outputs(&self, job: &Job) -> Result<()> {
        if !self.has_state {
            return Ok(());
        }
        let now = self.served(job);
        let mut state = lock(&self.state);
        let then = ServedOutputs::by(&state);
        if let Some(home) = &state.home
            && state.has_positions()
        {
            if then.is_lasting() && !then.overlaps(&now) {
                return Err(Error::run(format!(
                    "{} knows what has been loaded into {}, and this job loads none of that\n  \
                     give this job's [state] a `name` of its own; or, to go on into other outputs, run it once with both",
                    home.label(),
                    then.listed()
                )));
            }
            // Release 1.1 didn't note its outputs, but the rows that it has committed have left a table.
            if then.is_unknown() && state.commits() > 0 && self.has_only_new_tables(job)? {
                return Err(Error::run(format!(
                    "{} knows of rows that have been loaded, but not into {}, which the database doesn't have\n  \
                     give this job's [state] a `name` of its own; or, to go on into other tables, run it once with both",
                    home.label(),
                    now.listed()
                )));
            }
        }
        if now.tables != then.tables {
            state.set_fact(&Tables(now.tables));
        }
        if now.paths != then.paths {
            state.set_fact(&Paths(now.paths));
        }
        Ok(())
    }

    fn served(&self, job: &Job) -> ServedOutputs {
        let mut served = ServedOutputs::default();
        for (_, output) in self.outputs() {
            let destination = &output.destination;
            if let Some(table) = &destination.table
                && !destination.path.has_commit()
            {
                served.tables.insert(table.to_lowercase());
            } else {
                // A variable in a path, such as a date, may differ from run to run of one job.
                let place = job.source.root().at("output").at(destination.id.section).at("path");
                let path = place.unexpanded().unwrap_or_default();
                served.paths.insert(path.trim_start_matches("./").to_owned());
            }
        }
        served
    }

    /// Whether all outputs are tables, and none of them exists yet.
    fn has_only_new_tables(&self, job: &Job) -> Result<bool> {
        for (_, output) in self.outputs() {
            let destination = &output.destination;
            let Some(table) = &destination.table else { return Ok(false) };
            let Some(database) = job.database_of(destination.id.section, &self.control)? else {
                return Ok(false);
            };
            if let Some(mut session) = database.read()?
                && session.has_table(table)?
            {
                return Ok(false);
            }
        }
        Ok(self.outputs().next().is_some())
    }
}
