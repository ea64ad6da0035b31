//! Adds a job's outputs to its plan, or a caller's taps in their place, and so decides which ports are needed.

use jsonmill_runtime::connector::calls::Kind;

use super::builder::Builder;
use super::{Effects, Node, Tap, TapAt};
use crate::id::PortId;
use crate::job::file::{self, OneOrMore};
use crate::output::{Output, Sibling, Wanted};
use crate::plugins::Role;
use crate::{Error, Result};

impl Builder<'_> {
    pub fn add_outputs(&mut self) -> Result<()> {
        let job = self.job;
        let to_stdout = [file::Output { path: "-".to_owned(), ..file::Output::default() }];
        let sections = if job.file.output.is_empty() { &to_stdout[..] } else { &job.file.output };
        for (number, options) in sections.iter().enumerate() {
            self.add_output_section(number, options)?;
        }
        // Even a step that no output reads must run, as it may reject a row or fail the job.
        for port in self.plan.ports.values_mut() {
            port.is_needed = true;
        }
        Ok(())
    }

    /// With `from = "step.*"`, one section gives an output for each of the step's ports.
    fn add_output_section(&mut self, number: usize, options: &file::Output) -> Result<()> {
        let job = self.job;
        let place = job.source.root().at("output").at(number);
        let ports = match options.from.as_ref().map(OneOrMore::as_slice) {
            Some([all]) if all.ends_with(".*") => self.read(all, &place.at("from"))?,
            from => vec![self.read_as_one(from, &place.at("from"))?],
        };
        let connector = job.output_connector(number, &self.plan.control)?;
        if let Some(connector) = &connector {
            self.note_use_of(job.registry.get(connector.name(), Role::Output).map_err(Error::job)?);
        }

        let is_sink = connector.as_ref().is_some_and(|connector| connector.plugin.kind == Kind::Sink);
        let is_rehearsal = self.plan.is_rehearsal && !(is_sink && self.plan.effects == Effects::Requested);
        let siblings = Vec::from_iter(ports.iter().map(|&port| self.sibling(port)));
        let mut outputs = Vec::new();
        for port in &siblings {
            let wanted = Wanted {
                options,
                place: &place,
                port,
                siblings: &siblings,
                tabulated: job.tabulated.as_ref(),
                job: &job.identity,
                number,
                settings: &self.plan.settings,
                has_state: self.plan.has_state,
                is_paced: self.plan.pace.is_some(),
                is_replay: job.replaying.is_some(),
                is_rehearsal,
                connector: connector.as_ref(),
                sqlite: &self.job.sqlite(&self.plan.control),
            };
            outputs.push(Output::plan(&wanted, &job.formats.outputs)?);
        }
        for output in outputs {
            if let Some((_, format)) = &output.declared {
                self.note_use_of_format(format);
            }
            if is_rehearsal && output.destination.is_remote {
                let advice = if is_sink { ", which --effects would run" } else { "" };
                self.plan.left_out.push(format!("the output {}{advice}", output.label()));
            }
            self.plan.nodes.push(Node::Output(output));
        }
        Ok(())
    }

    /// A port as an output sees it.
    fn sibling(&self, id: PortId) -> Sibling<'_> {
        let port = &self.plan.ports[id];
        let mut sibling = Sibling {
            id,
            name: &port.name,
            schema: &port.schema,
            record_columns: &port.record_columns,
            layout: None,
            has_children: false,
            keeps_records_whole: false,
        };
        if let Some(step) = self.plan.steps().find(|step| step.ports.contains(&id)) {
            let layout = step.layout();
            sibling.layout = layout.ports.iter().find(|declared| declared.name == port.name);
            sibling.has_children =
                layout.ports.iter().any(|declared| declared.parent.as_ref() == Some(&port.name));
            sibling.keeps_records_whole = layout.keeps_records_whole;
        }
        sibling
    }

    pub fn add_taps(&mut self, taps: Vec<Tap>) -> Result<()> {
        let job = self.job;
        // Rejected rows that an output would have taken are still no failure.
        for output in &job.file.output {
            for from in output.from.iter().flat_map(OneOrMore::as_slice) {
                self.read(from, &job.source.root().at("output"))?;
            }
        }
        for Tap { at, columns, receive } in taps {
            let port = self.port_of_tap(&at)?;
            let output = Output::tap(&self.sibling(port), &self.plan.ports[port].label, columns, receive)?;
            self.plan.nodes.push(Node::Output(output));
        }
        // From the bottom up, so that each node is known to be needed before its own sources are looked at.
        for node in self.plan.nodes.values().rev() {
            if self.plan.is_needed(node) {
                for port in node.sources() {
                    self.plan.ports[port].is_needed = true;
                }
            }
        }
        Ok(())
    }

    fn port_of_tap(&mut self, at: &TapAt) -> Result<PortId> {
        match at {
            TapAt::Port(from) => {
                // The job has no such key, so a message quotes none of it.
                let place = self.job.source.root().at("(the caller)");
                self.read_as_one(from.as_ref().map(std::slice::from_ref), &place)
            }
            TapAt::Before(name) => match self.plan.steps().find(|step| step.name == *name) {
                Some(step) => Ok(step.main()),
                None => Err(Error::job(format!("unknown step `{name}`"))),
            },
        }
    }
}
