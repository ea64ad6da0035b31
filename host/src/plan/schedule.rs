//! In which order the inputs are read, and so when each port has its rows.

use std::collections::BTreeSet;

use jsonmill_sdk::host::protocol::Order;

use super::{Node, Plan, Timing};

type Inputs = BTreeSet<usize>;

impl Plan {
    pub(super) fn schedule(&mut self) {
        let (all, main) = (self.lineage(true), self.lineage(false));
        let first = self.tables_of_pipes(&all, &main);
        self.reading_order = (0..self.inputs.len()).collect();
        self.reading_order.sort_by_key(|input| !first.contains(input));

        let order = self.reading_order.clone();
        let turn = |input: &usize| order.iter().position(|own| own == input);
        for (port, inputs) in self.ports.iter_mut().zip(&all) {
            port.last_input = inputs.iter().copied().max_by_key(turn).unwrap_or(0);
        }
        for node in &self.nodes {
            let timing = match node {
                Node::Step(step) if step.plan.layout.order == Order::Holding => Timing::Reordered,
                Node::Step(step) => {
                    let rows_start = all[step.sources[0]].iter().map(turn).min();
                    let waits =
                        step.sources[1..].iter().any(|&side| all[side].iter().map(turn).max() >= rows_start);
                    self.ports[step.sources[0]].timing.max(if waits { Timing::Late } else { Timing::Prompt })
                }
                _ => {
                    node.sources().iter().map(|&port| self.ports[port].timing).max().unwrap_or(Timing::Prompt)
                }
            };
            node.ports().for_each(|port| self.ports[port].timing = timing);
        }
    }

    /// By port: the inputs that its rows come from, and perhaps those that they wait for.
    fn lineage(&self, with_sides: bool) -> Vec<Inputs> {
        let mut lineage = vec![Inputs::new(); self.ports.len()];
        for (number, (_, port)) in self.inputs.iter().enumerate() {
            lineage[*port].insert(number);
        }
        for node in &self.nodes {
            let followed = if matches!(node, Node::Step(_)) && !with_sides { 1 } else { usize::MAX };
            let inputs: Inputs =
                node.sources().iter().take(followed).flat_map(|&port| lineage[port].clone()).collect();
            node.ports().for_each(|port| lineage[port] = inputs.clone());
        }
        lineage
    }

    /// The side inputs of steps whose rows come from a pipe, which may never end. None, if reading
    /// them first would change the order of a merge.
    fn tables_of_pipes(&self, all: &[Inputs], main: &[Inputs]) -> Inputs {
        let mut tables = Inputs::new();
        for step in self.steps() {
            let rows = &main[step.sources[0]];
            if rows.iter().any(|&input| self.inputs[input].0.is_pipe()) {
                tables.extend(step.sources[1..].iter().flat_map(|&side| &all[side] - rows));
            }
        }
        let is_mixed = |inputs: &Inputs| !inputs.is_subset(&tables) && !inputs.is_disjoint(&tables);
        if main.iter().any(is_mixed) { Inputs::new() } else { tables }
    }
}
