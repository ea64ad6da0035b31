//! Follows the parser's events: finds the records, replaces entities, and checks what the parser leaves unchecked.

use std::borrow::Cow;

use jsonmill_sdk::format::{FileRecords, InputFile};
use jsonmill_sdk::{Error, Result, Settings, did_you_mean};
use quick_xml::XmlVersion;
use quick_xml::errors::IllFormedError;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::attributes::Attribute;
use quick_xml::events::{BytesRef, BytesStart, Event};
use quick_xml::name::QName;

use crate::builder::{JsonBuilder, check_name};
use crate::doctype::Doctype;
use crate::text::XmlText;

/// Entities in entities. It also ends an entity that refers to itself.
const MOST_ENTITY_LEVELS: usize = 32;
/// A DOCTYPE may add this much to any document, and beyond that so many times what has been read of it.
const FREE_EXPANSION_BYTES: u64 = 1 << 20;
const MOST_EXPANSION_FACTOR: u64 = 20;
/// For the message about a `record` that doesn't match.
const NAMES_REMEMBERED: usize = 100;

/// What an event is handled with.
pub struct Surroundings<'a> {
    pub doctype: &'a Doctype,
    pub text: &'a mut XmlText<InputFile>,
    pub out: &'a mut FileRecords,
}

pub struct Walk {
    /// The name of the records' element. Without one, the document is the record.
    record: Option<String>,
    settings: Settings,
    builder: JsonBuilder,
    /// The count of open elements.
    depth: usize,
    has_root: bool,
    has_matched: bool,
    /// The names that were met before the first record.
    other_names: Vec<String>,
    expansion: Expansion,
}

/// Keeps a small file from growing without bound through its DOCTYPE.
#[derive(Default)]
struct Expansion {
    bytes: u64,
    levels: usize,
}

impl Expansion {
    fn add(&mut self, added: &str, file_bytes: u64) -> Result<()> {
        // Even an empty one takes time.
        self.bytes += added.len() as u64 + 1;
        if self.bytes <= FREE_EXPANSION_BYTES + file_bytes * MOST_EXPANSION_FACTOR {
            return Ok(());
        }
        Err(Error::fail(format!(
            "the entities and defaults of the DOCTYPE make the document more than {MOST_EXPANSION_FACTOR} times as large, \
             which is the limit"
        )))
    }
}

/// The parser's own text only names the class of an error.
pub fn explain(error: quick_xml::Error) -> Error {
    match &error {
        quick_xml::Error::IllFormed(IllFormedError::UnclosedReference) => {
            Error::fail("a plain `&` must be written `&amp;`")
        }
        _ => Error::fail(std::error::Error::source(&error).unwrap_or(&error)),
    }
}

impl Walk {
    pub fn new(record: Option<String>, arrays: &[String], settings: &Settings) -> Walk {
        Walk {
            record,
            settings: settings.clone(),
            builder: JsonBuilder::new(arrays),
            depth: 0,
            has_root: false,
            has_matched: false,
            other_names: Vec::new(),
            expansion: Expansion::default(),
        }
    }

    pub fn has_root(&self) -> bool {
        self.has_root
    }

    pub fn handle(&mut self, event: &Event, around: &mut Surroundings) -> Result<()> {
        match event {
            Event::Start(tag) => self.open(tag, around)?,
            Event::End(_) => self.close(around.out)?,
            Event::Empty(tag) => {
                self.open(tag, around)?;
                self.close(around.out)?;
            }
            Event::Text(text) => self.add_text(text)?,
            Event::CData(text) => self.add_text(text)?,
            Event::GeneralRef(reference) => self.replace(reference, around)?,
            Event::Decl(_) | Event::DocType(_) if self.has_root => return Err(second_document()),
            Event::Decl(_) | Event::DocType(_) | Event::Comment(_) | Event::PI(_) | Event::Eof => {}
        }
        self.check_size()
    }

    /// At the end of the file.
    pub fn finish(&mut self, out: &mut FileRecords) -> Result<()> {
        if !self.has_root {
            return Err(Error::fail("the file ends before its first element"));
        }
        if self.depth > 0 {
            return Err(Error::fail("the file ends inside an element, so it is cut short"));
        }
        match &self.record {
            None => {
                self.builder.close_element();
                out.document(self.builder.json())
            }
            Some(_) if self.has_matched => Ok(()),
            Some(record) => {
                out.no_match(self.describe_mismatch(record));
                Ok(())
            }
        }
    }

    fn describe_mismatch(&self, record: &str) -> String {
        let problem = format!("`record` is `{record}`, but no element has that name");
        let suffix = format!(":{record}");
        if let Some(prefixed) = self.other_names.iter().find(|name| name.ends_with(&suffix)) {
            return format!("{problem}; did you mean `{prefixed}`?");
        }
        problem + &did_you_mean(record, &self.other_names)
    }

    fn check_size(&self) -> Result<()> {
        let outcome = self.settings.check_size(self.builder.held_bytes() as u64);
        match outcome {
            Err(error) if self.record.is_none() => {
                Err(Error::fail(format!("{error}, or set `record` to read an element at a time")))
            }
            _ => outcome,
        }
    }

    fn open(&mut self, tag: &BytesStart, around: &mut Surroundings) -> Result<()> {
        let name = tag.name().into_inner();
        if self.depth == 0 {
            self.begin_document(around.out)?;
        }
        self.depth += 1;
        if self.depth > self.settings.depth {
            let limit = self.settings.depth;
            return Err(Error::fail(format!(
                "elements nest deeper than {limit} levels; raise `depth` under [limits]"
            )));
        }
        if !self.builder.is_building() {
            if self.record.as_deref() != Some(name) {
                return self.pass_over(tag);
            }
            self.has_matched = true;
            // The parser stands at the tag's end. (In an entity it stands at the reference, whatever the tag holds.)
            let lines_in_tag = memchr::memchr_iter(b'\n', tag.as_bytes()).count() as u64;
            around.out.at(around.text.line().saturating_sub(lines_in_tag).max(1));
        }
        self.builder.open_element(name)?;
        self.add_attributes(tag, around)
    }

