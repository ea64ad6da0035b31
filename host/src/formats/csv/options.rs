//! The keys that CSV and TSV take in a job. The doc comments are what `jsonmill schema` gives to editors.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::Result;
use crate::input::ColumnTypes;
use crate::job::Location;

#[derive(Deserialize, JsonSchema)]
pub struct ReadOptions {
    /// Such as `windows-1252`. Default: UTF-8, or what a byte order mark says.
    pub encoding: Option<String>,
    /// The separator. Default: found from the header.
    pub delimiter: Option<String>,
    /// `false` makes a quote a character like any other. Default: it encloses a cell.
    pub quote: Option<bool>,
    /// How many lines stand above the header. Default: title lines are found.
    pub skip_rows: Option<u64>,
    /// Whether the first line names the columns. Default: the header is looked for.
    pub header: Option<bool>,
    /// The columns' names, with `header = false`. Default: `column_1` and so on.
    pub names: Option<Vec<String>>,
    /// Types by column name. Default: `string`.
    pub types: Option<ColumnTypes>,
    /// Unquoted cells that mean null, as the empty one does.
    pub nulls: Option<Vec<String>>,
    /// Take the spaces off names and unquoted cells.
    #[serde(default)]
    pub trim: bool,
    /// The decimal mark, `.` or `,`.
    pub decimal: Option<String>,
    /// The character between groups of three digits, in numeric columns.
    pub thousands: Option<char>,
}

impl ReadOptions {
    pub fn has_decimal_comma(&self) -> bool {
        self.decimal.as_deref() == Some(",")
    }

    /// Refuses values that make no sense, alone or together.
    pub fn check(&self, place: &Location) -> Result<()> {
        if !matches!(self.decimal.as_deref(), None | Some("." | ",")) {
            return Err(place.at("decimal").error("`decimal` must be \".\" or \",\""));
        }
        let mark = if self.has_decimal_comma() { ',' } else { '.' };
        if let Some(separator) = self.thousands
            && (separator == mark || separator.is_alphanumeric() || "+-".contains(separator))
        {
            return Err(place.at("thousands").error(format!(
                "`thousands` can't be a letter, a digit, a sign or the `decimal` mark, which is `{mark}`"
            )));
        }
        if let Some(names) = &self.names
            && (names.is_empty() || self.header != Some(false))
        {
            return Err(place.at("names").error(
                "`names` needs at least one name, and `header = false`; with `skip_rows = 1`, they replace a header",
            ));
        }
        Ok(())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct CsvWriteOptions {
    /// The separator. Default: `,`.
    pub delimiter: Option<String>,
    #[serde(flatten)]
    pub common: WriteOptions,
}

// What CSV and TSV have in common.
#[derive(Deserialize, JsonSchema)]
pub struct WriteOptions {
    /// Add a byte order mark, and keep text from being read as a formula.
    #[serde(default)]
    pub excel: bool,
    /// What to write for null. Default: nothing.
    pub null: Option<String>,
    /// Write the file as the job runs, rather than when it has succeeded.
    #[serde(default)]
    pub live: bool,
    /// Write timestamps with six fraction digits, so that they sort as text.
    #[serde(default)]
    pub fixed_timestamps: bool,
}

/// The byte that the key `delimiter` names, if it is given.
pub fn delimiter_named(text: Option<&str>, place: &Location) -> Result<Option<u8>> {
    let Some(text) = text else { return Ok(None) };
    match text.as_bytes() {
        b"\\t" | b"tab" => Ok(Some(b'\t')),
        &[byte] if !b"\"\r\n".contains(&byte) && !byte.is_ascii_alphanumeric() => Ok(Some(byte)),
        _ => Err(place
            .at("delimiter")
            .error("`delimiter` must be one ASCII character, and no letter, digit, quote or line break")),
    }
}
