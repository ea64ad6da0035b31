//! The host's own keys in a job file. The doc comments here are what `jsonmill schema` gives to editors.
//!
//! A step, a format and a connector each declare their keys themselves, and get them as `options`.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value as Json};

pub use super::one_or_more::OneOrMore;
use crate::job::lake_options::LakePlace;
use crate::job::load_options::LoadOptions;

/// A jsonmill job: rows flow from inputs through steps to outputs.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JobFile {
    /// Plugin libraries, folders of them, and Python files. They run with your rights.
    pub plugins: Vec<jsonmill_sdk::ShortOr<PinnedPlugin>>,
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

/// A plugin's file that is loaded only if it has this hash.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PinnedPlugin {
    /// A library or a Python file.
    pub path: String,
    /// Its SHA-256 in hex, as `jsonmill plugin list` shows it.
    pub sha256: String,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
pub struct Input {
    /// What `from` calls it. Default: `input`.
    pub name: Option<String>,
    /// A source plugin to read in place of files. All keys but `name`, `record_column` and `retries` are its options.
    pub r#use: Option<String>,
    /// How often a fault that may pass is tried again, with `use` or a path such as `s3://`. Default: 5.
    pub retries: Option<u32>,
    /// A file, a glob, a list of them, or `-` for standard input.
    pub path: Option<OneOrMore>,
    /// Default: by the extension; `jsonl` for `-`, and `json` for an unknown one.
    pub format: Option<String>,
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
    /// The files to read in a zip or tar archive, such as `*.json`. Default: all that aren't hidden.
    pub members: Option<String>,
    /// Give each row of a table as one JSON object, in the column `json`. Documents stay as they are.
    pub as_json: Option<bool>,
    /// With `as_json`: the text columns in which a plain number, `true` or `false` goes without quotes.
    pub unquoted: Option<Vec<String>>,
    // The keys of its format, or of its plugin.
    #[serde(flatten)]
    pub options: Map<String, Json>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Step {
    /// The plugin to run. All keys but these four are its options.
    pub r#use: String,
    /// What `from` calls it. Default: the value of `use`.
    pub name: Option<String>,
    /// An input, `step`, `step.port`, or a list of these to merge. Default: the step above.
    pub from: Option<OneOrMore>,
    /// How the step is called, if it waits for others.
    #[serde(default)]
    pub host: StepHost,
    #[serde(flatten)]
    pub options: Map<String, Json>,
}

impl Step {
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.r#use)
    }
}

/// Each call under way takes a thread.
pub const MOST_CONCURRENCY: usize = 1024;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StepHost {
    /// How many rows are in the step at once. They leave in the order in which they came.
    #[schemars(range(min = 1, max = MOST_CONCURRENCY))]
    pub concurrency: Option<usize>,
    /// How often a row is tried again after a fault that may pass. Default: 5.
    pub retries: Option<u32>,
    /// How long one call may take before the job fails. Default: any time.
    pub timeout_seconds: Option<f64>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
pub struct Output {
    /// A file, or `-` for standard output. `{port}` and `{column}` in it give several files.
    pub path: String,
    /// A plugin to write to in place of a file. The keys that aren't the host's are its options.
    pub r#use: Option<String>,
    /// How often a fault that may pass is tried again, with `use` or a path such as `s3://`. Default: 5.
    pub retries: Option<u32>,
    /// An input, `step`, `step.port`, `step.*`, or a list to merge. Default: the last step.
    pub from: Option<OneOrMore>,
    /// Default: by the extension; `jsonl` for `-`.
    pub format: Option<String>,
    /// The columns to write, in order. Default: all.
    pub columns: Option<Vec<String>>,
    /// Columns to leave out.
    pub drop: Option<Vec<String>>,
    /// Fail the job if fewer rows arrive.
    pub min_rows: Option<u64>,
    // The keys of its format, or of its plugin.
    #[serde(flatten)]
    pub options: Map<String, Json>,
    // For a database, these are taken out of `options` once the plugins are loaded.
    #[serde(skip)]
    pub load: LoadOptions,
    // The same for a lake.
    #[serde(skip)]
    pub lake: Option<LakePlace>,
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

impl Input {
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or("input")
    }

    pub fn paths(&self) -> &[String] {
        self.path.as_ref().map_or(&[], OneOrMore::as_slice)
    }

    /// Whether its format has `repair = true`. Steps hear of that too, since they may meet a NaN of their own.
    pub fn repairs(&self) -> bool {
        // A variable gives the switch as a string.
        let is_set = self.options.get("repair").is_some_and(|value| value == true || value == "true");
        is_set && self.r#use.is_none()
    }
}