    fn begin_document(&mut self, out: &mut FileRecords) -> Result<()> {
        if self.has_root {
            return Err(second_document());
        }
        self.has_root = true;
        if self.record.is_none() {
            out.at(1);
            // The object that has the root element as its one member.
            self.builder.open_element("document")?;
        }
        Ok(())
    }

    /// A tag outside the records is checked too, since a damaged one may have been a record's.
    fn pass_over(&mut self, tag: &BytesStart) -> Result<()> {
        let name = tag.name().into_inner();
        check_name(name)?;
        for attribute in tag.attributes().with_checks(false) {
            check_attribute(&attribute.map_err(Error::fail)?)?;
        }
        let has_room = !self.has_matched && self.other_names.len() < NAMES_REMEMBERED;
        if has_room && !self.other_names.iter().any(|known| known == name) {
            self.other_names.push(name.to_owned());
        }
        Ok(())
    }

    fn add_attributes(&mut self, tag: &BytesStart, around: &Surroundings) -> Result<()> {
        // The builder finds repeated names faster than the parser does.
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(Error::fail)?;
            if !self.add_attribute(&attribute, around)? {
                let name = Error::excerpt(attribute.key.into_inner());
                return Err(Error::fail(format!("an element has the attribute {name} twice")));
            }
        }
        for default in around.doctype.default_attributes(tag.name().into_inner()) {
            self.expansion.add(&default.name, around.text.bytes_taken())?;
            self.expansion.add(&default.value, around.text.bytes_taken())?;
            let attribute = Attribute { key: QName(&default.name), value: Cow::Borrowed(&default.value) };
            self.add_attribute(&attribute, around)?;
        }
        Ok(())
    }

    /// Says whether the element lacked one of that name.
    fn add_attribute(&mut self, attribute: &Attribute, around: &Surroundings) -> Result<bool> {
        let name = attribute.key.into_inner();
        let is_plain = !attribute.value.bytes().any(|byte| matches!(byte, b'<' | b'&' | b'\n' | b'\t'));
        if is_plain {
            return self.builder.add_attribute(name, &attribute.value);
        }
        check_attribute(attribute)?;
        // The parser's callback can only say that there is no such entity, so the reason is kept here.
        let mut refusal = None;
        let mut look_up = |entity: &str| -> Result<&str> {
            let text = around.doctype.entity(entity)?;
            self.expansion.add(text, around.text.bytes_taken())?;
            Ok(text)
        };
        let value = attribute.normalized_value_with(XmlVersion::Implicit1_0, MOST_ENTITY_LEVELS, |entity| {
            resolve_xml_entity(entity).or_else(|| look_up(entity).map_err(|error| refusal = Some(error)).ok())
        });
        let value = value.map_err(|error| refusal.unwrap_or_else(|| explain(error)))?;
        self.builder.add_attribute(name, &value)
    }

    fn close(&mut self, out: &mut FileRecords) -> Result<()> {
        // The parser has matched the end with a start.
        self.depth -= 1;
        if !self.builder.is_building() {
            return Ok(());
        }
        self.builder.close_element();
        if self.builder.is_building() { Ok(()) } else { out.document(self.builder.json()) }
    }

    fn add_text(&mut self, text: &str) -> Result<()> {
        if self.depth > 0 {
            self.builder.add_text(text);
        } else if !text.trim_ascii().is_empty() {
            let text = Error::excerpt(text.trim_ascii());
            return Err(Error::fail(format!("this is not XML: {text} stands outside the root element")));
        }
        Ok(())
    }

    fn replace(&mut self, reference: &BytesRef, around: &mut Surroundings) -> Result<()> {
        if let Some(character) = reference.resolve_char_ref().map_err(explain)? {
            return self.add_text(character.encode_utf8(&mut [0; 4]));
        }
        if let Some(text) = resolve_xml_entity(reference) {
            return self.add_text(text);
        }
        let xml = around.doctype.entity(reference)?;
        self.expansion.add(xml, around.text.bytes_taken())?;
        if self.expansion.levels == MOST_ENTITY_LEVELS {
            return Err(Error::fail(format!(
                "the entity {} refers to itself, or entities nest deeper than the limit of {MOST_ENTITY_LEVELS}",
                Error::excerpt(reference)
            )));
        }

        let depth_before = self.depth;
        self.expansion.levels += 1;
        let mut parser = quick_xml::Reader::from_str(xml);
        loop {
            match parser.read_event().map_err(explain)? {
                Event::Eof => break,
                event => self.handle(&event, around)?,
            }
        }
        self.expansion.levels -= 1;
        if self.depth != depth_before {
            return Err(Error::fail(format!(
                "the entity {} leaves an element open",
                Error::excerpt(reference)
            )));
        }
        Ok(())
    }
}

/// A lost quote makes the markup after it a part of the value.
fn check_attribute(attribute: &Attribute) -> Result<()> {
    if !attribute.value.contains('<') {
        return Ok(());
    }
    let name = Error::excerpt(attribute.key.into_inner());
    Err(Error::fail(format!(
        "the attribute {name} holds a `<`: either a quote is missing, or it must be written `&lt;`"
    )))
}

fn second_document() -> Error {
    Error::fail("a second document begins, but an XML file has one root element")
}
