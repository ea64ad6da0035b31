//! The format `xml`: a document, or each of its records, as the JSON that Python's xmltodict would give.
//!
//! `text` decodes the file, `tokens` cuts that up, `walk` follows the tokens, and `builder` writes the JSON.

mod builder;
mod doctype;
#[cfg(test)]
mod tests;
mod text;
mod tokens;
mod walk;

use encoding_rs::Encoding;
use jsonmill_sdk::format::{FileLayout, FileRecords, Format, FormatReader, InputFile, NoWriter};
use jsonmill_sdk::{Error, Example, Result, Settings, register};

use crate::builder::check_name;
use crate::doctype::Doctype;
use crate::text::XmlText;
use crate::tokens::{Token, take_token};
use crate::walk::{Surroundings, Walk};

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
    text: XmlText<InputFile>,
    /// Where the next token begins in the text's window.
    offset: usize,
    settings: Settings,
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
        Ok(XmlReader {
            text: XmlText::new(file, options.encoding()?)?,
            offset: 0,
            settings: layout.settings().clone(),
            doctype: Doctype::default(),
            walk: Walk::new(options.record.clone(), &options.arrays, layout.settings()),
        })
    }

    fn read(&mut self, out: &mut FileRecords) -> Result<bool> {
        let outcome = self.read_tokens(out);
        outcome.map_err(|error| Error::fail(format!("line {}: {error}", self.text.line_at(self.offset))))
    }
}

impl XmlReader {
    fn read_tokens(&mut self, out: &mut FileRecords) -> Result<bool> {
        while !out.is_full() {
            let window = self.text.window();
            let mut rest = &window[self.offset..];
            match take_token(&mut rest)? {
                Some(Token::Doctype(content)) if !self.walk.has_root() => {
                    self.doctype = Doctype::parse(content)?
                }
                Some(token) => {
                    let mut around =
                        Surroundings { doctype: &self.doctype, text: &self.text, offset: self.offset, out };
                    self.walk.handle(token, &mut around)?;
                }
                None => {
                    if self.read_on()? {
                        continue;
                    }
                    self.walk.finish(out)?;
                    return Ok(false);
                }
            }
            self.offset = window.len() - rest.len();
        }
        Ok(true)
    }

    /// For when the window holds no whole token. Says whether the file goes on.
    fn read_on(&mut self) -> Result<bool> {
        self.settings.check_size((self.text.window().len() - self.offset) as u64)?;
        let outcome = self.text.move_on(self.offset);
        // An error names the line at `offset`.
        self.offset = if outcome.is_err() { self.text.window().len() } else { 0 };
        if outcome? {
            return Ok(true);
        }
        match self.text.window() {
            "" => Ok(false),
            unfinished => Err(Error::fail(format!(
                "the file ends inside {}, so it is cut short, or a quote or bracket is missing",
                Error::excerpt(unfinished)
            ))),
        }
    }
}

fn examples() -> Vec<Example> {
    let xml = r#"<orders><order id="007"><line>nail</line><line>glue</line></order><order><note/></order></orders>"#;
    let rows = r#"{"@id": "007", "line": ["nail", "glue"]} {"note": null}"#;
    vec![Example::new("a row for each record", "record = 'order'").file_content(xml).output("output", rows)]
}

register!(format "xml", Xml, examples);
