//! Parquet files, and Arrow files and streams.

use std::collections::HashMap;
use std::io::BufReader;
use std::sync::{Arc, Mutex};

use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_ipc::reader::FileReader;
use jsonmill_abi::Origin;
use jsonmill_sdk::batch::{Schema, same_name};
use jsonmill_sdk::{Field, Type};

use super::arrow::stream::WholeStream;
use super::joined_files;
use crate::arrow::Importer;
use crate::input::columns::{Names, apply_types};
use crate::input::format::{Files, Format, Planned, Wanted};
use crate::input::supply::{Cut, Reader, Records, RowSupply, Share};
use crate::input::{Context, Decoded, Refusal};
use crate::parallel::lock;
use crate::store::RangeReader;
use crate::{Control, Error, Result};

pub const PARQUET: Format = Format {
    name: "parquet",
    extensions: &["parquet"],
    family: "columnar",
    options: &["columns", "types", "repair"],
    plan,
};
pub const ARROW: Format = Format { name: "arrow", extensions: &["arrow", "arrows", "feather"], ..PARQUET };

/// Few enough that a batch of large documents stays small.
const ROWS: usize = 512;

/// The libraries panic at some damage.
const DAMAGED: &str = "the file is damaged";

type Batches = Box<dyn RecordBatchReader + Send>;

fn plan(wanted: &Wanted) -> Result<Planned> {
    let Wanted { files, options, place, settings, control } = *wanted;
    files.require_all()?;
    let mut names = Names::default();
    let mut all = Vec::<Seen>::new();
    let mut pipes = HashMap::new();
    let listed = options.columns.clone();
    for (number, entry) in files.entries.iter().enumerate() {
        let (batches, void) = open(files, number, listed.as_deref(), control)?;
        let refuse = |problem| Error::reading(files.name(number), problem);
        let fields = crate::arrow::fields_of(&batches.schema());
        let own: Vec<_> = fields.iter().map(|field| field.name().to_owned()).collect();
        for (column, field) in names.place(&own).map_err(refuse)?.into_iter().zip(fields) {
            let is_typed = options.types.iter().flatten().any(|(name, _)| same_name(name, field.name()));
            let seen = Seen {
                is_void: field.declared_type().is_none() || void.iter().any(|name| name == field.name()),
                field,
            };
            match all.get_mut(column) {
                None => all.push(seen),
                Some(_) if is_typed => {}
                Some(known) => known.widen(seen).map_err(refuse)?,
            }
        }
        if entry.is_stream() {
            pipes.insert(number, batches);
        }
    }
    let mut schema = Schema {
        open: all.is_empty() && listed.is_none(),
        fields: all.into_iter().map(|seen| seen.field).collect(),
    };
    if let Some(listed) = &listed {
        let found = listed.iter().map(|name| schema.find(name).map(|(_, field)| field));
        schema.fields = found.collect::<Result<_, _>>().map_err(|error| place.at("columns").refuse(error))?;
        Names::default()
            .place(&Vec::from_iter(schema.fields.iter().map(|field| field.name().to_owned())))
            .map_err(|problem| place.at("columns").error(problem))?;
    }
    let conversions = apply_types(&mut schema, options, place, settings)?;
    let importer = Arc::new(Importer {
        fields: schema.fields.clone(),
        conversions,
        repairs: files.repairs.clone(),
        is_by_position: false,
    });
    Ok(Planned::new(
        schema,
        ColumnarFiles { files: files.clone(), listed, importer, pipes: Mutex::new(pipes) },
    ))
}

/// A column, in the files so far.
struct Seen {
    field: Field,
    /// It has held only nulls, so its type says nothing.
    is_void: bool,
}

impl Seen {
    fn widen(&mut self, other: Seen) -> Result<(), String> {
        let name = self.field.name();
        let known = self.field.column_type();
        let own = other.field.column_type();
        let is_numeric = |of| matches!(of, Type::Integer | Type::Number | Type::BigNumber);
        if self.is_void && other.field.declared_type().is_some() {
            *self = Seen { field: other.field.renamed(name), ..other };
        } else if known != own && !other.is_void && is_numeric(known) && is_numeric(own) {
            self.field = Field::new(name, Some(Type::BigNumber));
        } else if known != own && !other.is_void {
            let own = own.name();
            let known = known.name();
            return Err(format!(
                "the column `{name}` is {own} here, but {known} in an earlier file; give it one type under `types`"
            ));
        }
        Ok(())
    }
}

