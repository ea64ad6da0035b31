//! Checks an `[[input]]`, and finds its files and columns.

use std::sync::Arc;

use jsonmill_runtime::batch::Schema;
use jsonmill_sdk::{Field, Settings};

use super::connector::PluginSource;
use super::files::InputFiles;
use super::find::{list_files, unpack_archives};
use super::format::{InputFormats, InputRequest, PlannedInput, RecordKind};
use super::incremental::Listing;
use super::json_rows::JsonRows;
use super::shared_keys::SharedKeys;
use super::supply::OnePart;
use super::{Feed, Input, Memory, OriginColumn};
use crate::connector::Connector;
use crate::id::InputId;
use crate::job::{Location, file};
use crate::{Control, Error, Result};

/// What stands in for an input's `path`.
pub enum Given<'a> {
    /// From the command line. If there are none, the `path` holds.
    Files(&'a [String]),
    Rows(Feed),
    Plugin {
        connector: Box<Connector>,
        is_rehearsal: bool,
    },
}

/// What an input needs to know of its job.
pub struct Surroundings<'a> {
    pub settings: &'a Settings,
    pub control: &'a Arc<Control>,
    pub formats: &'a InputFormats,
    /// If the job has a state.
    pub memory: Option<Memory<'a>>,
}

impl Input {
    pub fn plan(
        id: InputId,
        options: &file::Input,
        place: &Location,
        given: Given,
        around: &Surroundings,
    ) -> Result<Input> {
        let mut input = Input::empty(id, options);
        let planned = match given {
            Given::Files(from_command_line) => input.plan_files(options, from_command_line, place, around)?,
            Given::Rows(feed) => {
                feed.plan(options, around.formats, place, around.settings, input.repairs.clone())?
            }
            Given::Plugin { connector, is_rehearsal } => {
                let source = PluginSource::plan(
                    *connector,
                    options.name(),
                    is_rehearsal,
                    around.settings,
                    around.memory,
                    place,
                )?;
                input.has_marks = source.layout().has_positions;
                input.is_endless = source.layout().is_endless;
                input.spots = Some(source.spots());
                PlannedInput::new(source.layout().schema.clone(), source)
            }
        };
        input.schema = planned.schema;
        input.supply = planned.supply;
        input.notes = planned.notes;
        input.plan_json_rows(options, place)?;
        input.add_origin_columns(options, place)?;
        Ok(input)
    }

    /// One without columns or rows.
    fn empty(id: InputId, options: &file::Input) -> Input {
        Input {
            name: options.name().to_owned(),
            id,
            schema: Schema::default(),
            format: None,
            files: Vec::new(),
            missing: None,
            notes: Vec::new(),
            repairs: if options.repairs() { Some(Arc::default()) } else { None },
            findings: Arc::default(),
            globs: Vec::new(),
            supply: Box::new(OnePart::default()),
            is_skipped: false,
            passed_over: None,
            has_marks: false,
            is_endless: false,
            spots: None,
            file_ends: Vec::new(),
            amendments: Default::default(),
            json_rows: None,
            origin_columns: Vec::new(),
        }
    }

