//! JSON Lines, and JSON as one array or as one value after another.

use jsonmill_json::text::write_pretty;
use jsonmill_runtime::batch::{Array, RowWriter};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::Result;
use crate::output::text::RowFormat;
use crate::output::{Choice, OutputFormat, Planned, Wanted};

#[derive(Deserialize, JsonSchema)]
pub struct JsonLinesOptions {
    /// Write this column's value alone.
    value: Option<String>,
    /// Write the file as the job runs, rather than when it has succeeded.
    #[serde(default)]
    live: bool,
    /// Write timestamps with six fraction digits, so that they sort as text.
    #[serde(default)]
    fixed_timestamps: bool,
}

pub struct JsonLinesOutput;

impl OutputFormat for JsonLinesOutput {
    fn plan(&self, options: Json, wanted: &Wanted) -> Result<Planned> {
        let options: JsonLinesOptions = wanted.place.read(options)?;
        let (choice, objects) = choose(options.value, wanted)?;
        let mut planned = Planned::rows(choice, JsonRows { objects, is_array: false, is_pretty: false });
        planned.is_live = options.live;
        planned.fixes_timestamps = options.fixed_timestamps;
        Ok(planned)
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct JsonOptions {
    /// Write this column's value alone.
    value: Option<String>,
    /// Indent by two.
    #[serde(default)]
    pretty: bool,
    /// Write timestamps with six fraction digits, so that they sort as text.
    #[serde(default)]
    fixed_timestamps: bool,
}

pub struct JsonOutput;

impl OutputFormat for JsonOutput {
    fn plan(&self, options: Json, wanted: &Wanted) -> Result<Planned> {
        let options: JsonOptions = wanted.place.read(options)?;
        let (choice, objects) = choose(options.value, wanted)?;
        // Values are documents of their own, and follow each other without an array around them.
        let rows = JsonRows { is_array: objects.is_some(), objects, is_pretty: options.pretty };
        let mut planned = Planned::rows(choice, rows);
        planned.fixes_timestamps = options.fixed_timestamps;
        Ok(planned)
    }
}

/// The columns to write and, unless that is the one `value`, what makes an object of them.
fn choose(value: Option<String>, wanted: &Wanted) -> Result<(Choice, Option<RowWriter>)> {
    let Some(value) = value else {
        let choice = wanted.choice()?;
        let objects = RowWriter::new(&choice.schema);
        return Ok((choice, Some(objects)));
    };
    // A misspelt name in `drop` is still told.
    wanted.dropped()?;
    if wanted.options.columns.is_some() {
        return Err(wanted.place.at("value").error("give either `value` or `columns`"));
    }
    Ok((wanted.listed("value", &[value])?, None))
}

struct JsonRows {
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

impl RowFormat for JsonRows {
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
