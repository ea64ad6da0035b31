//! Checks an `[[input]]`, and finds its columns.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use encoding_rs::Encoding;
use jsonmill_sdk::host::protocol::Source;
use jsonmill_sdk::host::{Schema, same_name};
use jsonmill_sdk::{Conversion, Field, Settings, Type};

use super::chunk::Added;
use super::columnar::Columnar;
use super::header::Search;
use super::reader::Framer;
use super::{Feed, Input, InputFile, Shape, csv, format_of, resolve};
use crate::job::Location;
use crate::job::file::{self, ColumnType, InputFormat, format_name};
use crate::parallel::lock;
use crate::{Control, Error, Result};

/// The formats whose files can be mixed in one input.
fn family(format: InputFormat) -> InputFormat {
    match format {
        InputFormat::Jsonl | InputFormat::Json5 => InputFormat::Json,
        InputFormat::Tsv => InputFormat::Csv,
        InputFormat::Arrow => InputFormat::Parquet,
        other => other,
    }
}

/// The copies that stand in for the files that `path` matches.
fn shipped(path: &str, settings: &Settings) -> Option<Vec<InputFile>> {
    let pattern = glob::Pattern::new(path).ok();
    let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    let is_match = |name: &str| {
        name == path || pattern.as_ref().is_some_and(|pattern| pattern.matches_with(name, options))
    };
    let copies = settings.shipped.iter().filter(|file| is_match(&file.0));
    Some(Vec::from_iter(copies.map(|(name, copy)| InputFile::new(name.clone(), Some(copy.clone())))))
        .filter(|files| !files.is_empty())
}

