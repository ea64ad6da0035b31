//! Has the steps' states stored with each commit.
//!
//! A wave that ends a commit takes its turn at each step that saves, and asks for the state just after its own rows.
//! The state then travels in the wave's payload, as the inputs' positions do. So both are of the same row, though
//! later waves may be in the step long before the commit is made.

use std::sync::atomic::{AtomicBool, Ordering};

use super::commit::Committer;
use super::payload::StepState;
use super::rejects::Rejecter;
use crate::Result;
use crate::id::NodeId;
use crate::load::state::steps::SavedStep;
use crate::plan::{Node, Plan};

/// Tells when a step has something new to save. Only the wave whose turn it is uses it.
#[derive(Default)]
pub struct UnsavedWork {
    has_had_rows: AtomicBool,
    is_unsaved: AtomicBool,
}

impl UnsavedWork {
    pub fn note_rows(&self) {
        self.has_had_rows.store(true, Ordering::Relaxed);
        self.is_unsaved.store(true, Ordering::Relaxed);
    }

    /// `finish` may change the state too. But a run without rows leaves the stored one alone.
    pub fn note_finish(&self) {
        self.is_unsaved.store(self.has_had_rows.load(Ordering::Relaxed), Ordering::Relaxed);
    }

    /// Whether the step must be asked for its state. It counts as saved from now on.
    pub fn take(&self) -> bool {
        self.is_unsaved.swap(false, Ordering::Relaxed)
    }
}

impl Committer {
    /// For a step that keeps state and saves none.
    pub fn warn_of_forgetting(&mut self, node: NodeId, plan: &Plan) {
        let message = "it sees the rows of this run only, and none that earlier runs have read";
        self.warn_once(Rejecter::Node(node), message.to_owned(), plan);
    }

    pub fn take_states(&mut self, states: Vec<StepState>, plan: &Plan) -> Result<()> {
        for StepState { node, json } in states {
            let Node::Step(step) = &plan.nodes[node] else { continue };
            let Some(json) = json else {
                self.warn_of_forgetting(node, plan);
                continue;
            };
            let Some(saved) = SavedStep::new(step.identity.clone(), &json) else {
                return Err(step.failure("the state that it saves is no JSON", None));
            };
            saved.add_to(&mut self.moved, &step.name);
        }
        Ok(())
    }
}
