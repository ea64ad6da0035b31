//! Fails a call that takes longer than `host.timeout_seconds`.
//!
//! A thread can't be stopped from outside, and one that hangs in a plugin would keep the run from ending. So an
//! instance with a time-out lives on a thread of its own, and the engine holds only a stand-in that passes calls to
//! it. When the time is up, the call is told to stop. If it doesn't, its thread is left behind, and the run fails in
//! the ordinary way, which leaves outputs and state as they were.
//!
//! A watchdog that ends the process would be simpler, but the process may be a user's Python session.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, SyncSender, channel, sync_channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use jsonmill_runtime::batch::Batch;
use jsonmill_runtime::driver::{Assembled, Downstream, Part, Planned, Rows, Worker};
use jsonmill_sdk::{Error, Result};

use super::attempts::stopped;
use crate::Control;
use crate::parallel::new_thread;
use crate::plan::Step;
use crate::plugins::calls;

/// How long a call has to end once it is told to. That is enough to kill a process or close a connection.
const GRACE: Duration = Duration::from_millis(500);

type Call = Box<dyn FnOnce(&mut dyn Worker, &mut dyn Downstream) -> Result<Assembled> + Send>;

enum Reply {
    SentAhead(Result<Assembled>),
    Returned(Result<Assembled>),
}

/// Stands in for an instance that lives on another thread.
pub struct TimedInstance {
    calls: Sender<Call>,
    replies: Receiver<Reply>,
    /// `None` once it has been left behind.
    thread: Option<JoinHandle<()>>,
    must_stop: Arc<AtomicBool>,
    is_closing: bool,
    timeout: Duration,
    control: Arc<Control>,
}

impl TimedInstance {
    pub fn start(step: &Step, timeout: Duration, control: Arc<Control>) -> Result<Box<dyn Worker>> {
        let (calls, incoming_calls) = channel();
        // Without a buffer, a step that sends rows ahead waits for the outputs as any other does.
        let (outgoing_replies, replies) = sync_channel(0);
        let must_stop = Arc::new(AtomicBool::new(false));
        let relay = Relay { replies: outgoing_replies, must_stop: must_stop.clone() };
        let planned = step.planned.clone();
        let label = step.label.clone();
        let thread = new_thread().spawn(move || serve(&*planned, &label, incoming_calls, relay))?;

        let mut instance = TimedInstance {
            calls,
            replies,
            thread: Some(thread),
            must_stop,
            is_closing: false,
            timeout,
            control,
        };
        instance.wait_for_return(None)?;
        Ok(Box::new(instance))
    }

    fn call(
        &mut self,
        downstream: Option<&mut dyn Downstream>,
        call: impl FnOnce(&mut dyn Worker, &mut dyn Downstream) -> Result<Assembled> + Send + 'static,
    ) -> Result<Assembled> {
        // A wave may take the instance before the failure of another has ended the run.
        if self.thread.is_none() {
            return Err(Error::fail("an earlier call has not ended"));
        }
        self.must_stop.store(false, Ordering::Relaxed);
        // If the thread is gone, the wait finds that out.
        let _ = self.calls.send(Box::new(call));
        self.wait_for_return(downstream)
    }

