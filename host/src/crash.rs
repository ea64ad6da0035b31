//! The steps of a commit, at each of which the tests kill a run.

use std::sync::atomic::{AtomicU64, Ordering};

/// Lets the tests kill a build for debugging at the step that `JSONMILL_CRASH_AT` counts to.
pub fn may_crash() {
    static STEPS: AtomicU64 = AtomicU64::new(1);
    if cfg!(debug_assertions)
        && std::env::var("JSONMILL_CRASH_AT") == Ok(STEPS.fetch_add(1, Ordering::Relaxed).to_string())
    {
        #[cfg(unix)]
        let _ = signal_hook::low_level::raise(signal_hook::consts::SIGKILL);
    }
}
