//! Checks a job from top to bottom, and wires it up.

use jsonmill_sdk::host::protocol::{self, Request, Source};
use jsonmill_sdk::host::{Projection, Rejected, Schema};
use jsonmill_sdk::{Field, did_you_mean};

use super::{Merge, Node, Plan, Port, Resume, Step, TapAt, Timing, Wiring};
use crate::input::{Feed, Input};
use crate::job::Location;
use crate::job::file::{self, OneOrMore};
use crate::output::{self, Output, Wanted};
use crate::plugins::calls;
use crate::report::PluginReport;
use crate::{Error, Job, Result};

impl Job {
    /// Checks all of the job. No row flows, but the headers of CSV files and the like are read.
    pub fn plan(&self, wiring: Wiring) -> Result<Plan> {
        let Wiring { control, feeds, mut resume, taps, thorough } = wiring;
        let (inputs, ports, nodes, reserved, in_use, plugins, reading_order) = Default::default();
        let (settings, rejects) = (self.settings.clone(), self.file.rejects.clone());
        let plan = Plan {
            settings,
            control,
            inputs,
            ports,
            nodes,
            rejects,
            reserved,
            in_use,
            plugins,
            tabulated: self.tabulated.clone(),
            reading_order,
        };
        let mut builder = Builder { job: self, plan, names: Vec::new(), last: 0 };
        let root = self.source.root();

        // Unknown plugins first: that needs no file, and reading a header may have to wait.
        for (number, step) in self.file.step.iter().enumerate() {
            self.registry
                .get(&step.r#use)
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
            let (place, given) =
                (root.at("input").at(number), if number == 0 { &self.files[..] } else { &[] });
            let port = builder.add_input(options, &place, given, feeds.next())?;
            builder.name(builder.plan.ports[port].label.clone(), port..port + 1, &place)?;
        }
        for (number, step) in self.file.step.iter().enumerate() {
            builder.add_step(step, &root.at("step").at(number), &mut resume, thorough)?;
        }
        if taps.is_empty() {
            builder.add_outputs(&root)?;
            builder.plan.ports.iter_mut().for_each(|port| port.is_needed = true);
        } else {
            builder.add_taps(taps, &root)?;
        }
        // Merges that outputs asked for must come before all outputs.
        builder.plan.nodes.sort_by_key(|node| matches!(node, Node::Output(_)));
        builder.plan.schedule();
        output::check_conflicts(&mut builder.plan, &self.source)?;
        Ok(builder.plan)
    }
}

struct Builder<'a> {
    job: &'a Job,
    plan: Plan,
    /// Inputs and steps so far, with their ports.
    names: Vec<(String, std::ops::Range<usize>)>,
    /// The port that is read when there is no `from`.
    last: usize,
}