    fn plan_files(
        &mut self,
        options: &file::Input,
        from_command_line: &[String],
        place: &Location,
        around: &Surroundings,
    ) -> Result<PlannedInput> {
        let Surroundings { settings, control, formats, memory } = *around;
        if let Some(name) = &options.format {
            formats.named(name, place)?;
        }
        let mut files = InputFiles {
            repairs: self.repairs.clone(),
            findings: self.findings.clone(),
            ..InputFiles::default()
        };
        let found = list_files(&mut files, options, from_command_line, place, settings, control)?;
        let mut ends = Vec::new();
        let mut last_old_file = None;
        if options.incremental == Some(true) {
            let Some(memory) = memory else {
                return Err(place.at("incremental").error("`incremental` needs a [state] section"));
            };
            let listing = Listing {
                input: options.name(),
                files: files.entries,
                job_folder: settings.job_folder(),
                is_from_command_line: !from_command_line.is_empty(),
            };
            let mut sorted = memory.sort_out(listing, place, control)?;
            self.amendments = sorted.amendments;
            self.passed_over = Some(sorted.passed_over.len());
            self.has_marks = true;
            files.entries = sorted.new;
            ends = sorted.ends;
            last_old_file = sorted.passed_over.pop();
        }
        self.file_ends = unpack_archives(&mut files, ends, options, formats, place, control)?;
        self.files = files.entries.clone();
        self.missing = files.missing.clone();
        self.globs = found.globs;
        self.is_skipped = files.entries.is_empty() && files.missing.is_none();
        if self.is_skipped {
            // With nothing to read, an old file still shows the columns.
            files.entries.extend(last_old_file);
            unpack_archives(&mut files, Vec::new(), options, formats, place, control)?;
        }
        let mut planned = self.plan_format(&files, &found.first, options, place, around)?;
        planned.notes.extend(found.notes);
        Ok(planned)
    }

    /// Has the files' format plan for them. Without a file, the first path tells the format.
    fn plan_format(
        &mut self,
        files: &InputFiles,
        first_path: &str,
        options: &file::Input,
        place: &Location,
        around: &Surroundings,
    ) -> Result<PlannedInput> {
        let Surroundings { settings, control, formats, .. } = *around;
        let first = if files.entries.is_empty() { first_path } else { files.name(0) };
        // Without a member, nothing tells an archive's format.
        if files.entries.is_empty() && options.format.is_none() && formats.is_archive(first, options) {
            return PlannedInput::without_files(&SharedKeys::of(options, place)?.types, place, settings);
        }
        let format = formats.of_file(first, options, place)?;
        let mut file_formats = Vec::new();
        for file in &files.entries {
            let other = &file.address.name;
            let own = formats.of_file(other, options, place)?;
            if own.family() != format.family() {
                let has_archive = options.paths().iter().any(|path| formats.is_archive(path, options));
                let narrow = if has_archive { "set `members`" } else { "narrow the path" };
                let problem =
                    format!("{first} and {other} have different formats; {narrow}, or set `format`");
                return Err(place.at("path").error(problem));
            }
            file_formats.push(own.name.clone());
        }
        let own_options = formats.options_for(&format, &options.options, place)?;
        let as_json = options.as_json == Some(true);
        let request = InputRequest { files, file_formats: &file_formats, place, settings, control, as_json };
        let planned = format.plan(own_options, &request)?;
        if planned.schema.fields.len() > settings.columns {
            return Err(Error::reading(first, settings.too_wide()));
        }
        self.format = Some(format);
        Ok(planned)
    }

    fn plan_json_rows(&mut self, options: &file::Input, place: &Location) -> Result<()> {
        if options.as_json != Some(true) {
            if options.unquoted.is_some() {
                return Err(place.at("unquoted").error("`unquoted` needs `as_json = true`"));
            }
            return Ok(());
        }
        let gives_documents =
            self.format.as_ref().is_some_and(|format| format.record_kind() == RecordKind::Document);
        if !gives_documents {
            self.json_rows =
                Some(JsonRows::plan(&self.schema, options.unquoted.as_deref().unwrap_or_default(), place)?);
            self.schema = JsonRows::schema();
        }
        Ok(())
    }

    fn add_origin_columns(&mut self, options: &file::Input, place: &Location) -> Result<()> {
        let wanted = [
            (OriginColumn::File, "file_column", &options.file_column),
            (OriginColumn::Line, "line_column", &options.line_column),
            (OriginColumn::Record, "record_column", &options.record_column),
        ];
        for (column, key, name) in wanted {
            let Some(name) = name else { continue };
            if self.schema.fields.iter().any(|field| field.name() == name) {
                return Err(place.at(key).error(format!("the input already has a column `{name}`")));
            }
            self.schema.fields.push(Field::new(name, Some(column.column_type())));
            self.origin_columns.push(column);
        }
        Ok(())
    }
}
