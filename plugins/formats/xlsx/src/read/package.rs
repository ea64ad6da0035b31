//! A workbook's container: a zip archive of XML parts, which find each other through relationships.

use std::borrow::Cow;
use std::io::{BufReader, Read};

use jsonmill_sdk::format::InputFile;
use jsonmill_sdk::{Error, Result, Settings};
use quick_xml::XmlVersion;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};
use zip::ZipArchive;

/// How an `.xls` file begins, and also an encrypted `.xlsx`.
const COMPOUND_FILE_MAGIC: &[u8] = b"\xD0\xCF\x11\xE0";
/// No part of a workbook comes near this.
const MOST_LEVELS: usize = 100;

/// Elements come without their namespace's prefix, which differs between writers.
pub enum XmlToken<'a> {
    Start(&'a str, &'a BytesStart<'a>),
    End(&'a str),
    /// A piece of an element's text.
    Text(&'a str),
}

pub struct Relationship {
    pub id: String,
    /// The last word of its type, such as `worksheet`.
    pub kind: String,
    pub part: String,
}

pub struct Package<'a> {
    archive: ZipArchive<InputFile>,
    settings: &'a Settings,
}

pub fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::fail(format!("the workbook is damaged ({cause})"))
}

/// The parser's own text only names the class of an error.
fn explain(error: quick_xml::Error) -> Error {
    damaged(std::error::Error::source(&error).unwrap_or(&error))
}

pub fn attribute<'a>(tag: &'a BytesStart, name: &str) -> Result<Option<Cow<'a, str>>> {
    for attribute in tag.attributes().with_checks(false) {
        let attribute = attribute.map_err(damaged)?;
        if attribute.key.local_name().into_inner() == name {
            return attribute.normalized_value(XmlVersion::Implicit1_0).map(Some).map_err(explain);
        }
    }
    Ok(None)
}

pub fn required_attribute(tag: &BytesStart, name: &str) -> Result<String> {
    let missing = || damaged(format!("a `{}` has no `{name}`", tag.name().into_inner()));
    Ok(attribute(tag, name)?.ok_or_else(missing)?.into_owned())
}

impl<'a> Package<'a> {
    pub fn open(mut file: InputFile, settings: &'a Settings) -> Result<Package<'a>> {
        let mut magic = Vec::new();
        file.by_ref().take(COMPOUND_FILE_MAGIC.len() as u64).read_to_end(&mut magic)?;
        if magic == COMPOUND_FILE_MAGIC {
            return Err(Error::fail(
                "this workbook has a password, or is an old .xls; save it as a plain .xlsx",
            ));
        }
        match ZipArchive::new(file) {
            Ok(archive) => Ok(Package { archive, settings }),
            Err(error) => {
                Err(Error::fail(format!("this is no .xlsx workbook, or one that is cut short ({error})")))
            }
        }
    }

    /// Those of the part `source`, or with an empty name those of the package.
    pub fn relationships(&mut self, source: &str) -> Result<Vec<Relationship>> {
        let (folder, name) = source.rsplit_once('/').unwrap_or(("", source));
        let mut found = Vec::new();
        self.read_held_part(&resolve(folder, &format!("_rels/{name}.rels")), |token| {
            if let XmlToken::Start("Relationship", tag) = token {
                let kind = required_attribute(tag, "Type")?;
                found.push(Relationship {
                    id: required_attribute(tag, "Id")?,
                    kind: kind.rsplit('/').next().unwrap_or_default().to_owned(),
                    part: resolve(folder, &required_attribute(tag, "Target")?),
                });
            }
            Ok(())
        })?;
        Ok(found)
    }

    /// As [`read_part`](Self::read_part), for one whose content the caller keeps in memory.
    pub fn read_held_part(&mut self, name: &str, visit: impl FnMut(XmlToken) -> Result<()>) -> Result<()> {
        let index = self.find(name)?;
        let size = self.archive.by_index_raw(index).map_err(damaged)?.size();
        self.settings.check_size(size).map_err(|error| error.context(name))?;
        self.read_part(name, visit).map_err(|error| error.context(name))
    }

    /// Streams a part to its end, where its checksum is verified.
    pub fn read_part(&mut self, name: &str, mut visit: impl FnMut(XmlToken) -> Result<()>) -> Result<()> {
        let index = self.find(name)?;
        let part = self.archive.by_index(index).map_err(damaged)?;
        // A part can't grow beyond its stated size. The one byte more lets an honest one reach its end.
        let most_bytes = part.size().saturating_add(1);
        let mut parser = quick_xml::Reader::from_reader(BufReader::new(part.take(most_bytes)).take(0));
        parser.config_mut().expand_empty_elements = true;

        let mut buffer = Vec::new();
        let mut depth = 0;
        let mut has_root = false;
        loop {
            // The parser holds a tag or a text whole, however long it is.
            let most_held = self.settings.record_bytes as u64 + 1;
            parser.get_mut().set_limit(most_held);
            buffer.clear();
            let event = parser.read_event_into(&mut buffer);
            self.settings.check_size(most_held - parser.get_ref().limit())?;
            match event.map_err(explain)? {
                Event::Start(_) if depth == MOST_LEVELS => return Err(damaged("its elements nest too deep")),
                Event::Start(tag) => {
                    depth += 1;
                    has_root = true;
                    visit(XmlToken::Start(tag.local_name().into_inner(), &tag))?;
                }
                Event::End(tag) => {
                    depth -= 1;
                    visit(XmlToken::End(tag.local_name().into_inner()))?;
                }
                Event::Text(text) => visit(XmlToken::Text(&text.xml10_content()))?,
                Event::CData(text) => visit(XmlToken::Text(&text.xml10_content()))?,
                Event::GeneralRef(reference) => visit(XmlToken::Text(&replacement(&reference)?))?,
                Event::Eof if has_root && depth == 0 => return Ok(()),
                Event::Eof => return Err(damaged("its XML ends early")),
                _ => {}
            }
        }
    }

    /// Case doesn't count in the names of parts, and some writers on Windows use backslashes.
    fn find(&self, name: &str) -> Result<usize> {
        let is_wanted =
            |stored: &str| stored.replace('\\', "/").trim_start_matches('/').eq_ignore_ascii_case(name);
        let index =
            self.archive.file_names().position(|stored| stored.is_ok_and(|stored| is_wanted(&stored)));
        index.ok_or_else(|| {
            Error::fail(format!("this is no .xlsx workbook, or a damaged one: it lacks {name}"))
        })
    }
}

/// A package may have no DOCTYPE, so only XML's own entities exist.
fn replacement(reference: &BytesRef) -> Result<Cow<'static, str>> {
    if let Some(character) = reference.resolve_char_ref().map_err(explain)? {
        return Ok(character.to_string().into());
    }
    let unknown = || damaged(format!("the entity {} is unknown", Error::excerpt(reference)));
    resolve_xml_entity(reference).map(Cow::Borrowed).ok_or_else(unknown)
}

/// The name of the part that `target` means in a part of this folder.
fn resolve(folder: &str, target: &str) -> String {
    let start = if target.starts_with('/') { "" } else { folder };
    let mut segments = Vec::new();
    for segment in start.split('/').chain(target.split('/')) {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    segments.join("/")
}
