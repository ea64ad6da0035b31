//! JSON: values one after another, one on each line, between record separators, or spelled as JSON5.

use std::sync::Arc;

use jsonmill_abi::Text;
use jsonmill_runtime::batch::Builder;
use jsonmill_sdk::{Code, Error, Field};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::Result;
use crate::input::supply::{Reader, RowSupply};
use crate::input::text::{
    Decoding, Dialect, Framing, OneColumn, Parser, Position, RECORD_SEPARATOR, Scratch, Spelling, TextFile,
    Window,
};
use crate::input::{
    Context, InputFiles, InputFormat, InputRequest, PlannedInput, RecordKind, encoding_named,
};
use crate::repair::{Repairer, Repairs};

pub const JSON: &str = "json";
pub const JSONL: &str = "jsonl";
pub const JSON5: &str = "json5";
pub const JSON_SEQ: &str = "json-seq";

#[derive(Deserialize, JsonSchema)]
pub struct ReadOptions {
    /// The name of the one column. Default: `json`.
    column: Option<String>,
    /// Such as `windows-1252`. Default: UTF-8, or what a byte order mark says.
    encoding: Option<String>,
    /// Make NaN and infinities null, and mend half surrogate pairs and raw control characters.
    #[serde(default)]
    repair: bool,
}

/// Reads all four spellings, since one input may mix them.
pub struct JsonInput;

impl InputFormat for JsonInput {
    fn record_kind(&self) -> RecordKind {
        RecordKind::Document
    }

    fn family(&self) -> &str {
        JSON
    }

    fn plan(&self, options: Json, request: &InputRequest) -> Result<PlannedInput> {
        let options: ReadOptions = request.place.read(options)?;
        let column = OneColumn(Field::new(options.column.as_deref().unwrap_or("json"), None));
        let schema = column.schema();
        let files = JsonFiles {
            files: request.files.clone(),
            formats: request.file_formats.to_vec(),
            encoding: encoding_named(options.encoding.as_deref(), request.place)?,
            repairs: if options.repair { request.files.repairs.clone() } else { None },
            column: Arc::new(column),
        };
        Ok(PlannedInput::new(schema, files))
    }
}

struct JsonFiles {
    files: InputFiles,
    /// By file, the name of its format.
    formats: Vec<String>,
    encoding: Option<&'static encoding_rs::Encoding>,
    repairs: Option<Arc<Repairs>>,
    column: Arc<OneColumn>,
}

impl JsonFiles {
    /// What mends the bytes of a file in this format as they are read.
    fn repairer(&self, format: &str) -> Option<Repairer> {
        let record_end = match format {
            JSONL => Some(b'\n'),
            JSON_SEQ => Some(RECORD_SEPARATOR),
            // It is mended once it has been respelled as JSON.
            JSON5 => return None,
            _ => None,
        };
        Some(Repairer::new(self.repairs.clone()?, record_end))
    }
}

impl RowSupply for JsonFiles {
    fn open(&self, part: usize, context: &Context) -> Result<Option<Box<dyn Reader>>> {
        let Some(entry) = self.files.entries.get(part).cloned() else { return Ok(None) };
        let format = self.formats[part].as_str();
        let decoding = Decoding::Text { encoding: self.encoding, repairer: self.repairer(format) };
        let mut window = Window::open(&entry.address, decoding, &context.control)?;
        window.refuse_archives()?;
        if format != JSON_SEQ && window.bytes().first() == Some(&RECORD_SEPARATOR) {
            let problem = "it is a JSON text sequence (RFC 7464); set `format = \"json-seq\"`";
            return Err(crate::Error::reading(&window.name, problem));
        }
        let framing: Box<dyn Framing> = match format {
            JSONL => Box::new(Dialect::of_lines(&mut window, true)?),
            JSON_SEQ => Box::new(Dialect::JsonSequence),
            JSON5 => Box::new(Spelling::Json5(self.repairs.clone())),
            _ => Box::new(Spelling::Json),
        };
        let parser: Arc<dyn Parser> = match format {
            JSON_SEQ => Arc::new(Sequence(self.column.clone())),
            _ => self.column.clone(),
        };
        let file = TextFile { entry, framing, parser, findings: self.files.findings.clone() };
        file.read(window, Position::START, context).map(Some)
    }
}

/// The records of a JSON text sequence.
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
