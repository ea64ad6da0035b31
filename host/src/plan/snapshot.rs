//! What `absent = "delete"` asks of a job: that each run reads everything, and commits once.

use super::Plan;
use crate::job::load_options::Absent;
use crate::{Job, Result};

impl Plan {
    pub(super) fn check_snapshots(&self, job: &Job) -> Result<()> {
        let lineage = self.awaited_inputs();
        for (_, output) in self.outputs() {
            let Some((number, _)) = output.declared else { continue };
            if job.file.output.get(number).is_none_or(|options| options.load.absent != Some(Absent::Delete)) {
                continue;
            }
            let place = job.source.root().at("output").at(number).at("absent");
            if self.pace.is_some() {
                return Err(
                    place.error("with [commit], each commit would delete the records of those before it")
                );
            }
            let mut inputs = lineage[output.port].iter().map(|&input| &self.inputs[input]);
            if let Some(input) = inputs.find(|input| input.has_marks || input.passed_over.is_some()) {
                return Err(place.error(format!(
                    "the input `{}` goes on where the last run stopped, so all that it has read before would be deleted",
                    input.name
                )));
            }
        }
        Ok(())
    }
}
