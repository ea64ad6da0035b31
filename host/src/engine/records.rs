//! Lets the rows of a record into a merge all together or not at all, and numbers the records.

use std::collections::HashMap;

use jsonmill_sdk::Code;

use super::rejects::Reject;
use super::{Engine, Wave};
use crate::id::NodeId;
use crate::load::Screen;
use crate::output::Encoded;
use crate::parallel::lock;
use crate::{Error, Result};

/// The records that have come to one family of tables.
#[derive(Default)]
pub struct Tally {
    count: u64,
    /// Why the latest is rejected, if it is. More of its rows may come.
    last_cause: Option<String>,
}

impl Engine<'_> {
    /// The first output of a family does the work of all.
    pub(super) fn admit(&self, node: NodeId, own: &Screen, wave: &mut Wave) -> Result<()> {
        let screens =
            self.plan.outputs().filter_map(|(id, output)| Some((id, output, output.screen.as_ref()?)));
        let mut family = screens.filter(|(.., screen)| screen.family == own.family).peekable();
        if family.peek().is_some_and(|&(first, ..)| first != node) {
            return Ok(());
        }
        // By record. The first is the one that an earlier wave has begun.
        let mut is_refused = vec![false];
        let mut first_causes = HashMap::new();
        let mut tables = Vec::new();
        for (id, output, screen) in family {
            let Some(batch) = wave.batches[output.port].clone() else { continue };
            let screened = output.screened(screen, &batch, self.writing)?;
            let starts = &wave.record_starts[output.port];
            let record_of = |row: u32| {
                if own.has_kin { starts.partition_point(|&start| start <= row) } else { row as usize + 1 }
            };
            let records = Vec::from_iter((0..batch.rows() as u32).map(record_of));
            is_refused.resize(1 + if own.has_kin { starts.len() } else { batch.rows() }, false);
            for (&record, refusal) in records.iter().zip(&screened.refusals) {
                if let Some(cause) = refusal {
                    is_refused[record] = true;
                    first_causes.entry(record).or_insert_with(|| format!("{}: {cause}", output.label()));
                }
            }
            tables.push((id, output, batch, screened, records));
        }
        if tables.is_empty() {
            return Ok(());
        }

        self.wait_turn(wave, node)?;
        let mut tally = lock(&self.states[node].records);
        let before = tally.count;
        let is_too_late = is_refused[0] && tally.last_cause.is_none();
        is_refused[0] = tally.last_cause.is_some();
        first_causes.remove(&0);
        first_causes.extend(tally.last_cause.take().map(|cause| (0, cause)));
        let last = is_refused.len() - 1;
        *tally = Tally { count: before + last as u64, last_cause: first_causes.get(&last).cloned() };
        drop(tally);
        self.pass(wave, node);

        for (id, output, batch, mut screened, records) in tables {
            let schema = &self.plan.ports[output.port].schema;
            let mut kept = Vec::with_capacity(batch.rows());
            for (row, &record) in records.iter().enumerate() {
                let error = match screened.refusals[row].take() {
                    Some(error) if is_too_late && record == 0 => {
                        let place = self.plan.place(batch.origins[row]).unwrap_or_default();
                        return Err(Error::writing(
                            output.label(),
                            format!("the record at {place} is too large to be set aside whole: {error}"),
                        ));
                    }
                    Some(error) => error,
                    None if is_refused[record] => jsonmill_sdk::Error::reject(
                        Code::MISSING_VALUE,
                        format!(
                            "a record merges whole or not at all, and this one fails in {}",
                            first_causes[&record]
                        ),
                    ),
                    None => {
                        kept.push(row as u32);
                        continue;
                    }
                };
                wave.payload.rejects.push(Reject::of_row(self.plan, id, schema, &batch, row, error));
            }
            if !kept.is_empty() {
                output.encode_screened(
                    screened.take(&kept, |row| before + records[row] as u64),
                    &mut |encoded| match encoded {
                        Encoded::Piece(piece) => {
                            wave.payload.pieces.push((id, piece));
                            Ok(())
                        }
                        Encoded::Refused(_, error) => Err(Error::writing(output.label(), error)),
                        Encoded::Pause => self.pause(wave.ticket, &mut wave.payload),
                    },
                )?;
            }
        }
        Ok(())
    }
}
