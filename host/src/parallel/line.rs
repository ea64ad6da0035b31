//! Puts the results of work done on many threads back in order.
//!
//! Each piece of work draws a ticket. On its way it may take turns with the others at numbered stages, and
//! in the end it hands in its result. Whoever finds results at the front of the line takes them, so no
//! thread waits just because it has finished early.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::lock;
use crate::{Control, Result};

/// How much finished work may wait for earlier work or a slow taker before threads hold back.
const WAITING_BYTES: usize = 8 << 20;
/// Most turns come within this time, and waking a thread that has gone to sleep takes about as long.
const WAKEFUL: Duration = Duration::from_micros(150);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Ticket(u64);

struct Place<T> {
    ticket: Ticket,
    /// The work is done with the stages before this one.
    passed: usize,
    is_blocking: bool,
    result: Option<T>,
    bytes: usize,
}

struct Places<T> {
    places: VecDeque<Place<T>>,
    issued: u64,
    waiting_bytes: usize,
    is_taking: bool,
    sleepers: usize,
}

impl<T> Places<T> {
    fn find(&mut self, ticket: Ticket) -> Option<&mut Place<T>> {
        self.places.iter_mut().find(|place| place.ticket == ticket)
    }

    fn insert(&mut self, at: usize) -> Ticket {
        self.issued += 1;
        let ticket = Ticket(self.issued);
        let passed = self.places.get(at).map_or(0, |parent| parent.passed);
        self.places.insert(at, Place { ticket, passed, is_blocking: false, result: None, bytes: 0 });
        ticket
    }
}

pub struct Line<T> {
    places: Mutex<Places<T>>,
    changed: Condvar,
    control: Arc<Control>,
}

impl<T> Default for Line<T> {
    fn default() -> Self {
        Line::new(Arc::default())
    }
}

impl<T> Line<T> {
    /// Once `control` is cancelled, every wait ends with an error.
    pub fn new(control: Arc<Control>) -> Self {
        let places =
            Places { places: VecDeque::new(), issued: 0, waiting_bytes: 0, is_taking: false, sleepers: 0 };
        Line { places: Mutex::new(places), changed: Condvar::new(), control }
    }

    pub fn append(&self) -> Ticket {
        let mut line = lock(&self.places);
        let end = line.places.len();
        line.insert(end)
    }

    pub fn insert_before(&self, parent: Ticket) -> Ticket {
        let mut line = lock(&self.places);
        let at = line.places.iter().position(|place| place.ticket == parent).unwrap_or(0);
        line.insert(at)
    }

    /// Waits until all earlier work is done with this stage.
    pub fn wait_turn(&self, ticket: Ticket, stage: usize) -> Result<()> {
        self.wait(|line| {
            line.places.iter().take_while(|place| place.ticket != ticket).all(|place| place.passed > stage)
        })
    }

    /// Is done with this stage and those before it.
    pub fn pass(&self, ticket: Ticket, stage: usize) {
        let mut line = lock(&self.places);
        if let Some(place) = line.find(ticket) {
            place.passed = stage + 1;
        }
        self.announce(&line);
    }

    /// Keeps later work out of the stages that this has not passed, until its result has been taken.
    pub fn block(&self, ticket: Ticket) {
        if let Some(place) = lock(&self.places).find(ticket) {
            place.is_blocking = true;
        }
    }

    /// `take` gets the results that are due, this one or others, and never runs on two threads at once.
    pub fn hand_in(&self, ticket: Ticket, result: T, bytes: usize, take: impl Fn(T)) {
        let mut line = lock(&self.places);
        if let Some(place) = line.find(ticket) {
            (place.result, place.bytes) = (Some(result), bytes);
            if !place.is_blocking {
                place.passed = usize::MAX;
            }
            line.waiting_bytes += bytes;
        }
        self.announce(&line);
        while !line.is_taking
            && let Some(result) = line.places.front_mut().and_then(|place| place.result.take())
        {
            line.is_taking = true;
            drop(line);
            take(result);
            line = lock(&self.places);
            line.waiting_bytes -= line.places.pop_front().map_or(0, |place| place.bytes);
            line.is_taking = false;
            self.announce(&line);
        }
    }

    /// Waits while this result is among too many that have not been taken.
    pub fn hold_back(&self, ticket: Ticket) -> Result<()> {
        self.wait(|line| {
            line.waiting_bytes <= WAITING_BYTES || line.places.iter().all(|place| place.ticket != ticket)
        })
    }

    fn announce(&self, line: &MutexGuard<'_, Places<T>>) {
        if line.sleepers > 0 {
            self.changed.notify_all();
        }
    }

    fn wait(&self, is_ready: impl Fn(&Places<T>) -> bool) -> Result<()> {
        let mut line = lock(&self.places);
        let mut since = None;
        while !is_ready(&line) {
            self.control.check()?;
            if since.get_or_insert_with(Instant::now).elapsed() < WAKEFUL {
                drop(line);
                std::thread::yield_now();
                line = lock(&self.places);
                continue;
            }
            line.sleepers += 1;
            (line, _) =
                self.changed.wait_timeout(line, Control::POLL).unwrap_or_else(PoisonError::into_inner);
            line.sleepers -= 1;
        }
        self.control.check()
    }
}