impl Builder<'_> {
    fn name(&mut self, name: String, ports: std::ops::Range<usize>, place: &Location) -> Result<()> {
        if name.is_empty() || name.contains('.') {
            return Err(place.at("name").error("a name can't be empty or hold a dot"));
        } else if self.names.iter().any(|known| known.0 == name) {
            return Err(place
                .at("name")
                .error(format!("the name `{name}` is taken; give this one its own `name`")));
        }
        self.names.push((name, ports));
        Ok(())
    }

    fn add_input(
        &mut self,
        options: &file::Input,
        place: &Location,
        given: &[String],
        feed: Option<Feed>,
    ) -> Result<usize> {
        let Plan { inputs, ports, settings, control, .. } = &mut self.plan;
        let input = Input::plan((inputs.len(), options, place), given, feed, settings, control)?;
        let piped = inputs
            .iter()
            .map(|known| &known.0)
            .chain([&input])
            .flat_map(|input| &input.files)
            .filter(|file| file.path.is_none());
        if piped.count() > 1 {
            return Err(place.at("path").error("standard input can be read only once"));
        }
        ports.push(Port::new(input.name.clone(), &input.name, input.schema.clone()));
        inputs.push((input, ports.len() - 1));
        Ok(ports.len() - 1)
    }

    /// The ports that `text` names: one, or with `step.*` all but `rejected`.
    fn find(&self, text: &str, place: &Location) -> Result<Vec<usize>> {
        let refuse = |problem: String| place.error_about(problem, Some(text));
        let (name, port) = text.split_once('.').map_or((text, None), |(name, port)| (name, Some(port)));
        let Some((_, ports)) = self.names.iter().find(|known| known.0 == name) else {
            let is_below =
                self.job.file.step.iter().any(|step| step.name.as_ref().unwrap_or(&step.r#use) == name);
            let near = did_you_mean(name, self.names.iter().map(|known| &known.0));
            return Err(refuse(match is_below {
                true => format!("`{name}` doesn't stand above this step, and rows only flow downwards"),
                false => format!("unknown input or step `{name}`{near}"),
            }));
        };
        let named = |index: usize| &self.plan.ports[index].name;
        match port {
            None => Ok(vec![ports.start]),
            Some("*") => {
                Ok(ports.clone().filter(|&index| ports.len() == 1 || named(index) != "rejected").collect())
            }
            Some(port) => (ports.clone().find(|&index| named(index) == port).map(|index| vec![index]))
                .ok_or_else(|| {
                    refuse(format!(
                        "`{name}` has no port `{port}`{}",
                        did_you_mean(port, ports.clone().map(named))
                    ))
                }),
        }
    }

    /// The one port that gives the rows of `from`, merging several if need be.
    fn source(&mut self, from: Option<&[String]>, place: &Location) -> Result<usize> {
        let found =
            from.map(|from| from.iter().map(|text| self.find(text, place)).collect::<Result<Vec<_>>>());
        let ports = found.transpose()?.map_or(vec![self.last], |found| found.concat());
        ports.iter().for_each(|&port| self.plan.ports[port].is_read = true);
        match ports[..] {
            [] => Err(place.error("`from` names nothing")),
            [only] => Ok(only),
            _ => self.merge(&ports, place),
        }
    }

    fn merge(&mut self, sources: &[usize], place: &Location) -> Result<usize> {
        let ports: Vec<_> = sources.iter().map(|&port| &self.plan.ports[port]).collect();
        let (mut schema, mut first_in) =
            (Schema { fields: Vec::new(), open: ports.iter().any(|port| port.schema.open) }, Vec::new());
        let mut places = Vec::new();
        for port in &ports {
            let earlier = Schema { fields: schema.fields.clone(), open: false };
            let mut own = vec![None; earlier.fields.len()];
            for (index, field) in port.schema.fields.iter().enumerate() {
                let is_free = |known: &Field| {
                    known.name() == field.name()
                        || port.schema.fields.iter().all(|other| other.name() != known.name())
                };
                match earlier.find(field.name()) {
                    Ok((Source::Column(at), known)) if is_free(&known) && own[at].is_none() => {
                        if known.column_type() != field.column_type() {
                            let (name, first, left, right) = (
                                field.name(),
                                &first_in[at],
                                known.column_type().name(),
                                field.column_type().name(),
                            );
                            return Err(place.error(format!("can't merge the column `{name}`: it is {left} in `{first}`, but {right} in `{}`", port.label)));
                        }
                        own[at] = Some(Source::Column(index));
                    }
                    _ => {
                        own.push(Some(Source::Column(index)));
                        schema.fields.push(field.clone());
                        first_in.push(port.label.clone());
                    }
                }
            }
            places.push(own);
        }
        let mut merge = Merge { sources: Vec::new(), port: self.plan.ports.len() };
        for ((&source, port), mut own) in sources.iter().zip(&ports).zip(places) {
            own.resize(schema.fields.len(), None);
            if port.schema.open {
                let lacking = own.iter_mut().zip(&schema.fields).filter(|(own, _)| own.is_none());
                let mut except = Vec::new();
                for (own, field) in lacking {
                    except.push(field.name().to_owned());
                    *own = Some(Source::Member(field.name().to_owned()));
                }
                own.push(Some(Source::Members { except, replaced: Vec::new() }));
            }
            let (mut next, projection) = (0.., Projection::new(own.iter().flatten().cloned()));
            merge.sources.push((
                source,
                projection,
                own.iter().map(|own| own.as_ref().and_then(|_| next.next())).collect(),
            ));
        }
        let label = ports.iter().map(|port| &*port.label).collect::<Vec<_>>().join(" + ");
        let port = Port { is_read: true, ..Port::new(label, &ports[0].name, schema) };
        self.plan.ports.push(port);
        self.plan.nodes.push(Node::Merge(merge));
        Ok(self.plan.ports.len() - 1)
    }

    fn add_step(
        &mut self,
        step: &file::Step,
        place: &Location,
        resume: &mut Option<Resume>,
        thorough: bool,
    ) -> Result<()> {
        let (name, entry) = (
            step.name.as_ref().unwrap_or(&step.r#use),
            self.job.registry.get(&step.r#use).map_err(Error::job)?,
        );
        let mut sources = vec![self.source(step.from.as_ref().map(OneOrMore::as_slice), &place.at("from"))?];
        if let Some((_, batches)) = resume.take_if(|resumed| resumed.0 == *name) {
            let schema = &self.plan.ports[sources[0]].schema;
            let feed = Feed::Rows(schema.clone(), batches(schema));
            sources[0] = self.add_input(&file::Input::default(), place, &[], Some(feed))?;
        }
        let mut names = vec![String::new()];
        for option in &entry.plugin.description.side_inputs {
            if let Some(from) = step.options.get(option).and_then(|from| from.as_str()) {
                sources.push(self.source(Some(&[from.to_owned()]), &place.at(option))?);
                names.push(option.clone());
            }
        }
        let inputs = names
            .into_iter()
            .zip(&sources)
            .map(|(name, &port)| protocol::Input { name, schema: self.plan.ports[port].schema.clone() });
        let request = Request { options: step.options.clone().into(), inputs: inputs.collect() };
        let label = label(name, &step.r#use).into();
        let plan = calls::inside(&label, || entry.plugin.plan(&request, &self.plan.settings));
        let mut plan = plan.map_err(|error| place.refuse(error.context(&label)))?;
        plan.thorough = thorough;

        let main = &self.plan.ports[sources[0]];
        let port = |own: &str, schema, skippable| Port {
            skippable,
            ..Port::new(format!("{name}.{own}"), own, schema)
        };
        let mut ports: Vec<_> =
            plan.layout.ports.iter().map(|own| port(&own.name, own.schema(), own.skippable)).collect();
        ports.push(port("rejected", Rejected::schema(&main.schema), false));
        let range = self.plan.ports.len()..self.plan.ports.len() + ports.len();
        self.name(name.clone(), range.clone(), place)?;
        self.last = range.start;
        self.plan.ports.extend(ports);

        let used = PluginReport {
            name: step.r#use.clone(),
            version: entry.plugin.description.version.clone(),
            origin: entry.origin(),
        };
        if !self.plan.plugins.contains(&used) {
            self.plan.plugins.push(used);
        }
        self.plan.nodes.push(Node::Step(Step {
            name: name.clone(),
            plugin: step.r#use.clone(),
            label,
            sources,
            ports: range,
            plan,
        }));
        Ok(())
    }

    fn add_outputs(&mut self, root: &Location) -> Result<()> {
        let implied = [file::Output { path: "-".to_owned(), ..file::Output::default() }];
        let outputs = if self.job.file.output.is_empty() { &implied[..] } else { &self.job.file.output };
        for (number, options) in outputs.iter().enumerate() {
            let (place, from) =
                (root.at("output").at(number), options.from.as_ref().map(OneOrMore::as_slice));
            let ports = match from {
                Some([all]) if all.ends_with(".*") => self.find(all, &place.at("from"))?,
                _ => vec![self.source(from, &place.at("from"))?],
            };
            ports.iter().for_each(|&port| self.plan.ports[port].is_read = true);
            for &port in &ports {
                let wanted = Wanted { options, number, place: &place, port, siblings: &ports };
                self.plan.nodes.push(Node::Output(Output::plan(&wanted, &self.plan)?));
            }
        }
        Ok(())
    }

    fn add_taps(&mut self, taps: Vec<super::Tap>, root: &Location) -> Result<()> {
        // Rejected rows that an output would have taken are still no failure.
        for from in self
            .job
            .file
            .output
            .iter()
            .filter_map(|output| output.from.as_ref())
            .flat_map(OneOrMore::as_slice)
        {
            self.find(from, &root.at("output"))?
                .into_iter()
                .for_each(|port| self.plan.ports[port].is_read = true);
        }
        let nowhere = root.at("(the caller)");
        for tap in taps {
            let port = match &tap.at {
                TapAt::Port(from) => self.source(from.as_ref().map(std::slice::from_ref), &nowhere)?,
                TapAt::Before(name) => {
                    (self.plan.steps().find(|step| step.name == *name).map(|step| step.sources[0]))
                        .ok_or_else(|| Error::job(format!("unknown step `{name}`")))?
                }
            };
            self.plan.ports[port].is_needed = true;
            self.plan.nodes.push(Node::Output(Output::tap(tap, port, &self.plan)?));
        }
        for index in (0..self.plan.nodes.len()).rev() {
            if self.plan.is_needed(&self.plan.nodes[index]) {
                self.plan.nodes[index]
                    .sources()
                    .into_iter()
                    .for_each(|port| self.plan.ports[port].is_needed = true);
            }
        }
        Ok(())
    }
}

impl Port {
    fn new(label: String, name: &str, schema: Schema) -> Port {
        let (name, timing) = (name.to_owned(), Timing::Prompt);
        Port {
            label,
            name,
            schema,
            last_input: 0,
            timing,
            skippable: false,
            is_read: false,
            is_needed: false,
        }
    }
}

fn label(name: &str, plugin: &str) -> String {
    if name == plugin { format!("step `{name}`") } else { format!("step `{name}` ({plugin})") }
}
