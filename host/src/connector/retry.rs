//! Waiting between the attempts at something that may yet succeed.

use std::time::{Duration, Instant};

use crate::{Control, Result};

pub const DEFAULT_RETRIES: u32 = 5;
/// A server that asks for more patience than this fails the job.
pub const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// The wait after this many earlier ones.
pub fn back_off(earlier: u32) -> Duration {
    (Duration::from_millis(250) * (1 << earlier.min(7))).min(Duration::from_secs(30))
}

pub fn wait(time: Duration, control: &Control) -> Result<()> {
    wait_unless(|| false, time, control)
}

pub fn wait_unless(is_over: impl Fn() -> bool, time: Duration, control: &Control) -> Result<()> {
    let end = Instant::now() + time;
    while Instant::now() < end && !is_over() {
        control.check()?;
        std::thread::sleep(Control::POLL);
    }
    Ok(())
}
