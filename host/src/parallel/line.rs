//! Puts the results of work done on many threads back in order.
//!
//! Each piece of work draws a [`Ticket`], which is its place in the line. On its way it may take turns with the
//! others at numbered stages, and in the end it must hand in a result. The thread that finds a result at the front
//! of the line takes it, and any that are ready behind it.
//!
//! So a thread that finishes early leaves its result and goes on to other work. If each thread took its own result,
//! all would run at the pace of the slowest. A thread just for taking results would move each to another core.
//!
//! Work waits only for work with earlier tickets, which is why the line can't deadlock.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::lock;
use crate::{Control, Result};

/// How much finished work may wait for earlier work or a slow taker before threads hold back.
const MOST_WAITING_BYTES: usize = 8 << 20;
/// A thread stays awake for this long. Most turns come sooner, and waking a thread takes about as long.
const WAKEFUL: Duration = Duration::from_micros(150);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Ticket(u64);

/// What is known of the work that holds a ticket.
struct TicketHolder<T> {
    ticket: Ticket,
    /// The work is done with all stages before this one.
    next_stage: usize,
    /// See [`Line::block`].
    is_blocking: bool,
    result: Option<T>,
    result_bytes: usize,
}

struct LineState<T> {
    /// There are about as many as threads, so a search among them is short.
    holders: VecDeque<TicketHolder<T>>,
    tickets_drawn: u64,
    /// Of the results that are handed in and not yet taken.
    waiting_bytes: usize,
    /// A thread is taking the front result, with the lock released.
    is_taking: bool,
    sleepers: usize,
}

impl<T> LineState<T> {
    fn place_of(&self, ticket: Ticket) -> Option<usize> {
        self.holders.iter().position(|holder| holder.ticket == ticket)
    }

    fn holder_of(&mut self, ticket: Ticket) -> Option<&mut TicketHolder<T>> {
        self.holders.iter_mut().find(|holder| holder.ticket == ticket)
    }

    fn draw_ticket_at(&mut self, place: usize) -> Ticket {
        self.tickets_drawn += 1;
        let ticket = Ticket(self.tickets_drawn);
        // Work that is split off from other work has come as far as that has.
        let next_stage = self.holders.get(place).map_or(0, |parent| parent.next_stage);
        let holder = TicketHolder { ticket, next_stage, is_blocking: false, result: None, result_bytes: 0 };
        self.holders.insert(place, holder);
        ticket
    }
}

pub struct Line<T> {
    state: Mutex<LineState<T>>,
    changed: Condvar,
    control: Arc<Control>,
}

/// A line that nothing cancels.
impl<T> Default for Line<T> {
    fn default() -> Self {
        Line::new(Arc::default())
    }
}

impl<T> Line<T> {
    /// Once `control` is cancelled, every wait ends with an error.
    pub fn new(control: Arc<Control>) -> Self {
        let state = LineState {
            holders: VecDeque::new(),
            tickets_drawn: 0,
            waiting_bytes: 0,
            is_taking: false,
            sleepers: 0,
        };
        Line { state: Mutex::new(state), changed: Condvar::new(), control }
    }

    /// Draws a ticket that comes after all others.
    pub fn append(&self) -> Ticket {
        let mut state = lock(&self.state);
        let end = state.holders.len();
        state.draw_ticket_at(end)
    }

    /// Draws a ticket that comes just before `parent`, which must not have been handed in.
    pub fn insert_before(&self, parent: Ticket) -> Ticket {
        let mut state = lock(&self.state);
        let place = state.place_of(parent).unwrap_or(0);
        state.draw_ticket_at(place)
    }

    /// Waits until all earlier work is done with this stage.
    pub fn wait_turn(&self, ticket: Ticket, stage: usize) -> Result<()> {
        self.wait_until(|state| {
            let mut earlier = state.holders.iter().take_while(|holder| holder.ticket != ticket);
            earlier.all(|holder| holder.next_stage > stage)
        })
    }

    /// Waits until the results of all earlier work have been taken.
    pub fn wait_until_first(&self, ticket: Ticket) -> Result<()> {
        self.wait_until(|state| state.place_of(ticket) == Some(0))
    }

    /// Waits until all results have been taken.
    pub fn wait_until_empty(&self) -> Result<()> {
        self.wait_until(|state| state.holders.is_empty())
    }

