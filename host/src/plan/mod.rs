//! A job as a checked graph: inputs, merges, steps and outputs, joined by ports.

mod build;
mod conflicts;
mod describe;
mod keeping;
mod merge;
mod recurring;
mod replaying;
mod schedule;
mod serving;
mod snapshot;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use jsonmill_abi::Origin;
use jsonmill_sdk::Settings;
use jsonmill_sdk::batch::Schema;
use jsonmill_sdk::driver::Planned;
use jsonmill_sdk::protocol::Layout;
pub(crate) use merge::{Merge, Merged};

pub(crate) use recurring::Pace;
pub(crate) use replaying::Replay;

use crate::Control;
use crate::id::{ById, Id, InputId, NodeId, PortId};
use crate::input::{Batches, Feed, Input};
use crate::job::Replaying;
use crate::job::file::Rejects;
use crate::load::state::State;
use crate::output::{Output, Receive, Reserved};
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
    /// Starts from a blank state and keeps none, and commits to no server. So does any run with a tap.
    pub is_rehearsal: bool,
}

/// A step's name, and what gives its rows once their columns are known.
pub type Resume = (String, Box<dyn FnOnce(&Schema) -> Batches + Send>);

/// Hands rows to the caller.
pub struct Tap {
    pub at: TapAt,
    /// Default: all.
    pub columns: Option<Vec<String>>,
    pub receive: Receive,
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
    pub(crate) inputs: ById<InputId, Input>,
    pub(crate) input_ports: ById<InputId, PortId>,
    pub(crate) ports: ById<PortId, Port>,
    /// Each stands after all that it reads, and the outputs come last.
    pub(crate) nodes: ById<NodeId, Node>,
    pub(crate) rejects: Option<Rejects>,
    pub(crate) reserved: Reserved,
    pub(crate) plugins: Vec<PluginReport>,
    pub(crate) reading_order: Vec<InputId>,
    /// The inputs that are read first, as steps look things up in them.
    pub(crate) tables: BTreeSet<InputId>,
    pub(crate) pace: Option<Pace>,
    pub(crate) has_state: bool,
    pub(crate) state_name: Option<String>,
    pub(crate) state: Mutex<State>,
    pub(crate) replay: Option<Replay>,
    pub(crate) replaying: Option<Replaying>,
    pub(crate) is_rehearsal: bool,
    pub(crate) notes: Vec<String>,
    /// What a command has found in the first input before the run.
    pub(crate) warnings: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Port {
    /// As `from` would name it.
    pub label: String,
    pub name: String,
    pub schema: Schema,
    /// The input with whose end its rows end.
    pub last_input: InputId,
    pub timing: Timing,
    pub skippable: bool,
    /// Whether anything in the job reads it, and whether anything that will run does.
    pub is_read: bool,
    pub is_needed: bool,
    /// The columns that hold a record's number.
    pub record_columns: Vec<String>,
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

#[allow(clippy::large_enum_variant, reason = "a plan has few")]
pub(crate) enum Node {
    Merge(Merge),
    Step(Step),
    Output(Output),
}

pub(crate) struct Step {
    pub name: String,
    /// How messages name it.
    pub label: Arc<str>,
    pub plugin: String,
    /// The main one, the side inputs, and for a step that previews its rows the main one again.
    pub sources: Vec<PortId>,
    /// The plugin's ports, then `rejected`.
    pub ports: Vec<PortId>,
    pub planned: Box<dyn Planned>,
}

impl Step {
    pub fn layout(&self) -> &Layout {
        self.planned.layout()
    }

    pub fn main(&self) -> PortId {
        self.sources[0]
    }

    /// Without a preview.
    pub fn sides(&self) -> &[PortId] {
        &self.sources[1..self.sources.len() - usize::from(self.layout().previews)]
    }

    pub fn rejected_port(&self) -> PortId {
        self.ports[self.ports.len() - 1]
    }
}

impl Node {
    pub fn sources(&self) -> Vec<PortId> {
        match self {
            Node::Merge(merge) => merge.sources.iter().map(|source| source.port).collect(),
            Node::Step(step) => [&[step.main()], step.sides()].concat(),
            Node::Output(output) => vec![output.port],
        }
    }

    pub fn ports(&self) -> &[PortId] {
        match self {
            Node::Merge(merge) => std::slice::from_ref(&merge.port),
            Node::Step(step) => &step.ports,
            Node::Output(_) => &[],
        }
    }
}

impl Plan {
    pub(crate) fn steps(&self) -> impl Iterator<Item = &Step> {
        self.nodes.values().filter_map(|node| if let Node::Step(step) = node { Some(step) } else { None })
    }

    pub(crate) fn outputs(&self) -> impl Iterator<Item = (NodeId, &Output)> {
        self.nodes
            .iter()
            .filter_map(|(id, node)| if let Node::Output(output) = node { Some((id, output)) } else { None })
    }

    pub(crate) fn is_needed(&self, node: &Node) -> bool {
        matches!(node, Node::Output(_)) || node.ports().iter().any(|&port| self.ports[port].is_needed)
    }

    /// Whether its runs add to what earlier ones have written.
    pub(crate) fn is_recurring(&self) -> bool {
        self.has_state || self.pace.is_some() || self.replaying.is_some()
    }

    /// Whether the data of rejected rows may be shown, in their messages too.
    pub(crate) fn keeps_rejected_data(&self) -> bool {
        self.rejects.as_ref().is_none_or(|rejects| rejects.keep_data != Some(false))
    }

    /// Whether there is a file that takes the data of rejected rows.
    pub(crate) fn shows_rejected_rows(&self) -> bool {
        self.keeps_rejected_data() && self.rejects.as_ref().is_some_and(|rejects| rejects.path.is_some())
    }

    /// Whether a row's record lies in a file, where it can be looked up again.
    pub(crate) fn is_in_a_file(&self, origin: Origin) -> bool {
        let input = self.inputs.get(InputId::at(origin.input as usize));
        input.and_then(|input| input.files.get(origin.file as usize)).is_some_and(|file| !file.is_stream())
    }

    pub(crate) fn first_input(&self) -> &Input {
        &self.inputs[InputId::at(0)]
    }

    /// Of these inputs, the one that is read last.
    pub(crate) fn last_read(&self, inputs: impl Iterator<Item = InputId>) -> Option<InputId> {
        inputs.max_by_key(|input| self.reading_order.iter().position(|own| own == input))
    }

    /// Where in a source plugin a row comes from.
    pub(crate) fn spot_of(&self, origin: Origin) -> Option<crate::input::Spot> {
        self.inputs.get(InputId::at(origin.input as usize))?.spots.as_ref()?.of(origin)
    }

    /// The name of the file that a row comes from.
    pub(crate) fn file_of(&self, origin: Origin) -> Option<&str> {
        self.inputs.get(InputId::at(origin.input as usize)).filter(|_| origin.record > 0)?.file_of(origin)
    }

    /// The file and line of a row, for messages.
    pub(crate) fn place(&self, origin: Origin) -> Option<String> {
        if let Some(spot) = self.spot_of(origin) {
            return Some(format!("{}, {} {}", spot.part, spot.unit, spot.number));
        }
        let Origin { record, line, .. } = origin;
        match self.file_of(origin).map(|file| if file == "-" { "standard input" } else { file }) {
            Some(file) if line > 0 => Some(format!("{file}, line {line}")),
            Some(file) => Some(format!("{file}, record {record}")),
            None => (record > 0).then(|| format!("record {record}")),
        }
    }

    /// The columns of the rows that each tap gets.
    pub fn tap_schemas(&self) -> impl Iterator<Item = &Schema> {
        self.outputs().map(|(_, output)| &output.schema)
    }

    /// Whether the first input's rows are one column of JSON.
    pub fn reads_json(&self) -> bool {
        matches!(self.first_input().own_fields(), [only] if only.declared_type().is_none())
    }

    /// The bytes of all input files, unless one is a pipe.
    pub fn input_bytes(&self) -> Option<u64> {
        self.inputs.values().map(Input::size).sum()
    }
}
