//! JSON Lines, and JSON as one array or as one value after another.

use jsonmill_json::text::write_pretty;
use jsonmill_sdk::batch::{Array, RowWriter};

use crate::Result;
use crate::output::Format;
use crate::output::plan::{Planned, Wanted};
use crate::output::text::RowFormat;

pub const JSONL: Format = Format {
    name: "jsonl",
    extensions: &["jsonl", "ndjson"],
    options: &["value", "live", "fixed_timestamps"],
    plan: |wanted| plan(wanted, false),
};
pub const JSON: Format = Format {
    name: "json",
    extensions: &["json"],
    options: &["value", "pretty", "fixed_timestamps"],
    plan: |wanted| plan(wanted, true),
};

fn plan(wanted: &Wanted, is_json: bool) -> Result<Planned> {
    let choice = wanted.choice()?;
    let is_pretty = wanted.options.pretty == Some(true);
    let objects = wanted.options.value.is_none().then(|| RowWriter::new(&choice.schema));
    Ok(Planned::rows(choice, Json { is_array: is_json && objects.is_some(), objects, is_pretty }))
}

struct Json {
    /// Without it, a row is its one value.
    objects: Option<RowWriter>,
    is_array: bool,
    is_pretty: bool,
}

/// Appends an element on a line of its own, this many levels deep.
pub fn write_element(out: &mut String, json: &str, level: usize) {
    out.push('\n');
    out.extend(std::iter::repeat_n("  ", level));
    write_pretty(out, json, level);
}

impl RowFormat for Json {
    fn head(&self) -> &str {
        if self.is_array { "[" } else { "" }
    }

    fn separator(&self) -> &str {
        if self.is_array { "," } else { "" }
    }

    fn tail(&self, has_rows: bool) -> &str {
        match (self.is_array, self.is_pretty && has_rows) {
            (true, true) => "\n]\n",
            (true, false) => "]\n",
            (false, _) => "",
        }
    }

    #[inline]
    fn write_row(
        &self,
        out: &mut String,
        columns: &[Array],
        row: usize,
        scratch: &mut String,
    ) -> jsonmill_sdk::Result<()> {
        scratch.clear();
        let compact = if self.is_pretty { &mut *scratch } else { &mut *out };
        match &self.objects {
            Some(objects) => objects.write(compact, columns, row),
            None => columns[0].get(row).write_json(compact),
        }
        if self.is_pretty && self.is_array {
            write_element(out, scratch, 1);
        } else if self.is_pretty {
            write_pretty(out, scratch, 0);
        }
        if !self.is_array {
            out.push('\n');
        }
        Ok(())
    }
}
