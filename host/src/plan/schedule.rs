//! Decides in which order the inputs are read, and so when each port has its rows.
//!
//! Inputs are read one after another, as they stand in the job. A step whose side input comes late keeps its main
//! rows on disk until then. That can't work for a stream, so there the lookup tables are read first.

use std::collections::BTreeSet;

use super::{Node, Plan, RowTiming, Step};
use crate::id::{ById, InputId, PortId};

type Inputs = BTreeSet<InputId>;
/// For each port, some inputs behind it.
type Lineage = ById<PortId, Inputs>;

impl Plan {
    pub(super) fn schedule(&mut self) {
        let awaited = self.awaited_inputs();
        self.lookup_tables = self.lookup_tables_of_streams(&awaited);
        self.reading_order = self.inputs.ids().collect();
        self.reading_order.sort_by_key(|input| !self.lookup_tables.contains(input));

        for (port, inputs) in awaited.iter() {
            self.ports[port].last_input = self.last_read(inputs.iter().copied()).unwrap_or_default();
        }
        for node in self.nodes.values() {
            let timing = self.timing_after(node, &awaited);
            for &port in node.ports() {
                self.ports[port].timing = timing;
            }
        }
    }

    /// For each port, the inputs that its rows come from.
    pub(super) fn main_inputs(&self) -> Lineage {
        self.lineage(|node| match node {
            Node::Step(step) => vec![step.main()],
            other => other.sources(),
        })
    }

    /// For each port, the inputs that its rows come from, and those behind the side inputs on their way.
    pub(super) fn awaited_inputs(&self) -> Lineage {
        self.lineage(Node::sources)
    }

    fn lineage(&self, followed_sources: impl Fn(&Node) -> Vec<PortId>) -> Lineage {
        let mut lineage = self.ports.map(|_| Inputs::new());
        for (input, &port) in self.input_ports.iter() {
            lineage[port].insert(input);
        }
        // Each node stands after all that it reads, so one pass is enough.
        for node in self.nodes.values() {
            let mut inputs = Inputs::new();
            for source in followed_sources(node) {
                inputs.extend(&lineage[source]);
            }
            for &port in node.ports() {
                lineage[port] = inputs.clone();
            }
        }
        lineage
    }

    /// The inputs behind the side inputs of steps whose main rows may never end, or are committed as they come.
    fn lookup_tables_of_streams(&self, awaited: &Lineage) -> Inputs {
        let main = self.main_inputs();
        let must_flow_promptly = self.pace.is_some() || self.replaying.is_some();
        let mut tables = Inputs::new();
        for step in self.steps() {
            let row_inputs = &main[step.main()];
            if must_flow_promptly || row_inputs.iter().any(|&input| self.inputs[input].is_pipe()) {
                for &side in step.sides_and_preview() {
                    tables.extend(awaited[side].difference(row_inputs));
                }
            }
        }
        // Where rows of a table are merged with others, reading it first would change their order.
        let mixes_both = |inputs: &Inputs| !inputs.is_subset(&tables) && !inputs.is_disjoint(&tables);
        if main.values().any(mixes_both) { Inputs::new() } else { tables }
    }

    fn timing_after(&self, node: &Node, awaited: &Lineage) -> RowTiming {
        let Node::Step(step) = node else {
            let timings = node.sources().into_iter().map(|port| self.ports[port].timing);
            return timings.max().unwrap_or(RowTiming::Prompt);
        };
        let own_timing = if self.holds_to_the_end(step) {
            RowTiming::Reordered
        } else if self.has_rows_before_sides_end(step, awaited) {
            RowTiming::Late
        } else {
            RowTiming::Prompt
        };
        own_timing.max(self.ports[step.main()].timing)
    }

    fn has_rows_before_sides_end(&self, step: &Step, awaited: &Lineage) -> bool {
        let place = |&input: &InputId| self.place_in_reading_order(input);
        let rows_start = awaited[step.main()].iter().map(place).min();
        step.sides_and_preview().iter().any(|&side| awaited[side].iter().map(place).max() >= rows_start)
    }
}
