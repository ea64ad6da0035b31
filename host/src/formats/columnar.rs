//! Reads Parquet and Arrow. Both give Arrow record batches, so they share their keys and can be mixed in an input.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use jsonmill_runtime::batch::{Schema, same_name};
use jsonmill_sdk::{Field, Type};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::arrow::read as arrow;
use super::parquet::read as parquet;
use crate::arrow::Importer;
use crate::input::arrow_batches::{ARROW_BATCH_ROWS, ArrowBatches, DAMAGED, RecordBatches};
use crate::input::supply::{Reader, RowSupply};
use crate::input::{
    ColumnNames, ColumnTypes, Context, InputFiles, InputFormat, InputRequest, PlannedInput, RecordKind,
    apply_types,
};
use crate::job::Location;
use crate::parallel::lock;
use crate::store::RangeReader;
use crate::{Control, Error, Result};

#[derive(Deserialize, JsonSchema)]
pub struct ReadOptions {
    /// The columns to read. Default: all.
    columns: Option<Vec<String>>,
    /// Types by column name. Default: the file's own.
    types: Option<ColumnTypes>,
    /// Make NaN and infinities null, and mend half surrogate pairs and raw control characters.
    #[serde(default)]
    repair: bool,
}

pub struct ColumnarInput;

impl InputFormat for ColumnarInput {
    fn record_kind(&self) -> RecordKind {
        RecordKind::Row
    }

    fn family(&self) -> &str {
        "columnar"
    }

    fn plan(&self, options: Json, request: &InputRequest) -> Result<PlannedInput> {
        let InputRequest { files, place, settings, control, .. } = *request;
        let options: ReadOptions = place.read(options)?;
        let types = options.types.unwrap_or_default();
        files.require_all()?;
        if files.entries.is_empty() {
            return PlannedInput::without_files(&types, place, settings);
        }
        let opener = FileOpener {
            files: files.clone(),
            formats: request.file_formats.to_vec(),
            listed: options.columns,
        };
        let mut columns = JoinedColumns::default();
        let mut pipes = HashMap::new();
        for (file, entry) in files.entries.iter().enumerate() {
            let opened = opener.open(file, control)?;
            columns.add(&opened, &types).map_err(|problem| Error::reading(files.name(file), problem))?;
            if entry.is_stream() {
                pipes.insert(file, opened.batches);
            }
        }
        let mut schema = columns.into_schema(opener.listed.as_deref(), place)?;
        if request.as_json {
            read_timestamps_as_text(&mut schema, &types);
        }
        let conversions = apply_types(&mut schema, &types, place, settings)?;
        let importer = Arc::new(Importer {
            fields: schema.fields.clone(),
            conversions,
            repairs: if options.repair { files.repairs.clone() } else { None },
            is_by_position: false,
        });
        Ok(PlannedInput::new(schema, ColumnarFiles { opener, importer, pipes: Mutex::new(pipes) }))
    }
}

/// In JSON a timestamp is text anyway, and text holds the nanoseconds that a `timestamp` column would refuse.
fn read_timestamps_as_text(schema: &mut Schema, types: &ColumnTypes) {
    for field in &mut schema.fields {
        let has_given_type = types.keys().any(|name| same_name(name, field.name()));
        if field.column_type() == Type::Timestamp && !has_given_type {
            *field = Field::new(field.name(), Some(Type::String));
        }
    }
}

/// The columns of the files so far.
#[derive(Default)]
struct JoinedColumns {
    names: ColumnNames,
    columns: Vec<JoinedColumn>,
}

struct JoinedColumn {
    field: Field,
    /// It has held only nulls, so its type says nothing.
    is_void: bool,
}

impl JoinedColumns {
    fn add(&mut self, file: &OpenedFile, types: &ColumnTypes) -> Result<(), String> {
        let fields = crate::arrow::fields_of(&file.batches.schema());
        let names: Vec<String> = fields.iter().map(|field| field.name().to_owned()).collect();
        for (place, field) in self.names.place(&names)?.into_iter().zip(fields) {
            let has_given_type = types.keys().any(|name| same_name(name, field.name()));
            let has_only_nulls = file.void_columns.iter().any(|name| name == field.name());
            let column = JoinedColumn { is_void: field.declared_type().is_none() || has_only_nulls, field };
            match self.columns.get_mut(place) {
                None => self.columns.push(column),
                // Each file's values will be converted to that type, so the files may differ.
                Some(_) if has_given_type => {}
                Some(known) => known.widen(column)?,
            }
        }
        Ok(())
    }

