//! Lets the rows of a record into a merging output all together or not at all, and numbers the records.
//!
//! A record may have rows in several tables, such as an order and its lines. Those tables are a *family*. A merge
//! replaces all of a record's rows, so letting in only the valid ones would store a record that never existed.
//!
//! A large record may go on over several waves. Within a wave, records are counted from 1, and [`CONTINUED`] is the
//! one that an earlier wave has begun.

use std::collections::HashMap;

use jsonmill_runtime::batch::Batch;
use jsonmill_sdk::Code;

use super::Engine;
use super::rejects::Reject;
use super::wave::Wave;
use crate::id::NodeId;
use crate::load::{Screen, Screened};
use crate::output::{Encoded, Output};
use crate::parallel::lock;
use crate::{Error, Result};

const CONTINUED: usize = 0;

/// The records that have come to one family so far.
#[derive(Default)]
pub struct AdmittedRecords {
    count: u64,
    /// Why the latest is rejected, if it is. More of its rows may come.
    cause_of_latest: Option<String>,
}

/// A wave's rows for one table of a family.
struct TableRows<'p> {
    node: NodeId,
    output: &'p Output,
    batch: Batch,
    screened: Screened,
    /// For each row, the record that it belongs to.
    records: Vec<usize>,
}

/// A wave's records for one family.
#[derive(Default)]
struct WaveRecords {
    /// How many start in this wave.
    count: usize,
    /// For each that is rejected, the first cause.
    causes: HashMap<usize, String>,
    /// How many the family has got before them.
    before: u64,
    /// The continued record has a bad row here, but its earlier rows have gone to the output already.
    is_too_late: bool,
}

impl WaveRecords {
    /// Joins them to the records of earlier waves. It needs the wave's turn.
    fn follow(&mut self, admitted: &mut AdmittedRecords) {
        let own_cause = self.causes.remove(&CONTINUED);
        match admitted.cause_of_latest.take() {
            Some(earlier_cause) => _ = self.causes.insert(CONTINUED, earlier_cause),
            None => self.is_too_late = own_cause.is_some(),
        }
        self.before = admitted.count;
        admitted.count += self.count as u64;
        admitted.cause_of_latest = self.causes.get(&self.count).cloned();
    }
}

impl<'p> Engine<'p> {
    /// The first output of a family does the work of all.
    pub(super) fn admit_records(&self, node: NodeId, screen: &Screen, wave: &mut Wave) -> Result<()> {
        let first_of_family = self.family_of(screen).next().map(|(first, ..)| first);
        if first_of_family != Some(node) {
            return Ok(());
        }
        let mut records = WaveRecords::default();
        let tables = self.screen_rows(screen, wave, &mut records)?;
        if tables.is_empty() {
            return Ok(());
        }

        self.wait_turn(wave, node)?;
        records.follow(&mut lock(&self.nodes[node].records));
        self.pass_turn(wave, node);

        for mut table in tables {
            let kept_rows = self.reject_rows_of_bad_records(&mut table, &records, wave)?;
            if !kept_rows.is_empty() {
                let number_of_record = |row: usize| records.before + table.records[row] as u64;
                let batch = table.screened.take(&kept_rows, number_of_record);
                self.encode_admitted(table.node, table.output, batch, wave)?;
            }
        }
        Ok(())
    }

    fn family_of(&self, member: &Screen) -> impl Iterator<Item = (NodeId, &'p Output, &'p Screen)> {
        self.plan.outputs().filter_map(|(node, output)| {
            let screen = output.screen.as_ref()?;
            if screen.family == member.family { Some((node, output, screen)) } else { None }
        })
    }

