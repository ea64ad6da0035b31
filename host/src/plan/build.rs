//! Checks a job from top to bottom, and wires it up.

use jsonmill_sdk::batch::Schema;
use jsonmill_sdk::driver::Rejected;
use jsonmill_sdk::protocol::{self, PortLayout, Request, Source};
use jsonmill_sdk::{Field, did_you_mean};

use super::keeping::identity_of;
use super::{Node, Plan, Port, Resume, RowTiming, Step, Tap, TapAt, Wiring};
use crate::id::{InputId, PortId};
use crate::input::{Feed, Given, Input, Memory, Surroundings};
use crate::job::Location;
use crate::job::file::{self, OneOrMore};
use crate::load::IfExists;
use crate::load::state::Positions;
use crate::load::state::facts::Sources;
use crate::output::{Output, Sibling, Wanted};
use crate::parallel::lock;
use crate::plugins::{Entry, Role, calls};
use crate::report::PluginReport;
use crate::{Error, Job, Result};

impl Job {
    /// Checks all of the job. No row flows, but the headers of CSV files and the like are read.
    pub fn plan(&self, wiring: Wiring) -> Result<Plan> {
        let Wiring { control, feeds, mut resume, taps, thorough, is_rehearsal } = wiring;
        let is_rehearsal = is_rehearsal || !taps.is_empty();
        let pace = self.pace()?;
        let mut state = self.claim_state(is_rehearsal, &control)?;
        let mut replay = self.claim_replay(&mut state, is_rehearsal, &control)?;
        if !taps.is_empty() {
            // No output is written, so no record is missing from one.
            replay = None;
        }
        let (inputs, input_ports, ports, nodes, reserved, plugins, reading_order) = Default::default();
        let settings = self.settings.clone();
        let rejects = self.file.rejects.clone();
        let plan = Plan {
            warnings: Vec::new(),
            settings,
            control,
            inputs,
            input_ports,
            ports,
            nodes,
            rejects,
            reserved,
            plugins,
            reading_order,
            pace,
            state: state.into(),
            state_name: self.file.state.as_ref().map(|state| state.name.clone()),
            replay,
            replaying: self.replaying.clone(),
            has_state: self.file.state.is_some(),
            is_rehearsal,
            lookup_tables: Default::default(),
            notes: Vec::new(),
        };
        let mut builder = Builder {
            job: self,
            plan,
            names: Vec::new(),
            last: PortId::default(),
            sources: Sources::default(),
        };
        let root = self.source.root();
        // Unknown plugins first: that needs no file, and reading a header may have to wait.
        for (number, step) in self.file.step.iter().enumerate() {
            self.registry
                .get(&step.r#use, Role::Step)
                .map_err(|problem| root.at("step").at(number).at("use").error(problem))?;
        }
        let implied = [file::Input::default()];
        let inputs = match &self.file.input[..] {
            [] if feeds.is_empty() && self.files.is_empty() => {
                return Err(Error::job("the job has no [[input]]"));
            }
            [] => &implied,
            inputs => inputs,
        };
        let mut feeds = feeds.into_iter();
        for (number, options) in inputs.iter().enumerate() {
            let place = root.at("input").at(number);
            let files = if number == 0 { &self.files[..] } else { &[] };
            let given = match (feeds.next(), &options.r#use) {
                (Some(feed), _) => Given::Rows(feed),
                (None, Some(_)) if !files.is_empty() => {
                    return Err(place
                        .at("use")
                        .error("files on the command line can't stand in for a plugin"));
                }
                (None, _) => builder.source_plugin(options, &place)?.unwrap_or(Given::Files(files)),
            };
            let port = builder.add_input(options, &place, given)?;
            builder.name(builder.plan.ports[port].label.clone(), vec![port], &place)?;
        }
        for (number, step) in self.file.step.iter().enumerate() {
            builder.add_step(step, &root.at("step").at(number), &mut resume, thorough)?;
        }
        if taps.is_empty() {
            builder.add_outputs(&root)?;
            builder.plan.ports.values_mut().iter_mut().for_each(|port| port.is_needed = true);
        } else {
            builder.add_taps(taps, &root)?;
        }
        let mut plan = builder.plan;
        if self.replaying.is_none() {
            lock(&plan.state).set_fact(&builder.sources);
        }
        // Merges that outputs asked for must come before all outputs.
        plan.nodes.values_mut().sort_by_key(|node| matches!(node, Node::Output(_)));
        plan.schedule();
        plan.check_recurring(self)?;
        plan.check_snapshots(self)?;
        plan.check_conflicts(&root, &self.formats.outputs).map(|()| plan)
    }
}

struct Builder<'a> {
    job: &'a Job,
    plan: Plan,
    /// Inputs and steps so far, with their ports.
    names: Vec<(String, Vec<PortId>)>,
    /// The port that is read when there is no `from`.
    last: PortId,
    sources: Sources,
}

