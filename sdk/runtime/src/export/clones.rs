//! The clones of one planned step: how they are made, merged and dropped.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use jsonmill_abi::Delivery;

use super::guard_delivery;
use crate::{Result, Step, lock};

/// The author's value, whose `Drop` may panic. It is empty once merged or closed.
pub struct Guarded<S>(pub Option<S>);

impl<S> Guarded<S> {
    pub fn close(&mut self) -> Delivery {
        guard_delivery(|| {
            drop(self.0.take());
            Delivery::default()
        })
    }
}

impl<S> Drop for Guarded<S> {
    fn drop(&mut self) {
        self.close();
    }
}

/// Where an instance keeps its clone. Another reaches in only to merge, while this one is idle.
pub type CloneSlot<S> = Arc<Mutex<Guarded<S>>>;

pub struct Clones<S> {
    /// What new clones are made from.
    prototype: Mutex<Guarded<S>>,
    merges: bool,
    /// Only those that will be merged.
    slots: Mutex<Vec<CloneSlot<S>>>,
    ended_sides: AtomicUsize,
}

impl<S: Step> Clones<S> {
    pub fn new(step: S, merges: bool) -> Self {
        let prototype = Mutex::new(Guarded(Some(step)));
        Clones { prototype, merges, slots: Mutex::default(), ended_sides: AtomicUsize::new(0) }
    }

    pub fn add(&self) -> CloneSlot<S> {
        let slot = Arc::new(Mutex::new(Guarded(lock(&self.prototype).0.clone())));
        if self.merges {
            lock(&self.slots).push(slot.clone());
        }
        slot
    }

    /// Locks a slot, and gives it a new clone if its own was merged away.
    pub fn enter<'s>(&self, slot: &'s CloneSlot<S>) -> MutexGuard<'s, Guarded<S>> {
        let mut own = lock(slot);
        if own.0.is_none() {
            own.0 = lock(&self.prototype).0.clone();
        }
        own
    }

    /// Merges all other clones into `step`, which is the one in `own`.
    pub fn merge_into(&self, step: &mut S, own: &CloneSlot<S>) -> Result<()> {
        for slot in lock(&self.slots).iter().filter(|slot| !Arc::ptr_eq(slot, own)) {
            if let Some(other) = lock(slot).0.take() {
                step.merge(other)?;
            }
        }
        Ok(())
    }

    /// Freezes the step if this was the last of its `sides`.
    pub fn end_side(&self, step: &mut S, own: &CloneSlot<S>, sides: usize) -> Result<()> {
        if self.ended_sides.fetch_add(1, Ordering::Relaxed) + 1 != sides {
            return Ok(());
        }
        self.merge_into(step, own)?;
        step.freeze()?;
        if self.merges {
            lock(&self.prototype).0 = Some(step.clone());
        }
        Ok(())
    }

    pub fn close(&self) -> Delivery {
        lock(&self.prototype).close()
    }
}