    /// Checks each row on its own, and notes in `records` which have a bad one.
    fn screen_rows(
        &self,
        member: &Screen,
        wave: &Wave,
        records: &mut WaveRecords,
    ) -> Result<Vec<TableRows<'p>>> {
        let mut tables = Vec::new();
        for (node, output, screen) in self.family_of(member) {
            let Some(batch) = wave.batches[output.port].clone() else { continue };
            let screened = output.screened(screen, &batch, self.writing)?;
            let record_of_row = if member.has_kin {
                let starts = &wave.record_starts[output.port];
                records.count = starts.len();
                let rows = 0..batch.rows() as u32;
                Vec::from_iter(rows.map(|row| starts.partition_point(|&start| start <= row)))
            } else {
                // In a table on its own, each row is a record.
                records.count = batch.rows();
                Vec::from_iter(1..=batch.rows())
            };
            for (&record, refusal) in record_of_row.iter().zip(&screened.refusals) {
                if let Some(cause) = refusal {
                    records.causes.entry(record).or_insert_with(|| format!("{}: {cause}", output.label()));
                }
            }
            tables.push(TableRows { node, output, batch, screened, records: record_of_row });
        }
        Ok(tables)
    }

    /// Gives the rows that remain.
    fn reject_rows_of_bad_records(
        &self,
        table: &mut TableRows,
        records: &WaveRecords,
        wave: &mut Wave,
    ) -> Result<Vec<u32>> {
        let schema = &self.plan.ports[table.output.port].schema;
        let mut kept_rows = Vec::with_capacity(table.batch.rows());
        for (row, &record) in table.records.iter().enumerate() {
            let error = if let Some(own_error) = table.screened.refusals[row].take() {
                if record == CONTINUED && records.is_too_late {
                    let place = self.plan.place(table.batch.origins[row]).unwrap_or_default();
                    let problem =
                        format!("the record at {place} is too large to be set aside whole: {own_error}");
                    return Err(Error::writing(table.output.label(), problem));
                }
                own_error
            } else if let Some(cause) = records.causes.get(&record) {
                let reason = format!("a record merges whole or not at all, and this one fails in {cause}");
                jsonmill_sdk::Error::reject(Code::MISSING_VALUE, reason)
            } else {
                kept_rows.push(row as u32);
                continue;
            };
            wave.payload.rejects.push(Reject::of_row(
                self.plan,
                table.node,
                schema,
                &table.batch,
                row,
                error,
            ));
        }
        Ok(kept_rows)
    }

    fn encode_admitted(&self, node: NodeId, output: &Output, batch: Batch, wave: &mut Wave) -> Result<()> {
        output.encode_screened(batch, &mut |encoded| {
            match encoded {
                Encoded::Piece(piece) => wave.payload.pieces.push((node, piece)),
                // The rest of its record has been admitted, so the row can't be set aside any more.
                Encoded::Refused(_, error) => return Err(Error::writing(output.label(), error)),
                Encoded::Pause => self.hand_in_early(wave.ticket, &mut wave.payload)?,
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wave(count: usize, bad_records: &[usize], admitted: &mut AdmittedRecords) -> WaveRecords {
        let causes = bad_records.iter().map(|&record| (record, format!("cause {record}"))).collect();
        let mut records = WaveRecords { count, causes, ..WaveRecords::default() };
        records.follow(admitted);
        records
    }

    #[test]
    fn a_rejected_record_stays_rejected_until_the_next_one_starts() {
        let mut admitted = AdmittedRecords::default();
        wave(2, &[2], &mut admitted);
        assert_eq!(wave(0, &[], &mut admitted).causes[&CONTINUED], "cause 2");

        let with_next = wave(1, &[CONTINUED], &mut admitted);
        assert_eq!(with_next.causes[&CONTINUED], "cause 2");
        assert!(!with_next.is_too_late);

        let later = wave(1, &[], &mut admitted);
        assert!(later.causes.is_empty());
        assert_eq!(later.before, 3);
    }

    #[test]
    fn a_record_whose_first_rows_are_written_is_too_late_to_reject() {
        let mut admitted = AdmittedRecords::default();
        wave(1, &[], &mut admitted);
        assert!(wave(0, &[CONTINUED], &mut admitted).is_too_late);
    }
}
