//! In which order the inputs are read, and so when each port has its rows.

use std::collections::BTreeSet;

use super::{Node, Plan, Timing};

use crate::id::{ById, InputId, PortId};

type Inputs = BTreeSet<InputId>;
type Lineage = ById<PortId, Inputs>;

impl Plan {
    pub(super) fn schedule(&mut self) {
        let all = self.lineage(true);
        let main = self.lineage(false);
        self.tables = self.tables_of_pipes(&all, &main);
        self.reading_order = self.inputs.ids().collect();
        self.reading_order.sort_by_key(|input| !self.tables.contains(input));

        for (port, inputs) in all.iter() {
            self.ports[port].last_input = self.last_read(inputs.iter().copied()).unwrap_or_default();
        }
        let turn = |input: &InputId| self.reading_order.iter().position(|own| own == input);
        for node in self.nodes.values() {
            let timing = match node {
                Node::Step(step) if step.layout().flow.holds_rows() => Timing::Reordered,
                Node::Step(step) => {
                    let rows_start = all[step.main()].iter().map(turn).min();
                    let waits =
                        step.sources[1..].iter().any(|&side| all[side].iter().map(turn).max() >= rows_start);
                    self.ports[step.main()].timing.max(if waits { Timing::Late } else { Timing::Prompt })
                }
                _ => {
                    node.sources().iter().map(|&port| self.ports[port].timing).max().unwrap_or(Timing::Prompt)
                }
            };
            node.ports().iter().for_each(|&port| self.ports[port].timing = timing);
        }
    }

    /// By port: the inputs that its rows come from, and perhaps those that they wait for.
    pub(super) fn lineage(&self, with_sides: bool) -> Lineage {
        let mut lineage = self.ports.map(|_| Inputs::new());
        for (input, &port) in self.input_ports.iter() {
            lineage[port].insert(input);
        }
        for node in self.nodes.values() {
            let followed = if matches!(node, Node::Step(_)) && !with_sides { 1 } else { usize::MAX };
            let inputs: Inputs =
                node.sources().iter().take(followed).flat_map(|&port| lineage[port].clone()).collect();
            node.ports().iter().for_each(|&port| lineage[port] = inputs.clone());
        }
        lineage
    }

    /// The side inputs of steps whose rows come from a pipe, which may never end, or are committed as they come.
    /// None, if reading them first would change the order of a merge.
    fn tables_of_pipes(&self, all: &Lineage, main: &Lineage) -> Inputs {
        let mut tables = Inputs::new();
        for step in self.steps() {
            let rows = &main[step.main()];
            if self.pace.is_some()
                || self.replaying.is_some()
                || rows.iter().any(|&input| self.inputs[input].is_pipe())
            {
                tables.extend(step.sources[1..].iter().flat_map(|&side| &all[side] - rows));
            }
        }
        let is_mixed = |inputs: &Inputs| !inputs.is_subset(&tables) && !inputs.is_disjoint(&tables);
        if main.values().any(is_mixed) { Inputs::new() } else { tables }
    }
}