    /// Says that the work is done with this stage and those before it.
    pub fn pass(&self, ticket: Ticket, stage: usize) {
        let mut state = lock(&self.state);
        if let Some(holder) = state.holder_of(ticket) {
            // Work that has moved to another thread may be further already.
            holder.next_stage = holder.next_stage.max(stage + 1);
        }
        self.wake_sleepers(&state);
    }

    /// Keeps later work out of the stages that this has not passed, until its result has been taken.
    pub fn block(&self, ticket: Ticket) {
        if let Some(holder) = lock(&self.state).holder_of(ticket) {
            holder.is_blocking = true;
        }
    }

    /// Leaves a result that holds about `bytes` of memory. `take` gets the results that are due, this one or others,
    /// and never runs on two threads at once.
    pub fn hand_in(&self, ticket: Ticket, result: T, bytes: usize, take: impl Fn(T)) {
        let mut state = lock(&self.state);
        if let Some(holder) = state.holder_of(ticket) {
            holder.result = Some(result);
            holder.result_bytes = bytes;
            if !holder.is_blocking {
                holder.next_stage = usize::MAX;
            }
            state.waiting_bytes += bytes;
        }
        self.wake_sleepers(&state);

        // If another thread is taking results, it will find this one too.
        while !state.is_taking
            && let Some(due) = state.holders.front_mut().and_then(|front| front.result.take())
        {
            state.is_taking = true;
            drop(state);
            take(due);
            state = lock(&self.state);
            state.is_taking = false;
            if let Some(taken) = state.holders.pop_front() {
                state.waiting_bytes -= taken.result_bytes;
            }
            self.wake_sleepers(&state);
        }
    }

    /// Waits while this result is among too many that have not been taken. Call it before starting on more work.
    pub fn hold_back(&self, ticket: Ticket) -> Result<()> {
        self.wait_until(|state| state.waiting_bytes <= MOST_WAITING_BYTES || state.place_of(ticket).is_none())
    }

    /// Waking is a call into the kernel, even if no one sleeps.
    fn wake_sleepers(&self, state: &MutexGuard<'_, LineState<T>>) {
        if state.sleepers > 0 {
            self.changed.notify_all();
        }
    }

    fn wait_until(&self, is_ready: impl Fn(&LineState<T>) -> bool) -> Result<()> {
        let mut state = lock(&self.state);
        // The clock is read only if there is a wait.
        let mut waits_since = None;
        while !is_ready(&state) {
            self.control.check()?;
            if waits_since.get_or_insert_with(Instant::now).elapsed() < WAKEFUL {
                drop(state);
                std::thread::yield_now();
                state = lock(&self.state);
            } else {
                state.sleepers += 1;
                (state, _) =
                    self.changed.wait_timeout(state, Control::POLL).unwrap_or_else(PoisonError::into_inner);
                state.sleepers -= 1;
            }
        }
        // The turn may have come only because earlier work has given up.
        self.control.check()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_are_taken_in_the_order_of_their_tickets() {
        let line = Line::default();
        let first = line.append();
        let last = line.append();
        let child_of_last = line.insert_before(last);
        let taken = Mutex::new(Vec::new());
        let take = |result| lock(&taken).push(result);

        line.hand_in(last, "last", 0, take);
        line.hand_in(child_of_last, "child", 0, take);
        assert!(lock(&taken).is_empty());
        line.hand_in(first, "first", 0, take);
        assert_eq!(*lock(&taken), ["first", "child", "last"]);
    }

    #[test]
    fn a_turn_comes_when_all_earlier_work_has_passed() {
        let line = Line::<()>::default();
        let first = line.append();
        let second = line.append();
        let events = Mutex::new(Vec::new());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                line.wait_turn(second, 1).unwrap();
                lock(&events).push("second");
            });
            line.pass(first, 0);
            lock(&events).push("first");
            line.pass(first, 1);
        });
        assert_eq!(*lock(&events), ["first", "second"]);
    }

    #[test]
    fn cancelling_ends_a_wait() {
        let control = Arc::new(Control::default());
        let line = Line::<()>::new(control.clone());
        line.append();
        let second = line.append();
        control.cancel();
        assert!(line.wait_turn(second, 0).is_err());
    }
}
