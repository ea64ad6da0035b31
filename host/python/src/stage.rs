//! One stage of a job on one partition, for `jsonmill.spark`.
//!
//! Between stages a row is three byte strings: its group's key, its place in the table's order, and
//! its values. A place is its source row's place with a counter appended, so places sort as the
//! rows would have flowed on one machine.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use arrow_array::builder::{ArrayBuilder, BinaryBuilder};
use arrow_array::cast::AsArray;
use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{DataType, Field, SchemaRef};
use jsonmill::cluster::{Packer, unpack};
use jsonmill::{Error, Feed, Job, Resume, TapAt, Wiring};
use jsonmill_runtime::batch::{Batch, Schema};
use pyo3::prelude::*;

use crate::bridge::raise;
use crate::spec::Spec;
use crate::stream::{Encode, Stream, Tapped, exporter, import};

/// A place starts as its partition's number, and each stage appends a counter of this size.
const COUNTER_BYTES: usize = size_of::<u64>();

/// The packed rows in one Arrow batch.
const BATCH_BYTES: usize = 2 << 20;

/// The places of the rows that a stage has read, end to end. A row's line is its number here.
type Places = Arc<Mutex<Vec<u8>>>;

/// Keeps the job from writing its rejects file, which all partitions would share. Says whether it names one.
fn take_rejects_file(job: &mut Job) -> jsonmill::Result<bool> {
    let Some(rejects) = job.rejects_mut() else { return Ok(false) };
    if rejects.max.is_some_and(|max| max > 0) {
        return Err(Error::job(
            "`max` under [rejects] can't run on partitions: none knows the total; count the `rejected` ports instead",
        ));
    }
    Ok(rejects.path.take().is_some())
}

/// What the driver learns of a job. Python gets it as a dict.
#[derive(IntoPyObject)]
pub struct StagePlan {
    /// It is never read, and only has the result's schema.
    result: Stream,
    /// Each grouping step, with the columns that it groups by.
    groupings: Vec<(String, Vec<String>)>,
    /// To ship: each file as the job spells it, and where it is.
    files: Vec<(String, PathBuf)>,
    libraries: Vec<PathBuf>,
    has_rejects_file: bool,
    reads_json: bool,
}

/// `empty` is a table with the schema of the rows.
#[pyfunction]
pub fn plan_stages(
    spec: Spec,
    empty: &Bound<'_, PyAny>,
    port: Option<String>,
    columns: Option<Vec<String>>,
) -> PyResult<StagePlan> {
    let wiring = Wiring { feeds: vec![Feed::Arrow(import(empty)?)], ..Wiring::default() };
    let plan = || {
        let mut job = spec.load(Vec::new())?;
        let has_rejects_file = take_rejects_file(&mut job)?;
        let tapped = Tapped::plan(&job, wiring, TapAt::Port(port), columns)?;
        let reads_json = tapped.plan.reads_json();
        let stages = tapped.plan.stages()?;
        let encoder = exporter(&tapped.schema, false)?;
        Ok(StagePlan {
            result: tapped.into_stream(encoder, spec.run_options()),
            groupings: stages.groupings,
            files: stages.files,
            libraries: stages.libraries,
            has_rejects_file,
            reads_json,
        })
    };
    plan().map_err(raise)
}

/// `_Stage` in `spark.py`.
#[derive(FromPyObject)]
pub struct Stage {
    number: usize,
    groupings: Vec<(String, Vec<String>)>,
    port: Option<String>,
    columns: Option<Vec<String>>,
}

