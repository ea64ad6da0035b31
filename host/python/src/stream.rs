//! Arrow streams in and out, by the PyCapsule protocol.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, OnceLock};

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::ffi::FFI_ArrowSchema;
use arrow_schema::{ArrowError, SchemaRef};
use jsonmill::arrow::{Exporter, Storage};
use jsonmill::{Control, Error, Feed, Job, Plan, RunOptions, Tap, TapAt, Wiring};
use jsonmill_runtime::batch::{Batch, Schema};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::bridge::{Waited, raise, spawn, wait};
use crate::spec::Spec;

/// How many batches a job may run ahead of its reader.
const WAITING_BATCHES: usize = 8;

/// Takes over the Arrow stream of a Python object.
#[allow(unsafe_code)]
pub fn import(data: &Bound<'_, PyAny>) -> PyResult<Box<dyn RecordBatchReader + Send>> {
    if !data.hasattr("__arrow_c_stream__")? {
        return Err(PyTypeError::new_err(format!(
            "expected an Arrow stream, such as a pyarrow Table, but got {}",
            data.get_type().name()?
        )));
    }
    let capsule = data.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: a capsule of this name holds an ArrowArrayStream, and the protocol lets its consumer move that out.
    let stream = unsafe { FFI_ArrowArrayStream::from_raw(stream.as_ptr().cast()) };
    let reader = data.py().detach(|| RecordBatchStreamReader::try_new(stream));
    Ok(Box::new(reader.map_err(|error| raise(Error::run(error)))?))
}

/// Turns a tap's batches into Arrow's.
pub trait Encode: Send {
    fn schema(&self) -> SchemaRef;

    /// Takes the rows, and appends to `full` each Arrow batch that they complete.
    fn push(&mut self, batch: &Batch, full: &mut VecDeque<RecordBatch>) -> jsonmill::Result<()>;

    /// The rows that no batch has taken yet, if there are any.
    fn flush(&mut self) -> jsonmill::Result<Option<RecordBatch>>;
}

impl Encode for Exporter {
    fn schema(&self) -> SchemaRef {
        Exporter::schema(self)
    }

    fn push(&mut self, batch: &Batch, full: &mut VecDeque<RecordBatch>) -> jsonmill::Result<()> {
        for row in 0..batch.rows() {
            let values = batch.columns.iter().map(|column| column.get(row));
            full.extend(Exporter::push(self, values)?);
        }
        Ok(())
    }

    fn flush(&mut self) -> jsonmill::Result<Option<RecordBatch>> {
        Exporter::flush(self)
    }
}

/// With `marks_json`, JSON columns have the extension type `arrow.json`, which Spark doesn't take.
pub fn exporter(schema: &Schema, marks_json: bool) -> jsonmill::Result<Box<dyn Encode>> {
    if schema.open {
        return Err(Error::job(
            "the data decides this port's columns, and a stream needs them first; list them in `columns`",
        ));
    }
    let columns = schema.fields.iter().map(|field| (field.name(), Storage::of(field)));
    Ok(Box::new(Exporter::new(columns, marks_json)))
}

/// A planned job with one tap.
pub struct Tapped {
    pub plan: Plan,
    pub schema: Schema,
    control: Arc<Control>,
    /// For the run's error, which follows the tap's batches.
    sender: SyncSender<jsonmill::Result<Batch>>,
    batches: Receiver<jsonmill::Result<Batch>>,
}

impl Tapped {
    pub fn plan(
        job: &Job,
        wiring: Wiring,
        at: TapAt,
        columns: Option<Vec<String>>,
    ) -> jsonmill::Result<Tapped> {
        let control = wiring.control.clone();
        let (sender, batches) = sync_channel(WAITING_BATCHES);
        let batch_sender = sender.clone();
        let receive = Box::new(move |batch| batch_sender.send(Ok(batch)).is_ok());
        let plan = job.plan(Wiring { taps: vec![Tap { at, columns, receive }], ..wiring })?;
        let schema = plan.tap_schemas().next().cloned().unwrap_or_default();
        Ok(Tapped { plan, schema, control, sender, batches })
    }

    pub fn into_stream(self, encoder: Box<dyn Encode>, options: RunOptions) -> Stream {
        let schema = encoder.schema();
        let unstarted = UnstartedRun { tapped: self, encoder, options };
        Stream { schema, unstarted: Arc::new(Mutex::new(Some(unstarted))), report: Arc::default() }
    }
}

