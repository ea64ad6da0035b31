//! JSON: values one after another, one on each line, between record separators, or spelled as JSON5.

use std::sync::Arc;

use jsonmill_abi::Text;
use jsonmill_sdk::batch::Builder;
use jsonmill_sdk::{Code, Error, Field};

use crate::Result;
use crate::formats::text::OneColumn;
use crate::input::Context;
use crate::input::format::{Files, Format, JSON_FAMILY, Planned, Wanted};
use crate::input::supply::{Reader, RowSupply};
use crate::input::text::{
    Dialect, Framing, Parser, Position, RECORD_SEPARATOR, Scratch, Spelling, TextFile, Window,
};
use crate::repair::Repairer;

pub const JSON: Format = Format {
    name: "json",
    extensions: &["json"],
    family: JSON_FAMILY,
    options: &["column", "encoding", "repair"],
    plan,
};
pub const JSONL: Format = Format { name: "jsonl", extensions: &["jsonl", "ndjson", "geojsonl"], ..JSON };
pub const JSON5: Format = Format { name: "json5", extensions: &["json5", "jsonc"], ..JSON };
pub const JSON_SEQ: Format = Format { name: "json-seq", extensions: &["json-seq", "geojsons"], ..JSON };

fn plan(wanted: &Wanted) -> Result<Planned> {
    let column = OneColumn(Field::new(wanted.options.column.as_deref().unwrap_or("json"), None));
    Ok(Planned::new(column.schema(), JsonFiles { files: wanted.files.clone(), column: Arc::new(column) }))
}

struct JsonFiles {
    files: Files,
    column: Arc<OneColumn>,
}

impl RowSupply for JsonFiles {
    fn open(&self, part: usize, context: &Context) -> Result<Option<Box<dyn Reader>>> {
        let Some(entry) = self.files.entries.get(part).cloned() else { return Ok(None) };
        let format = self.files.format(part).name;
        let repairs = &self.files.repairs;
        let repairer = |terminator| repairs.clone().map(|repairs| Repairer::new(repairs, terminator));
        let repairer = match format {
            _ if format == JSONL.name => repairer(Some(b'\n')),
            _ if format == JSON_SEQ.name => repairer(Some(RECORD_SEPARATOR)),
            _ if format == JSON5.name => None,
            _ => repairer(None),
        };
        let mut window = Window::open(&entry.address, self.files.encoding, repairer, &context.control)?;
        window.refuse_other_formats(format != JSON_SEQ.name)?;
        let framing: Box<dyn Framing> = match format {
            _ if format == JSONL.name => Box::new(Dialect::of_lines(&mut window, true)?),
            _ if format == JSON_SEQ.name => Box::new(Dialect::JsonSequence),
            _ if format == JSON5.name => Box::new(Spelling::Json5(repairs.clone())),
            _ => Box::new(Spelling::Json),
        };
        let parser: Arc<dyn Parser> = if format == JSON_SEQ.name {
            Arc::new(Sequence(self.column.clone()))
        } else {
            self.column.clone()
        };
        TextFile { entry, framing, parser, findings: self.files.findings.clone() }
            .read(window, Position::START, context)
            .map(Some)
    }
}

struct Sequence(Arc<OneColumn>);

impl Parser for Sequence {
    fn builders(&self) -> Vec<Builder> {
        self.0.builders()
    }

    fn is_json(&self) -> bool {
        true
    }

    fn raw_name(&self) -> &str {
        self.0.raw_name()
    }

    /// A number that was cut short is still a number. RFC 7464 tells it by the missing line end.
    fn push(
        &self,
        record: &str,
        to: &mut [Builder],
        sources: &[Text],
        scratch: &mut Scratch,
    ) -> jsonmill_sdk::Result<()> {
        if record.ends_with(|last: char| last.is_ascii_digit()) {
            return Err(Error::reject(
                Code::INVALID_JSON,
                "the record ends within a number, and may be truncated",
            ));
        }
        self.0.push(record, to, sources, scratch)
    }
}
