//! A job as a checked graph: inputs, merges, steps and outputs, joined by ports.

mod build;
mod describe;
mod schedule;

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use jsonmill_sdk::Settings;
use jsonmill_sdk::host::protocol::Order;
use jsonmill_sdk::host::{Batch, Projection, Schema, StepPlan};

use crate::Control;
use crate::input::{Batches, Feed, Input};
use crate::job::file::Rejects;
use crate::output::Output;
use crate::report::PluginReport;

/// How a caller connects to a job, in place of its files.
#[derive(Default)]
pub struct Wiring {
    pub control: Arc<Control>,
    /// Replace the files of the first inputs.
    pub feeds: Vec<Feed>,
    /// Replaces the rows that the named step reads.
    pub resume: Option<Resume>,
    /// If there is one, no output is written, and only what leads to a tap runs.
    pub taps: Vec<Tap>,
    /// Checks every byte that a plugin emits.
    pub thorough: bool,
}

/// A step's name, and what gives its rows once their columns are known.
pub type Resume = (String, Box<dyn FnOnce(&Schema) -> Batches + Send>);

/// Hands rows to the caller.
pub struct Tap {
    pub at: TapAt,
    /// Default: all.
    pub columns: Option<Vec<String>>,
    /// Takes the rows in order, with their JSON checked. `false` ends the run, as a success.
    pub receive: Box<dyn FnMut(Batch) -> bool + Send>,
}

#[derive(Clone)]
pub enum TapAt {
    /// As an output's `from`.
    Port(Option<String>),
    /// The rows that this step reads.
    Before(String),
}

/// A job that has been checked and can run once.
pub struct Plan {
    pub(crate) settings: Settings,
    pub(crate) control: Arc<Control>,
    /// Each with its port.
    pub(crate) inputs: Vec<(Input, usize)>,
    pub(crate) ports: Vec<Port>,
    /// Each stands after all that it reads, and the outputs come last.
    pub(crate) nodes: Vec<Node>,
    pub(crate) rejects: Option<Rejects>,
    /// The files that the job reads or writes other than through its outputs, with what each is.
    pub(crate) reserved: HashMap<PathBuf, &'static str>,
    /// Those that it reads, under whichever name.
    pub(crate) in_use: HashMap<crate::store::Inode, &'static str>,
    pub(crate) plugins: Vec<PluginReport>,
    /// Set by the command of that name.
    pub(crate) tabulated: Option<crate::output::Tabulated>,
    /// The inputs' numbers, in the order in which they are read.
    pub(crate) reading_order: Vec<usize>,
}

#[derive(Clone)]
pub(crate) struct Port {
    /// As `from` would name it.
    pub label: String,
    pub name: String,
    pub schema: Schema,
    /// The input with whose end its rows end.
    pub last_input: usize,
    pub timing: Timing,
    pub skippable: bool,
    /// Whether anything in the job reads it, and whether anything that will run does.
    pub is_read: bool,
    pub is_needed: bool,
}

/// When a port's rows appear, compared with their source records.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timing {
    /// With them.
    Prompt,
    /// In their order, but perhaps long after.
    Late,
    Reordered,
}

pub(crate) enum Node {
    Merge(Merge),
    Step(Step),
    Output(Output),
}

pub(crate) struct Merge {
    /// Each port, and for each merged column the place of that port's column.
    pub sources: Vec<(usize, Projection, Vec<Option<usize>>)>,
    pub port: usize,
}

pub(crate) struct Step {
    pub name: String,
    /// How messages name it.
    pub label: Arc<str>,
    pub plugin: String,
    /// The main one first.
    pub sources: Vec<usize>,
    /// The plugin's ports, then `rejected`.
    pub ports: Range<usize>,
    pub plan: StepPlan,
}

impl Step {
    /// Whether one instance must see all rows, in order.
    pub fn is_ordered(&self) -> bool {
        self.plan.layout.order != Order::RowWise || self.sources.len() > 1
    }

    pub fn rejected_port(&self) -> usize {
        self.ports.end - 1
    }
}

impl Node {
    pub fn sources(&self) -> Vec<usize> {
        match self {
            Node::Merge(merge) => merge.sources.iter().map(|source| source.0).collect(),
            Node::Step(step) => step.sources.clone(),
            Node::Output(output) => vec![output.port],
        }
    }

    pub fn ports(&self) -> Range<usize> {
        match self {
            Node::Merge(merge) => merge.port..merge.port + 1,
            Node::Step(step) => step.ports.clone(),
            Node::Output(_) => 0..0,
        }
    }
}

impl Plan {
    pub(crate) fn steps(&self) -> impl Iterator<Item = &Step> {
        self.nodes.iter().filter_map(|node| if let Node::Step(step) = node { Some(step) } else { None })
    }

    pub(crate) fn outputs(&self) -> impl Iterator<Item = &Output> {
        self.nodes.iter().filter_map(|node| if let Node::Output(output) = node { Some(output) } else { None })
    }

    pub(crate) fn is_needed(&self, node: &Node) -> bool {
        matches!(node, Node::Output(_)) || node.ports().any(|port| self.ports[port].is_needed)
    }

    /// The columns of the rows that each tap gets.
    pub fn tap_schemas(&self) -> impl Iterator<Item = &Schema> {
        self.outputs().map(|output| &output.schema)
    }

    /// Whether the first input's rows are one column of JSON.
    pub fn reads_json(&self) -> bool {
        matches!(&self.inputs[0].0.schema.fields[..], [only] if only.declared_type().is_none())
    }

    /// The bytes of all input files, unless one is a pipe.
    pub fn input_bytes(&self) -> Option<u64> {
        self.inputs.iter().map(|(input, _)| input.size()).sum()
    }
}
