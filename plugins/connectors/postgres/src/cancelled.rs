//! Tells a statement that the watcher in `company` has cancelled from one that someone else has.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

thread_local! {
    static FLAGS: RefCell<Vec<Weak<AtomicBool>>> = const { RefCell::new(Vec::new()) };
}

/// A flag for the watcher to raise. It counts for this thread, for as long as it is kept.
pub fn new_flag() -> Arc<AtomicBool> {
    let flag = Arc::new(AtomicBool::new(false));
    FLAGS.with_borrow_mut(|flags| {
        flags.retain(|earlier| earlier.strong_count() > 0);
        flags.push(Arc::downgrade(&flag));
    });
    flag
}

/// Whether the watcher has cancelled a statement of this thread.
pub fn has_blocked_itself() -> bool {
    FLAGS.with_borrow(|flags| flags.iter().filter_map(Weak::upgrade).any(|flag| flag.load(Ordering::SeqCst)))
}
