//! Makes waves of an input's rows.
//!
//! Each thread claims a share of the input and draws a ticket with it, so tickets are in the input's order. It reads
//! the share, carries the rows through the plan, and claims the next.

use jsonmill_runtime::batch::Batch;

use super::Engine;
use super::payload::{InputMarks, Intake};
use super::rejects::Reject;
use super::wave::{GATE_STAGE, Wave};
use crate::Result;
use crate::input::{Decoded, Input, Reading, Taker};
use crate::plan::Pace;

impl Engine<'_> {
    /// A failure to read is not returned: it goes to the committer in a wave, after the rows before it.
    pub(super) fn read(&self, input: &Input) -> Result<()> {
        let pace = self.pace_of(input);
        // A first Ctrl-C may end a stream with a commit. Any other input would be left half read.
        self.context.control.allow_draining(pace.is_some() && input.is_pipe());
        match pace {
            Some(pace) => self.with_commit_clock(pace, || self.read_on_all_threads(input, Some(pace))),
            None => {
                self.read_on_all_threads(input, None);
                Ok(())
            }
        }
    }

    /// How often the job commits while it reads this input, if it does.
    fn pace_of(&self, input: &Input) -> Option<Pace> {
        // A lookup table gives no rows to commit, and a run that is stopping commits once more at its end.
        if self.plan.lookup_tables.contains(&input.id) || self.context.control.is_draining() {
            return None;
        }
        self.plan.pace
    }

    fn read_on_all_threads(&self, input: &Input, pace: Option<Pace>) {
        let reading = Reading::new(input, &self.context);
        self.context.pool.spread(usize::MAX, || {
            while let Some((claim, wave)) = reading.claim_with(|| self.next_wave()) {
                let mut loader = WaveLoader { engine: self, input, pace, wave };
                let read = claim.read(&mut loader);
                if self.carry(loader.wave, None, read).is_err() {
                    break;
                }
            }
        });
    }

    fn load(&self, input: &Input, decoded: Decoded, wave: &mut Wave) {
        wave.payload.intake = Some(Intake {
            input: input.id,
            rows: decoded.batch.as_ref().map_or(0, Batch::rows) as u64,
            records: decoded.records() as u64,
        });
        for refusal in decoded.refusals {
            wave.payload.rejects.push(Reject::of_input(input.id, refusal));
        }
        if !decoded.marks.is_empty() {
            wave.marks = Some(InputMarks { input: input.id, marks: decoded.marks });
        }
        let Some(batch) = decoded.batch else { return };
        if self.plan.replay.as_ref().is_some_and(|replay| replay.needs_rows_of(input.id)) {
            wave.payload.input_rows = Some((input.id, batch.clone()));
        }
        self.put(wave, self.plan.input_ports[input.id], batch);
    }
}

/// Puts the last rows of a claim into the claim's wave, and sends any others ahead in waves of their own.
struct WaveLoader<'a, 'p> {
    engine: &'a Engine<'p>,
    input: &'a Input,
    pace: Option<Pace>,
    wave: Wave,
}

impl WaveLoader<'_, '_> {
    fn send_ahead(&self, decoded: Decoded, ends_commit: bool) -> Result<()> {
        let mut wave = self.engine.wave_before(self.wave.ticket);
        wave.ends_commit = ends_commit;
        self.engine.load(self.input, decoded, &mut wave);
        self.engine.carry(wave, None, Ok(()))
    }

    /// Sends ahead the records that complete a commit, and gives those that follow the last such commit.
    fn send_commits(&self, decoded: Decoded, pace: Pace) -> Result<Decoded> {
        let commit_points = self.engine.commit_points(&decoded, self.input, pace, self.wave.ticket)?;
        let mut parts = decoded.split(&commit_points);
        let rest = parts.pop().unwrap_or_default();
        for part in parts {
            self.send_ahead(part, true)?;
        }
        Ok(rest)
    }
}

impl Taker for WaveLoader<'_, '_> {
    fn take(&mut self, mut decoded: Decoded, is_last: bool) -> Result<()> {
        if let Some(pace) = self.pace {
            decoded = self.send_commits(decoded, pace)?;
            if is_last {
                self.engine.line.pass(self.wave.ticket, GATE_STAGE);
            }
        }
        if !is_last {
            return self.send_ahead(decoded, false);
        }
        self.engine.load(self.input, decoded, &mut self.wave);
        Ok(())
    }
}
