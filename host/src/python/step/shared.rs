//! One process that takes the requests of many threads at once, for a step with `host = { concurrency }`.
//!
//! Each request starts with a number, and its answer with the same. A thread of our own receives all answers, and
//! hands each to the caller that waits for it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};

use jsonmill_runtime::lock;
use jsonmill_sdk::Result;

use crate::Control;
use crate::python::channel::{Channel, Message, rubbish};
use crate::python::process::{CancelCheck, Process, never_cancelled};
use crate::python::protocol::{Answer, parse_part};

/// The callers that wait, by the numbers of their requests. It is `None` once no more answers can come.
type Callers = Mutex<Option<HashMap<u64, Sender<Result<Message>>>>>;

pub struct SharedProcess {
    process: Mutex<Process>,
    callers: Arc<Callers>,
    next_number: AtomicU64,
}

impl SharedProcess {
    /// The process must have been started with a concurrency. The receiving thread ends when its channel closes.
    pub fn new(process: Process) -> Result<SharedProcess> {
        let callers = Arc::new(Mutex::new(Some(HashMap::new())));
        let mut answers = process.channel().try_clone()?;
        let shared_callers = callers.clone();
        std::thread::Builder::new().spawn(move || {
            let outcome = hand_out(&mut answers, &shared_callers);
            // Dropping their senders tells the callers of a plain end.
            let waiting = lock(&shared_callers).take().unwrap_or_default();
            if let Err(error) = outcome {
                for caller in waiting.into_values() {
                    let _ = caller.send(Err(error.clone()));
                }
            }
        })?;
        Ok(SharedProcess { process: Mutex::new(process), callers, next_number: AtomicU64::new(0) })
    }

    pub fn ask(&self, mut request: Message, check: CancelCheck) -> Result<Answer> {
        let number = self.next_number.fetch_add(1, Ordering::Relaxed);
        let (sender, answer) = channel();
        match &mut *lock(&self.callers) {
            Some(callers) => _ = callers.insert(number, sender),
            None => drop(sender),
        }
        request.insert(0, number.to_string().into_bytes());
        lock(&self.process).send(&request)?;
        loop {
            match answer.recv_timeout(Control::POLL) {
                Ok(message) => return Answer::parse(message?),
                Err(RecvTimeoutError::Disconnected) => return Err(lock(&self.process).why_gone()),
                Err(RecvTimeoutError::Timeout) => {
                    check()?;
                    lock(&self.process).check_alive()?;
                }
            }
        }
    }

    /// Closes the plugin, and waits for the process to end well.
    pub fn finish(&self, check: CancelCheck) -> Result<()> {
        self.ask(vec![b"close".to_vec()], check)?;
        lock(&self.process).expect_end()
    }
}

fn hand_out(answers: &mut Channel, callers: &Callers) -> Result<()> {
    while let Some(mut message) = answers.receive(&mut never_cancelled)? {
        let number: u64 = parse_part(message.first().ok_or_else(rubbish)?)?;
        message.remove(0);
        let caller = lock(callers).as_mut().and_then(|callers| callers.remove(&number));
        // It may have stopped waiting.
        let _ = caller.ok_or_else(rubbish)?.send(Ok(message));
    }
    Ok(())
}