/// `table` has the rows of the first stage, and only the schema for later ones, which read `packed`.
#[pyfunction]
pub fn run_stage(
    spec: Spec,
    stage: Stage,
    partition: u64,
    table: &Bound<'_, PyAny>,
    packed: Option<&Bound<'_, PyAny>>,
) -> PyResult<Stream> {
    let places = Places::default();
    let place_bytes = COUNTER_BYTES * (stage.number + 1);
    let mut wiring = Wiring { feeds: vec![Feed::Arrow(import(table)?)], ..Wiring::default() };
    // A later stage begins at the grouping step before which the last one has ended.
    let first_step = stage.number.checked_sub(1).and_then(|before| stage.groupings.get(before));
    if let Some((step, _)) = first_step
        && let Some(packed) = packed
    {
        wiring.resume = Some(resume(step, import(packed)?, places.clone(), place_bytes));
    }
    let plan = || {
        let mut job = spec.load(Vec::new())?;
        take_rejects_file(&mut job)?;
        let Some((next_step, group_by)) = stage.groupings.get(stage.number) else {
            // The last stage gives the result.
            let tapped = Tapped::plan(&job, wiring, TapAt::Port(stage.port.clone()), stage.columns.clone())?;
            let encoder = exporter(&tapped.schema, false)?;
            return Ok(tapped.into_stream(encoder, spec.run_options()));
        };
        let tapped = Tapped::plan(&job, wiring, TapAt::Before(next_step.clone()), None)?;
        if stage.number == 0 {
            // The table's rows have no line, so all of them get this one place.
            *places.lock().map_err(Error::run)? = partition.to_be_bytes().into();
        }
        let packing = Packing {
            packer: Packer::new(&tapped.schema, group_by)?,
            source_places: places,
            place_bytes,
            count: 0,
            keys: BinaryBuilder::new(),
            places: BinaryBuilder::new(),
            rows: BinaryBuilder::new(),
        };
        Ok(tapped.into_stream(Box::new(packing), spec.run_options()))
    };
    table.py().detach(plan).map_err(raise)
}

fn packed_column<'b>(
    batch: &'b RecordBatch,
    name: &str,
) -> jsonmill::Result<impl Iterator<Item = &'b [u8]> + use<'b>> {
    match batch.column_by_name(name).and_then(|column| column.as_binary_opt::<i32>()) {
        Some(column) => Ok(column.iter().flatten()),
        None => Err(Error::run("a stage got rows that no stage packed")),
    }
}

/// Gives packed rows to `step`, and notes their places.
fn resume(
    step: &str,
    batches: Box<dyn RecordBatchReader + Send>,
    places: Places,
    place_bytes: usize,
) -> Resume {
    let read = move |schema: &Schema| {
        let types: Vec<_> = schema.types().collect();
        let unpacked = batches.map(move |batch| {
            let batch = batch.map_err(Error::run)?;
            let mut places = places.lock().map_err(Error::run)?;
            let first_line = (places.len() / place_bytes) as u64;
            for place in packed_column(&batch, "place")? {
                places.extend_from_slice(place);
            }
            let rows = packed_column(&batch, "row")?;
            Ok(unpack(&types, (first_line..).zip(rows)))
        });
        Box::new(unpacked) as _
    };
    (step.to_owned(), Box::new(read))
}

/// Packs the rows that leave a stage for the next.
struct Packing {
    packer: Packer,
    source_places: Places,
    /// Of each of those.
    place_bytes: usize,
    /// The rows so far.
    count: u64,
    keys: BinaryBuilder,
    places: BinaryBuilder,
    rows: BinaryBuilder,
}

impl Encode for Packing {
    fn schema(&self) -> SchemaRef {
        let fields = ["key", "place", "row"].map(|name| Field::new(name, DataType::Binary, true));
        Arc::new(arrow_schema::Schema::new(fields.to_vec()))
    }

    fn push(&mut self, batch: &Batch, full: &mut VecDeque<RecordBatch>) -> jsonmill::Result<()> {
        let source_places = self.source_places.lock().map_err(Error::run)?;
        self.packer.pack(batch, |origin, key, values| {
            let source = source_places.chunks(self.place_bytes).nth(origin.line as usize).unwrap_or_default();
            self.count += 1;
            self.keys.append_value(key);
            self.places.append_value([source, &self.count.to_be_bytes()].concat());
            self.rows.append_value(values);
        });
        drop(source_places);
        if self.rows.values_slice().len() > BATCH_BYTES {
            full.extend(self.flush()?);
        }
        Ok(())
    }

    fn flush(&mut self) -> jsonmill::Result<Option<RecordBatch>> {
        if self.rows.is_empty() {
            return Ok(None);
        }
        let columns = [&mut self.keys, &mut self.places, &mut self.rows].map(ArrayBuilder::finish);
        RecordBatch::try_new(self.schema(), columns.to_vec()).map(Some).map_err(Error::run)
    }
}