    /// With `listed`, just these columns and in this order.
    fn into_schema(self, listed: Option<&[String]>, place: &Location) -> Result<Schema> {
        let fields: Vec<Field> = self.columns.into_iter().map(|column| column.field).collect();
        let Some(listed) = listed else { return Ok(Schema { open: fields.is_empty(), fields }) };
        let all = Schema { fields, open: false };
        let mut chosen = Schema::default();
        for name in listed {
            let (_, field) = all.find(name).map_err(|error| place.at("columns").refuse(error))?;
            chosen.fields.push(field);
        }
        let names: Vec<String> = chosen.fields.iter().map(|field| field.name().to_owned()).collect();
        ColumnNames::default().place(&names).map_err(|problem| place.at("columns").error(problem))?;
        Ok(chosen)
    }
}

impl JoinedColumn {
    /// Takes in the column of this name in a later file.
    fn widen(&mut self, later: JoinedColumn) -> Result<(), String> {
        let name = self.field.name();
        if self.is_void && later.field.declared_type().is_some() {
            *self = JoinedColumn { field: later.field.renamed(name), is_void: later.is_void };
            return Ok(());
        }
        let known = self.field.column_type();
        let own = later.field.column_type();
        if known == own || later.is_void {
            return Ok(());
        }
        let is_numeric = |of| matches!(of, Type::Integer | Type::Number | Type::BigNumber);
        if is_numeric(known) && is_numeric(own) {
            self.field = Field::new(name, Some(Type::BigNumber));
            return Ok(());
        }
        Err(format!(
            "the column `{name}` is {} here, but {} in an earlier file; give it one type under `types`",
            own.name(),
            known.name()
        ))
    }
}

struct FileOpener {
    files: InputFiles,
    /// By file, the name of its format.
    formats: Vec<String>,
    /// The key `columns`.
    listed: Option<Vec<String>>,
}

struct OpenedFile {
    batches: RecordBatches,
    /// The columns that are known to hold only nulls.
    void_columns: Vec<String>,
}

impl FileOpener {
    fn open(&self, file: usize, control: &Arc<Control>) -> Result<OpenedFile> {
        let name = self.files.name(file);
        let format = &self.formats[file];
        let ranges = self.files.open_ranges(file, control)?;
        if ranges.length().map_err(|error| Error::reading(name, error))? == 0 {
            let problem = format!(
                "it has no bytes, so it was cut or never written; even without rows, the format `{format}` has a schema"
            );
            return Err(Error::reading(name, problem));
        }
        let reader = RangeReader { ranges, offset: 0 };
        let is_wanted = |name: &str| match &self.listed {
            Some(listed) => listed.iter().any(|wanted| same_name(wanted, name)),
            None => true,
        };
        let opened = Error::catch_expected(DAMAGED, || {
            if format == parquet::PARQUET {
                let (batches, void_columns) =
                    parquet::open(reader, ARROW_BATCH_ROWS, &is_wanted).map_err(Error::run)?;
                Ok(OpenedFile { batches: Box::new(batches), void_columns })
            } else {
                let batches = arrow::open(reader, &is_wanted).map_err(Error::run)?;
                Ok(OpenedFile { batches, void_columns: Vec::new() })
            }
        });
        opened.map_err(|error| Error::reading(name, error))
    }
}

struct ColumnarFiles {
    opener: FileOpener,
    importer: Arc<Importer>,
    /// By file: what planning has begun to read and can't open again.
    pipes: Mutex<HashMap<usize, RecordBatches>>,
}

impl RowSupply for ColumnarFiles {
    fn open(&self, part: usize, context: &Context) -> Result<Option<Box<dyn Reader>>> {
        let files = &self.opener.files;
        if part > 0 {
            files.entries[part - 1].check_whole()?;
        }
        if part == files.entries.len() {
            return Ok(None);
        }
        let begun = lock(&self.pipes).remove(&part);
        let batches = match begun {
            Some(batches) => batches,
            None => self.opener.open(part, &context.control)?.batches,
        };
        Ok(Some(Box::new(ArrowBatches::new(files.name(part), batches, self.importer.clone()))))
    }
}
