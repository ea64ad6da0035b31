//! The line in which waves stand.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use super::commit::Payload;
use crate::parallel::{SPIN, lock, pause};
use crate::{Control, Result};

/// How much finished work may wait for an earlier wave or a slow output before threads hold back.
const WAITING_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Ticket(u64);

struct Place {
    ticket: Ticket,
    /// The wave is done with the nodes before this one.
    passed: usize,
    payload: Option<Payload>,
}

#[derive(Default)]
struct Line {
    places: VecDeque<Place>,
    issued: u64,
    waiting_bytes: usize,
    is_committing: bool,
    sleepers: usize,
}

impl Line {
    fn position(&self, ticket: Ticket) -> Option<usize> {
        self.places.iter().position(|place| place.ticket == ticket)
    }

    fn insert(&mut self, at: usize) -> Ticket {
        self.issued += 1;
        let passed = self.places.get(at).map_or(0, |parent| parent.passed);
        self.places.insert(at, Place { ticket: Ticket(self.issued), passed, payload: None });
        Ticket(self.issued)
    }
}

pub struct Order {
    line: Mutex<Line>,
    /// Counts changes, so that a waiting thread can spin without taking the lock.
    changes: AtomicU64,
    changed: Condvar,
    control: Arc<Control>,
}

impl Order {
    pub fn new(control: Arc<Control>) -> Order {
        Order { line: Mutex::default(), changes: AtomicU64::new(0), changed: Condvar::new(), control }
    }

    pub fn append(&self) -> Ticket {
        let mut line = lock(&self.line);
        let end = line.places.len();
        line.insert(end)
    }

    pub fn insert_before(&self, parent: Ticket) -> Ticket {
        let mut line = lock(&self.line);
        let at = line.position(parent).unwrap_or(0);
        line.insert(at)
    }

    /// Waits until all earlier waves are done with this node.
    pub fn wait_turn(&self, ticket: Ticket, node: usize) -> Result<()> {
        self.wait(|line| {
            line.places.iter().take_while(|place| place.ticket != ticket).all(|place| place.passed > node)
        })
    }

    pub fn pass(&self, ticket: Ticket, node: usize) {
        let mut line = lock(&self.line);
        line.places
            .iter_mut()
            .filter(|place| place.ticket == ticket)
            .for_each(|place| place.passed = node + 1);
        self.announce(&line);
    }

    /// Hands in a wave's results. Whoever finds finished waves at the front commits them, so a wave
    /// that finishes early doesn't wait for its turn.
    pub fn finish(&self, ticket: Ticket, payload: Payload, commit: impl Fn(Payload)) -> Result<()> {
        let mut line = lock(&self.line);
        if let Some(at) = line.position(ticket) {
            line.waiting_bytes += payload.bytes();
            // A failed wave has left out rows, so no later one may overtake it at an ordered node.
            let passed = if payload.failure.is_some() { line.places[at].passed } else { usize::MAX };
            line.places[at] = Place { ticket, passed, payload: Some(payload) };
        }
        self.announce(&line);
        while !line.is_committing {
            let Some(payload) =
                line.places.pop_front_if(|place| place.payload.is_some()).and_then(|place| place.payload)
            else {
                break;
            };
            let bytes = payload.bytes();
            line.is_committing = true;
            drop(line);
            commit(payload);
            line = lock(&self.line);
            (line.is_committing, line.waiting_bytes) = (false, line.waiting_bytes - bytes);
            self.announce(&line);
        }
        drop(line);
        self.wait(|line| line.waiting_bytes <= WAITING_BYTES || line.position(ticket).is_none())
    }

    fn announce(&self, line: &MutexGuard<'_, Line>) {
        self.changes.fetch_add(1, Ordering::Relaxed);
        if line.sleepers > 0 {
            self.changed.notify_all();
        }
    }

    fn wait(&self, is_ready: impl Fn(&Line) -> bool) -> Result<()> {
        let (mut line, mut started) = (lock(&self.line), None);
        while !is_ready(&line) {
            self.control.check()?;
            let started = *started.get_or_insert_with(Instant::now);
            if started.elapsed() < SPIN {
                let seen = self.changes.load(Ordering::Relaxed);
                drop(line);
                while self.changes.load(Ordering::Relaxed) == seen && started.elapsed() < SPIN {
                    pause();
                }
                line = lock(&self.line);
            } else {
                line.sleepers += 1;
                line =
                    self.changed.wait_timeout(line, Control::POLL).unwrap_or_else(PoisonError::into_inner).0;
                line.sleepers -= 1;
            }
        }
        self.control.check()
    }
}
