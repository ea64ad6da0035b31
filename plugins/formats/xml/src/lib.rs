//! The format `xml`: a document, or each of its records, as the JSON that Python's xmltodict would give.
//!
//! `text` decodes the file for quick-xml's parser, `walk` follows the parser's events, and `builder` writes the JSON.

mod builder;
mod doctype;
#[cfg(test)]
mod tests;
mod text;
mod walk;

use encoding_rs::Encoding;
use jsonmill_sdk::format::{FileLayout, FileRecords, Format, FormatReader, InputFile, NoWriter};
use jsonmill_sdk::{Error, Example, Result, register};
use quick_xml::events::Event;

use crate::builder::check_name;
use crate::doctype::Doctype;
use crate::text::XmlText;
use crate::walk::{Surroundings, Walk, explain};

/// Reads XML as JSON: attributes are `@name`, text beside them is `#text`, and repeated elements are an array.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Options {
    /// The content of each outermost element of this name is a row. Default: the document is one row.
    record: Option<String>,
    /// The elements that are always arrays, even where there is only one.
    #[serde(default)]
    arrays: Vec<String>,
    /// Such as `windows-1252`. Default: what the file declares, or else UTF-8.
    encoding: Option<String>,
}

impl Options {
    fn encoding(&self) -> Result<Option<&'static Encoding>> {
        let Some(label) = &self.encoding else { return Ok(None) };
        match Encoding::for_label_no_replacement(label.as_bytes()) {
            None => Err(Error::option("encoding", format!("the encoding `{label}` is unknown"))),
            known => Ok(known),
        }
    }
}

struct Xml;

impl Format for Xml {
    const EXTENSIONS: &[&str] = &["xml"];
    type Reader = XmlReader;
    type Writer = NoWriter;
}

struct XmlReader {
    parser: quick_xml::Reader<XmlText<InputFile>>,
    token: Vec<u8>,
    doctype: Doctype,
    walk: Walk,
}

impl FormatReader for XmlReader {
    type Options = Options;
    const ONE_OR_MANY: bool = true;

    fn check(options: &Options) -> Result<()> {
        let check_element = |key: &str, name: &str| {
            let problem =
                format!("`{key}` takes the name of an element, such as `item`, and `{name}` is none");
            check_name(name).map_err(|_| Error::option(key, problem).about(name))
        };
        if let Some(record) = &options.record {
            check_element("record", record)?;
        }
        for name in &options.arrays {
            check_element("arrays", name)?;
        }
        options.encoding()?;
        Ok(())
    }

    fn open(options: &Options, file: InputFile, layout: &mut FileLayout) -> Result<XmlReader> {
        let text = XmlText::new(file, options.encoding()?, layout.settings())?;
        Ok(XmlReader {
            parser: quick_xml::Reader::from_reader(text),
            token: Vec::new(),
            doctype: Doctype::default(),
            walk: Walk::new(options.record.clone(), &options.arrays, layout.settings()),
        })
    }

    fn read(&mut self, out: &mut FileRecords) -> Result<bool> {
        let outcome = self.read_events(out);
        outcome.map_err(|error| Error::fail(format!("line {}: {error}", self.parser.get_mut().line())))
    }
}

impl XmlReader {
    fn read_events(&mut self, out: &mut FileRecords) -> Result<bool> {
        while !out.is_full() {
            self.token.clear();
            self.parser.get_mut().begin_token();
            match self.parser.read_event_into(&mut self.token).map_err(explain)? {
                Event::Eof => {
                    self.walk.finish(out)?;
                    return Ok(false);
                }
                Event::DocType(content) if !self.walk.has_root() => self.doctype = Doctype::parse(&content)?,
                event => {
                    let mut around =
                        Surroundings { doctype: &self.doctype, text: self.parser.get_mut(), out };
                    self.walk.handle(&event, &mut around)?;
                }
            }
        }
        Ok(true)
    }
}

fn examples() -> Vec<Example> {
    let xml = r#"<orders><order id="007"><line>nail</line><line>glue</line></order><order><note/></order></orders>"#;
    let rows = r#"{"@id": "007", "line": ["nail", "glue"]} {"note": null}"#;
    vec![Example::new("a row for each record", "record = 'order'").file_content(xml).output("output", rows)]
}

register!(format "xml", Xml, examples);
