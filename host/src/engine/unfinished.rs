//! Clears away the files of a commit that a run has begun and not finished.

use crate::load::state::State;
use crate::load::state::facts::Begun;
use crate::output::Writing;
use crate::parallel::lock;
use crate::plan::Plan;
use crate::{Error, Result};

/// Called when the commit that takes its number is about to show its own files. Those may have other names, as
/// their `{column}` values are those of other rows.
pub fn remove_files(state: &State, plan: &Plan, writing: &Writing) -> Result<()> {
    if !state.is_begun() {
        return Ok(());
    }
    for name in state.fact::<Begun>().unwrap_or_default().files {
        let address = plan.address(&name);
        // In a plugin's store, replacing needs fewer rights than removing. A local database would be added to.
        let is_replaced = address.path.is_none() && lock(&writing.numbered_files).contains(&name);
        if !is_replaced && address.exists()? {
            address.remove().map_err(|error| {
                Error::run(format!(
                    "can't remove {name}, whose commit was not finished and whose rows come again: {error}"
                ))
            })?;
        }
    }
    Ok(())
}
