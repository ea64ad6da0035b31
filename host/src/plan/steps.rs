//! Adds a job's steps to its plan. Each plugin is shown its options and its input's columns, and declares its ports.

use std::sync::Arc;

use jsonmill_runtime::driver::Rejected;
use jsonmill_runtime::protocol::{self, ColumnSource, HostOptions, Layout, PortLayout, Request};

use super::builder::Builder;
use super::call_rules::{CallRules, host_options};
use super::restoring::identity_of_step;
use super::{Node, Port, REJECTED_PORT, Resume, Step};
use crate::id::PortId;
use crate::input::{Feed, Given};
use crate::job::Location;
use crate::job::file::{self, OneOrMore};
use crate::job::load_options::IfExists;
use crate::plugins::{KnownPlugin, Role, calls, is_python};
use crate::{Error, Result};

/// A port that a step reads.
struct StepInput {
    /// The option that names a side input. It is empty for the main one.
    option: String,
    port: PortId,
}

impl Builder<'_> {
    pub fn check_plugins_of_steps(&self) -> Result<()> {
        for (number, step) in self.job.file.step.iter().enumerate() {
            if let Err(problem) = self.job.registry.get(&step.r#use, Role::Step) {
                return Err(self.job.source.root().at("step").at(number).at("use").error(problem));
            }
        }
        Ok(())
    }

    /// The arguments are those of [`Wiring`](super::Wiring).
    pub fn add_steps(&mut self, mut resume: Option<Resume>, thorough: bool) -> Result<()> {
        let job = self.job;
        for (number, section) in job.file.step.iter().enumerate() {
            let place = job.source.root().at("step").at(number);
            let from = section.from.as_ref().map(OneOrMore::as_slice);
            let mut main = self.read_as_one(from, &place.at("from"))?;
            if let Some((_, batches_of)) = resume.take_if(|(resumed, _)| resumed == section.name()) {
                let schema = &self.plan.ports[main].schema;
                let feed = Feed::Rows(schema.clone(), batches_of(schema));
                main = self.add_input(&file::Input::default(), &place, Given::Rows(feed))?;
            }
            self.add_step(section, main, &place, thorough)?;
        }
        Ok(())
    }

    fn add_step(
        &mut self,
        section: &file::Step,
        main: PortId,
        place: &Location,
        thorough: bool,
    ) -> Result<()> {
        let name = section.name();
        let label = label_of(name, &section.r#use);
        let entry = self.job.registry.get(&section.r#use, Role::Step).map_err(Error::job)?;
        let inputs = self.inputs_of_step(section, entry, main, place)?;
        let mut request = self.request(section, &inputs);
        request.host = host_options(&section.host, &place.at("host"))?;
        let planned = calls::inside(&label, || entry.plugin.plan(&request, &self.plan.settings, thorough));
        // A step that calls out has credentials among its options, as a connector has. One in Python
        // may do so without declaring it.
        let is_in_python = entry.library.as_deref().is_some_and(is_python);
        let may_have_secrets = match &planned {
            Ok(planned) => is_in_python || calls_out(planned.layout(), request.host),
            // It has declared nothing, and its message may quote an option.
            Err(_) => entry.library.is_some(),
        };
        if may_have_secrets {
            self.job.learn_secrets_of_step(section);
        }
        let planned = planned.map_err(|error| place.refuse(error.context(&label)))?;
        let call_rules = CallRules::new(request.host, planned.layout(), &label, &place.at("host"))?;

        let mut sources = Vec::from_iter(inputs.iter().map(|input| input.port));
        if planned.layout().previews {
            sources.push(main);
        }
        let ports = self.add_ports(name, planned.layout(), main);
        self.name_ports(name.to_owned(), ports.clone(), place)?;
        self.default_port = ports[0];
        self.note_use_of(entry);
        self.plan.nodes.push(Node::Step(Step {
            name: name.to_owned(),
            plugin: section.r#use.clone(),
            identity: identity_of_step(section),
            label,
            sources,
            ports,
            planned: planned.into(),
            call_rules,
            is_built_in: entry.library.is_none(),
            is_rationed: false,
        }));
        Ok(())
    }

    fn inputs_of_step(
        &mut self,
        section: &file::Step,
        entry: &KnownPlugin,
        main: PortId,
        place: &Location,
    ) -> Result<Vec<StepInput>> {
        let mut inputs = vec![StepInput { option: String::new(), port: main }];
        for option in &entry.plugin.description.side_inputs {
            // If it is missing or no text, the plugin says whether that is a mistake.
            if let Some(from) = section.options.get(option).and_then(|from| from.as_str()) {
                let port = self.read_as_one(Some(&[from.to_owned()]), &place.at(option))?;
                inputs.push(StepInput { option: option.clone(), port });
            }
        }
        Ok(inputs)
    }

    /// What the plugin is told.
    fn request(&self, section: &file::Step, inputs: &[StepInput]) -> Request {
        let mut request = Request {
            options: section.options.clone().into(),
            has_state: self.plan.has_state,
            saved: self.restoring.state_of(section, self.job),
            ..Request::default()
        };
        for input in inputs {
            let schema = self.plan.ports[input.port].schema.clone();
            request.inputs.push(protocol::Input { name: input.option.clone(), schema });
        }

        let name = section.name();
        let all_ports = [format!("{name}.*")];
        let is_last_step = self.job.file.step.last().is_some_and(|last| std::ptr::eq(last, section));
        for output in &self.job.file.output {
            let from = output.from.as_ref().map(OneOrMore::as_slice);
            let merges_all_ports = from == Some(&all_ports) && output.load.if_exists == Some(IfExists::Merge);
            let takes_first_port = match from {
                Some(from) => from == [name],
                None => is_last_step,
            };
            request.is_merged |= merges_all_ports;
            // What a step computes from a merge's `unchanged` text would be stored as if it were a value.
            if request.unchanged.is_none() && (merges_all_ports || takes_first_port) {
                request.unchanged.clone_from(&output.load.unchanged);
            }
            if request.placeholder.is_none() && output.load.unchanged.is_some() && self.feeds(section, output)
            {
                request.placeholder.clone_from(&output.load.unchanged);
            }
        }
        request
    }

    /// Whether rows of a step reach an output, be it through other steps. Those below it aren't planned yet, so this
    /// goes by the job's text.
    fn feeds(&self, section: &file::Step, output: &file::Output) -> bool {
        let is_named_in = |from: &Option<OneOrMore>, step: &file::Step| {
            let mut ports = from.iter().flat_map(OneOrMore::as_slice);
            ports.any(|port| port.split('.').next() == Some(step.name()))
        };
        // The `from` of the output, and of each step so far that feeds it.
        let mut readers = vec![&output.from];
        let mut is_read_by_default = output.from.is_none();
        // Rows flow only downwards.
        for step in self.job.file.step.iter().rev() {
            let feeds = is_read_by_default || readers.iter().any(|from| is_named_in(from, step));
            if std::ptr::eq(step, section) {
                return feeds;
            }
            if feeds {
                readers.push(&step.from);
            }
            is_read_by_default = feeds && step.from.is_none();
        }
        false
    }

    /// Adds the ports that a step has declared, and then the one for its rejected rows.
    fn add_ports(&mut self, step_name: &str, layout: &Layout, main: PortId) -> Vec<PortId> {
        let mut ports = Vec::new();
        for declared in &layout.ports {
            let mut port =
                Port::new(format!("{step_name}.{}", declared.name), &declared.name, declared.schema());
            port.is_skippable = declared.skippable;
            port.record_columns = record_columns_of(declared, &self.plan.ports[main]);
            ports.push(self.plan.ports.push(port));
        }
        let schema = Rejected::schema(&self.plan.ports[main].schema);
        ports.push(self.plan.ports.push(Port::new(
            format!("{step_name}.{REJECTED_PORT}"),
            REJECTED_PORT,
            schema,
        )));
        ports
    }
}

/// The columns of a step's port that hold a record's number: those that it passes on from `main`, and its own.
fn record_columns_of(declared: &PortLayout, main: &Port) -> Vec<String> {
    let mut names = Vec::new();
    for column in &declared.columns {
        if let Some(ColumnSource::Column(index)) = column.source
            && let Some(passed) = main.schema.fields.get(index)
            && main.record_columns.iter().any(|name| name == passed.name())
        {
            names.push(column.field.name().to_owned());
        }
    }
    names.extend(declared.record_columns.iter().cloned());
    names
}

fn calls_out(layout: &Layout, of_job: HostOptions) -> bool {
    let HostOptions { concurrency, retries, timeout_seconds } = of_job.or(layout.host_defaults);
    layout.has_effects || concurrency.is_some() || retries.is_some() || timeout_seconds.is_some()
}

fn label_of(name: &str, plugin: &str) -> Arc<str> {
    if name == plugin { format!("step `{name}`").into() } else { format!("step `{name}` ({plugin})").into() }
}
