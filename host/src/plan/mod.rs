//! A job as a checked graph.
//!
//! A **port** is a stream of rows with known columns. Each input has one, and each step has those that its plugin
//! declares and one for rejected rows. A **node** reads ports: it is a step, an output, or a merge of several ports
//! into one. A step's first port to read is its **main** input, and any others, such as a lookup's table, are its
//! **side** inputs.
//!
//! Nodes stand in a list in which each comes after all that it reads. A job can name only what stands above, so its
//! own order is such a list, and there can be no circle. The engine needs nothing more than a loop over it.
//!
//! All that can be wrong with a job is found here, before a row flows or an output is touched:
//!
//! | File | Checks or decides |
//! |---|---|
//! | `build`, `builder` | The order of the checks, and what a name in `from` means |
//! | `inputs`, `steps`, `merge`, `outputs` | Options and columns, from the top of the job to the bottom |
//! | `call_rules` | A step's concurrency, retries and time-out |
//! | `schedule` | In which order the inputs are read |
//! | `conflicts` | That no file is written twice, or read and written |
//! | `keeping`, `serving` | Where the job's state is, and that it is this job's own |
//! | `recurring`, `replaying`, `snapshot` | What `[commit]`, `[state]`, a replay and `absent = "delete"` ask of a job |

mod build;
mod builder;
mod call_rules;
mod conflicts;
mod connectors;
mod describe;
mod effects;
mod inputs;
mod job;
mod keeping;
mod merge;
mod origins;
mod outputs;
mod rationing;
mod recurring;
mod replaying;
mod restoring;
mod schedule;
mod serving;
mod snapshot;
mod steps;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::{Arc, Mutex};

pub(crate) use call_rules::CallRules;
pub use effects::Effects;
pub use job::Job;
use jsonmill_runtime::batch::Schema;
use jsonmill_runtime::driver::Planned;
use jsonmill_runtime::protocol::Layout;
use jsonmill_sdk::Settings;
pub(crate) use merge::{Merge, MergeSource};

pub(crate) use recurring::Pace;
pub(crate) use replaying::Replay;

use crate::id::{ById, Id, InputId, NodeId, PortId};
use crate::input::{Batches, Feed, Input};
use crate::job::Replaying;
use crate::job::file::Rejects;
use crate::load::state::State;
use crate::load::state::steps::StepIdentity;
use crate::output::{Output, OutputId, Receive, Reserved};
use crate::report::PluginReport;
use crate::{Control, Error};

/// The port that every step has, for the rows that it rejects.
const REJECTED_PORT: &str = "rejected";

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
    pub effects: Effects,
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
    /// The files that no output may write.
    pub(crate) reserved: Reserved,
    pub(crate) plugins: Vec<PluginReport>,
    pub(crate) reading_order: Vec<InputId>,
    /// The inputs that are read first, as steps look things up in them.
    pub(crate) lookup_tables: BTreeSet<InputId>,
    /// If the job has `[commit]`.
    pub(crate) pace: Option<Pace>,
    /// Whether the job has `[state]`. Without that, and in a rehearsal, `state` starts blank and is never stored.
    pub(crate) has_state: bool,
    pub(crate) state_name: Option<String>,
    pub(crate) state: Mutex<State>,
    /// If the job has a replay file.
    pub(crate) replay: Option<Replay>,
    /// If this run is a replay.
    pub(crate) replaying: Option<Replaying>,
    /// See [`Wiring::is_rehearsal`].
    pub(crate) is_rehearsal: bool,
    pub(crate) effects: Effects,
    /// The outputs that a rehearsal doesn't write, since they leave the machine.
    pub(crate) left_out: Vec<String>,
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
    pub timing: RowTiming,
    /// If it gets no row, the branch behind it is skipped.
    pub is_skippable: bool,
    /// Anything in the job reads it.
    pub is_read: bool,
    /// Its rows must be made in this run. With taps, only the ports that lead to one are.
    pub is_needed: bool,
    /// The columns that hold a record's number.
    pub record_columns: Vec<String>,
}

impl Port {
    /// `last_input` and `timing` are set once the whole graph is known.
    fn new(label: String, name: &str, schema: Schema) -> Port {
        Port {
            label,
            name: name.to_owned(),
            schema,
            last_input: InputId::default(),
            timing: RowTiming::Prompt,
            is_skippable: false,
            is_read: false,
            is_needed: false,
            record_columns: Vec::new(),
        }
    }
}

/// When a port's rows appear, compared with their source records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RowTiming {
    /// With them.
    Prompt,
    /// In their order, but perhaps long after.
    Late,
    /// In an order that a step has decided.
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
    /// What its saved state is stored with.
    pub identity: StepIdentity,
    /// The main one, the side inputs, and for a step that previews its rows the main one again.
    pub sources: Vec<PortId>,
    /// The plugin's ports, then `rejected`.
    pub ports: Vec<PortId>,
    /// Shared with the threads of instances that have a time-out.
    pub planned: Arc<dyn Planned>,
    pub call_rules: CallRules,
    /// It is one of ours, and linked into the host.
    pub is_built_in: bool,
    /// It gets a row only if the rows before that haven't been enough. See `rationing`.
    pub is_rationed: bool,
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
        let end = if self.layout().previews { self.sources.len() - 1 } else { self.sources.len() };
        &self.sources[1..end]
    }

    /// All inputs that the step gets whole before its first main row.
    pub fn sides_and_preview(&self) -> &[PortId] {
        &self.sources[1..]
    }

    /// A preview counts as a side input.
    pub fn has_sides(&self) -> bool {
        self.sources.len() > 1
    }

    /// The run's failure, if the step fails. `place` says where the row at fault comes from.
    pub fn failure(&self, cause: impl Display, place: Option<String>) -> Error {
        match place {
            Some(place) => Error::run(format!("{} failed at {place}: {cause}", self.label)),
            None => Error::run(format!("{} failed: {cause}", self.label)),
        }
    }

    pub fn rejected_port(&self) -> PortId {
        self.ports[self.ports.len() - 1]
    }
}

impl Node {
    /// The ports that it reads, without the second reading of a preview.
    pub fn sources(&self) -> Vec<PortId> {
        match self {
            Node::Merge(merge) => merge.sources.iter().map(|source| source.port).collect(),
            Node::Step(step) => [&[step.main()], step.sides()].concat(),
            Node::Output(output) => vec![output.port],
        }
    }

    /// The ports that it gives rows to.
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

    pub(crate) fn node_of_output(&self, id: OutputId) -> Option<NodeId> {
        let (node, _) = self.outputs().find(|(_, output)| output.destination.id == id)?;
        Some(node)
    }

    pub(crate) fn is_input_needed(&self, input: InputId) -> bool {
        self.ports[self.input_ports[input]].is_needed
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
        self.keeps_rejected_data() && self.rejects_path().is_some()
    }

    pub(crate) fn rejects_path(&self) -> Option<&str> {
        self.rejects.as_ref()?.path.as_deref()
    }

    pub(crate) fn first_input(&self) -> &Input {
        &self.inputs[InputId::at(0)]
    }

    /// Of these inputs, the one that is read last.
    pub(crate) fn last_read(&self, inputs: impl Iterator<Item = InputId>) -> Option<InputId> {
        inputs.max_by_key(|&input| self.place_in_reading_order(input))
    }

    fn place_in_reading_order(&self, input: InputId) -> Option<usize> {
        self.reading_order.iter().position(|&other| other == input)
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
