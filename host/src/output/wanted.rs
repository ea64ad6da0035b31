//! What an `[[output]]` asks for one of its ports. Formats and loads plan from this.

use jsonmill_runtime::batch::Schema;
use jsonmill_runtime::protocol::PortLayout;
use jsonmill_sdk::{Field, Settings};

use super::choice::Choice;
use crate::Result;
use crate::connector::Connector;
use crate::id::PortId;
use crate::job::{JobIdentity, Location, Tabulated, file};

/// One of the ports that an `[[output]]` writes.
pub struct Sibling<'a> {
    pub id: PortId,
    pub name: &'a str,
    pub schema: &'a Schema,
    /// If a step has declared the port.
    pub layout: Option<&'a PortLayout>,
    pub has_children: bool,
    /// Its step says where each record's rows start.
    pub keeps_records_whole: bool,
    /// The columns that hold a record's number.
    pub record_columns: &'a [String],
}

pub struct Wanted<'a> {
    pub options: &'a file::Output,
    pub place: &'a Location<'a>,
    pub port: &'a Sibling<'a>,
    /// All ports of this `[[output]]`.
    pub siblings: &'a [Sibling<'a>],
    pub tabulated: Option<&'a Tabulated>,
    pub job: &'a JobIdentity,
    /// The place of the `[[output]]` in the job.
    pub number: usize,
    pub settings: &'a Settings,
    pub has_state: bool,
    /// The job has `[commit]`.
    pub is_paced: bool,
    pub is_replay: bool,
    pub is_rehearsal: bool,
    /// If it has `use`.
    pub connector: Option<&'a Connector>,
    /// The plugin behind `format = "sqlite"`.
    pub sqlite: &'a Result<Connector>,
}

impl Wanted<'_> {
    /// The columns that `columns` and `drop` choose.
    pub fn choice(&self) -> Result<Choice> {
        self.choice_without(&[], &[])
    }

    /// As [`choice`](Self::choice), but never the columns in `taken`, and those in `hidden` only if they are listed.
    pub fn choice_without(&self, taken: &[&str], hidden: &[&str]) -> Result<Choice> {
        let mut dropped = self.dropped()?;
        dropped.extend(taken.iter().map(|&name| name.to_owned()));
        let Some(listed) = &self.options.columns else {
            let fixed = self.port.schema.fields.iter().map(Field::name);
            dropped.extend(fixed.filter(|name| hidden.contains(name)).map(str::to_owned));
            return Ok(Choice::all_but(&dropped, self.port.schema));
        };
        if listed.is_empty() {
            return Err(self.place.at("columns").error("`columns` is empty"));
        }
        let kept: Vec<String> = listed.iter().filter(|name| !dropped.contains(name)).cloned().collect();
        self.listed("columns", &kept)
    }

    /// The names in `drop`. With `step.*`, each has to be in only one of the ports.
    pub fn dropped(&self) -> Result<Vec<String>> {
        let dropped = self.options.drop.clone().unwrap_or_default();
        for name in &dropped {
            let is_known = self.siblings.iter().any(|port| port.schema.find(name).is_ok());
            if !is_known && let Some(first) = self.siblings.first() {
                first.schema.find(name).map_err(|error| self.place.at("drop").refuse(error))?;
            }
        }
        Ok(dropped)
    }

    /// Just these columns. An error points at the option `key`.
    pub fn listed(&self, key: &str, names: &[String]) -> Result<Choice> {
        Choice::listed(names, self.port.schema).map_err(|error| self.place.at(key).refuse(error))
    }

    /// The name of a port's table in a database.
    pub fn table(&self, port: &Sibling) -> String {
        self.table_pattern().replace("{port}", port.name)
    }

    pub fn table_pattern(&self) -> &str {
        self.options.load.table.as_deref().unwrap_or("{port}")
    }
}