fn only(batches: Batches, is_wanted: &dyn Fn(&str) -> bool) -> Result<Batches, arrow_schema::ArrowError> {
    let schema = batches.schema();
    let kept = Vec::from_iter((0..schema.fields().len()).filter(|&at| is_wanted(schema.field(at).name())));
    let schema = Arc::new(schema.project(&kept)?);
    Ok(Box::new(RecordBatchIterator::new(batches.map(move |batch| batch?.project(&kept)), schema)))
}

/// These formats are read from their end, so a pipe or a compressed file is spooled first. It also gives the
/// columns that are known to hold only nulls.
fn open(
    files: &Files,
    file: usize,
    listed: Option<&[String]>,
    control: &Arc<Control>,
) -> Result<(Batches, Vec<String>)> {
    let is_wanted =
        &|name: &str| listed.is_none_or(|listed| listed.iter().any(|wanted| same_name(wanted, name)));
    let mut window = files.open(file, control)?;
    window.fill(8)?;
    if window.bytes().is_empty() {
        let format = files.format(file).name;
        let problem = format!(
            "it has no bytes, so it was cut or never written; even without rows, the format `{format}` has a schema"
        );
        return Err(Error::reading(&window.name, problem));
    }
    let is_arrow_file = window.bytes().starts_with(b"ARROW1");
    let reader = RangeReader { ranges: window.keep()?.file, offset: 0 };
    if window.is_spooling() {
        window.skip_until(u64::MAX, |_| None)?;
    }
    let open = || -> Result<(Batches, _), Box<dyn std::error::Error>> {
        let batches: Batches = if files.format(file).name == PARQUET.name {
            let (batches, void) = super::parquet::read::open(reader, ROWS, is_wanted)?;
            return Ok((Box::new(batches), void));
        } else if is_arrow_file {
            joined_files::check_arrow(&*reader.ranges)?;
            Box::new(FileReader::try_new(BufReader::new(reader), None)?)
        } else {
            Box::new(WholeStream::open(reader)?)
        };
        Ok((only(batches, is_wanted)?, Vec::new()))
    };
    Error::catch_expected(DAMAGED, || open().map_err(Error::run))
        .map_err(|error| Error::reading(&window.name, error))
}

struct ColumnarFiles {
    files: Files,
    listed: Option<Vec<String>>,
    importer: Arc<Importer>,
    /// By file: what planning has begun to read and can't open again.
    pipes: Mutex<HashMap<usize, Batches>>,
}

impl RowSupply for ColumnarFiles {
    fn open(&self, part: usize, context: &Context) -> Result<Option<Box<dyn Reader>>> {
        part.checked_sub(1).map_or(Ok(()), |before| self.files.entries[before].check_whole())?;
        if part == self.files.entries.len() {
            return Ok(None);
        }
        let opened = lock(&self.pipes).remove(&part);
        let reopen =
            || open(&self.files, part, self.listed.as_deref(), &context.control).map(|(batches, _)| batches);
        let batches = opened.map_or_else(reopen, Ok)?;
        Ok(Some(Box::new(ArrowBatches::new(self.files.name(part), batches, self.importer.clone()))))
    }
}

pub struct ArrowBatches {
    name: String,
    batches: Batches,
    rest: Option<RecordBatch>,
    importer: Arc<Importer>,
}

impl ArrowBatches {
    pub fn new(name: &str, batches: Batches, importer: Arc<Importer>) -> Self {
        ArrowBatches { name: name.to_owned(), batches, rest: None, importer }
    }
}

impl Reader for ArrowBatches {
    fn next(&mut self, context: &Context) -> Result<Option<Box<dyn Share>>> {
        if self.rest.is_none() {
            let read = Error::catch_expected(DAMAGED, || self.batches.next().transpose().map_err(Error::run));
            self.rest = read.map_err(|error| Error::reading(&self.name, error))?;
        }
        let Some(batch) = self.rest.take() else { return Ok(None) };
        let rows = batch.num_rows().min(context.batch_rows).min(ROWS);
        self.rest = (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows));
        Ok(Some(Box::new(Cut(Box::new(ArrowRows {
            batch: batch.slice(0, rows),
            importer: self.importer.clone(),
        })))))
    }
}

struct ArrowRows {
    batch: RecordBatch,
    importer: Arc<Importer>,
}

impl Records for ArrowRows {
    fn count(&self) -> usize {
        self.batch.num_rows()
    }

    fn decode(self: Box<Self>, first: Origin) -> Decoded {
        let mut origins = Vec::with_capacity(self.count());
        let mut refusals = Vec::new();
        let columns = self.importer.import(&self.batch, |index, verdict| {
            let origin = Origin { record: first.record + index as u64, ..first };
            match verdict {
                Ok(()) => origins.push(origin),
                Err((error, row)) => refusals.push(Refusal { origin, error, row }),
            }
        });
        Decoded::new(origins, columns, refusals)
    }
}
