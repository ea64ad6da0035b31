//! The options of all three modes, and which mode takes which.

use indexmap::IndexMap;
use jsonmill_sdk::prelude::*;
use jsonmill_sdk::{ShortOr, TypeName};
use schemars::JsonSchema;
use serde::Deserialize;

/// Extracts values from JSON, explodes it into rows, or flattens it into columns.
///
/// A query that starts with `$` is JSONPath. Any other is `json["key"][0][*]`, perhaps with `.type` or
/// `.size`, or a "literal"; `+` joins these.
#[derive(Deserialize, JsonSchema)]
pub struct Options {
    /// `extract` writes to the port `evaluated`; `explode` and `flatten` write to `exploded`.
    pub mode: Mode,
    /// The column that holds the JSON. Default: `json`.
    pub column: Option<String>,
    /// extract: the columns to add, in order, each a query or a table.
    pub queries: Option<IndexMap<String, ShortOr<TypedQuery>>>,
    /// extract and flatten: keep the document's column. Default: true for extract.
    pub keep_source: Option<bool>,
    /// explode: what to make rows of.
    pub query: Option<String>,
    /// explode: what happens to a row with no match. Default: `drop`.
    pub on_empty: Option<OnEmpty>,
    /// explode: add the members of each match as columns.
    pub extract_attributes: Option<bool>,
    /// explode: read the matches as features. Default: `json`.
    pub format: Option<Format>,
    /// explode: accept coordinates in a spatial reference other than 4326, unchanged.
    pub allow_projected: Option<bool>,
    /// explode and flatten: a column for each leaf, rather than for each member.
    pub recursive: Option<bool>,
    /// explode and flatten: text to put before each name that comes from the data.
    pub prefix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Extract,
    Explode,
    Flatten,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnEmpty {
    Drop,
    Keep,
    Reject,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    GeoJson,
    EsriJson,
}

#[derive(Deserialize, JsonSchema)]
pub struct TypedQuery {
    /// What to extract.
    pub query: String,
    /// The column's type. Without one, a value from the document stays JSON.
    pub r#type: Option<TypeName>,
    /// How a date or timestamp is spelled: strftime, `unix`, `unix_ms`, `unix_us` or `unix_ns`.
    pub format: Option<String>,
    /// The time zone of a timestamp's text that has no offset, such as `Europe/London`. Default: UTC.
    pub zone: Option<String>,
    /// Cut what is finer than a microsecond off a timestamp.
    pub truncate: Option<bool>,
}

impl Options {
    /// An option of another mode would be ignored without a word, so it is refused.
    pub fn check_mode(&self) -> Result<()> {
        let given = [
            ("queries", self.queries.is_some(), "extract"),
            ("keep_source", self.keep_source.is_some(), "extract and flatten"),
            ("query", self.query.is_some(), "explode"),
            ("on_empty", self.on_empty.is_some(), "explode"),
            ("extract_attributes", self.extract_attributes.is_some(), "explode"),
            ("format", self.format.is_some(), "explode"),
            ("allow_projected", self.allow_projected.is_some(), "explode"),
            ("recursive", self.recursive.is_some(), "explode and flatten"),
            ("prefix", self.prefix.is_some(), "explode and flatten"),
        ];
        let mode = match self.mode {
            Mode::Extract => "extract",
            Mode::Explode => "explode",
            Mode::Flatten => "flatten",
        };
        match given.iter().find(|(_, given, modes)| *given && !modes.contains(mode)) {
            Some((key, _, modes)) => {
                Err(Error::option(key, format!("`{key}` is for {modes}, and the mode is {mode}")))
            }
            None => Ok(()),
        }
    }
}