/// The first reader of a stream takes it.
struct UnstartedRun {
    tapped: Tapped,
    encoder: Box<dyn Encode>,
    options: RunOptions,
}

/// The rows of a port. The job runs as they are read, and they can be read once.
#[pyclass(frozen, module = "jsonmill._native")]
pub struct Stream {
    schema: SchemaRef,
    unstarted: Arc<Mutex<Option<UnstartedRun>>>,
    report: Arc<OnceLock<String>>,
}

#[pymethods]
impl Stream {
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Py<PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The protocol lets a producer give its own schema instead.
        drop(requested_schema);
        let reader = Reader {
            schema: self.schema.clone(),
            unstarted: self.unstarted.clone(),
            report: self.report.clone(),
            running: None,
            full: VecDeque::new(),
        };
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), c"arrow_array_stream")
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let schema = FFI_ArrowSchema::try_from(&*self.schema).map_err(|error| raise(Error::run(error)))?;
        PyCapsule::new_with_value(py, schema, c"arrow_schema")
    }

    fn report_json(&self) -> Option<&str> {
        self.report.get().map(String::as_str)
    }
}

/// Some consumers open a stream only for its schema, so the job starts with the first read.
struct Reader {
    schema: SchemaRef,
    unstarted: Arc<Mutex<Option<UnstartedRun>>>,
    report: Arc<OnceLock<String>>,
    running: Option<Running>,
    full: VecDeque<RecordBatch>,
}

/// Dropping it stops the job, since nobody would read the rest.
struct Running {
    batches: Mutex<Receiver<jsonmill::Result<Batch>>>,
    encoder: Box<dyn Encode>,
    control: Arc<Control>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.control.cancel();
    }
}

impl Reader {
    fn start(&mut self) -> jsonmill::Result<Running> {
        let unstarted = self.unstarted.lock().map_err(Error::run)?.take();
        let Some(UnstartedRun { tapped, encoder, options }) = unstarted else {
            return Err(Error::run("this stream has been read already"));
        };
        let Tapped { plan, control, sender, batches, .. } = tapped;
        let report_json = self.report.clone();
        let run = move || {
            let report = jsonmill::run(plan, &options);
            report_json.get_or_init(|| report.to_json());
            if let Some(error) = report.error {
                // The reader may have gone.
                let _ = sender.send(Err(error));
            }
        };
        spawn(run).map_err(Error::run)?;
        Ok(Running { batches: Mutex::new(batches), encoder, control })
    }

    /// The consumer may hold the GIL, which the job's input may need, so it is released either way.
    fn read(&mut self, py: Python<'_>) -> jsonmill::Result<Option<RecordBatch>> {
        let running = match self.running.take() {
            Some(running) => running,
            None => self.start()?,
        };
        let Running { batches, encoder, control } = self.running.insert(running);
        while self.full.is_empty() {
            match wait(py, batches) {
                Waited::Received(batch) => py.detach(|| encoder.push(&batch?, &mut self.full))?,
                // The rows of a slow input must not wait for a batch to fill.
                Waited::Nothing => self.full.extend(encoder.flush()?),
                Waited::Ended => return encoder.flush(),
                Waited::Interrupted(_) => {
                    control.cancel();
                    // A stream can only return an error code, so Ctrl-C is raised again for later.
                    let _ = py.import("_thread").and_then(|thread| thread.call_method0("interrupt_main"));
                    return Err(Error::cancelled());
                }
            }
        }
        Ok(self.full.pop_front())
    }
}

impl Iterator for Reader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        // An interpreter that is shutting down takes no more threads.
        let read = Python::try_attach(|py| self.read(py)).unwrap_or_else(|| Err(Error::cancelled()));
        // The message becomes a C string.
        read.map_err(|error| ArrowError::ExternalError(error.message.replace('\0', " ").into())).transpose()
    }
}

impl RecordBatchReader for Reader {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

/// For `Job.transform`.
#[pyfunction]
pub fn transform(
    spec: Spec,
    data: &Bound<'_, PyAny>,
    port: Option<String>,
    columns: Option<Vec<String>>,
) -> PyResult<Stream> {
    let wiring = Wiring { feeds: vec![Feed::Arrow(import(data)?)], ..Wiring::default() };
    let plan = || {
        let tapped = Tapped::plan(&spec.load(Vec::new())?, wiring, TapAt::Port(port), columns)?;
        let encoder = exporter(&tapped.schema, true)?;
        Ok(tapped.into_stream(encoder, spec.run_options()))
    };
    data.py().detach(plan).map_err(raise)
}
