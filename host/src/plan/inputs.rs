//! Adds a job's inputs to its plan, each with what the state remembers of it.

use super::Port;
use super::builder::Builder;
use super::keeping::identity_of;
use crate::id::PortId;
use crate::input::{Feed, Given, Input, Memory, Surroundings};
use crate::job::{Location, file};
use crate::load::state::Positions;
use crate::parallel::lock;
use crate::plugins::Role;
use crate::{Error, Result};

impl<'a> Builder<'a> {
    /// `feeds` stand in for the first inputs.
    pub fn add_inputs(&mut self, feeds: Vec<Feed>) -> Result<()> {
        let job = self.job;
        // Files on the command line, or a feed, need no section of their own.
        let implied = [file::Input::default()];
        let sections = if job.file.input.is_empty() { &implied[..] } else { &job.file.input };
        let mut feeds = feeds.into_iter();
        for (number, options) in sections.iter().enumerate() {
            let place = job.source.root().at("input").at(number);
            let given_files = if number == 0 { &job.files[..] } else { &[] };
            let given = match feeds.next() {
                Some(feed) => Given::Rows(feed),
                None => self.plugin_or_files(options, given_files, &place)?,
            };
            let port = self.add_input(options, &place, given)?;
            self.name_ports(self.plan.ports[port].label.clone(), vec![port], &place)?;
        }
        Ok(())
    }

    fn plugin_or_files(
        &mut self,
        options: &file::Input,
        given_files: &'a [String],
        place: &Location,
    ) -> Result<Given<'a>> {
        if options.r#use.is_some() && !given_files.is_empty() {
            return Err(place.at("use").error("files on the command line can't stand in for a plugin"));
        }
        let Some(connector) = self.job.input_connector(options, place, &self.plan.control)? else {
            return Ok(Given::Files(given_files));
        };
        self.note_use_of(self.job.registry.get(connector.name(), Role::Input).map_err(Error::job)?);
        Ok(Given::Plugin { connector: Box::new(connector), is_rehearsal: self.plan.is_rehearsal })
    }

    pub fn add_input(&mut self, options: &file::Input, place: &Location, given: Given) -> Result<PortId> {
        let input = self.plan_input(options, place, given)?;
        let all_files = self.plan.inputs.values().chain([&input]).flat_map(|input| &input.files);
        let standard_inputs =
            all_files.filter(|file| file.address.name == "-" && file.address.path.is_none());
        if standard_inputs.count() > 1 {
            return Err(place.at("path").error("standard input can be read only once"));
        }
        if let Some(format) = &input.format {
            self.note_use_of_format(&format.name);
        }
        let mut port = Port::new(input.name.clone(), &input.name, input.schema.clone());
        port.record_columns.extend(options.record_column.clone());
        let port = self.plan.ports.push(port);
        self.plan.inputs.push(input);
        self.plan.input_ports.push(port);
        Ok(port)
    }

    fn plan_input(&mut self, options: &file::Input, place: &Location, given: Given) -> Result<Input> {
        let plan = &self.plan;
        let mut state = lock(&plan.state);
        let name = options.name();
        let mut former_name = None;
        if let Given::Plugin { connector, .. } = &given
            && self.job.replaying.is_none()
        {
            let identity = identity_of(connector);
            former_name = self.job.former_name(name, &identity, &state)?;
            self.sources.0.insert(name.to_owned(), identity);
        }

        let no_positions = Positions::new();
        let memory = Memory {
            positions: state.positions(former_name.as_deref().unwrap_or(name)).unwrap_or(&no_positions),
            former: &self.job.former_inputs(&state),
            may_reread: self.job.do_all_outputs_merge(),
            is_reset: !state.is_new() && !state.has_positions(),
        };
        let around = Surroundings {
            settings: &plan.settings,
            control: &plan.control,
            formats: &self.job.formats.inputs,
            memory: if plan.has_state { Some(memory) } else { None },
        };
        let id = plan.inputs.next_id();
        let mut input = match &plan.replay {
            Some(replay) => replay.plan_input(id, options, place, given, &around)?,
            None => Input::plan(id, options, place, given, &around)?,
        };

        state.amend_all(std::mem::take(&mut input.amendments));
        if let Some(former_name) = former_name {
            state.rename_input(&former_name, name);
        }
        Ok(input)
    }
}
