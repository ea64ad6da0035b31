//! The keys of a job file. The doc comments here are what `jsonmill schema` gives to editors.

use indexmap::IndexMap;
use jsonmill_sdk::{Conversion, TypeName};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value as Json};

/// A jsonmill job: rows flow from inputs through steps to outputs.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JobFile {
    /// Plugin libraries, or folders of them. They are native code and run with your rights.
    pub plugins: Vec<String>,
    /// Version requirements by plugin name, as Cargo reads them.
    pub requires: IndexMap<String, String>,
    /// Variables and their defaults, for `${name}` in strings and `$.name` in `run-if`.
    pub vars: Map<String, Json>,
    /// Where rows come from. Inputs are read in turn.
    pub input: Vec<Input>,
    /// What happens to the rows.
    pub step: Vec<Step>,
    /// Where rows go. Without one, the last step's first port goes to standard output.
    pub output: Vec<Output>,
    /// Where rejected rows go. Without it, the first one fails the job.
    pub rejects: Option<Rejects>,
    /// Remembers from run to run what has been read.
    pub state: Option<State>,
    /// Commits as the job runs, for inputs that never end.
    pub commit: Option<Commit>,
    /// Raises or lowers the limits.
    pub limits: Limits,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum OneOrMore {
    One(String),
    More(Vec<String>),
}

