//! The SDK's sorter, as a load uses it.

use jsonmill_sdk::Settings;
use jsonmill_sdk::spill::{Budget, Sorter};

use crate::{Error, Result};

/// It may hold half of the job's memory, since a merge has two at a time at most.
pub fn new_sorter(settings: &Settings) -> Sorter {
    Sorter::new(Budget::of_bytes(settings.memory_bytes / 2, settings))
}

/// As [`Sorter::drain`], for a visitor whose errors must keep their kind.
pub fn drain(sorter: &mut Sorter, mut each: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
    let mut own_error = None;
    let drained = sorter.drain(|key, value| {
        each(key, value).map_err(|error| jsonmill_sdk::Error::fail(own_error.insert(error)))
    });
    match own_error {
        Some(error) => Err(error),
        None => drained.map_err(Error::run),
    }
}
