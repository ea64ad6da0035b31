//! The processes of one step of a job. Each is started when it is first needed.
//!
//! A step with a concurrency has one, which all threads share. Any other has as many as have been at work at once,
//! which for a step in order is one.

use std::sync::{Arc, Mutex};

use jsonmill_runtime::lock;
use jsonmill_sdk::Result;

use super::shared::SharedProcess;
use crate::parallel::Idle;
use crate::python::channel::Message;
use crate::python::process::{CancelCheck, Process};
use crate::python::protocol::{Answer, Setup, ask, may_pass};
use crate::python::script::Launcher;

/// The JSON of a step's `self.state`, if it has one, or why that can't be stored.
type SavedState = Result<Option<String>>;

pub struct ProcessPool {
    launcher: Launcher,
    setup: Setup,
    /// Without a concurrency.
    idle: Idle<Process>,
    /// With one. A start that has failed is remembered, so that the other threads don't repeat a refused login.
    shared: Mutex<Option<Result<Arc<SharedProcess>>>>,
    /// The last commit comes after `finish`, when the process has gone.
    final_state: Mutex<Option<SavedState>>,
}

impl ProcessPool {
    pub fn new(launcher: Launcher, setup: Setup) -> ProcessPool {
        ProcessPool {
            launcher,
            setup,
            idle: Idle::default(),
            shared: Mutex::default(),
            final_state: Mutex::default(),
        }
    }

    pub fn ask(&self, request: Message, check: CancelCheck) -> Result<Answer> {
        if self.setup.concurrency.is_some() {
            return self.shared(check)?.ask(request, check);
        }
        let mut process = self.take(check)?;
        process.send(&request)?;
        let message = process.receive(check)?;
        // Only now: a process that may still be at work must get no other request.
        self.idle.leave(process);
        Answer::parse(message)
    }

    pub fn save(&self, check: CancelCheck) -> SavedState {
        if let Some(state) = &*lock(&self.final_state) {
            return state.clone();
        }
        self.ask(vec![b"save".to_vec()], check).and_then(saved_state)
    }

    /// Closes each instance, and waits for its process to end well. A step that got no rows is started for this.
    pub fn finish(&self, check: CancelCheck) -> Result<()> {
        if self.setup.concurrency.is_some() {
            return self.shared(check)?.finish(check);
        }
        let mut processes = vec![self.take(check)?];
        processes.extend(self.idle.take_all());
        for process in &mut processes {
            ask(process, &["close"], check)?;
            if self.launcher.declaration.in_order {
                // A state that can't be stored matters only if the job asks for it.
                *lock(&self.final_state) = Some(ask(process, &["save"], check).and_then(saved_state));
            }
            process.dismiss();
        }
        processes.iter_mut().try_for_each(Process::expect_end)
    }

    fn take(&self, check: CancelCheck) -> Result<Process> {
        match self.idle.take() {
            Some(process) => Ok(process),
            None => self.launcher.start(&self.setup, check),
        }
    }

    fn shared(&self, check: CancelCheck) -> Result<Arc<SharedProcess>> {
        let mut shared = lock(&self.shared);
        if let Some(started) = &*shared {
            return started.clone();
        }
        let started = self.launcher.start(&self.setup, check).and_then(SharedProcess::new).map(Arc::new);
        if !started.as_ref().is_err_and(may_pass) {
            *shared = Some(started.clone());
        }
        started
    }
}

fn saved_state(answer: Answer) -> SavedState {
    Ok(answer.into_texts()?.pop())
}
