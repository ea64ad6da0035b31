//! Keeps a run that wants only its first rows from giving others' plugins more rows than that takes.
//!
//! A plugin may call a server for each row without declaring it. So in `peek` such a step is *rationed*: it gets one
//! row, and the next only if the tap still wants more after that. Built-in steps keep their speed.

use super::{Node, Plan};

impl Plan {
    /// Rations the steps whose rows go straight to a tap. Gives the most records that a wave should then have, if
    /// there is a limit.
    pub(crate) fn ration_steps(&mut self) -> Option<usize> {
        // For each port: whether the tap can end the run as soon as rows leave it.
        let mut leads_to_tap = self.ports.map(|_| false);
        // For each port: whether its rows pass a merge on their way.
        let mut leads_to_merge = self.ports.map(|_| false);
        let mut most_records = None;
        for node in self.nodes.values_mut().iter_mut().rev() {
            let is_on_the_way = node.ports().iter().any(|&port| leads_to_tap[port]);
            let is_before_merge = node.ports().iter().any(|&port| leads_to_merge[port]);
            match node {
                Node::Output(tap) => leads_to_tap[tap.port] = true,
                Node::Merge(merge) if is_on_the_way => {
                    for source in &merge.sources {
                        leads_to_tap[source.port] = true;
                        leads_to_merge[source.port] = true;
                    }
                }
                // A step that holds rows needs all of them, as any step needs all of a side input.
                Node::Step(step) if is_on_the_way && !step.layout().flow.holds_rows() => {
                    leads_to_tap[step.main()] = true;
                    leads_to_merge[step.main()] |= is_before_merge;
                    // Ours have no effects, except for one that calls out and says so.
                    if !step.is_built_in || step.call_rules.rows_per_call.is_some() {
                        step.is_rationed = true;
                        step.call_rules.concurrency = None;
                        step.call_rules.rows_per_call.get_or_insert(usize::MAX);
                        // A merge passes rows on only at the end of each wave.
                        if is_before_merge {
                            most_records = Some(1);
                        }
                    }
                }
                Node::Merge(_) | Node::Step(_) => {}
            }
        }
        most_records
    }
}
