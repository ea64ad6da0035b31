//! The JSON between host and connector. As in `protocol`, add with defaults, and never rename or remove.
#![allow(missing_docs)]

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{
    Abilities, DatabaseFile, Dialect, FileAccess, LakeMode, Object, Reactions, Retyping, RowField,
    TableColumn, TableShape,
};
use crate::batch::Schema;
use crate::format::calls::FormatCall;
use crate::protocol::Failure;
use crate::{Settings, Type};

/// Where a source stands in each of its parts, such as partitions. Only the source knows what the texts mean.
pub type Positions = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Step,
    Source,
    Sink,
    Database,
    Store,
    Format,
    Lake,
}

impl Kind {
    pub fn named(name: &str) -> Option<Kind> {
        serde_json::from_value(name.into()).ok()
    }

    pub fn name(self) -> &'static str {
        match self {
            Kind::Step => "step",
            Kind::Source => "source",
            Kind::Sink => "sink",
            Kind::Database => "database",
            Kind::Store => "store",
            Kind::Format => "format",
            Kind::Lake => "lake",
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Connect {
    pub name: String,
    pub kind: Kind,
    pub options: serde_json::Value,
    pub settings: Settings,
    /// The columns that a sink gets.
    pub schema: Schema,
    /// Where a source stands, if the job has a state.
    pub positions: Option<Positions>,
    /// Nothing will be committed.
    pub is_rehearsal: bool,
    /// How often the host makes a call again after a transient error.
    pub retries: u32,
    pub outputs: Outputs,
    /// The state has no positions because a person has reset it.
    pub is_reset: bool,
}

/// What the job's outputs do with a row that comes a second time.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outputs {
    pub all_merge: bool,
    pub any_appends_to_table: bool,
}

/// The answer to a source's [`Connect`].
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceLayout {
    pub schema: Schema,
    pub is_endless: bool,
    pub has_positions: bool,
    /// What the numbers in a part count, such as `offset`.
    pub unit: String,
}

/// The answer to a sink's [`Connect`]. Before level 3 it is null.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SinkLayout {
    /// It may reject the rows of earlier calls.
    pub rejects_late: bool,
}

/// A sink answers [`Call::Write`] by keeping the batch, and takes its rows in calls of [`Call::TakeRows`], to which
/// this is the answer. Before level 3 it takes them all at once, and doesn't know that call.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TakenRows {
    pub rejected: Vec<RejectedRow>,
    /// Rows of the batch are left.
    pub has_more: bool,
}

/// A sink answers [`Call::Prepare`] with a list of these. Before level 3 it answers null.
#[derive(Serialize, Deserialize)]
pub struct RejectedRow {
    /// How many rows the sink had been given before it.
    pub position: u64,
    pub failure: Failure,
}

/// The answer to a store's [`Connect`]. Before level 3 it is null.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StoreLayout {
    pub commits_new: bool,
}

/// The answer to a database's [`Connect`].
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DatabaseLayout {
    #[serde(flatten)]
    pub dialect: Dialect,
    pub abilities: Abilities,
    pub login: String,
    pub file: Option<DatabaseFile>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    // To a source.
    Read {
        rows: usize,
    },
    Committed {
        positions: Positions,
    },
    // To a sink, an upload or a transaction.
    Write,
    Prepare,
    Commit,
    Count,
    Finish,
    TakeRows,
    // To a format, its writer, or a file that the host has lent it.
    Format(FormatCall),
    // To a file or folder that the host has lent. That lasts for one call, and `Keep` answers with a peer that the
    // plugin owns.
    Keep,
    Folder(FolderCall),
    // To a store.
    List {
        prefix: String,
        page: Option<String>,
    },
    Find {
        name: String,
    },
    Fetch {
        object: Object,
        bytes: Range<u64>,
    },
    Create {
        name: String,
        #[serde(default)]
        is_small: bool,
    },
    Remove {
        name: String,
    },
    // To a store that has `commits_new`, and to its upload. `FetchLatest` answers whether the file is there.
    ListInOrder {
        prefix: String,
        after: Option<String>,
        page: Option<String>,
    },
    FetchLatest {
        name: String,
        bytes: Range<u64>,
    },
    CommitNew,
    // To a database, and then to its transaction.
    CheckNames {
        table: String,
        columns: Vec<String>,
    },
    Begin,
    BeginInFile {
        file: FileAccess,
    },
    Execute {
        sql: String,
        parameters: Vec<String>,
    },
    Query {
        sql: String,
        parameters: Vec<String>,
    },
    NextRows,
    Columns {
        table: String,
    },
    CreateSchema {
        name: String,
    },
    Insert(Insert),
    Lock {
        name: String,
    },
    TakeTurn {
        name: String,
    },
    TryTurn {
        name: String,
    },
    MayFill {
        table: String,
    },
    Inspect {
        table: String,
    },
    Retype {
        table: String,
        retyping: Retyping,
    },
    UnlistedChildren {
        table: String,
    },
    ReactWith {
        reactions: Reactions,
    },
    WatchDeferred {
        tables: Vec<String>,
    },
    CheckDeferred,
    TakeNotes,
    // To a lake, and then to its transaction.
    Lake(LakeCall),
}

/// The answer to a lake's [`Connect`].
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LakeLayout {
    pub forbidden_in_names: String,
    pub ignores_case: bool,
}

/// `names` are those of the columns of the rows that go with the call.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LakeCall {
    Begin { mode: LakeMode },
    Books,
    Columns { table: String },
    PartitionBy { table: String },
    Reshape { table: String, shape: TableShape },
    DropTable { table: String },
    Preview { table: String, names: Vec<String> },
    Find { table: String, names: Option<Vec<String>>, columns: Vec<String> },
    NextRows { types: Vec<Type> },
    Delete { table: String, names: Vec<String> },
    Insert { table: String, names: Vec<String> },
    Prepare,
    Commit { books: String },
}

/// To a folder that the host has lent. `Read` answers whether the file is there, and `Create` with a peer that takes
/// [`Call::Write`] and [`Call::Commit`].
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FolderCall {
    Location,
    List { prefix: String, after: Option<String>, page: Option<String> },
    Find { name: String },
    Read { name: String, bytes: Range<u64> },
    Create { name: String },
    PutNew { name: String },
    Remove { name: String },
}

/// What goes with the rows of [`Call::Insert`].
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Insert {
    pub table: String,
    pub columns: Vec<TableColumn>,
    pub fields: Vec<RowField>,
    pub key: Vec<usize>,
}

/// The answer to [`Call::Read`], beside the rows.
///
/// An origin's `record` counts the records of this answer from 0, rejected ones too. Its `file` is a place in
/// `parts`, and its `line` is 1 more than the record's number in that part, or 0 if it has none.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Read {
    pub has_more: bool,
    pub parts: Vec<String>,
    pub refusals: Vec<Refusal>,
    pub marks: Vec<Mark>,
    pub warnings: Vec<String>,
    /// How many records wait after these, if the source can tell.
    pub lag: Option<u64>,
    /// From a format: why its options have matched nothing in this file.
    pub no_match: Option<String>,
    /// From a format: the names in its options that this file lacks, each with a warning for when all files do.
    pub lacking: std::collections::BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
pub struct Refusal {
    pub origin: crate::protocol::WireOrigin,
    pub failure: Failure,
    /// A JSON object of what could be read.
    pub row: String,
}

#[derive(Serialize, Deserialize)]
pub struct Mark {
    /// How many records of this answer stand before it.
    pub records: usize,
    pub part: String,
    pub position: String,
}
