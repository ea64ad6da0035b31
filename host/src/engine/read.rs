//! Makes waves of an input's rows.

use jsonmill_sdk::batch::Batch;

use super::pace::GATE;
use super::rejects::Reject;
use super::watch::Intake;
use super::{Engine, Wave};
use crate::Result;
use crate::input::{Decoded, Input, Reading, Taker};
use crate::plan::Pace;

impl Engine<'_> {
    /// A failure goes the way of the waves, to the committer.
    pub(super) fn read(&self, input: &Input) -> Result<()> {
        let pace = self
            .plan
            .pace
            .filter(|_| !self.plan.lookup_tables.contains(&input.id) && !self.context.control.is_draining());
        self.context.control.allow_draining(pace.is_some() && input.is_pipe());
        match pace {
            Some(pace) => self.with_clock(pace, || self.read_waves(input, Some(pace)))?,
            None => self.read_waves(input, None),
        }
        Ok(())
    }

    fn read_waves(&self, input: &Input, pace: Option<Pace>) {
        let reading = Reading::new(input, &self.context);
        self.context.pool.spread(usize::MAX, || {
            while let Some((claim, ticket)) = reading.claim_with(|| self.line.append()) {
                let wave = Wave::new(ticket, self.plan);
                let mut loader = Loader { engine: self, input, wave, pace };
                let read = claim.read(&mut loader);
                if self.carry(loader.wave, None, read).is_err() {
                    break;
                }
            }
        });
    }
}

/// Puts the last rows of a claim into its wave, and sends any others ahead of that.
struct Loader<'a, 'p> {
    engine: &'a Engine<'p>,
    input: &'a Input,
    wave: Wave,
    pace: Option<Pace>,
}

impl Loader<'_, '_> {
    fn load(&self, decoded: Decoded, mut wave: Wave) -> Wave {
        wave.payload.intake = Some(Intake {
            input: self.input.id,
            rows: decoded.batch.as_ref().map_or(0, Batch::rows) as u64,
            records: decoded.records() as u64,
        });
        let refusals = decoded.refusals.into_iter();
        wave.payload.rejects.extend(refusals.map(|refusal| Reject::of_input(self.input.id, refusal)));
        wave.marks = (!decoded.marks.is_empty()).then_some((self.input.id, decoded.marks));
        if let Some(batch) = decoded.batch {
            if let Some(replay) = &self.engine.plan.replay
                && replay.backlog.is_none()
                && replay.inputs.contains(&self.input.id)
            {
                wave.payload.records = Some((self.input.id, batch.clone()));
            }
            self.engine.put(&mut wave, self.engine.plan.input_ports[self.input.id], batch);
        }
        wave
    }
}

impl Taker for Loader<'_, '_> {
    fn take(&mut self, decoded: Decoded, is_last: bool) -> Result<()> {
        let engine = self.engine;
        let own = self.wave.ticket;
        let cuts = self.pace.map_or(Ok(Vec::new()), |pace| engine.cuts(&decoded, self.input, pace, own))?;
        let mut parts = decoded.split(&cuts);
        let decoded = parts.pop().unwrap_or_default();
        for part in parts {
            let wave = self
                .load(part, Wave { commits: true, ..Wave::new(engine.line.insert_before(own), engine.plan) });
            engine.carry(wave, None, Ok(()))?;
        }
        if is_last && self.pace.is_some() {
            engine.line.pass(own, GATE);
        }
        let wave = self.load(
            decoded,
            Wave::new(if is_last { own } else { engine.line.insert_before(own) }, engine.plan),
        );
        if !is_last {
            return engine.carry(wave, None, Ok(()));
        }
        self.wave = wave;
        Ok(())
    }
}
