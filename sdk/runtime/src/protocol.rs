//! The JSON that crosses the boundary. Compiled plugins speak it for good: add members with
//! defaults, and never rename or remove one.

#![allow(missing_docs)]

use abi_stable::std_types::RString;
use serde::{Deserialize, Serialize};

pub use crate::batch::ColumnSource;
use crate::batch::Schema;
pub use crate::failure::{Failure, WireOrigin};
pub use crate::flow::Flow;
pub use crate::host_options::HostOptions;
pub use crate::message::{decode, encode};
use crate::{Example, Field, Result};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Description {
    /// `step`, `source`, `sink`, `database`, `store` or `format`. A host skips kinds that it doesn't know.
    pub kind: String,
    pub name: String,
    pub version: String,
    /// The least host level that the plugin needs.
    pub level: u32,
    /// JSON Schema.
    pub options: serde_json::Value,
    pub side_inputs: Vec<String>,
    pub examples: Vec<Example>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<crate::format::calls::FormatDescription>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    pub options: serde_json::Value,
    /// The main input first.
    pub inputs: Vec<Input>,
    /// An output merges the step's ports into linked tables.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_merged: bool,
    /// The `unchanged` of that merge.
    pub unchanged: Option<String>,
    /// The `unchanged` of a merge that the step's rows reach, be it through other steps.
    pub placeholder: Option<String>,
    /// The job has `[state]`, so a later run goes on where this one ends.
    pub has_state: bool,
    /// The JSON that the step saved with the last commit.
    pub saved: Option<String>,
    /// What the job has set in `host`.
    pub host: HostOptions,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Input {
    pub name: String,
    pub schema: Schema,
}

/// All that a step's plan has declared.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Layout {
    #[serde(flatten)]
    pub flow: Flow,
    /// If its state is about rows with equal values in some columns: those.
    pub group_by: Vec<String>,
    pub numbers_records: bool,
    /// For each input, the columns of the batches that the plugin gets.
    pub reads: Vec<Vec<ColumnSource>>,
    /// The column that a rejected part stands in for.
    pub document: Option<ColumnSource>,
    pub ports: Vec<PortLayout>,
    /// The files that planning read, as the job spells them.
    pub files: Vec<String>,
    /// The main rows come twice: first as one more side input, after those of the request.
    pub previews: bool,
    /// Its notes say where records start.
    pub keeps_records_whole: bool,
    /// It changes the outside world.
    pub has_effects: bool,
    /// It wants to be asked for its state before each commit.
    pub saves_state: bool,
    /// What holds where the job sets nothing in `host`.
    pub host_defaults: HostOptions,
    /// The most rows in one call, if any of those options is set. Default: 1.
    pub rows_per_call: Option<usize>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PortLayout {
    pub name: String,
    pub columns: Vec<PortColumn>,
    pub open: bool,
    /// Where the open columns come from. Without it, the plugin emits them as a last column.
    pub members: Option<ColumnSource>,
    pub skippable: bool,
    pub key: Vec<String>,
    pub parent: Option<String>,
    /// The columns that hold the parent's key. If there are none, they have its names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parent_key: Vec<String>,
    /// The columns that hold a record's number.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub record_columns: Vec<String>,
}

impl Layout {
    /// The port without a parent that a port descends from, or is. `None` if the parents form a circle.
    pub fn root_of(&self, port: usize) -> Option<usize> {
        let parent_of = |&port: &usize| {
            let parent = self.ports[port].parent.as_ref()?;
            self.ports.iter().position(|other| other.name == *parent)
        };
        let mut lineage = std::iter::successors(Some(port), parent_of).take(self.ports.len());
        lineage.find(|port| parent_of(port).is_none())
    }
}

impl PortLayout {
    /// What the host takes from the parent rows.
    pub fn sources(&self) -> impl Iterator<Item = &ColumnSource> {
        self.columns.iter().filter_map(|column| column.source.as_ref()).chain(&self.members)
    }

    pub fn schema(&self) -> Schema {
        Schema { fields: self.columns.iter().map(|column| column.field.clone()).collect(), open: self.open }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PortColumn {
    pub field: Field,
    /// Without it, the plugin emits the column.
    pub source: Option<ColumnSource>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Warning {
    pub message: String,
    pub count: u64,
    /// Of the first row that caused it.
    pub origin: WireOrigin,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Count {
    pub name: String,
    pub rows: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    pub warnings: Vec<Warning>,
    pub dropped: u64,
    pub failure: Option<Failure>,
    /// What the summary shows as notes.
    pub remarks: Vec<String>,
    /// For the rejected rows, up to the last where it isn't 0: how many lines below the start of its
    /// document the rejected part starts.
    pub lines_down: Vec<u64>,
    pub counts: Vec<Count>,
    /// By port: for each record of its root that starts here, how many of the port's rows stand before that.
    pub record_starts: Vec<Vec<u32>>,
}

impl Notes {
    pub fn encode(self) -> RString {
        let silent = self.warnings.is_empty()
            && self.dropped == 0
            && self.failure.is_none()
            && self.remarks.is_empty()
            && self.lines_down.is_empty()
            && self.counts.is_empty()
            && self.record_starts.is_empty();
        if silent { RString::new() } else { encode(&self) }
    }

    pub fn decode(json: &str) -> Result<Notes> {
        if json.is_empty() { Ok(Notes::default()) } else { decode(json) }
    }
}
