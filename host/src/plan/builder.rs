//! A plan while it is being made, and the names by which `from` finds its ports.

use indexmap::IndexMap;
use jsonmill_sdk::did_you_mean;

use super::restoring::Restoring;
use super::{Plan, REJECTED_PORT};
use crate::id::PortId;
use crate::job::Location;
use crate::load::state::facts::Sources;
use crate::parallel::lock;
use crate::plugins::{KnownPlugin, Role};
use crate::report::PluginReport;
use crate::{Job, Result};

pub(super) struct Builder<'a> {
    pub job: &'a Job,
    pub plan: Plan,
    /// The inputs and steps so far, each with its ports.
    ports_by_name: IndexMap<String, Vec<PortId>>,
    /// The port that is read when there is no `from`: the first of the latest step, or else the first input's.
    pub default_port: PortId,
    /// What each input that is a plugin reads. By that, a later run knows the input under another name.
    pub sources: Sources,
    /// What the steps have saved in the last run.
    pub restoring: Restoring,
}

impl<'a> Builder<'a> {
    pub fn new(job: &'a Job, plan: Plan) -> Self {
        Builder {
            job,
            plan,
            ports_by_name: IndexMap::new(),
            default_port: PortId::default(),
            sources: Sources::default(),
            restoring: Restoring::default(),
        }
    }

    pub fn finish(self) -> Plan {
        // A replay reads none of the inputs, so the state keeps what it knows of them.
        if self.job.replaying.is_none() {
            lock(&self.plan.state).set_fact(&self.sources);
        }
        self.plan
    }

    /// Lets later steps and outputs read these ports under this name.
    pub fn name_ports(&mut self, name: String, ports: Vec<PortId>, place: &Location) -> Result<()> {
        if name.is_empty() || name.contains('.') {
            return Err(place.at("name").error("a name can't be empty or hold a dot"));
        }
        if self.ports_by_name.contains_key(&name) {
            return Err(place
                .at("name")
                .error(format!("the name `{name}` is taken; give this one its own `name`")));
        }
        self.ports_by_name.insert(name, ports);
        Ok(())
    }

    /// Lists the plugin in the report.
    pub fn note_use_of(&mut self, entry: &KnownPlugin) {
        let used = PluginReport {
            name: entry.name().to_owned(),
            version: entry.plugin.description.version.clone(),
            origin: entry.origin(),
        };
        if !self.plan.plugins.contains(&used) {
            self.plan.plugins.push(used);
            self.plan.notes.extend(self.job.registry.note_on(entry));
        }
    }

    /// As [`note_use_of`](Self::note_use_of), if the format is a plugin's.
    pub fn note_use_of_format(&mut self, name: &str) {
        if let Ok(entry) = self.job.registry.get(name, Role::Format) {
            self.note_use_of(entry);
        }
    }

    /// The one port that gives the rows of `from`. If that names several, this adds their merge.
    pub fn read_as_one(&mut self, from: Option<&[String]>, place: &Location) -> Result<PortId> {
        let Some(from) = from else {
            self.plan.ports[self.default_port].is_read = true;
            return Ok(self.default_port);
        };
        let mut ports = Vec::new();
        for text in from {
            ports.extend(self.read(text, place)?);
        }
        match ports[..] {
            [] => Err(place.error("`from` names nothing")),
            [only] => Ok(only),
            _ => self.plan.add_merge(&ports).map_err(|problem| place.error(problem)),
        }
    }

    /// The ports that `text` names, which count as read from now on.
    pub fn read(&mut self, text: &str, place: &Location) -> Result<Vec<PortId>> {
        let ports = self.find(text).map_err(|problem| place.error_about(problem, Some(text)))?;
        for &port in &ports {
            self.plan.ports[port].is_read = true;
        }
        Ok(ports)
    }

    /// `text` is `name`, `name.port` or `name.*`.
    fn find(&self, text: &str) -> Result<Vec<PortId>, String> {
        let Some((name, wanted)) = text.split_once('.') else { return Ok(vec![self.ports_of(text)?[0]]) };
        let ports = self.ports_of(name)?;
        let name_of = |port: PortId| &self.plan.ports[port].name;
        if wanted == "*" {
            // An input has one port, which has the input's own name, whatever that is.
            let is_input = ports.len() == 1;
            return Ok(ports
                .iter()
                .copied()
                .filter(|&port| is_input || name_of(port) != REJECTED_PORT)
                .collect());
        }
        if let Some(&port) = ports.iter().find(|&&port| name_of(port) == wanted) {
            return Ok(vec![port]);
        }
        let nearest = did_you_mean(wanted, ports.iter().copied().map(name_of));
        Err(format!("`{name}` has no port `{wanted}`{nearest}"))
    }

    fn ports_of(&self, name: &str) -> Result<&[PortId], String> {
        if let Some(ports) = self.ports_by_name.get(name) {
            return Ok(ports);
        }
        if self.job.file.step.iter().any(|step| step.name() == name) {
            return Err(format!("`{name}` doesn't stand above this step, and rows only flow downwards"));
        }
        Err(format!("unknown input or step `{name}`{}", did_you_mean(name, self.ports_by_name.keys())))
    }
}
