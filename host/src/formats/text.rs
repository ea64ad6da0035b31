//! Plain text, a row for each line.

use std::sync::Arc;

use jsonmill_abi::Text;
use jsonmill_sdk::batch::{Builder, Schema};
use jsonmill_sdk::{Field, Type};

use crate::Result;
use crate::input::Context;
use crate::input::format::{Files, Format, Planned, Wanted};
use crate::input::supply::{Reader, RowSupply};
use crate::input::text::{Dialect, Parser, Position, Scratch, TextFile};

pub const TEXT: Format = Format {
    name: "text",
    extensions: &["txt", "text"],
    family: "text",
    options: &["column", "encoding"],
    plan,
};

fn plan(wanted: &Wanted) -> Result<Planned> {
    let column =
        OneColumn(Field::new(wanted.options.column.as_deref().unwrap_or("line"), Some(Type::String)));
    Ok(Planned::new(column.schema(), PlainFiles { files: wanted.files.clone(), column: Arc::new(column) }))
}

struct PlainFiles {
    files: Files,
    column: Arc<OneColumn>,
}

impl RowSupply for PlainFiles {
    fn open(&self, part: usize, context: &Context) -> Result<Option<Box<dyn Reader>>> {
        let Some(entry) = self.files.entries.get(part).cloned() else { return Ok(None) };
        let mut window = self.files.open(part, &context.control)?;
        window.refuse_other_formats(false)?;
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

/// Each record as it is. JSON is left to whoever reads it to validate.
pub struct OneColumn(pub Field);

impl OneColumn {
    pub fn schema(&self) -> Schema {
        Schema { fields: vec![self.0.clone()], open: false }
    }
}

impl Parser for OneColumn {
    fn builders(&self) -> Vec<Builder> {
        vec![Builder::new(self.0.column_type()).unchecked()]
    }

    fn is_json(&self) -> bool {
        self.0.column_type() == Type::Json
    }

    fn raw_name(&self) -> &str {
        self.0.name()
    }

    fn push(
        &self,
        record: &str,
        to: &mut [Builder],
        sources: &[Text],
        _: &mut Scratch,
    ) -> jsonmill_sdk::Result<()> {
        to[0].push_text(record, sources);
        Ok(())
    }
}
