//! Says after which records a job with `[commit]` commits.
//!
//! Waves pass a gate in order, which counts their records. The commit itself is the committer's, when the
//! wave that asks for it has its turn there.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use super::{Engine, Wave};
use crate::input::{Decoded, Input};
use crate::parallel::{Ticket, lock};
use crate::plan::Pace;
use crate::{Control, Error, Result};

/// The gate's stage in the line, before those of the nodes.
pub const GATE: usize = 0;

/// What has passed since the last commit.
#[derive(Default)]
pub struct Gate {
    records: u64,
    since: Option<Instant>,
    /// A later run couldn't go on from here.
    is_between_marks: bool,
}

impl Gate {
    fn is_overdue(&self, pace: Pace) -> bool {
        self.since.is_some_and(|since| since.elapsed() >= pace.longest_wait)
    }
}

impl Engine<'_> {
    /// After how many of these records to commit. The ticket has its turn at the gate from now until it passes.
    pub(super) fn cuts(
        &self,
        decoded: &Decoded,
        input: &Input,
        pace: Pace,
        ticket: Ticket,
    ) -> Result<Vec<usize>> {
        self.line.wait_turn(ticket, GATE)?;
        let mut gate = lock(&self.gate);
        let count = decoded.records();
        let mut stops = match input.has_marks {
            true => Vec::from_iter(decoded.marks.iter().map(|mark| mark.records)),
            false => Vec::from_iter(1..=count),
        };
        stops.dedup();
        let mut cuts = Vec::new();
        let mut taken = 0;
        for &stop in &stops {
            let is_full = gate.records + (stop - taken) as u64 >= pace.rows;
            if is_full || decoded.is_start || stops.last() == Some(&stop) && gate.is_overdue(pace) {
                (*gate, taken) = (Gate::default(), stop);
                cuts.push(stop);
            }
        }
        if count > taken || cuts.is_empty() && !stops.is_empty() {
            gate.records += (count - taken) as u64;
            gate.since.get_or_insert_with(Instant::now);
            gate.is_between_marks = stops.last() != Some(&count);
        }
        Ok(cuts)
    }

    /// Runs `read`, and commits meanwhile whenever rows have waited too long for an idle input.
    pub(super) fn with_clock(&self, pace: Pace, read: impl FnOnce()) -> Result<()> {
        let is_done = AtomicBool::new(false);
        let is_due = |gate: &Gate| gate.is_overdue(pace) && !gate.is_between_marks;
        let watch = || -> Result<()> {
            while !is_done.load(Ordering::Relaxed) {
                std::thread::park_timeout(Control::POLL);
                // If it is busy, it hears them before its next commit.
                if let Ok(mut committer) = self.committer.try_lock() {
                    committer.hear_sources(self.plan);
                }
                if is_due(&lock(&self.gate)) {
                    let mut wave = Wave::new(self.line.append(), self.plan);
                    let waited = self.line.wait_turn(wave.ticket, GATE);
                    let mut gate = lock(&self.gate);
                    if waited.is_ok() && is_due(&gate) {
                        (*gate, wave.commits) = (Gate::default(), true);
                    }
                    drop(gate);
                    self.carry(wave, None, waited)?;
                }
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let clock = std::thread::Builder::new().spawn_scoped(scope, watch).map_err(Error::run)?;
            let read = Error::catch(|| {
                read();
                Ok(())
            });
            is_done.store(true, Ordering::Relaxed);
            clock.thread().unpark();
            read
        })
    }
}
