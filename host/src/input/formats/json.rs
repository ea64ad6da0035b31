//! JSON: values one after another, one on each line, or spelled as JSON5.

use std::sync::Arc;

use jsonmill_sdk::Field;

use super::plain::OneColumn;
use super::{Files, Format, JSON_FAMILY, Planned, Wanted};
use crate::Result;
use crate::input::Context;
use crate::input::source::{Reader, Source};
use crate::input::text::{Dialect, Framing, Position, Spelling, TextFile};

pub const JSON: Format = Format {
    name: "json",
    extensions: &["json"],
    family: JSON_FAMILY,
    options: &["column", "encoding"],
    plan,
};
pub const JSONL: Format = Format { name: "jsonl", extensions: &["jsonl", "ndjson", "geojsonl"], ..JSON };
pub const JSON5: Format = Format { name: "json5", extensions: &["json5", "jsonc"], ..JSON };

fn plan(wanted: &Wanted) -> Result<Planned> {
    let column = OneColumn(Field::new(wanted.options.column.as_deref().unwrap_or("json"), None));
    Ok(Planned::new(column.schema(), JsonFiles { files: wanted.files.clone(), column: Arc::new(column) }))
}

struct JsonFiles {
    files: Files,
    column: Arc<OneColumn>,
}

impl Source for JsonFiles {
    fn open(&self, part: usize, context: &Context) -> Result<Option<Box<dyn Reader>>> {
        let Some(entry) = self.files.entries.get(part).cloned() else { return Ok(None) };
        let mut window = self.files.open(part, &context.control)?;
        window.refuse_other_formats(true)?;
        let framing: Box<dyn Framing> = match self.files.format(part).name {
            name if name == JSONL.name => Box::new(Dialect::JsonLines),
            name if name == JSON5.name => Box::new(Spelling::Json5),
            _ => Box::new(Spelling::Json),
        };
        TextFile { entry, framing, parser: self.column.clone() }
            .read(window, Position::START, context)
            .map(Some)
    }
}
