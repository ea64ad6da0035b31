//! Rows that wait to be given: those of a page, or of all the pages for one row of the step.

use jsonmill_sdk::json::Node;
use jsonmill_sdk::spill::{Budget, Queue};
use jsonmill_sdk::{Error, Result, Settings};

/// More goes to the temporary folder. The queue keeps a quarter of this for new rows, which those of any page that
/// is held in memory fit.
const MEMORY_BYTES: usize = 6 << 20;

/// A queue of JSON texts.
pub struct RowSpool {
    queue: Queue,
    count: u64,
}

impl RowSpool {
    pub fn new(settings: &Settings) -> RowSpool {
        RowSpool { queue: Queue::new(Budget::of_bytes(MEMORY_BYTES, settings)), count: 0 }
    }

    pub fn push_null(&mut self) -> Result<()> {
        self.push_text("null")
    }

    /// It comes back as compact JSON.
    pub fn push(&mut self, value: Node) -> Result<()> {
        self.push_text(&value.compact())
    }

    fn push_text(&mut self, json: &str) -> Result<()> {
        self.queue.push(|record| record.extend_from_slice(json.as_bytes()))?;
        self.count += 1;
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn pop(&mut self) -> Result<Option<&str>> {
        let Some(record) = self.queue.pop()? else { return Ok(None) };
        self.count -= 1;
        std::str::from_utf8(record).map(Some).map_err(Error::fail)
    }
}
