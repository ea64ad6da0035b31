//! Follows the tokens: finds the records, replaces entities, and checks that the document is well-formed.

use std::borrow::Cow;

use jsonmill_sdk::format::{FileRecords, InputFile};
use jsonmill_sdk::json::text::is_same;
use jsonmill_sdk::{Error, Result, Settings, did_you_mean, suggest_near_name};
use quick_xml::XmlVersion;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::BytesRef;
use quick_xml::events::attributes::{Attribute, Attributes};
use quick_xml::name::QName;

use crate::builder::{JsonBuilder, check_name};
use crate::doctype::Doctype;
use crate::text::XmlText;
use crate::tokens::{Token, explain, take_token};

/// Entities in entities. It also ends an entity that refers to itself.
const MOST_ENTITY_LEVELS: usize = 32;
/// A DOCTYPE may add this much to any document, and beyond that so many times what has been read of it.
const FREE_EXPANSION_BYTES: u64 = 1 << 20;
const MOST_EXPANSION_FACTOR: u64 = 20;
/// For the message about a `record` that doesn't match.
const NAMES_REMEMBERED: usize = 100;

/// What a token is handled with.
pub struct Surroundings<'a> {
    pub doctype: &'a Doctype,
    pub text: &'a XmlText<InputFile>,
    /// Where the token begins in the text's window. Within an entity, that is where its reference does.
    pub offset: usize,
    pub out: &'a mut FileRecords,
}

impl Surroundings<'_> {
    fn bytes_read(&self) -> u64 {
        self.text.bytes_before(self.offset)
    }
}

pub struct Walk {
    /// The name of the records' element. Without one, the document is the record.
    record: Option<String>,
    settings: Settings,
    builder: JsonBuilder,
    /// The names of the open elements, one after the other, and where each begins.
    open_names: String,
    name_starts: Vec<usize>,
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

/// The end of a message about a name that the document has only with a namespace's prefix.
fn suggest_prefixed(name: &str, known: &[impl AsRef<str>]) -> Option<String> {
    let suffix = format!(":{name}");
    let prefixed = known.iter().map(AsRef::as_ref).find(|other| other.ends_with(&suffix))?;
    Some(format!("; did you mean `{prefixed}`?"))
}

impl Walk {
    pub fn new(record: Option<String>, arrays: &[String], settings: &Settings) -> Walk {
        Walk {
            record,
            settings: settings.clone(),
            builder: JsonBuilder::new(arrays),
            open_names: String::new(),
            name_starts: Vec::new(),
            has_root: false,
            has_matched: false,
            other_names: Vec::new(),
            expansion: Expansion::default(),
        }
    }

    pub fn has_root(&self) -> bool {
        self.has_root
    }

    fn depth(&self) -> usize {
        self.name_starts.len()
    }

    #[inline]
    pub fn handle(&mut self, token: Token, around: &mut Surroundings) -> Result<()> {
        match token {
            Token::Start { name, attributes, is_empty } => {
                self.open(name, attributes, around)?;
                if is_empty {
                    self.close(name, around.out)?;
                }
            }
            Token::End { name } => self.close(name, around.out)?,
            Token::Text(text) => self.add_text(text)?,
            Token::Reference(name) => self.replace(name, around)?,
            Token::Declaration | Token::Doctype(_) if self.has_root => return Err(second_document()),
            Token::Declaration | Token::Doctype(_) | Token::Remark => {}
        }
        self.check_size()
    }

    /// At the end of the file.
    pub fn finish(&mut self, out: &mut FileRecords) -> Result<()> {
        if !self.has_root {
            return Err(Error::fail("the file ends before its first element"));
        }
        if self.depth() > 0 {
            return Err(Error::fail("the file ends inside an element, so it is cut short"));
        }
        match &self.record {
            None => {
                self.builder.close_element();
                out.document(self.builder.json())?;
            }
            Some(_) if self.has_matched => {}
            Some(record) => out.no_match(self.describe_mismatch(record)),
        }
        for name in self.builder.unmet_arrays() {
            out.lacks(name, self.describe_unmet_array(name));
        }
        Ok(())
    }

    fn describe_mismatch(&self, record: &str) -> String {
        let suggestion = suggest_prefixed(record, &self.other_names);
        let suggestion = suggestion.unwrap_or_else(|| did_you_mean(record, &self.other_names));
        format!("`record` is `{record}`, but no element has that name{suggestion}")
    }

    fn describe_unmet_array(&self, name: &str) -> String {
        let mut known = self.builder.known_names();
        // An attribute, or the records' own element, may have that name.
        known.retain(|&other| other != name);
        let suggestion = suggest_prefixed(name, &known).or_else(|| suggest_near_name(name, &known));
        let suggestion = suggestion.unwrap_or_default();
        format!("`arrays` lists `{name}`, but no record holds an element of that name{suggestion}")
    }

    #[inline]
    fn check_size(&self) -> Result<()> {
        let outcome = self.settings.check_size(self.builder.held_bytes() as u64);
        match outcome {
            Err(error) if self.record.is_none() => {
                Err(Error::fail(format!("{error}, or set `record` to read an element at a time")))
            }
            _ => outcome,
        }
    }

