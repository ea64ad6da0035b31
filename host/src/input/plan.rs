//! Checks an `[[input]]`, and finds its files and columns.

use std::sync::Arc;

use encoding_rs::Encoding;
use jsonmill_sdk::{Field, Settings};

use super::formats::{Files, Planned, Wanted, format_of, named};
use super::{Added, Feed, Input};
use crate::id::InputId;
use crate::job::{Location, file};
use crate::store::{self, Address, Entry};
use crate::{Control, Error, ErrorKind, Result};

/// What stands in for an input's `path`.
pub enum Given<'a> {
    /// From the command line. If there are none, the `path` holds.
    Files(&'a [String]),
    Rows(Feed),
}

impl Input {
    pub fn plan(
        id: InputId,
        options: &file::Input,
        place: &Location,
        given: Given,
        settings: &Settings,
        control: &Arc<Control>,
    ) -> Result<Input> {
        let encoding = options.encoding.as_ref().map(|label| encoding(label, place)).transpose()?;
        let mut files = Files { entries: Vec::new(), missing: None, named: named(options, place)?, encoding };
        let Planned { mut schema, source, notes } = match given {
            Given::Rows(feed) => feed.plan(options, place)?,
            Given::Files(given) => {
                let first = find_files(&mut files, options, given, place, settings)?;
                plan_files(&first, &Wanted { files: &files, options, place, settings, control })?
            }
        };
        let mut added = Vec::new();
        for (column, name, key) in [
            (Added::File, &options.file_column, "file_column"),
            (Added::Line, &options.line_column, "line_column"),
            (Added::Record, &options.record_column, "record_column"),
        ] {
            let Some(name) = name else { continue };
            if schema.fields.iter().any(|field| field.name() == name) {
                return Err(place.at(key).error(format!("the input already has a column `{name}`")));
            }
            schema.fields.push(Field::new(name, Some(column.column_type())));
            added.push(column);
        }
        let name = options.name.clone().unwrap_or_else(|| "input".to_owned());
        Ok(Input { name, id, schema, files: files.entries, missing: files.missing, notes, source, added })
    }
}

fn encoding(label: &str, place: &Location) -> Result<&'static Encoding> {
    // The web's table takes ASCII for windows-1252, which would let any byte through.
    if label.to_lowercase().ends_with("ascii") {
        return Ok(encoding_rs::UTF_8);
    }
    let spellings =
        [label.to_owned(), label.replace('_', "-"), label.replace(['-', '_'], ""), label.replace("-sig", "")];
    spellings.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes())).ok_or_else(|| {
        let problem =
            format!("unknown encoding `{label}`; name one such as \"windows-1252\" or \"utf-16le\"");
        place.at("encoding").error(problem)
    })
}

/// The copies that stand in for the files that `path` matches.
fn shipped(path: &str, settings: &Settings) -> Option<Vec<Entry>> {
    let pattern = glob::Pattern::new(path).ok();
    let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    let is_match =
        |name: &str| name == path || pattern.as_ref().is_some_and(|glob| glob.matches_with(name, options));
    let copies = settings.shipped.iter().filter(|(name, _)| is_match(name));
    let entries = copies.map(|(name, copy)| Entry::look_at(Address::of_copy(name.clone(), copy.clone())));
    Some(Vec::from_iter(entries)).filter(|entries| !entries.is_empty())
}

/// Gives the name whose extension says the format.
fn find_files(
    files: &mut Files,
    options: &file::Input,
    given: &[String],
    place: &Location,
    settings: &Settings,
) -> Result<String> {
    let (spelled, folder) = match (given, options.path.as_ref().map(file::OneOrMore::as_slice)) {
        ([], Some(paths @ [_, ..])) => (paths, settings.folder.clone()),
        ([], _) => return Err(place.error("the input needs a `path`, or files on the command line")),
        _ => (given, Default::default()),
    };
    for path in spelled {
        match shipped(path, settings).map_or_else(|| store::of(path).list(path, &folder), Ok) {
            Ok(entries) => files.entries.extend(entries),
            Err(error) if error.kind == ErrorKind::Job => return Err(place.at("path").error(error)),
            Err(error) => _ = files.missing.get_or_insert(error),
        }
    }
    Ok(files.entries.first().map_or(&spelled[0], |file| &file.address.name).clone())
}

fn plan_files(first: &str, wanted: &Wanted) -> Result<Planned> {
    let Wanted { files, options, place, settings, .. } = wanted;
    let format = files.named.unwrap_or_else(|| format_of(first));
    if let Some(other) = (0..files.entries.len()).find(|&file| files.format(file).family != format.family) {
        let other = files.name(other);
        let problem = format!("{first} and {other} have different formats; narrow the path, or set `format`");
        return Err(place.at("path").error(problem));
    }
    let given = [
        ("column", options.column.is_some()),
        ("encoding", options.encoding.is_some()),
        ("delimiter", options.delimiter.is_some()),
        ("skip_rows", options.skip_rows.is_some()),
        ("decimal", options.decimal.is_some()),
        ("types", options.types.is_some()),
    ];
    place.check_options(&given, format.name, format.options)?;
    let planned = (format.plan)(wanted)?;
    if planned.schema.fields.len() > settings.columns {
        return Err(Error::reading(first, settings.too_wide()));
    }
    Ok(planned)
}
