//! Things that any thread may use, one at a time.

use std::sync::Mutex;
use std::thread::{self, ThreadId};

use super::lock;

/// A thread gets back what it has left if it can, since its core still has that in the caches.
pub struct Idle<T> {
    /// Each with the thread that has left it.
    left: Mutex<Vec<(ThreadId, T)>>,
}

impl<T> Default for Idle<T> {
    fn default() -> Self {
        Idle { left: Mutex::default() }
    }
}

impl<T> Idle<T> {
    pub fn leave(&self, thing: T) {
        lock(&self.left).push((thread::current().id(), thing));
    }

    pub fn take(&self) -> Option<T> {
        let mut left = lock(&self.left);
        let this_thread = thread::current().id();
        let (_, thing) = match left.iter().rposition(|(thread, _)| *thread == this_thread) {
            Some(place) => left.remove(place),
            None => left.pop()?,
        };
        Some(thing)
    }

    pub fn take_all(&self) -> Vec<T> {
        lock(&self.left).drain(..).map(|(_, thing)| thing).collect()
    }
}

#[test]
fn a_thread_takes_its_own_first_and_then_any() {
    let idle = Idle::default();
    idle.leave("own");
    thread::scope(|scope| _ = scope.spawn(|| idle.leave("other")));
    assert_eq!([idle.take(), idle.take(), idle.take()], [Some("own"), Some("other"), None]);
}
