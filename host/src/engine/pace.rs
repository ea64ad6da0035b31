//! Decides after which records a job with `[commit]` commits.
//!
//! Waves pass a gate in order before they reach any node. The gate counts their records, and has a wave split where
//! a commit is due. Deciding that later, in the committer, would be too late: rows are encoded by then, and a piece
//! can't be cut. The commit itself happens when the committer takes the wave that ends it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use super::Engine;
use super::wave::GATE_STAGE;
use crate::input::{Decoded, Input};
use crate::parallel::{Ticket, lock};
use crate::plan::Pace;
use crate::{Control, Error, Result};

/// What has passed the gate since the last commit.
#[derive(Default)]
pub struct CommitGate {
    records: u64,
    /// When the first record or mark passed.
    since: Option<Instant>,
    /// Records have passed since the input's last mark, so a later run couldn't go on from here.
    is_between_marks: bool,
}

/// The records of one wave, as the gate sees them.
struct Arrival {
    records: usize,
    /// After how many of them the job may commit, in rising order.
    stops: Vec<usize>,
    /// The stops say where a source starts. That is committed at once, or a restart would start somewhere else.
    is_start: bool,
}

impl Arrival {
    fn of(decoded: &Decoded, input: &Input) -> Arrival {
        let records = decoded.records();
        let mut stops = if input.has_marks {
            Vec::from_iter(decoded.marks.iter().map(|mark| mark.records))
        } else {
            Vec::from_iter(1..=records)
        };
        // Several parts, such as partitions, may have a mark after the same record.
        stops.dedup();
        Arrival { records, stops, is_start: decoded.is_start }
    }
}

impl CommitGate {
    fn is_overdue(&self, pace: Pace) -> bool {
        self.since.is_some_and(|since| since.elapsed() >= pace.longest_wait)
    }

    /// Counts the records, and gives the stops at which the job commits.
    fn admit(&mut self, arrival: &Arrival, pace: Pace) -> Vec<usize> {
        let last_stop = arrival.stops.last().copied();
        let mut commit_points = Vec::new();
        let mut committed = 0;
        for &stop in &arrival.stops {
            let is_full = self.records + (stop - committed) as u64 >= pace.rows;
            // A commit that is late takes all that it can.
            let is_late = Some(stop) == last_stop && self.is_overdue(pace);
            if is_full || is_late || arrival.is_start {
                *self = CommitGate::default();
                committed = stop;
                commit_points.push(stop);
            }
        }

        let has_records_left = arrival.records > committed;
        // A position may move without a record, and that must be stored in time too.
        let has_marks_left = commit_points.is_empty() && last_stop.is_some();
        if has_records_left || has_marks_left {
            self.records += (arrival.records - committed) as u64;
            self.since.get_or_insert_with(Instant::now);
            self.is_between_marks = last_stop != Some(arrival.records);
        }
        commit_points
    }

    /// Whether to commit without waiting for further records.
    fn is_due(&self, pace: Pace) -> bool {
        self.is_overdue(pace) && !self.is_between_marks
    }
}

impl Engine<'_> {
    /// After how many of these records to commit. The ticket has its turn at the gate from now until it passes.
    pub(super) fn commit_points(
        &self,
        decoded: &Decoded,
        input: &Input,
        pace: Pace,
        ticket: Ticket,
    ) -> Result<Vec<usize>> {
        let arrival = Arrival::of(decoded, input);
        self.line.wait_turn(ticket, GATE_STAGE)?;
        Ok(lock(&self.commit_gate).admit(&arrival, pace))
    }

    /// Runs `read`, while a further thread commits the rows that have waited too long for an idle input.
    pub(super) fn with_commit_clock(&self, pace: Pace, read: impl FnOnce()) -> Result<()> {
        let has_read_all = AtomicBool::new(false);
        let keep_time = || {
            while !has_read_all.load(Ordering::Relaxed) {
                std::thread::park_timeout(Control::POLL);
                if self.tick(pace).is_err() {
                    break;
                }
            }
        };
        std::thread::scope(|scope| {
            let clock = std::thread::Builder::new().spawn_scoped(scope, keep_time).map_err(Error::run)?;
            // The scope waits for the clock, so it must be stopped after a panic too.
            let outcome = Error::catch(|| {
                read();
                Ok(())
            });
            has_read_all.store(true, Ordering::Relaxed);
            clock.thread().unpark();
            outcome
        })
    }

    fn tick(&self, pace: Pace) -> Result<()> {
        // A source may warn while it gives no rows. A committer that is busy hears that before its next commit.
        if let Ok(mut committer) = self.committer.try_lock() {
            committer.hear_sources(self.plan);
        }
        if !lock(&self.commit_gate).is_due(pace) {
            return Ok(());
        }
        let mut wave = self.next_wave();
        let waited = self.line.wait_turn(wave.ticket, GATE_STAGE);
        if waited.is_ok() {
            let mut gate = lock(&self.commit_gate);
            // A wave ahead of this one may have ended the commit meanwhile.
            if gate.is_due(pace) {
                *gate = CommitGate::default();
                wave.ends_commit = true;
            }
        }
        self.carry(wave, None, waited)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const EVERY_THREE_ROWS: Pace = Pace { rows: 3, longest_wait: Duration::MAX };
    const WITHOUT_WAITING: Pace = Pace { rows: u64::MAX, longest_wait: Duration::ZERO };

    fn arrival(records: usize, stops: &[usize]) -> Arrival {
        Arrival { records, stops: stops.to_vec(), is_start: false }
    }

    #[test]
    fn records_are_counted_across_waves() {
        let mut gate = CommitGate::default();
        assert!(gate.admit(&arrival(2, &[1, 2]), EVERY_THREE_ROWS).is_empty());
        assert_eq!(gate.admit(&arrival(5, &[1, 2, 3, 4, 5]), EVERY_THREE_ROWS), [1, 4]);
        assert_eq!(gate.records, 1);
    }

    #[test]
    fn a_full_commit_waits_for_the_next_mark() {
        let mut gate = CommitGate::default();
        assert!(gate.admit(&arrival(10, &[]), EVERY_THREE_ROWS).is_empty());
        assert_eq!(gate.admit(&arrival(10, &[8, 10]), EVERY_THREE_ROWS), [8]);
    }

    #[test]
    fn the_clock_commits_only_at_a_mark() {
        let mut gate = CommitGate::default();
        assert!(!gate.is_due(WITHOUT_WAITING));
        gate.admit(&arrival(2, &[1]), WITHOUT_WAITING);
        assert!(!gate.is_due(WITHOUT_WAITING));

        let mut gate = CommitGate::default();
        gate.admit(&arrival(0, &[0]), WITHOUT_WAITING);
        assert!(gate.is_due(WITHOUT_WAITING));
    }

    #[test]
    fn a_late_commit_takes_all_that_it_can() {
        let mut gate = CommitGate::default();
        gate.admit(&arrival(1, &[1]), WITHOUT_WAITING);
        assert_eq!(gate.admit(&arrival(4, &[1, 3]), WITHOUT_WAITING), [3]);
    }

    #[test]
    fn where_a_source_starts_is_committed_at_once() {
        let start = Arrival { is_start: true, ..arrival(0, &[0]) };
        assert_eq!(CommitGate::default().admit(&start, EVERY_THREE_ROWS), [0]);
    }
}
