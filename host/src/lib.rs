//! The jsonmill host: a [`Job`] is checked into a [`Plan`], and [`run`] gives a [`Report`].
//!
//! This library serves the `jsonmill` binary and the Python package. Those two and the job file are
//! the stable interfaces; the Rust items here may change in any release.

pub mod arrow;
pub mod cli;
mod clock;
pub mod cluster;
mod connector;
mod console;
mod control;
mod crash;
mod digits;
mod engine;
mod error;
mod formats;
mod hen_file;
mod id;
mod infer;
mod input;
mod job;
mod load;
mod log;
mod metrics;
mod optional_plugins;
mod output;
mod parallel;
mod plan;
mod plugins;
#[cfg(unix)]
mod python;
pub mod repair;
mod replay;
mod report;
mod row_test;
pub mod scenario;
mod secrets;
mod spool;
mod store;

pub use control::Control;
pub use engine::{RunOptions, run};
pub use error::{Error, ErrorKind, Result};
pub use input::Feed;
pub use job::JobOptions;
pub use plan::{Effects, Job, Plan, Resume, Tap, TapAt, Wiring};
pub use report::Report;
