//! Plugins that take rows.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::calls::Connect;
use crate::batch::RowWriter;
use crate::protocol::ColumnSource;
use crate::{Column, Error, Field, Result, Row, Settings};

/// Takes the rows of an `[[output]]`. One thread at a time calls it.
///
/// The order is `row` for each row, `prepare`, and `commit` once all outputs have prepared. Under `[commit]` that
/// repeats. If the job fails, the sink is dropped instead. The job's state moves only after `commit`, so a crash
/// may bring rows again and never loses one.
///
/// A row that the destination can't take is rejected, and then counts and goes where any rejected row does. Return
/// [`Error::reject`] from `row` if that is known at once, and use [`take_rejected`](Self::take_rejected) if it is
/// known only after sending.
pub trait Sink: Sized + Send + 'static {
    /// The keys of its `[[output]]`. The doc comments are its manual.
    type Options: DeserializeOwned + JsonSchema;

    /// Set this to use [`take_rejected`](Self::take_rejected). The host then keeps track of each row until its commit.
    const REJECTS_LATE: bool = false;

    /// Set this if [`row`](Self::row) may return a [transient](Error::transient) error. The host then waits and gives
    /// that row again, so the sink must still have all rows that it has not delivered.
    const RETRIES_ROWS: bool = false;

    /// Checks the options and finds the columns. It must leave the destination alone: `check` ends here.
    fn plan(options: Self::Options, plan: &SinkPlan) -> Result<Self>;

    /// Takes a row, and keeps it from sight if the destination allows. An [`Error::reject`] rejects this row
    /// alone. Any other error fails the job, but see [`RETRIES_ROWS`](Self::RETRIES_ROWS).
    fn row(&mut self, row: &Row) -> Result<()>;

    /// The rows that the destination has refused since the last call: each one's [`Row::position`], with an
    /// [`Error::reject`]. They may come in any order, and each at most once.
    ///
    /// It is called now and then between rows, and after `prepare`, which is the last chance for a commit's rows.
    fn take_rejected(&mut self) -> Vec<(u64, Error)> {
        Vec::new()
    }

    /// Does all that can fail before the rows show. After a transient error it is called again.
    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }

    /// Runs once, between the job's last `prepare` and its `commit`. An error fails the job, and that commit is not
    /// made. It can reject no rows.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    /// Returns once the rows are in the destination for good. After a transient error it is called again.
    fn commit(&mut self) -> Result<()>;

    /// How many rows the destination shows. Only the test kit and `plugin check` ask, to see what a crash leaves.
    fn count(&mut self) -> Result<Option<u64>> {
        Ok(None)
    }
}

/// What a sink learns of its job.
pub struct SinkPlan(pub(crate) Connect);

impl SinkPlan {
    /// The column of this name.
    pub fn column(&self, name: &str) -> Result<Column> {
        match self.0.schema.find(name)? {
            (ColumnSource::Column(read), _) => Ok(Column { read }),
            _ => Err(Error::fail(format!("`{name}` is no fixed column; list it in `columns`")).about(name)),
        }
    }

    /// The columns that are known before the run.
    pub fn fields(&self) -> &[Field] {
        &self.0.schema.fields
    }

    /// For writing whole rows.
    pub fn as_object(&self) -> AsObject {
        AsObject(RowWriter::new(&self.0.schema))
    }

    /// The job's folder and limits.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }
}

/// Writes a row as a JSON object, as a `jsonl` output does.
pub struct AsObject(RowWriter);

impl AsObject {
    /// Appends it.
    pub fn write(&self, row: &Row, out: &mut String) {
        self.0.write(out, row.columns, row.index);
    }
}
