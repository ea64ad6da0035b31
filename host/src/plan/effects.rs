//! What a run that is only a try may do to the outside world.

use super::Plan;
use crate::{Job, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effects {
    /// Steps with effects run. Sinks do too, unless the run is a rehearsal.
    #[default]
    Usual,
    /// A job that would run a step with effects is refused.
    Refused,
    /// Both run, even in a rehearsal. Databases on servers and stores are still left out of one.
    Requested,
}

impl Effects {
    /// For a command that takes `--effects`.
    pub fn by_flag(is_given: bool) -> Effects {
        if is_given { Effects::Requested } else { Effects::Refused }
    }
}

impl Plan {
    pub(super) fn check_effects(&self, job: &Job) -> Result<()> {
        if self.effects != Effects::Refused {
            return Ok(());
        }
        for step in self.steps() {
            let will_run = step.ports.iter().any(|&port| self.ports[port].is_needed);
            if will_run && step.layout().has_effects {
                let problem =
                    format!("{} changes the outside world; add --effects to run it all the same", step.label);
                return Err(job.place_of_step(step).error(problem));
            }
        }
        Ok(())
    }
}
