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

use crate::stream::{Encode, Stream, Tapped, exporter, import};
use crate::{Spec, raise};

/// The places of the rows that a stage has read, end to end. A row's line is its number here.
type Places = Arc<Mutex<Vec<u8>>>;

/// Also says whether the job names a rejects file, which no partition writes.
fn load(spec: &Spec) -> jsonmill::Result<(Job, bool)> {
    let mut job = spec.load(Vec::new())?;
    let Some(rejects) = job.rejects_mut() else { return Ok((job, false)) };
    if rejects.max.is_some_and(|max| max > 0) {
        return Err(Error::job(
            "`max` under [rejects] can't run on partitions: none knows the total; count the `rejected` ports instead",
        ));
    }
    let has_file = rejects.path.take().is_some();
    Ok((job, has_file))
}

type Planned = (Stream, Vec<(String, Vec<String>)>, Vec<(String, PathBuf)>, Vec<PathBuf>, bool, bool);

/// Gives an unread stream with the result's schema, the groupings, the files and libraries to ship,
/// whether a rejects file goes unwritten, and whether the rows are JSON.
#[pyfunction]
pub fn plan_stages(
    spec: Spec,
    empty: &Bound<'_, PyAny>,
    port: Option<String>,
    columns: Option<Vec<String>>,
) -> PyResult<Planned> {
    let wiring = Wiring { feeds: vec![Feed::Arrow(import(empty)?)], ..Wiring::default() };
    let plan = || {
        let (job, has_rejects_file) = load(&spec)?;
        let tapped = Tapped::plan(&job, wiring, TapAt::Port(port), columns)?;
        let reads_json = tapped.plan.reads_json();
        let stages = tapped.plan.stages()?;
        let encoder = exporter(&tapped.schema, false)?;
        Ok((
            tapped.into_stream(encoder, spec.run_options()),
            stages.groupings,
            stages.files,
            stages.libraries,
            has_rejects_file,
            reads_json,
        ))
    };
    plan().map_err(raise)
}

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
    let place_bytes = 8 * (stage.number + 1);
    let resumed = stage
        .number
        .checked_sub(1)
        .and_then(|before| stage.groupings.get(before))
        .zip(packed.map(import).transpose()?);
    let resume = resumed.map(|(step, rows)| resume(&step.0, rows, places.clone(), place_bytes));
    let wiring = Wiring { feeds: vec![Feed::Arrow(import(table)?)], resume, ..Wiring::default() };
    let plan = || {
        let job = load(&spec)?.0;
        let Some((step, group_by)) = stage.groupings.get(stage.number) else {
            let tapped = Tapped::plan(&job, wiring, TapAt::Port(stage.port.clone()), stage.columns.clone())?;
            return exporter(&tapped.schema, false)
                .map(|encoder| tapped.into_stream(encoder, spec.run_options()));
        };
        let tapped = Tapped::plan(&job, wiring, TapAt::Before(step.clone()), None)?;
        if stage.number == 0 {
            *places.lock().map_err(Error::run)? = partition.to_be_bytes().into();
        }
        let packer = Packer::new(&tapped.schema, group_by)?;
        let columns = Default::default();
        Ok(tapped.into_stream(
            Box::new(Packing { packer, places, place_bytes, count: 0, columns }),
            spec.run_options(),
        ))
    };
    table.py().detach(plan).map_err(raise)
}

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
            let column = |name| batch.column_by_name(name).and_then(|column| column.as_binary_opt::<i32>());
            let (own, values) = column("place")
                .zip(column("row"))
                .ok_or_else(|| Error::run("a stage got rows that no stage packed"))?;
            let first = (places.len() / place_bytes) as u64;
            own.iter().flatten().for_each(|place| places.extend_from_slice(place));
            Ok(unpack(&types, (first..).zip(values.iter().flatten())))
        });
        Box::new(unpacked) as _
    };
    (step.to_owned(), Box::new(read))
}

struct Packing {
    packer: Packer,
    places: Places,
    place_bytes: usize,
    count: u64,
    columns: [BinaryBuilder; 3],
}

impl Encode for Packing {
    fn schema(&self) -> SchemaRef {
        Arc::new(arrow_schema::Schema::new(
            ["key", "place", "row"].map(|name| Field::new(name, DataType::Binary, true)).to_vec(),
        ))
    }

    fn push(&mut self, batch: &Batch, full: &mut VecDeque<RecordBatch>) -> jsonmill::Result<()> {
        let places = self.places.lock().map_err(Error::run)?;
        self.packer.pack(batch, |origin, key, values| {
            let source = places.chunks(self.place_bytes).nth(origin.line as usize).unwrap_or_default();
            self.count += 1;
            let place = [source, &self.count.to_be_bytes()].concat();
            self.columns
                .iter_mut()
                .zip([key, &place, values])
                .for_each(|(column, bytes)| column.append_value(bytes));
        });
        drop(places);
        full.extend(if self.columns[2].values_slice().len() > 2 << 20 { self.flush()? } else { None });
        Ok(())
    }

    fn flush(&mut self) -> jsonmill::Result<Option<RecordBatch>> {
        let batch =
            RecordBatch::try_new(self.schema(), self.columns.iter_mut().map(ArrayBuilder::finish).collect());
        Ok(Some(batch.map_err(Error::run)?).filter(|batch| batch.num_rows() > 0))
    }
}
