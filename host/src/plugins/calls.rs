//! Which steps are inside their plugins, for the last words of a process that one of them ends.

use std::sync::{Arc, Mutex};

use crate::parallel::lock;

/// A thread that is inside the plugin of a step.
struct OpenCall {
    thread: usize,
    step: Arc<str>,
}

static CALLS: Mutex<Vec<OpenCall>> = Mutex::new(Vec::new());

/// Unlike `thread::current`, this works in a signal handler and while a thread exits.
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

/// Runs `work`, which calls the plugin of `step`.
pub fn inside<T>(step: &Arc<str>, work: impl FnOnce() -> T) -> T {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            let mut calls = lock(&CALLS);
            if let Some(own) = calls.iter().rposition(|call| call.thread == this_thread()) {
                calls.remove(own);
            }
        }
    }
    lock(&CALLS).push(OpenCall { thread: this_thread(), step: step.clone() });
    let _leave = Leave;
    work()
}

/// The step that this thread is in, or else the one that was entered last. It allocates nothing.
pub fn current_step() -> Option<Arc<str>> {
    // The crash may have come while this very thread held the lock, so it must not wait for ever.
    const MOST_TRIES: usize = 100_000;
    let calls = (0..MOST_TRIES).find_map(|_| CALLS.try_lock().ok())?;
    let own = calls.iter().rfind(|call| call.thread == this_thread());
    own.or(calls.last()).map(|call| call.step.clone())
}
