//! The text of a job file, kept so that any later error can show its line.

use std::fmt::Display;
use std::ops::Range;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use unicode_width::UnicodeWidthStr;

use crate::secrets::{self, Environment};
use crate::{Error, Result};

#[derive(Default)]
pub struct JobText {
    name: String,
    text: String,
    /// In document order, parents first.
    entries: Vec<SpelledValue>,
    pub environment: Environment,
}

/// Where the file spells one table, list or value, and its key.
struct SpelledValue {
    path: Vec<String>,
    key: Option<Range<usize>>,
    value: Range<usize>,
    /// A string's value, once variables are expanded.
    string: Option<String>,
}

/// A table, key or item of the job file.
#[derive(Clone)]
pub struct Location<'a> {
    source: &'a JobText,
    path: Vec<String>,
}

impl JobText {
    /// Without its folder.
    pub fn file_name(&self) -> &std::ffi::OsStr {
        std::path::Path::new(&self.name).file_name().unwrap_or_default()
    }

    pub fn parse(name: &str, text: &str) -> Result<(JobText, Json)> {
        let text = text.trim_start_matches('\u{FEFF}');
        let mut source = JobText { name: name.to_owned(), text: text.to_owned(), ..JobText::default() };
        let table = DeTable::parse(text)
            .map_err(|error| source.render(format!("invalid TOML: {}", error.message()), error.span()))?;
        let root = Spanned::new(table.span(), DeValue::Table(table.into_inner()));
        let json = source.convert(&root, None, &mut Vec::new())?;
        Ok((source, json))
    }

    fn convert(
        &mut self,
        value: &Spanned<DeValue>,
        key: Option<Range<usize>>,
        path: &mut Vec<String>,
    ) -> Result<Json> {
        let string = value.get_ref().as_str().map(str::to_owned);
        self.environment.in_plain_sight.extend(path.last().into_iter().chain(&string).cloned());
        self.entries.push(SpelledValue { path: path.clone(), key, value: value.span(), string });
        let mut child = |name: String, key, value| {
            path.push(name.clone());
            let json = self.convert(value, key, path);
            path.pop();
            json.map(|json| (name, json))
        };
        let json = match value.get_ref() {
            DeValue::String(text) => Some(text.as_ref().into()),
            DeValue::Integer(integer) => {
                i64::from_str_radix(integer.as_str(), integer.radix()).ok().map(Json::from)
            }
            DeValue::Float(float) => jsonmill_json::exact_float(float.as_str()).map(Json::from),
            DeValue::Boolean(value) => Some((*value).into()),
            DeValue::Datetime(instant) => Some(instant.to_string().into()),
            DeValue::Array(items) => {
                let items =
                    items.iter().enumerate().map(|(index, item)| Ok(child(index.to_string(), None, item)?.1));
                Some(items.collect::<Result<_>>()?)
            }
            DeValue::Table(table) => {
                let members = table
                    .iter()
                    .map(|(key, value)| child(key.get_ref().to_string(), Some(key.span()), value));
                Some(Json::Object(members.collect::<Result<_>>()?))
            }
        };
        json.ok_or_else(|| {
            self.render(
                "this number doesn't fit 64 bits exactly; write it as a string, with a `type`",
                Some(value.span()),
            )
        })
    }

    /// That of the job file.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn root(&self) -> Location<'_> {
        Location { source: self, path: Vec::new() }
    }

    pub(super) fn note_expansion(&mut self, path: &[String], text: &str) {
        if let Some(entry) = self.entries.iter_mut().find(|entry| entry.path == path) {
            entry.string = Some(text.to_owned());
        }
    }

    fn render(&self, message: impl Display, span: Option<Range<usize>>) -> Error {
        /// The most bytes of a long line to show on either side of the caret.
        const SHOWN: usize = 120;
        let Some(span) = span else { return Error::job(message) };
        let text = secrets::mask_credentials(&self.text);
        let at = text.floor_char_boundary(span.start);
        let line_start = text[..at].rfind('\n').map_or(0, |end| end + 1);
        let line_end = text[at..].find(['\r', '\n']).map_or(text.len(), |end| at + end);
        let number = text[..at].matches('\n').count() + 1;
        let column = text[line_start..at].chars().count() + 1;
        let start = text.ceil_char_boundary(at.saturating_sub(SHOWN).max(line_start));
        let end = text.floor_char_boundary(line_end.min(at + SHOWN));
        let shown = |range: Range<usize>| text[range].replace('\t', " ");
        let marked = shown(at..text.floor_char_boundary(span.end.clamp(at, end))).width().max(1);
        let margin = " ".repeat(number.to_string().len());
        let indent = " ".repeat(shown(start..at).width());
        let name = &self.name;
        let line = shown(start..end);
        let marks = "^".repeat(marked);
        Error::job(format!(
            "{message}\n{margin}--> {name}:{number}:{column}\n{margin} |\n{number} | {line}\n{margin} | {indent}{marks}"
        ))
    }
}

