//! Records on their way to becoming rows.

use jsonmill_abi::Origin;
use jsonmill_runtime::batch::{Array, Batch};

/// Records that have been cut apart and counted, but are no rows yet.
pub trait CutRecords: Send {
    fn count(&self) -> usize;

    /// Gives each record either a row or a refusal. `first` is the first one's origin, without its line.
    fn decode(self: Box<Self>, first: Origin) -> Decoded;
}

/// A record that gives no row.
pub struct Refusal {
    pub origin: Origin,
    pub error: jsonmill_sdk::Error,
    /// A JSON object of what could be read.
    pub row: String,
}

/// A place from which a later run can go on.
#[derive(Clone)]
pub struct Mark {
    /// How many of the records that it comes with stand before it.
    pub records: usize,
    pub part: String,
    pub position: String,
}

/// Records that follow each other, each as a row or as a refusal.
#[derive(Default)]
pub struct Decoded {
    pub marks: Vec<Mark>,
    pub batch: Option<Batch>,
    pub refusals: Vec<Refusal>,
    /// These are the rows that the taker has last tried out, with success.
    pub was_tried: bool,
    /// Its marks say where a source starts, which must be committed before any of its rows.
    pub is_start: bool,
}

impl Decoded {
    pub fn new(origins: Vec<Origin>, columns: Vec<Array>, refusals: Vec<Refusal>) -> Decoded {
        let batch = if origins.is_empty() { None } else { Some(Batch { origins: origins.into(), columns }) };
        Decoded { batch, refusals, ..Decoded::default() }
    }

    pub fn records(&self) -> usize {
        self.batch.as_ref().map_or(0, Batch::rows) + self.refusals.len()
    }

    /// Parts the records after each of these counts, which must rise. A mark stays with the records before it.
    pub fn split(self, counts: &[usize]) -> Vec<Decoded> {
        if counts.is_empty() {
            return vec![self];
        }
        let origins = self.batch.as_ref().map_or(&[][..], |batch| &batch.origins);
        let firsts = origins.first().into_iter().chain(self.refusals.first().map(|refusal| &refusal.origin));
        let first = firsts.map(|origin| origin.record).min().unwrap_or(0);
        let part_of =
            |origin: &Origin| counts.partition_point(|&count| count as u64 <= origin.record - first);
        let mut rows = vec![Vec::new(); counts.len() + 1];
        for (origin, row) in origins.iter().zip(0..) {
            rows[part_of(origin)].push(row);
        }
        let mut parts = Vec::new();
        for rows in &rows {
            let mut part = Decoded::default();
            if let Some(batch) = &self.batch
                && !rows.is_empty()
            {
                part.batch = Some(batch.take(rows));
            }
            parts.push(part);
        }
        for refusal in self.refusals {
            parts[part_of(&refusal.origin)].refusals.push(refusal);
        }
        for mark in self.marks {
            parts[counts.partition_point(|&count| count < mark.records)].marks.push(mark);
        }
        parts
    }
}