impl OneOrMore {
    pub fn as_slice(&self) -> &[String] {
        match self {
            OneOrMore::One(one) => std::slice::from_ref(one),
            OneOrMore::More(more) => more,
        }
    }
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    /// What `from` calls it. Default: `input`.
    pub name: Option<String>,
    /// A source plugin to read in place of files. All keys but `name`, `record_column` and `retries` are its options.
    pub r#use: Option<String>,
    #[serde(skip)]
    pub options: Map<String, Json>,
    /// How often a plugin's fault that may pass is tried again. Default: 5.
    pub retries: Option<u32>,
    /// A file, a glob, a list of them, or `-` for standard input.
    pub path: Option<OneOrMore>,
    /// Default: by the extension; `jsonl` for `-`, and `json` for an unknown one.
    pub format: Option<String>,
    /// The name of the one column of a JSON or text format. Default: `json`, or `line`.
    pub column: Option<String>,
    /// Adds a column of this name, with the file's path.
    pub file_column: Option<String>,
    /// Adds a column of this name, with the line on which the row starts.
    pub line_column: Option<String>,
    /// Adds a column of this name, with the row's number in the input.
    pub record_column: Option<String>,
    /// Read only the files that no committed run has read. It needs `[state]`.
    pub incremental: Option<bool>,
    /// Skip the input if its globs match nothing, rather than fail.
    pub allow_empty: Option<bool>,
    /// Such as `windows-1252`. Default: UTF-8, or what a byte order mark says.
    pub encoding: Option<String>,
    /// JSON, Parquet and Arrow: make NaN and infinities null, and mend half surrogate pairs and raw control characters.
    pub repair: Option<bool>,
    /// The files to read in a zip or tar archive, such as `*.json`. Default: all that aren't hidden.
    pub members: Option<String>,
    /// csv: whether the first line names the columns. Default: the header is looked for.
    pub header: Option<bool>,
    /// csv: the columns' names, with `header = false`. Default: `column_1` and so on.
    pub names: Option<Vec<String>>,
    /// csv: unquoted cells that mean null, as the empty one does.
    pub nulls: Option<Vec<String>>,
    /// csv: take the spaces off names and unquoted cells.
    pub trim: Option<bool>,
    /// csv: the character between groups of three digits, in numeric columns.
    pub thousands: Option<char>,
    /// Parquet and Arrow: the columns to read. Default: all.
    pub columns: Option<Vec<String>>,
    /// csv: the separator. Default: found from the header.
    pub delimiter: Option<String>,
    /// csv: `false` makes a quote a character like any other. Default: it encloses a cell.
    pub quote: Option<bool>,
    /// csv: how many lines stand above the header. Default: title lines are found.
    pub skip_rows: Option<u64>,
    /// csv: the decimal mark, `.` or `,`.
    pub decimal: Option<String>,
    /// csv, Parquet and Arrow: types by column name. Default: `string`, or the file's own.
    pub types: Option<IndexMap<String, ColumnType>>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
pub enum ColumnType {
    Plain(TypeName),
    Formatted {
        /// The column's type.
        r#type: TypeName,
        /// How a date or timestamp is spelled: strftime, `unix`, `unix_ms`, `unix_us` or `unix_ns`.
        format: Option<String>,
        /// The time zone of a timestamp's text that has no offset, such as `Europe/London`. Default: UTC.
        zone: Option<String>,
        /// Cut what is finer than a microsecond off a timestamp.
        truncate: Option<bool>,
    },
}

#[derive(Deserialize, JsonSchema)]
pub struct Step {
    /// The plugin to run. All keys but these four are its options.
    pub r#use: String,
    /// What `from` calls it. Default: the value of `use`.
    pub name: Option<String>,
    /// An input, `step`, `step.port`, or a list of these to merge. Default: the step above.
    pub from: Option<OneOrMore>,
    /// Reserved.
    #[allow(dead_code, reason = "kept from the plugins for later use")]
    pub host: Option<Reserved>,
    #[serde(flatten)]
    pub options: Map<String, Json>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reserved {}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Output {
    /// A file, or `-` for standard output. `{port}` and `{column}` in it give several files.
    pub path: String,
    /// A plugin to write to in place of a file. The keys that aren't the host's are its options.
    pub r#use: Option<String>,
    #[serde(skip)]
    pub options: Map<String, Json>,
    /// How often a plugin's fault that may pass is tried again. Default: 5.
    pub retries: Option<u32>,
    /// An input, `step`, `step.port`, `step.*`, or a list to merge. Default: the last step.
    pub from: Option<OneOrMore>,
    /// Default: by the extension; `jsonl` for `-`.
    pub format: Option<String>,
    /// The columns to write, in order. Default: all.
    pub columns: Option<Vec<String>>,
    /// Columns to leave out.
    pub drop: Option<Vec<String>>,
    /// json and jsonl: write this column's value alone.
    pub value: Option<String>,
    /// json and geojson: indent by two.
    pub pretty: Option<bool>,
    /// csv and tsv: add a byte order mark, and keep text from being read as a formula.
    pub excel: Option<bool>,
    /// csv: the separator. Default: `,`.
    pub delimiter: Option<String>,
    /// jsonl, csv and tsv: write the file as the job runs, rather than when it has succeeded.
    pub live: Option<bool>,
    /// csv and tsv: what to write for null. Default: nothing.
    pub null: Option<String>,
    /// Text formats and sqlite: write timestamps with six fraction digits, so that they sort as text.
    pub fixed_timestamps: Option<bool>,
    /// parquet, arrow and arrows: `string` leaves out the mark for JSON, which some readers refuse.
    pub json_as: Option<JsonAs>,
    /// Fail the job if fewer rows arrive.
    pub min_rows: Option<u64>,
    /// sqlite and xlsx: the table or sheet. It may hold `{port}`. Default: the port's name.
    pub table: Option<String>,
    /// sqlite: what happens to a table that exists. Default: it is replaced, if the job can rebuild all that it holds.
    pub if_exists: Option<IfExists>,
    /// merge: the columns that tell rows apart. Default: the `primary_key` of a `hen` table.
    pub key: Option<OneOrMore>,
    /// merge: the column whose highest value wins.
    pub version: Option<String>,
    /// merge: an SQL condition. A winning row for which it is true deletes its key.
    pub delete_where: Option<String>,
    /// What happens to a column that an existing table lacks. `add` also lets types grow. Default: `fail`.
    pub new_columns: Option<NewColumns>,
    /// merge: what happens to the stored records that the input lacks. Default: `keep`.
    pub absent: Option<Absent>,
    /// merge: the largest share of the stored records that `absent = "delete"` may delete. Default: 0.5.
    pub max_deleted: Option<f64>,
    /// merge: a null leaves the stored value.
    pub partial: Option<bool>,
    /// merge: a value of this text leaves the stored one.
    pub unchanged: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Absent {
    Keep,
    Delete,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IfExists {
    Replace,
    Append,
    Merge,
    Truncate,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NewColumns {
    Fail,
    Add,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum JsonAs {
    Json,
    String,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct State {
    /// Whose progress this is. Jobs that share a database need a name each.
    pub name: String,
    /// The file that keeps it, unless all outputs are in one database.
    pub path: Option<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Commit {
    /// The longest that a row waits for its commit.
    pub seconds: Option<f64>,
    /// Commit after this many input rows.
    #[schemars(range(min = 1))]
    pub rows: Option<u64>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rejects {
    /// A JSON Lines file. Without it, rejected rows are only counted.
    pub path: Option<String>,
    /// More rejected rows than this fail the job.
    pub max: Option<u64>,
    /// `false` leaves the rows' data out of the file, and out of the messages about them.
    pub keep_data: Option<bool>,
    /// A JSON Lines file that keeps each input record of which anything was rejected, for `jsonmill replay`.
    pub replay: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    /// Levels of nesting. Default: 1,000.
    #[schemars(range(min = 1))]
    pub depth: Option<usize>,
    /// Columns in a port. Default: 10,000.
    #[schemars(range(min = 1))]
    pub columns: Option<usize>,
    /// Bytes of one line, CSV record or value that must be held whole. Default: 1 GiB.
    #[schemars(range(min = 1, max = 4_000_000_000u64))]
    pub record_bytes: Option<usize>,
    /// Bytes that a step such as `sort` may hold before it spills to disk. Default: 48 MiB.
    #[schemars(range(min = 1))]
    pub memory_bytes: Option<usize>,
}

/// A path's extension in lower case, and whether `.gz` or `.zst` follows it.
pub fn extension(path: &str) -> (String, Option<Compression>) {
    let lower = path.to_lowercase();
    let endings = [(".gz", Compression::Gzip), (".zst", Compression::Zstd), (".zstd", Compression::Zstd)];
    let compressed = endings.iter().find_map(|(ending, kind)| Some((lower.strip_suffix(ending)?, *kind)));
    let stem = compressed.map_or(&*lower, |found| found.0);
    (stem.rsplit_once('.').map_or("", |split| split.1).to_owned(), compressed.map(|found| found.1))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
}

/// One ASCII character that can separate cells.
pub fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) && !byte.is_ascii_alphanumeric() => Ok(byte),
        _ => Err("`delimiter` must be one ASCII character, and no letter, digit, quote or line break"),
    }
}

impl Input {
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or("input")
    }
}

impl ColumnType {
    pub fn conversion(&self) -> jsonmill_sdk::Result<Conversion> {
        match self {
            ColumnType::Plain(to) => Conversion::declared(Some(*to), None, None),
            ColumnType::Formatted { r#type, format, zone, truncate } => {
                Conversion::declared(Some(*r#type), format.as_deref(), *truncate)?.in_zone(zone.as_deref())
            }
        }
    }
}
