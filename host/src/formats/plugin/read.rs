//! Plans an input whose format is a plugin, and opens its files.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use jsonmill_runtime::batch::Schema;
use jsonmill_runtime::driver::formats::{ConfiguredFormat, OpenedFile};
use jsonmill_runtime::format::calls::ReaderDescription;
use jsonmill_runtime::lock;
use jsonmill_sdk::Field;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::columns::{JoinedFields, RowConverter};
use super::lent_file::LentFile;
use super::records::{FileInReading, Matches, PluginReader};
use super::{FormatPlugin, take_host_keys, with_host_keys};
use crate::input::supply::{Reader, RowSupply};
use crate::input::{
    ColumnTypes, Context, InputFiles, InputFormat, InputRequest, PlannedInput, RecordKind, apply_types,
};
use crate::{Control, Error, Result};

// What the host reads for a format of documents.
#[derive(Deserialize, JsonSchema)]
struct DocumentKeys {
    /// The name of the one column. Default: `json`.
    column: Option<String>,
}

// What it reads for a format with columns.
#[derive(Deserialize, JsonSchema)]
struct TableKeys {
    /// Types by column name. Default: the file's own.
    types: Option<ColumnTypes>,
}

pub struct PluginInput {
    pub name: String,
    pub plugin: FormatPlugin,
    pub reader: ReaderDescription,
}

impl PluginInput {
    pub fn schema(&self) -> Json {
        if self.reader.has_columns {
            with_host_keys::<TableKeys>(&self.reader.options)
        } else {
            with_host_keys::<DocumentKeys>(&self.reader.options)
        }
    }

    /// `options` are the plugin's alone.
    fn files(&self, options: Json, request: &InputRequest) -> Result<PluginFiles> {
        let format = self.plugin.configure(options, request.settings, request.place)?;
        format.check_reading().map_err(|error| request.place.refuse(error))?;
        Ok(PluginFiles {
            files: request.files.clone(),
            format,
            seeks: self.reader.seeks,
            document_column: "json".to_owned(),
            converters: Vec::new(),
            begun: Mutex::default(),
            matches: Arc::default(),
        })
    }

    fn plan_documents(&self, mut options: Json, request: &InputRequest) -> Result<PlannedInput> {
        let DocumentKeys { column } = take_host_keys(&mut options, request.place)?;
        let mut files = self.files(options, request)?;
        if let Some(column) = column {
            files.document_column = column;
        }
        let schema = Schema { fields: vec![Field::new(&files.document_column, None)], open: false };
        Ok(PlannedInput::new(schema, files))
    }

    fn plan_tables(&self, mut options: Json, request: &InputRequest) -> Result<PlannedInput> {
        let InputRequest { files, place, settings, control, .. } = *request;
        let TableKeys { types } = take_host_keys(&mut options, place)?;
        let types = types.unwrap_or_default();
        let mut supply = self.files(options, request)?;
        files.require_all()?;

        let mut joined = JoinedFields::default();
        let mut layouts = Vec::new();
        let mut notes = Vec::new();
        for (file, entry) in files.entries.iter().enumerate() {
            let name = files.name(file);
            let begun = supply.begin(file, control)?;
            let places = joined.add(&begun.opened.schema).map_err(|problem| Error::reading(name, problem))?;
            layouts.push((begun.opened.schema.clone(), places));
            notes.extend(begun.opened.notes.iter().map(|note| format!("{name}: {note}")));
            // A pipe can't be opened again. Opening may take a whole pass, so the first file is spared the second.
            if entry.is_stream() || file == 0 {
                lock(&supply.begun).insert(file, begun);
            }
        }
        let is_headless = joined.fields.is_empty();
        let mut schema = Schema { fields: joined.fields, open: false };
        if is_headless {
            // Nothing says which columns there would be, so the job may name any.
            schema.fields.extend(types.keys().map(|name| Field::new(name, None)));
        }
        let conversions = apply_types(&mut schema, &types, place, settings)?;
        schema.open = is_headless;
        for (own, places) in layouts {
            supply.converters.push(Arc::new(RowConverter::new(
                own,
                &places,
                &schema.fields,
                &conversions,
                settings,
            )));
        }
        Ok(PlannedInput { notes, ..PlannedInput::new(schema, supply) })
    }
}

impl InputFormat for PluginInput {
    fn record_kind(&self) -> RecordKind {
        if self.reader.has_columns { RecordKind::Row } else { RecordKind::Document }
    }

    fn family(&self) -> &str {
        &self.name
    }

    fn plan(&self, options: Json, request: &InputRequest) -> Result<PlannedInput> {
        if self.reader.has_columns {
            self.plan_tables(options, request)
        } else {
            self.plan_documents(options, request)
        }
    }

    fn unit(&self) -> &str {
        &self.reader.unit
    }

    fn implies_one_or_many(&self) -> bool {
        self.reader.one_or_many
    }
}

struct PluginFiles {
    files: InputFiles,
    format: ConfiguredFormat,
    seeks: bool,
    document_column: String,
    /// By file, if the format has columns.
    converters: Vec<Arc<RowConverter>>,
    /// By file: those that planning has opened and kept.
    begun: Mutex<HashMap<usize, BegunFile>>,
    matches: Arc<Mutex<Matches>>,
}

struct BegunFile {
    file: Arc<LentFile>,
    opened: OpenedFile,
}

impl PluginFiles {
    fn begin(&self, file: usize, control: &Arc<Control>) -> Result<BegunFile> {
        let file = Arc::new(LentFile::open(&self.files, file, self.seeks, control)?);
        let opened =
            self.format.open(file.clone(), &self.document_column).map_err(|error| file.blame(error))?;
        file.check()?;
        Ok(BegunFile { file, opened })
    }
}

impl RowSupply for PluginFiles {
    fn open(&self, part: usize, context: &Context) -> Result<Option<Box<dyn Reader>>> {
        if part == 0 {
            *lock(&self.matches) = Matches::default();
        } else {
            self.files.entries[part - 1].check_whole()?;
        }
        if part == self.files.entries.len() {
            lock(&self.matches).check()?;
            return Ok(None);
        }
        let kept = lock(&self.begun).remove(&part);
        let BegunFile { file, opened } = match kept {
            Some(begun) => begun,
            None => self.begin(part, &context.control)?,
        };
        let converter = self.converters.get(part).cloned();
        match &converter {
            Some(converter) if converter.file_schema.fields != opened.schema.fields => {
                return Err(Error::reading(&file.name, "its columns have changed since the job was checked"));
            }
            // Planning has opened the file before, and has its notes.
            Some(_) => {}
            None => {
                for note in &opened.notes {
                    self.files.findings.add_note(format!("{}: {note}", file.name));
                }
            }
        }
        let shared = FileInReading {
            file,
            converter,
            findings: self.files.findings.clone(),
            matches: self.matches.clone(),
        };
        Ok(Some(Box::new(PluginReader::new(opened.records, shared))))
    }
}