impl<'a> Location<'a> {
    pub fn at(&self, key: impl Display) -> Location<'a> {
        Location { source: self.source, path: self.path.iter().cloned().chain([key.to_string()]).collect() }
    }

    /// The string here as the job's text has it, before variables are expanded.
    pub fn unexpanded(&self) -> Option<&'a str> {
        let entry = self.source.entries.iter().find(|entry| entry.path == self.path)?;
        Some(self.source.text.get(entry.value.clone())?.trim_matches(['"', '\'']))
    }

    /// An error that shows this place, or the nearest one around it that the file spells out.
    pub fn error(&self, message: impl Display) -> Error {
        self.error_about(message, None)
    }

    /// Reads keys of this table as a step's options are read. An error points at the key.
    pub fn read<Options: DeserializeOwned + JsonSchema>(&self, options: Json) -> Result<Options> {
        jsonmill_sdk::read_options(options).map_err(|error| self.refuse(error))
    }

    /// An error from planning, which may name an option within this place, or only the option's text.
    pub fn refuse(&self, error: jsonmill_sdk::Error) -> Error {
        self.refuse_failure(jsonmill_runtime::driver::failure(error))
    }

    pub fn refuse_failure(&self, failure: jsonmill_runtime::protocol::Failure) -> Error {
        let place = failure.option.iter().fold(self.clone(), |place, key| place.at(key));
        if let (Some(text), Some(part)) = (&failure.text, &failure.part)
            && let Some(span) = place.find_part(text, part)
        {
            return self.source.render(failure.message, Some(span));
        }
        place.error_about(failure.message, failure.text.as_deref())
    }

    /// Where the file spells these bytes of a string, unless a variable stands before them.
    fn find_part(&self, text: &str, part: &Range<usize>) -> Option<Range<usize>> {
        let mut inside = self.source.entries.iter().filter(|entry| entry.path.starts_with(&self.path));
        let value = &inside.find(|entry| entry.string.as_deref() == Some(text))?.value;
        let offset =
            |at| Some(value.start + spelled_length(self.source.text.get(value.clone())?, text.get(..at)?)?);
        Some(offset(part.start)?..offset(part.end).unwrap_or(value.end))
    }

    /// As [`error`](Self::error), but it shows the key or the string `text`, if this place has one.
    pub fn error_about(&self, message: impl Display, text: Option<&str>) -> Error {
        let span = text.and_then(|text| self.find_text(text)).or_else(|| self.nearest_span());
        self.source.render(message, span)
    }

    /// This place's own key comes first, then a string inside it, and then a key inside it.
    fn find_text(&self, text: &str) -> Option<Range<usize>> {
        let inside = || self.source.entries.iter().filter(|entry| entry.path.starts_with(&self.path));
        let has_key =
            |entry: &&SpelledValue| entry.key.is_some() && entry.path.last().is_some_and(|key| key == text);
        if let Some(own) = inside().next().filter(has_key) {
            return own.key.clone();
        }
        // A step is often named after the column or table that the error is about.
        let is_steps_name =
            |entry: &SpelledValue| matches!(&entry.path[..], [_, _, key] if key == "name" || key == "use");
        if let Some(string) =
            inside().find(|entry| entry.string.as_deref() == Some(text) && !is_steps_name(entry))
        {
            return Some(string.value.clone());
        }
        inside().find(has_key)?.key.clone()
    }

    fn nearest_span(&self) -> Option<Range<usize>> {
        let is_around = |entry: &&SpelledValue| !entry.path.is_empty() && self.path.starts_with(&entry.path);
        let nearest = self.source.entries.iter().filter(is_around).max_by_key(|entry| entry.path.len())?;
        Some(nearest.value.clone())
    }
}

/// How many bytes of a TOML string, with its quotes and escapes, spell the start of its value.
fn spelled_length(spelled: &str, start: &str) -> Option<usize> {
    let has_escapes = spelled.starts_with('"');
    let mut rest = match spelled.strip_prefix("\"\"\"").or(spelled.strip_prefix("'''")) {
        Some(rest) => rest.strip_prefix('\n').or(rest.strip_prefix("\r\n")).unwrap_or(rest),
        None => spelled.get(1..)?,
    };
    for character in start.chars() {
        rest = match rest.as_bytes() {
            [b'\\', b'u', ..] if has_escapes => rest.get(6..)?,
            [b'\\', b'U', ..] if has_escapes => rest.get(10..)?,
            [b'\\', b'"' | b'\\' | b'a'..=b't', ..] if has_escapes => &rest[2..],
            [b'\r', b'\n', ..] if character == '\n' => &rest[2..],
            _ => rest.strip_prefix(character)?,
        };
    }
    Some(spelled.len() - rest.len())
}