    fn open(&mut self, name: &str, attributes: &str, around: &mut Surroundings) -> Result<()> {
        if self.depth() == 0 {
            self.begin_document(around.out)?;
        }
        self.name_starts.push(self.open_names.len());
        self.open_names.push_str(name);
        if self.depth() > self.settings.depth {
            let limit = self.settings.depth;
            return Err(Error::fail(format!(
                "elements nest deeper than {limit} levels; raise `depth` under [limits]"
            )));
        }
        if !self.builder.is_building() {
            if self.record.as_deref() != Some(name) {
                return self.pass_over(name, attributes);
            }
            self.has_matched = true;
            around.out.at(around.text.line_at(around.offset));
        }
        self.builder.open_element(name)?;
        if !attributes.is_empty() {
            self.add_attributes(attributes, around)?;
        }
        self.add_default_attributes(name, around)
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
    fn pass_over(&mut self, name: &str, attributes: &str) -> Result<()> {
        check_name(name)?;
        for attribute in Attributes::new(attributes, 0).with_checks(false) {
            check_attribute(&attribute.map_err(Error::fail)?)?;
        }
        let has_room = !self.has_matched && self.other_names.len() < NAMES_REMEMBERED;
        if has_room && !self.other_names.iter().any(|known| known == name) {
            self.other_names.push(name.to_owned());
        }
        Ok(())
    }

    fn add_attributes(&mut self, attributes: &str, around: &Surroundings) -> Result<()> {
        // The builder finds repeated names faster than the parser does.
        for attribute in Attributes::new(attributes, 0).with_checks(false) {
            let attribute = attribute.map_err(Error::fail)?;
            if !self.add_attribute(&attribute, around)? {
                let name = Error::excerpt(attribute.key.into_inner());
                return Err(Error::fail(format!("an element has the attribute {name} twice")));
            }
        }
        Ok(())
    }

    #[inline]
    fn add_default_attributes(&mut self, element: &str, around: &Surroundings) -> Result<()> {
        for default in around.doctype.default_attributes(element) {
            self.expansion.add(&default.name, around.bytes_read())?;
            self.expansion.add(&default.value, around.bytes_read())?;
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
            self.expansion.add(text, around.bytes_read())?;
            Ok(text)
        };
        let value = attribute.normalized_value_with(XmlVersion::Implicit1_0, MOST_ENTITY_LEVELS, |entity| {
            resolve_xml_entity(entity).or_else(|| look_up(entity).map_err(|error| refusal = Some(error)).ok())
        });
        let value = value.map_err(|error| refusal.unwrap_or_else(|| explain(error)))?;
        self.builder.add_attribute(name, &value)
    }

    fn close(&mut self, name: &str, out: &mut FileRecords) -> Result<()> {
        let Some(start) = self.name_starts.pop() else {
            return Err(Error::fail(format!("{} closes no element", Error::excerpt(&format!("</{name}>")))));
        };
        let expected = &self.open_names[start..];
        if !is_same(expected.as_bytes(), name.as_bytes()) {
            let [expected, found] = [expected, name].map(|name| Error::excerpt(&format!("</{name}>")));
            return Err(Error::fail(format!("expected {expected}, but found {found}")));
        }
        self.open_names.truncate(start);
        if !self.builder.is_building() {
            return Ok(());
        }
        self.builder.close_element();
        if self.builder.is_building() { Ok(()) } else { out.document(self.builder.json()) }
    }

    fn add_text(&mut self, text: &str) -> Result<()> {
        if self.depth() > 0 {
            self.builder.add_text(text);
        } else if !text.trim_ascii().is_empty() {
            let text = Error::excerpt(text.trim_ascii());
            return Err(Error::fail(format!("this is not XML: {text} stands outside the root element")));
        }
        Ok(())
    }

    fn replace(&mut self, reference: &str, around: &mut Surroundings) -> Result<()> {
        if let Some(character) = BytesRef::new(reference).resolve_char_ref().map_err(explain)? {
            return self.add_text(character.encode_utf8(&mut [0; 4]));
        }
        if let Some(text) = resolve_xml_entity(reference) {
            return self.add_text(text);
        }
        let mut xml = around.doctype.entity(reference)?;
        self.expansion.add(xml, around.bytes_read())?;
        if self.expansion.levels == MOST_ENTITY_LEVELS {
            return Err(Error::fail(format!(
                "the entity {} refers to itself, or entities nest deeper than the limit of {MOST_ENTITY_LEVELS}",
                Error::excerpt(reference)
            )));
        }

        let depth_before = self.depth();
        self.expansion.levels += 1;
        while let Some(token) = take_token(&mut xml)? {
            self.handle(token, around)?;
        }
        self.expansion.levels -= 1;
        if !xml.is_empty() || self.depth() != depth_before {
            return Err(Error::fail(format!(
                "the entity {} ends inside a tag or an element",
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
