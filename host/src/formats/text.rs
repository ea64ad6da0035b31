//! Plain text, a row for each line.

use std::sync::Arc;

use encoding_rs::Encoding;
use jsonmill_sdk::{Field, Type};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::Formats;
use crate::Result;
use crate::input::supply::{Reader, RowSupply};
use crate::input::text::{Dialect, OneColumn, Position, TextFile};
use crate::input::{
    Context, InputFiles, InputFormat, InputRequest, PlannedInput, RecordKind, encoding_named,
};
use crate::job::formats::Format;

pub fn add_to(formats: &mut Formats) {
    formats.inputs.add(Format::new::<ReadOptions>("text", &["txt", "text"], Box::new(LinesInput)));
}

#[derive(Deserialize, JsonSchema)]
struct ReadOptions {
    /// The name of the one column. Default: `line`.
    column: Option<String>,
    /// Such as `windows-1252`. Default: UTF-8, or what a byte order mark says.
    encoding: Option<String>,
}

struct LinesInput;

impl InputFormat for LinesInput {
    fn record_kind(&self) -> RecordKind {
        RecordKind::Line
    }

    fn family(&self) -> &str {
        "text"
    }

    fn plan(&self, options: Json, request: &InputRequest) -> Result<PlannedInput> {
        let options: ReadOptions = request.place.read(options)?;
        let encoding = encoding_named(options.encoding.as_deref(), request.place)?;
        let column = OneColumn(Field::new(options.column.as_deref().unwrap_or("line"), Some(Type::String)));
        let schema = column.schema();
        Ok(PlannedInput::new(
            schema,
            LineFiles { files: request.files.clone(), encoding, column: Arc::new(column) },
        ))
    }
}

struct LineFiles {
    files: InputFiles,
    encoding: Option<&'static Encoding>,
    column: Arc<OneColumn>,
}

impl RowSupply for LineFiles {
    fn open(&self, part: usize, context: &Context) -> Result<Option<Box<dyn Reader>>> {
        let Some(entry) = self.files.entries.get(part).cloned() else { return Ok(None) };
        let mut window = self.files.open_text(part, self.encoding, &context.control)?;
        window.refuse_archives()?;
        let dialect = Dialect::of_lines(&mut window, false)?;
        let file = TextFile {
            entry,
            framing: Box::new(dialect),
            parser: self.column.clone(),
            findings: self.files.findings.clone(),
        };
        file.read(window, Position::START, context).map(Some)
    }
}
