//! Checks an `[[input]]`, and finds its files and columns.

use std::sync::Arc;

use encoding_rs::Encoding;
use jsonmill_sdk::batch::Schema;
use jsonmill_sdk::connector::calls::SourceLayout;
use jsonmill_sdk::{Field, Settings};

use super::connector::PluginSource;
use super::fed::Fed;
use super::fingerprint::FileEnd;
use super::format::{Files, Planned, Wanted, apply_types, format_of, is_archive, named};
use super::incremental::Listing;
use super::{Added, Feed, Input, Memory};
use crate::id::InputId;
use crate::job::{Location, file};
use crate::store::{self, Address, Glob, Listed};
use crate::{Control, Error, ErrorKind, Result};

/// What stands in for an input's `path`.
pub enum Given<'a> {
    /// From the command line. If there are none, the `path` holds.
    Files(&'a [String]),
    Rows(Feed),
    Plugin {
        connector: Box<crate::connector::Connector>,
        is_rehearsal: bool,
    },
}

/// What an input needs to know of its job.
pub struct Surroundings<'a> {
    pub settings: &'a Settings,
    pub control: &'a Arc<Control>,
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
        let Surroundings { settings, control, memory } = *around;
        let encoding = options.encoding.as_ref().map(|label| encoding(label, place)).transpose()?;
        let mut files = Files {
            entries: Vec::new(),
            missing: None,
            named: named(options, place)?,
            encoding,
            repairs: (options.repair == Some(true)).then(Arc::default),
            findings: Arc::default(),
        };
        let mut globs = Vec::new();
        let mut file_ends = Vec::new();
        let mut passed_over = None;
        let mut is_skipped = false;
        let mut layout = SourceLayout::default();
        let mut spots = None;
        let mut amendments = Default::default();
        let Planned { mut schema, source, notes } = match given {
            Given::Plugin { connector, is_rehearsal } => {
                let source = PluginSource::plan(*connector, options.name(), is_rehearsal, around, place)?;
                (layout, spots) = (source.layout().clone(), Some(source.spots()));
                Planned::new(layout.schema.clone(), source)
            }
            Given::Rows(feed) => feed.plan(options, place, settings, files.repairs.clone())?,
            Given::Files(given) => {
                let (first, mut notes) = find_files(&mut files, &mut globs, options, given, place, settings)?;
                let mut old = Vec::new();
                if options.incremental == Some(true) {
                    let memory = memory.ok_or_else(|| {
                        place.at("incremental").error("`incremental` needs a [state] section")
                    })?;
                    let listing = Listing {
                        input: options.name(),
                        files: files.entries,
                        job_folder: settings.job_folder(),
                        is_from_command_line: !given.is_empty(),
                    };
                    let sorted = memory.sort_out(listing, place, control)?;
                    amendments = sorted.amendments;
                    (files.entries, file_ends, old) = (sorted.new, sorted.ends, sorted.passed_over);
                    passed_over = Some(old.len());
                }
                file_ends = unpack(&mut files, file_ends, options, place, control)?;
                is_skipped = files.entries.is_empty() && files.missing.is_none();
                // With nothing to read, an old file still shows the columns.
                let mut sample =
                    Files { entries: Vec::from_iter(old.pop().filter(|_| is_skipped)), ..files.clone() };
                unpack(&mut sample, Vec::new(), options, place, control)?;
                let files = if is_skipped { &sample } else { &files };
                let first = files.entries.first().map_or(&first, |file| &file.address.name);
                let mut planned = plan_files(first, &Wanted { files, options, place, settings, control })?;
                planned.notes.append(&mut notes);
                planned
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
        let name = options.name().to_owned();
        let has_marks = passed_over.is_some() || layout.has_positions;
        Ok(Input {
            name,
            id,
            schema,
            files: files.entries,
            missing: files.missing,
            notes,
            repairs: files.repairs,
            findings: files.findings,
            globs,
            source,
            is_skipped,
            passed_over,
            has_marks,
            is_endless: layout.is_endless,
            spots,
            file_ends,
            amendments,
            added,
        })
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
fn shipped(path: &str, settings: &Settings) -> Option<Vec<Listed>> {
    let pattern = glob::Pattern::new(path).ok();
    let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    let is_match =
        |name: &str| name == path || pattern.as_ref().is_some_and(|glob| glob.matches_with(name, options));
    let copies = settings.shipped.iter().filter(|(name, _)| is_match(name));
    let entries = copies.map(|(name, copy)| Listed::look_at(Address::of_copy(name.clone(), copy.clone())));
    Some(Vec::from_iter(entries)).filter(|entries| !entries.is_empty())
}

/// Gives the first path as it is spelled, and notes.
fn find_files(
    files: &mut Files,
    globs: &mut Vec<Glob>,
    options: &file::Input,
    given: &[String],
    place: &Location,
    settings: &Settings,
) -> Result<(String, Vec<String>)> {
    let mut notes = Vec::new();
    let (spelled, folder) = match (given, options.path.as_ref().map(file::OneOrMore::as_slice)) {
        ([], Some(paths @ [_, ..])) => (paths, settings.folder.clone()),
        ([], _) => return Err(place.error("the input needs a `path`, or files on the command line")),
        _ => (given, Default::default()),
    };
    for path in spelled {
        globs.extend(Glob::of(path, &folder));
        match shipped(path, settings).map_or_else(|| store::of(path).list(path, &folder), Ok) {
            Ok(entries) if entries.is_empty() => {
                let problem = format!("no file matches {}", folder.join(path).display());
                if options.allow_empty == Some(true) || options.incremental == Some(true) {
                    notes.push(problem);
                } else {
                    files.missing.get_or_insert(Error::run(
                        problem + "; if that is in order, set `allow_empty = true`",
                    ));
                }
            }
            Ok(entries) => files.entries.extend(entries),
            Err(error) if error.kind == ErrorKind::Job => return Err(place.at("path").error(error)),
            Err(error) => _ = files.missing.get_or_insert(error),
        }
    }
    Ok((spelled[0].clone(), notes))
}

/// Puts the members of each archive in its place, and gives the marks that follow the files then.
fn unpack(
    files: &mut Files,
    ends: Vec<Option<FileEnd>>,
    options: &file::Input,
    place: &Location,
    control: &Control,
) -> Result<Vec<Option<FileEnd>>> {
    let pattern = options.members.as_deref().map(glob::Pattern::new).transpose();
    let pattern =
        pattern.map_err(|error| place.at("members").error(format!("invalid glob: {}", error.msg)))?;
    let mut new_ends = Vec::new();
    for (file, end) in
        std::mem::take(&mut files.entries).into_iter().zip(ends.into_iter().chain(std::iter::repeat(None)))
    {
        let name = file.address.name.clone();
        let members = match is_archive(&name, options) {
            true => store::archive::members(&file, pattern.as_ref(), control)?,
            false => vec![file],
        };
        if members.is_empty() && options.allow_empty != Some(true) {
            let wanted = options
                .members
                .as_ref()
                .map(|pattern| format!(" that matches {pattern}"))
                .unwrap_or_default();
            files.missing.get_or_insert(Error::run(format!(
                "{name} holds no file{wanted}; if that is in order, set `allow_empty = true`"
            )));
        }
        new_ends.extend((1..=members.len()).map(|number| end.clone().filter(|_| number == members.len())));
        files.entries.extend(members);
    }
    Ok(new_ends)
}

fn plan_files(first: &str, wanted: &Wanted) -> Result<Planned> {
    let Wanted { files, options, place, settings, .. } = wanted;
    let format = files.named.unwrap_or_else(|| format_of(first));
    if let Some(other) = (0..files.entries.len()).find(|&file| files.format(file).family != format.family) {
        let other = files.name(other);
        let narrow = if options
            .path
            .iter()
            .flat_map(file::OneOrMore::as_slice)
            .any(|path| is_archive(path, options))
        {
            "set `members`"
        } else {
            "narrow the path"
        };
        let problem = format!("{first} and {other} have different formats; {narrow}, or set `format`");
        return Err(place.at("path").error(problem));
    }
    let given = [
        ("column", options.column.is_some()),
        ("encoding", options.encoding.is_some()),
        ("delimiter", options.delimiter.is_some()),
        ("quote", options.quote.is_some()),
        ("skip_rows", options.skip_rows.is_some()),
        ("decimal", options.decimal.is_some()),
        ("types", options.types.is_some()),
        ("repair", options.repair == Some(true)),
        ("header", options.header.is_some()),
        ("names", options.names.is_some()),
        ("nulls", options.nulls.is_some()),
        ("trim", options.trim == Some(true)),
        ("thousands", options.thousands.is_some()),
        ("columns", options.columns.is_some()),
    ];
    // Without a member, nothing tells an archive's format.
    if files.entries.is_empty() && files.named.is_none() && is_archive(first, options) {
        return without_files(options, place, settings);
    }
    place.check_options(&given, format.name, format.options)?;
    if files.entries.is_empty() && files.missing.is_none() && format.options.contains(&"types") {
        return without_files(options, place, settings);
    }
    let planned = (format.plan)(wanted)?;
    if planned.schema.fields.len() > settings.columns {
        return Err(Error::reading(first, settings.too_wide()));
    }
    Ok(planned)
}

/// Where no file names the columns, any name will do.
fn without_files(options: &file::Input, place: &Location, settings: &Settings) -> Result<Planned> {
    let fields = options.types.iter().flatten().map(|(name, _)| Field::new(name, None)).collect();
    let mut schema = Schema { fields, open: true };
    apply_types(&mut schema, options, place, settings)?;
    Ok(Planned::new(schema, Fed::default()))
}