    /// Only the time in the step counts, and not that which its rows take downstream.
    fn wait_for_return(&mut self, mut downstream: Option<&mut dyn Downstream>) -> Result<Assembled> {
        let mut time_left = self.timeout;
        while !time_left.is_zero() {
            // Nothing but `close` is worth waiting for in a cancelled run.
            if self.control.is_cancelled() && !self.is_closing {
                self.stop_call();
                return Ok(stopped());
            }
            let waits_since = Instant::now();
            let reply = self.replies.recv_timeout(time_left.min(Control::POLL));
            time_left = time_left.saturating_sub(waits_since.elapsed());
            match reply {
                Ok(Reply::Returned(returned)) => return returned,
                Ok(Reply::SentAhead(rows)) => {
                    let wants_more = downstream.as_mut().is_some_and(|downstream| downstream.emit(rows));
                    if !wants_more {
                        self.must_stop.store(true, Ordering::Relaxed);
                    }
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(Error::fail("its thread has ended")),
            }
        }
        self.stop_call();
        let seconds = self.timeout.as_secs_f64();
        Err(Error::fail(format!("a call took more than {seconds} s, which is its `timeout_seconds`")))
    }

    /// Throws away all that the call still gives. If it doesn't end in time, its thread is left behind.
    fn stop_call(&mut self) {
        self.must_stop.store(true, Ordering::Relaxed);
        let end = Instant::now() + GRACE;
        while Instant::now() < end {
            if let Ok(Reply::Returned(_)) = self.replies.recv_timeout(Control::POLL) {
                return;
            }
        }
        self.thread = None;
    }
}

impl Worker for TimedInstance {
    fn look_ahead(&mut self, batch: &Batch) -> Result<()> {
        let batch = batch.clone();
        self.call(None, move |instance, _| instance.look_ahead(&batch).map(|()| Assembled::default()))?;
        Ok(())
    }

    fn process(&mut self, rows: Rows<'_>, downstream: &mut dyn Downstream) -> Result<Assembled> {
        let Rows { input, position, .. } = rows;
        let batch = rows.batch.clone();
        self.call(Some(downstream), move |instance, relay| {
            instance.process(Rows { input, batch: &batch, position }, relay)
        })
    }

    fn end_input(&mut self, input: usize, downstream: &mut dyn Downstream) -> Result<Assembled> {
        self.call(Some(downstream), move |instance, relay| instance.end_input(input, relay))
    }

    fn finish(&mut self, downstream: &mut dyn Downstream) -> Result<Assembled> {
        self.call(Some(downstream), |instance, relay| instance.finish(relay))
    }

    fn save(&mut self) -> Result<Option<String>> {
        let (sender, saved) = channel();
        self.call(None, move |instance, _| {
            let _ = sender.send(instance.save()?);
            Ok(Assembled::default())
        })?;
        saved.try_recv().map_err(|_| Error::fail(crate::Error::cancelled()))
    }

    fn close(&mut self) -> Result<()> {
        self.is_closing = true;
        self.call(None, |instance, _| instance.close().map(|()| Assembled::default()))?;
        // The thread ends with its channel. It shares the planned step, which can be closed only after that.
        (self.calls, _) = channel();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
        Ok(())
    }
}

/// The life of an instance's thread.
fn serve(planned: &dyn Planned, label: &Arc<str>, incoming_calls: Receiver<Call>, mut relay: Relay) {
    let mut instance = match calls::inside(label, || planned.start()) {
        Ok(instance) => instance,
        Err(error) => return relay.give_back(Err(error)),
    };
    relay.give_back(Ok(Assembled::default()));
    for call in incoming_calls {
        let returned = calls::inside(label, || call(&mut *instance, &mut relay));
        relay.give_back(returned);
    }
}

/// The rest of the plan, as the instance sees it from its thread.
struct Relay {
    replies: SyncSender<Reply>,
    must_stop: Arc<AtomicBool>,
}

impl Relay {
    fn give_back(&self, returned: Result<Assembled>) {
        // No one listens to a thread that has been left behind.
        let _ = self.replies.send(Reply::Returned(returned));
    }
}

impl Downstream for Relay {
    fn is_cancelled(&self) -> bool {
        self.must_stop.load(Ordering::Relaxed)
    }

    fn emit(&mut self, rows: Result<Assembled>) -> bool {
        self.replies.send(Reply::SentAhead(rows)).is_ok() && !self.is_cancelled()
    }

    /// One after another, since a part on another thread could not be left behind.
    fn run_parts(&mut self, count: u64, part: Part<'_>) -> bool {
        (0..count).all(|number| {
            let rows = part(number, self);
            self.emit(rows)
        })
    }
}
