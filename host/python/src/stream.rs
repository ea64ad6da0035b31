//! Arrow streams in and out, by the PyCapsule protocol.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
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

use crate::{Spec, raise, receive};

pub fn spawn(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().stack_size(16 << 20).spawn(work).map(drop)
}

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
    fn push(&mut self, batch: &Batch, full: &mut VecDeque<RecordBatch>) -> jsonmill::Result<()>;
    fn flush(&mut self) -> jsonmill::Result<Option<RecordBatch>>;
}

impl Encode for Exporter {
    fn schema(&self) -> SchemaRef {
        Exporter::schema(self)
    }

    fn push(&mut self, batch: &Batch, full: &mut VecDeque<RecordBatch>) -> jsonmill::Result<()> {
        (0..batch.rows()).try_for_each(|row| {
            Exporter::push(self, batch.columns.iter().map(|column| column.get(row)))
                .map(|batch| full.extend(batch))
        })
    }

    fn flush(&mut self) -> jsonmill::Result<Option<RecordBatch>> {
        Exporter::flush(self)
    }
}

pub fn exporter(schema: &Schema, marks_json: bool) -> jsonmill::Result<Box<dyn Encode>> {
    if schema.open {
        return Err(Error::job(
            "the data decides this port's columns, and a stream needs them first; list them in `columns`",
        ));
    }
    Ok(Box::new(Exporter::new(
        schema.fields.iter().map(|field| (field.name(), Storage::of(field))),
        marks_json,
    )))
}

/// A planned job with one tap.
pub struct Tapped {
    pub plan: Plan,
    pub schema: Schema,
    control: Arc<Control>,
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
        let ((sender, batches), control) = (sync_channel(8), wiring.control.clone());
        let rows = sender.clone();
        let plan = job.plan(Wiring {
            taps: vec![Tap { at, columns, receive: Box::new(move |batch| rows.send(Ok(batch)).is_ok()) }],
            ..wiring
        })?;
        let schema = plan.tap_schemas().next().cloned().unwrap_or_default();
        Ok(Tapped { plan, schema, control, sender, batches })
    }

    pub fn into_stream(self, encoder: Box<dyn Encode>, options: RunOptions) -> Stream {
        Stream {
            schema: encoder.schema(),
            waiting: Arc::new(Mutex::new(Some((self, encoder, options)))),
            report: Arc::default(),
        }
    }
}

type Waiting = Arc<Mutex<Option<(Tapped, Box<dyn Encode>, RunOptions)>>>;

/// The rows of a port. The job runs as they are read, and they can be read once.
#[pyclass(frozen, module = "jsonmill._native")]
pub struct Stream {
    schema: SchemaRef,
    waiting: Waiting,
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
        drop(requested_schema);
        let schema = self.schema.clone();
        let waiting = self.waiting.clone();
        let report = self.report.clone();
        let reader = Reader { schema, waiting, report, running: None, full: VecDeque::new() };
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
    waiting: Waiting,
    report: Arc<OnceLock<String>>,
    running: Option<Running>,
    full: VecDeque<RecordBatch>,
}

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
        let waiting = self.waiting.lock().ok().and_then(|mut waiting| waiting.take());
        let (tapped, encoder, options) =
            waiting.ok_or_else(|| Error::run("this stream has been read already"))?;
        let (Tapped { plan, control, sender, batches, .. }, kept) = (tapped, self.report.clone());
        let run = move || {
            let report = jsonmill::run(plan, &options);
            let _ = kept.set(report.to_json());
            report.error.into_iter().for_each(|error| _ = sender.send(Err(error)));
        };
        spawn(run).map_err(Error::run)?;
        Ok(Running { batches: Mutex::new(batches), encoder, control })
    }

    /// The consumer may hold the GIL, which the job's input may need, so it is released either way.
    fn read(&mut self, py: Python<'_>) -> jsonmill::Result<Option<RecordBatch>> {
        let running = self.running.take().map_or_else(|| self.start(), Ok)?;
        let Running { batches, encoder, control } = self.running.insert(running);
        while self.full.is_empty() {
            match receive(py, batches) {
                Ok(Ok(batch)) => py.detach(|| encoder.push(&batch?, &mut self.full))?,
                Ok(Err(RecvTimeoutError::Timeout)) => self.full.extend(encoder.flush()?),
                Ok(Err(RecvTimeoutError::Disconnected)) => return encoder.flush(),
                Err(_) => {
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
        let read = Python::try_attach(|py| self.read(py)).unwrap_or_else(|| Err(Error::cancelled()));
        read.map_err(|error| ArrowError::ExternalError(error.message.replace('\0', " ").into())).transpose()
    }
}

impl RecordBatchReader for Reader {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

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
