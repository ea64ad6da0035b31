//! The native half of the Python package. `jsonmill/__init__.py` is its public face.
//!
//! A job runs on threads of its own, without the GIL. The caller's thread waits in short spells, so that Python's
//! signal handlers still run.
#![cfg(feature = "extension")]

mod bridge;
mod run;
mod spec;
mod stage;
mod stream;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{run::run_job, stage::plan_stages, stage::run_stage, stream::Stream, stream::transform};
}
