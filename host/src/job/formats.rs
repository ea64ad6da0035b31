//! The formats that a job can name, and how the keys of an `[[input]]` or `[[output]]` reach one of them.
//!
//! A format declares its own keys as a struct, as a step does. This module knows only their JSON Schema.

use std::ops::Deref;
use std::sync::Arc;

use indexmap::IndexSet;
use jsonmill_sdk::did_you_mean;
use schemars::JsonSchema;
use serde_json::{Map, Value as Json};

use super::extension::extension;
use super::source::Location;
use crate::Result;
use crate::optional_plugins::OptionalPlugin;

/// The schema of each key of a table, from that of the table.
pub fn keys_of(mut schema: Json) -> Map<String, Json> {
    match schema["properties"].take() {
        Json::Object(keys) => keys,
        _ => Map::new(),
    }
}

/// One direction of one format. `Code` is the trait that reads it, or the one that writes it.
pub struct Format<Code: ?Sized> {
    /// What `format` calls it in a job.
    pub name: String,
    /// In lower case, without the dot.
    extensions: Vec<String>,
    /// Gives the JSON Schema of its keys. Most jobs never need it, so it is made only when asked for.
    schema: Box<dyn Fn() -> Json + Send + Sync>,
    code: Box<Code>,
}

impl<Code: ?Sized> Format<Code> {
    /// A built-in format, whose keys are the fields of `Options`.
    pub fn new<Options: JsonSchema>(name: &str, extensions: &[&str], code: Box<Code>) -> Self {
        Format {
            name: name.to_owned(),
            extensions: extensions.iter().map(|&extension| extension.to_owned()).collect(),
            schema: Box::new(|| schemars::schema_for!(Options).to_value()),
            code,
        }
    }

    /// A plugin's format, whose keys are known only by their schema.
    pub fn with_schema(name: &str, extensions: &[String], schema: Json, code: Box<Code>) -> Self {
        Format {
            name: name.to_owned(),
            extensions: extensions.to_vec(),
            schema: Box::new(move || schema.clone()),
            code,
        }
    }

    pub fn schema(&self) -> Json {
        (self.schema)()
    }

    /// The schema of each of its keys.
    pub fn keys(&self) -> Map<String, Json> {
        keys_of(self.schema())
    }
}

impl<Code: ?Sized> Deref for Format<Code> {
    type Target = Code;

    fn deref(&self) -> &Code {
        &self.code
    }
}

/// The formats that a job can read, or those that it can write.
pub struct FormatList<Code: ?Sized> {
    formats: Vec<Arc<Format<Code>>>,
}

impl<Code: ?Sized> Default for FormatList<Code> {
    fn default() -> Self {
        FormatList { formats: Vec::new() }
    }
}

impl<Code: ?Sized> Clone for FormatList<Code> {
    fn clone(&self) -> Self {
        FormatList { formats: self.formats.clone() }
    }
}

impl<Code: ?Sized> FormatList<Code> {
    /// It replaces a format of the same name. An extension stays with the first format that has it.
    pub fn add(&mut self, format: Format<Code>) {
        match self.formats.iter_mut().find(|known| known.name == format.name) {
            Some(known) => *known = Arc::new(format),
            None => self.formats.push(Arc::new(format)),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Format<Code>>> {
        self.formats.iter()
    }

    /// The format that the key `format` of the table at `place` names.
    pub fn named(&self, name: &str, place: &Location) -> Result<Arc<Format<Code>>> {
        if let Some(format) = self.iter().find(|format| format.name == name) {
            return Ok(format.clone());
        }
        if let Some(plugin) = OptionalPlugin::format_named(name) {
            return Err(place.at("format").error(plugin.how_to_install()));
        }
        let near = did_you_mean(name, self.iter().map(|format| &format.name));
        Err(place.at("format").error(format!("unknown format `{name}`{near}")))
    }

    /// The format whose extension a path has, before any `.gz` or `.zst`.
    pub fn by_extension(&self, path: &str) -> Option<Arc<Format<Code>>> {
        let extension = extension(path);
        self.iter().find(|format| format.extensions.contains(&extension)).cloned()
    }

    /// Refuses a key that no format has. `Table` has the host's own keys, which are offered for a misspelt one too.
    pub fn refuse_unknown_keys<Table: JsonSchema>(
        &self,
        given: &Map<String, Json>,
        place: &Location,
    ) -> Result<()> {
        // Each schema costs time at the start of every run, so only a job with a mistake has all of them made.
        let mut of_formats = IndexSet::new();
        for format in self.iter() {
            if given.keys().all(|key| of_formats.contains(key)) {
                return Ok(());
            }
            of_formats.extend(format.keys().into_iter().map(|(key, _)| key));
        }
        let own = keys_of(schemars::schema_for!(Table).to_value());
        let mut known = IndexSet::<String>::from_iter(own.into_iter().map(|(key, _)| key));
        known.extend(of_formats);
        let Some(key) = given.keys().find(|key| !known.contains(*key)) else { return Ok(()) };
        let problem = format!("unknown key `{key}`{}", did_you_mean(key, &known));
        Err(place.at(key).error_about(problem, Some(key)))
    }

    /// The keys for `format` to read. One that only other formats have is refused, unless it asks for nothing.
    pub fn options_for(
        &self,
        format: &Format<Code>,
        given: &Map<String, Json>,
        place: &Location,
    ) -> Result<Json> {
        let mut options = Map::new();
        if given.is_empty() {
            return Ok(options.into());
        }
        let own = format.keys();
        for (key, value) in given {
            if own.contains_key(key) {
                options.insert(key.clone(), value.clone());
            } else if !self.is_default(key, value) {
                let problem = format!("`{key}` doesn't apply to the format {}", format.name);
                return Err(place.at(key).error_about(problem, Some(key)));
            }
        }
        Ok(options.into())
    }

    /// Whether a value is what its key means when it is left out, as `pretty = false` is. A job whose format is a
    /// variable can then keep such a key.
    fn is_default(&self, key: &str, value: &Json) -> bool {
        // Variables expand inside strings only, so `"false"` counts as `false`.
        let unquoted: Option<Json> = value.as_str().and_then(|text| text.parse().ok());
        self.iter().any(|format| {
            let schema = format.schema();
            let default = &schema["properties"][key]["default"];
            !default.is_null() && (default == value || Some(default) == unquoted.as_ref())
        })
    }
}