impl Input {
    /// `given` are files from the command line, in place of `path`.
    pub fn plan(
        (number, options, place): (usize, &file::Input, &Location),
        given: &[String],
        feed: Option<Feed>,
        settings: &Settings,
        control: &Arc<Control>,
    ) -> Result<Input> {
        let encoding = options.encoding.as_ref().map(|label| {
            let spellings = [
                label.clone(),
                label.replace('_', "-"),
                label.replace(['-', '_'], ""),
                label.replace("-sig", ""),
            ];
            let found =
                spellings.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()));
            // The web's table takes ASCII for windows-1252, which would let any byte through.
            let found =
                if label.to_lowercase().ends_with("ascii") { Some(encoding_rs::UTF_8) } else { found };
            found.ok_or_else(|| {
                place.at("encoding").error(format!(
                    "unknown encoding `{label}`; name one such as \"windows-1252\" or \"utf-16le\""
                ))
            })
        });
        let mut input = Input {
            name: options.name.clone().unwrap_or_else(|| "input".to_owned()),
            number: number as u32,
            schema: Schema::default(),
            files: Vec::new(),
            missing: None,
            notes: Vec::new(),
            named_format: options.format,
            encoding: encoding.transpose()?,
            shape: Shape::Columnar,
            conversions: Vec::new(),
            added: Vec::new(),
            settings: settings.clone(),
            opened: Mutex::default(),
        };
        match feed {
            Some(feed) => input.plan_feed(feed, options, place)?,
            None => input.plan_files(options, given, place, control)?,
        }
        let added = [
            (Added::File, &options.file_column, "file_column"),
            (Added::Line, &options.line_column, "line_column"),
            (Added::Record, &options.record_column, "record_column"),
        ];
        for (added, name, key) in added {
            let Some(name) = name else { continue };
            if input.schema.fields.iter().any(|field| field.name() == name) {
                return Err(place.at(key).error(format!("the input already has a column `{name}`")));
            }
            input.schema.fields.push(Field::new(name, Some(added.column_type())));
            input.added.push(added);
        }
        Ok(input)
    }

    fn plan_files(
        &mut self,
        options: &file::Input,
        given: &[String],
        place: &Location,
        control: &Arc<Control>,
    ) -> Result<()> {
        let (spelled, folder) = match (given, options.path.as_ref().map(file::OneOrMore::as_slice)) {
            ([], Some(paths @ [_, ..])) => (paths, self.settings.folder.clone()),
            ([], _) => return Err(place.error("the input needs a `path`, or files on the command line")),
            _ => (given, Default::default()),
        };
        for path in spelled {
            match shipped(path, &self.settings).map_or_else(|| resolve(path, &folder), Ok) {
                Ok(files) => self.files.extend(files),
                Err(error) if error.kind == crate::ErrorKind::Job => {
                    return Err(place.at("path").error(error));
                }
                Err(error) => self.missing = self.missing.take().or(Some(error)),
            }
        }
        let first = self.files.first().map_or(&spelled[0], |file| &file.name);
        let format = options.format.unwrap_or_else(|| format_of(first));
        if let Some(other) = (0..self.files.len()).find(|&file| family(self.format(file)) != family(format)) {
            let message = format!(
                "{first} and {} have different formats; narrow the path, or set `format`",
                self.files[other].name
            );
            return Err(place.at("path").error(message));
        }
        let (is_csv, is_columnar) =
            (family(format) == InputFormat::Csv, family(format) == InputFormat::Parquet);
        let applies = [
            ("column", options.column.is_some(), !is_csv && !is_columnar),
            ("encoding", options.encoding.is_some(), !is_columnar),
            ("delimiter", options.delimiter.is_some(), is_csv),
            ("skip_rows", options.skip_rows.is_some(), is_csv),
            ("decimal", options.decimal.is_some(), is_csv),
            ("types", options.types.is_some(), is_csv),
        ];
        if let Some((key, ..)) = applies.iter().find(|(_, given, applies)| *given && !applies) {
            return Err(place.at(key).error_about(
                format!("`{key}` doesn't apply to the format {}", format_name(format)),
                Some(key),
            ));
        }
        if !is_csv && !is_columnar {
            let (name, of) =
                if format == InputFormat::Text { ("line", Some(Type::String)) } else { ("json", None) };
            (self.shape, self.schema.fields) =
                (Shape::Single, vec![Field::new(options.column.as_deref().unwrap_or(name), of)]);
            return Ok(());
        }
        // The files name the columns, so nothing more can be checked without them.
        self.missing.take().map_or(Ok(()), Err)?;
        if is_csv { self.plan_csv(options, place, control) } else { self.plan_columnar(control) }?;
        if self.schema.fields.len() > self.settings.columns {
            return Err(Error::reading(&self.files[0].name, self.settings.too_wide()));
        }
        Ok(())
    }

    pub(super) fn format(&self, file: usize) -> InputFormat {
        self.named_format.unwrap_or_else(|| format_of(&self.files[file].name))
    }

    fn plan_csv(&mut self, options: &file::Input, place: &Location, control: &Arc<Control>) -> Result<()> {
        let delimiter = options.delimiter.as_deref().map(file::delimiter).transpose();
        let delimiter = delimiter.map_err(|problem| place.at("delimiter").error(problem))?;
        let decimal_comma = match options.decimal.as_deref() {
            None | Some(".") => false,
            Some(",") => true,
            Some(_) => return Err(place.at("decimal").error("`decimal` must be \".\" or \",\"")),
        };
        let (mut names, mut headers) = (Names::default(), Vec::new());
        for number in 0..self.files.len() {
            let delimiters = Search::delimiters(delimiter, self.format(number) == InputFormat::Tsv);
            let search =
                Search { delimiters, skip_rows: options.skip_rows, record_bytes: self.settings.record_bytes };
            let (mut window, name) = (self.open(number, control)?, &self.files[number].name);
            window.refuse_other_formats(false)?;
            let mut header = search.find(&mut window)?;
            if let Some(header) = &mut header {
                if header.names.len() > self.settings.columns {
                    return Err(Error::reading(name, self.settings.too_wide()));
                }
                header.columns = names
                    .place(&header.names)
                    .map_err(|problem| Error::reading(name, format!("line {}: {problem}", header.line)))?;
                self.notes.extend(header.notes().map(|note| format!("{name}: {note}")));
                if window.is_pipe() {
                    lock(&self.opened).insert(number, Framer::csv(window, header)?);
                }
            }
            headers.push(header);
        }
        for header in headers.iter_mut().flatten() {
            let present: HashSet<_> = header.columns.iter().collect();
            header.absent = (0..names.all.len()).filter(|column| !present.contains(column)).collect();
        }
        self.schema.fields = names.all.iter().map(|name| Field::new(name, Some(Type::String))).collect();
        let is_headless = headers.iter().all(Option::is_none);
        if is_headless {
            // Nothing says which columns there would be, so the job may name any.
            self.schema.fields.extend(options.types.iter().flatten().map(|(name, _)| Field::new(name, None)));
        }
        let conversions = self.apply_types(options, place)?;
        self.schema.open = is_headless;
        self.shape = Shape::Csv(csv::Table {
            columns: names.all.into_iter().zip(conversions).collect(),
            decimal_comma,
            headers,
        });
        Ok(())
    }

    /// Gives each column its type from `types`, and for each the conversion from text.
    fn apply_types(&mut self, options: &file::Input, place: &Location) -> Result<Vec<Option<Conversion>>> {
        let mut conversions = vec![None; self.schema.fields.len()];
        for (name, wanted) in options.types.iter().flatten() {
            let (to, format) = match wanted {
                ColumnType::Plain(to) => (*to, None),
                ColumnType::Formatted { r#type, format } => (*r#type, format.as_deref()),
            };
            let refuse = |error| place.at("types").at(name).refuse(error);
            let (Source::Column(column), field) = self.schema.find(name).map_err(refuse)? else { continue };
            conversions[column] =
                Some(Conversion::new(Some(to), format).map_err(refuse)?).filter(|_| to != Type::String);
            self.schema.fields[column] = Field::new(field.name(), Some(to));
        }
        Ok(conversions)
    }

    fn plan_columnar(&mut self, control: &Arc<Control>) -> Result<()> {
        let mut names = Names::default();
        for number in 0..self.files.len() {
            let (name, is_pipe) = (
                &self.files[number].name,
                self.files[number].path.as_ref().is_none_or(|path| !path.is_file()),
            );
            let columnar = Columnar::open(self.open(number, control)?, self.format(number))?;
            let fields = crate::arrow::fields_of(&columnar.schema())
                .map_err(|problem| Error::reading(name, problem))?;
            let own: Vec<_> = fields.iter().map(|field| field.name().to_owned()).collect();
            for (column, field) in
                names.place(&own).map_err(|problem| Error::reading(name, problem))?.into_iter().zip(fields)
            {
                match self.schema.fields.get(column).map(Field::column_type) {
                    None => self.schema.fields.push(field),
                    Some(known) if known == field.column_type() => {}
                    Some(known) => {
                        let (own, known) = (field.column_type().name(), known.name());
                        return Err(Error::reading(
                            name,
                            format!(
                                "the column `{}` is {own} here, but {known} in an earlier file",
                                field.name()
                            ),
                        ));
                    }
                }
            }
            if is_pipe {
                lock(&self.opened).insert(number, Framer::Columnar(columnar));
            }
        }
        self.schema.open = self.schema.fields.is_empty();
        Ok(())
    }

    fn plan_feed(&mut self, feed: Feed, options: &file::Input, place: &Location) -> Result<()> {
        let framer = match feed {
            Feed::Rows(schema, batches) => {
                self.schema = schema;
                Framer::Rows(batches)
            }
            Feed::Arrow(batches) => {
                self.schema.fields = crate::arrow::fields_of(&batches.schema()).map_err(Error::job)?;
                // The rows stand for the files, so they get the columns that those would have given.
                let path = options.path.as_ref().and_then(|path| path.as_slice().first());
                if options
                    .format
                    .or(path.map(|path| format_of(path)))
                    .is_none_or(|format| family(format) == InputFormat::Json)
                {
                    let name = options.column.as_deref().unwrap_or("json");
                    match &mut self.schema.fields[..] {
                        [only]
                            if matches!(only.column_type(), Type::String | Type::Json)
                                && options.path.is_some() =>
                        {
                            *only = Field::new(name, None)
                        }
                        fields => fields
                            .iter_mut()
                            .filter(|field| field.name() == name && field.column_type() == Type::String)
                            .for_each(|field| *field = Field::new(name, None)),
                    }
                }
                self.conversions = self.apply_types(options, place)?;
                Framer::Columnar(Columnar::new("the input stream", batches))
            }
        };
        lock(&self.opened).insert(0, framer);
        Ok(())
    }
}

/// The columns of several files, matched by name.
#[derive(Default)]
struct Names {
    all: Vec<String>,
    exact: HashMap<String, usize>,
}

impl Names {
    /// The column for each name of one file.
    fn place(&mut self, names: &[String]) -> Result<Vec<usize>, String> {
        let (earlier, mut taken) = (self.all.len(), HashSet::new());
        let place = |name: &String| {
            let alike = || {
                (0..earlier)
                    .find(|&column| same_name(&self.all[column], name) && !names.contains(&self.all[column]))
            };
            let column = self.exact.get(name).copied().or_else(alike).unwrap_or(self.all.len());
            if column == self.all.len() {
                self.exact.insert(name.clone(), column);
                self.all.push(name.clone());
            }
            if taken.insert(column) { Ok(column) } else { Err(format!("two columns are named `{name}`")) }
        };
        names.iter().map(place).collect()
    }
}