impl Builder<'_> {
    fn name(&mut self, name: String, ports: Vec<PortId>, place: &Location) -> Result<()> {
        if name.is_empty() || name.contains('.') {
            return Err(place.at("name").error("a name can't be empty or hold a dot"));
        } else if self.names.iter().any(|(known, _)| *known == name) {
            return Err(place
                .at("name")
                .error(format!("the name `{name}` is taken; give this one its own `name`")));
        }
        self.names.push((name, ports));
        Ok(())
    }

    fn source_plugin(&mut self, options: &file::Input, place: &Location) -> Result<Option<Given<'static>>> {
        let Some(connector) = self.job.input_connector(options, place, &self.plan.control)? else {
            return Ok(None);
        };
        self.report_use(self.job.registry.get(connector.name(), Role::Input).map_err(Error::job)?);
        Ok(Some(Given::Plugin { connector: Box::new(connector), is_rehearsal: self.plan.is_rehearsal }))
    }

    fn report_use(&mut self, entry: &Entry) {
        let name = entry.name().to_owned();
        let version = entry.plugin.description.version.clone();
        let used = PluginReport { name, version, origin: entry.origin() };
        if !self.plan.plugins.contains(&used) {
            self.plan.plugins.push(used);
            self.plan.notes.extend(self.job.registry.note_on(entry));
        }
    }

    fn add_input(&mut self, options: &file::Input, place: &Location, given: Given) -> Result<PortId> {
        let Plan { inputs, input_ports, ports, settings, control, state, has_state, replay, .. } =
            &mut self.plan;
        let mut state = lock(state);
        let name = options.name();
        let mut former_name = None;
        if let (Given::Plugin { connector, .. }, None) = (&given, &self.job.replaying) {
            let identity = identity_of(connector);
            former_name = self.job.former_name(name, &identity, &state)?;
            self.sources.0.insert(name.to_owned(), identity);
        }
        let outputs = &self.job.file.output;
        let unknown = Positions::new();
        let memory = Memory {
            positions: state.positions(former_name.as_deref().unwrap_or(name)).unwrap_or(&unknown),
            former: &self.job.former_inputs(&state),
            may_reread: !outputs.is_empty()
                && outputs.iter().all(|output| output.load.if_exists == Some(IfExists::Merge)),
            is_reset: !state.is_new() && !state.has_positions(),
        };
        let around = Surroundings {
            settings,
            control,
            formats: &self.job.formats.inputs,
            memory: has_state.then_some(memory),
        };
        let mut input = match replay {
            Some(replay) => replay.plan_input(inputs.next_id(), options, place, given, &around)?,
            None => Input::plan(inputs.next_id(), options, place, given, &around)?,
        };
        state.amend_all(std::mem::take(&mut input.amendments));
        if let Some(former_name) = former_name {
            state.rename_input(&former_name, name);
        }
        let files = inputs.values().chain([&input]).flat_map(|input| &input.files);
        if files.filter(|file| file.address.name == "-" && file.address.path.is_none()).count() > 1 {
            return Err(place.at("path").error("standard input can be read only once"));
        }
        let record_columns = Vec::from_iter(options.record_column.clone());
        let port = ports.push(Port {
            record_columns,
            ..Port::new(input.name.clone(), &input.name, input.schema.clone())
        });
        inputs.push(input);
        input_ports.push(port);
        Ok(port)
    }

    /// The ports that `text` names: one, or with `step.*` all but `rejected`.
    fn find(&self, text: &str, place: &Location) -> Result<Vec<PortId>> {
        let refuse = |problem: String| Err(place.error_about(problem, Some(text)));
        let (name, port) = text.split_once('.').map_or((text, None), |(name, port)| (name, Some(port)));
        let Some((_, ports)) = self.names.iter().find(|(known, _)| known == name) else {
            if self.job.file.step.iter().any(|step| step.name.as_ref().unwrap_or(&step.r#use) == name) {
                return refuse(format!(
                    "`{name}` doesn't stand above this step, and rows only flow downwards"
                ));
            }
            let near = did_you_mean(name, self.names.iter().map(|(known, _)| known));
            return refuse(format!("unknown input or step `{name}`{near}"));
        };
        let all = ports.iter().copied();
        let named = |id: PortId| &self.plan.ports[id].name;
        match port {
            None => Ok(vec![ports[0]]),
            Some("*") => Ok(all.filter(|&id| ports.len() == 1 || named(id) != "rejected").collect()),
            Some(port) => match all.clone().find(|&id| named(id) == port) {
                Some(id) => Ok(vec![id]),
                None => {
                    refuse(format!("`{name}` has no port `{port}`{}", did_you_mean(port, all.map(named))))
                }
            },
        }
    }

    fn mark_read(&mut self, ports: &[PortId]) {
        ports.iter().for_each(|&port| self.plan.ports[port].is_read = true);
    }

    /// The one port that gives the rows of `from`, merging several if need be.
    fn source(&mut self, from: Option<&[String]>, place: &Location) -> Result<PortId> {
        let ports = match from {
            Some(from) => {
                from.iter().map(|text| self.find(text, place)).collect::<Result<Vec<_>>>()?.concat()
            }
            None => vec![self.last],
        };
        self.mark_read(&ports);
        match ports[..] {
            [] => Err(place.error("`from` names nothing")),
            [only] => Ok(only),
            _ => self.plan.add_merge(&ports).map_err(|problem| place.error(problem)),
        }
    }

    fn add_step(
        &mut self,
        step: &file::Step,
        place: &Location,
        resume: &mut Option<Resume>,
        thorough: bool,
    ) -> Result<()> {
        let name = step.name.as_ref().unwrap_or(&step.r#use);
        let entry = self.job.registry.get(&step.r#use, Role::Step).map_err(Error::job)?;
        let mut main = self.source(step.from.as_ref().map(OneOrMore::as_slice), &place.at("from"))?;
        if let Some((_, batches)) = resume.take_if(|(resumed, _)| resumed == name) {
            let schema = &self.plan.ports[main].schema;
            let feed = Feed::Rows(schema.clone(), batches(schema));
            main = self.add_input(&file::Input::default(), place, Given::Rows(feed))?;
        }
        let mut names = vec![String::new()];
        let mut sources = vec![main];
        for option in &entry.plugin.description.side_inputs {
            if let Some(from) = step.options.get(option).and_then(|from| from.as_str()) {
                sources.push(self.source(Some(&[from.to_owned()]), &place.at(option))?);
                names.push(option.clone());
            }
        }
        let input = |(name, &port)| protocol::Input { name, schema: self.plan.ports[port].schema.clone() };
        let merges_all = |output: &file::Output| {
            output.load.if_exists == Some(IfExists::Merge)
                && output.from.as_ref().is_some_and(|from| from.as_slice() == [format!("{name}.*")])
        };
        // What a step computes from a merge's `unchanged` text would be stored as if it were a value.
        let is_last = self.job.file.step.last().is_some_and(|last| std::ptr::eq(last, step));
        let takes_first_port = |output: &file::Output| match &output.from {
            Some(from) => from.as_slice() == std::slice::from_ref(name),
            None => is_last,
        };
        let request = Request {
            is_merged: self.job.file.output.iter().any(merges_all),
            unchanged: self
                .job
                .file
                .output
                .iter()
                .filter(|output| merges_all(output) || takes_first_port(output))
                .find_map(|output| output.load.unchanged.clone()),
            options: step.options.clone().into(),
            inputs: names.into_iter().zip(&sources).map(input).collect(),
            ..Request::default()
        };
        let label = label(name, &step.r#use).into();
        let planned = calls::inside(&label, || entry.plugin.plan(&request, &self.plan.settings, thorough));
        let planned = planned.map_err(|error| place.refuse(error.context(&label)))?;
        sources.extend(planned.layout().previews.then_some(main));

        let rejected = Rejected::schema(&self.plan.ports[main].schema);
        let mut ports = Vec::new();
        for own in &planned.layout().ports {
            let port = Port::new(format!("{name}.{}", own.name), &own.name, own.schema());
            let record_columns = self.plan.ports[main].record_columns_in(own);
            ports.push(self.plan.ports.push(Port { is_skippable: own.skippable, record_columns, ..port }));
        }
        ports.push(self.plan.ports.push(Port::new(format!("{name}.rejected"), "rejected", rejected)));
        self.name(name.clone(), ports.clone(), place)?;
        self.last = ports[0];
        self.report_use(entry);
        self.plan.nodes.push(Node::Step(Step {
            name: name.clone(),
            plugin: step.r#use.clone(),
            label,
            sources,
            ports,
            planned,
        }));
        Ok(())
    }

    fn sibling(&self, id: PortId) -> Sibling<'_> {
        let Port { name, schema, record_columns, .. } = &self.plan.ports[id];
        let whole = self.plan.steps().find(|step| step.ports.contains(&id)).map(Step::layout);
        let ports = whole.map_or(&[][..], |whole| &whole.ports);
        Sibling {
            id,
            name,
            schema,
            record_columns,
            layout: ports.iter().find(|port| port.name == *name),
            has_children: ports.iter().any(|port| port.parent.as_ref() == Some(name)),
            keeps_records_whole: whole.is_some_and(|whole| whole.keeps_records_whole),
        }
    }

    fn add_outputs(&mut self, root: &Location) -> Result<()> {
        let implied = [file::Output { path: "-".to_owned(), ..file::Output::default() }];
        let outputs = if self.job.file.output.is_empty() { &implied[..] } else { &self.job.file.output };
        for (number, options) in outputs.iter().enumerate() {
            let place = &root.at("output").at(number);
            let ports = match options.from.as_ref().map(OneOrMore::as_slice) {
                Some([all]) if all.ends_with(".*") => self.find(all, &place.at("from"))?,
                from => vec![self.source(from, &place.at("from"))?],
            };
            let connector = self.job.output_connector(number, &self.plan.control)?;
            if let Some(connector) = &connector {
                self.report_use(self.job.registry.get(connector.name(), Role::Output).map_err(Error::job)?);
            }
            self.mark_read(&ports);
            let siblings = &Vec::from_iter(ports.iter().map(|&id| self.sibling(id)));
            let tabulated = self.job.tabulated.as_ref();
            let settings = &self.plan.settings;
            let has_state = self.plan.has_state;
            let is_paced = self.plan.pace.is_some();
            let planned = siblings.iter().map(|port| {
                Output::plan(
                    &Wanted {
                        options,
                        place,
                        port,
                        siblings,
                        tabulated,
                        job: &self.job.identity,
                        number,
                        settings,
                        has_state,
                        is_paced,
                        is_replay: self.job.replaying.is_some(),
                        is_rehearsal: self.plan.is_rehearsal,
                        connector: connector.as_ref(),
                    },
                    &self.job.formats.outputs,
                )
            });
            for output in planned.collect::<Result<Vec<_>>>()? {
                self.plan.nodes.push(Node::Output(output));
            }
        }
        Ok(())
    }

    fn add_taps(&mut self, taps: Vec<Tap>, root: &Location) -> Result<()> {
        // Rejected rows that an output would have taken are still no failure.
        for from in self
            .job
            .file
            .output
            .iter()
            .filter_map(|output| output.from.as_ref())
            .flat_map(OneOrMore::as_slice)
        {
            self.mark_read(&self.find(from, &root.at("output"))?);
        }
        for Tap { at, columns, receive } in taps {
            let port = match &at {
                TapAt::Port(from) => {
                    self.source(from.as_ref().map(std::slice::from_ref), &root.at("(the caller)"))?
                }
                TapAt::Before(name) => {
                    let step = self.plan.steps().find(|step| step.name == *name);
                    step.ok_or_else(|| Error::job(format!("unknown step `{name}`")))?.main()
                }
            };
            self.plan.ports[port].is_needed = true;
            let output = Output::tap(&self.sibling(port), &self.plan.ports[port].label, columns, receive)?;
            self.plan.nodes.push(Node::Output(output));
        }
        for node in self.plan.nodes.values().rev() {
            if self.plan.is_needed(node) {
                node.sources().into_iter().for_each(|port| self.plan.ports[port].is_needed = true);
            }
        }
        Ok(())
    }
}

impl Port {
    pub(super) fn new(label: String, name: &str, schema: Schema) -> Port {
        let name = name.to_owned();
        let last_input = InputId::default();
        let timing = RowTiming::Prompt;
        Port {
            label,
            name,
            schema,
            last_input,
            timing,
            is_skippable: false,
            is_read: false,
            is_needed: false,
            record_columns: Vec::new(),
        }
    }

    /// The columns of a step's port that hold a record's number, where this is the port that the step reads.
    fn record_columns_in(&self, port: &PortLayout) -> Vec<String> {
        let is_number = |field: &Field| self.record_columns.iter().any(|name| name == field.name());
        let passed = port.columns.iter().filter(|column| matches!(column.source, Some(Source::Column(at)) if self.schema.fields.get(at).is_some_and(is_number)));
        passed
            .map(|column| column.field.name().to_owned())
            .chain(port.record_columns.iter().cloned())
            .collect()
    }
}

fn label(name: &str, plugin: &str) -> String {
    if name == plugin { format!("step `{name}`") } else { format!("step `{name}` ({plugin})") }
}
