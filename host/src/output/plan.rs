//! Checks an `[[output]]` for one port.

use std::sync::Mutex;

use jsonmill_runtime::batch::Projection;
use jsonmill_runtime::connector::calls::{Connect, Kind};

use super::choice::Choice;
use super::connector::{PluginSink, Rehearsed};
use super::planned::Planned;
use super::tap::TapOutput;
use super::template::Template;
use super::wanted::{Sibling, Wanted};
use super::{Destination, Output, OutputFormats, OutputId, Receive};
use crate::connector::Connector;
use crate::id::Id;
use crate::job::extension::Compression;
use crate::job::load_options::IfExists;
use crate::load::database::DatabaseClient;
use crate::load::{self, TableDatabase};
use crate::{Error, Result, store};

impl Wanted<'_> {
    fn id(&self) -> OutputId {
        OutputId { section: self.number, port: self.port.id.index() }
    }

    fn for_file(&self, formats: &OutputFormats) -> Result<Settled> {
        let format = formats.of_output(self.options, self.place)?;
        let own_options = formats.options_for(&format, &self.options.options, self.place)?;
        let planned = format.plan(own_options, self)?;
        let destination = self.file_destination(&planned)?;
        self.check_adds(&destination, planned.is_row_by_row)?;
        Ok(Settled { planned, destination, format: Some(format.name.clone()), refuses_nul: false })
    }

    fn file_destination(&self, planned: &Planned) -> Result<Destination> {
        let spelled = &self.options.path;
        let path = Template::parse(spelled, self.port.name, self.has_state)
            .map_err(|problem| self.place.at("path").error(problem))?;
        if spelled.is_empty() {
            return Err(self.place.at("path").error("`path` is empty"));
        }
        let compression = Compression::of_path(spelled);
        if planned.is_live && compression.is_some() {
            return Err(self.place.at("live").error("a live output can't be compressed"));
        }
        store::check_scheme(spelled).map_err(|problem| self.place.at("path").error(problem))?;
        let is_remote = store::scheme(spelled).is_some();
        if is_remote && planned.is_live {
            return Err(self.place.at("live").error("only a file on this machine can be live"));
        }
        let is_stdout = spelled == "-";
        let mut label = if is_stdout { "(standard output)".to_owned() } else { path.spelled() };
        if let Some(table) = &planned.table {
            label = format!("{label} ({table})");
        }
        Ok(Destination {
            id: self.id(),
            label,
            path,
            table: planned.table.clone(),
            compression,
            is_live: planned.is_live || is_stdout,
            appends: planned.is_live && self.must_add(),
            is_remote,
            retries: self.options.retries,
            store: Default::default(),
        })
    }

    fn for_plugin(&self, connector: &Connector) -> Result<Settled> {
        let refuse = |failure| self.place.refuse_failure(failure);
        let path = Template::parse(connector.name(), "", false).map_err(Error::job)?;
        let mut destination = Destination { id: self.id(), path, is_remote: true, ..Destination::default() };
        if connector.plugin.kind == Kind::Sink {
            let choice = self.choice()?;
            let request = Connect {
                schema: choice.schema.clone(),
                settings: self.settings.clone(),
                ..Connect::default()
            };
            let answer = connector.connect(request, refuse)?;
            let sink = PluginSink::new(connector, answer, self.id(), &choice.schema)?;
            destination.label = format!("{} ({})", connector.name(), self.port.name);
            return Ok(Settled {
                planned: Planned::new(choice, |_, _| sink),
                destination,
                format: None,
                refuses_nul: false,
            });
        }
        let database = DatabaseClient::plan(connector.clone(), self.options, self.place, self.settings)?;
        let table = self.table(self.port);
        if self.options.lake.is_some() {
            self.check_lake_names(&database, &table)?;
        }
        let schema = database.schema().map(|schema| connector.secrets.hide(schema) + ".").unwrap_or_default();
        destination.label = format!("{} ({schema}{table})", database.name());
        destination.table = Some(table);
        if self.must_add() && !self.keeps_table() {
            let problem = format!("{}; set `if_exists` to `append` or `merge`", self.harm_of_replacing());
            return Err(self.place.at("if_exists").error(problem));
        }
        let refuses_nul = database.refuses_nul();
        Ok(Settled {
            planned: load::plan(self, TableDatabase::Named(database), false)?,
            destination,
            format: None,
            refuses_nul,
        })
    }

    fn check_lake_names(&self, lake: &DatabaseClient, table: &str) -> Result<()> {
        let place = self.place.at("path");
        if self.siblings.len() > 1 && !self.table_pattern().contains("{port}") {
            return Err(place.error("there are several tables, so the path must end in `/{port}`"));
        }
        lake.check_names(table, &[]).map_err(|error| place.error(error))?;
        let choice = self.choice()?;
        let columns = Vec::from_iter(choice.schema.fields.iter().map(|field| field.name()));
        lake.check_names(table, &columns).map_err(|error| self.place.at("columns").error(error))
    }

    /// Whether a commit has only some of the rows that the output is to hold.
    fn must_add(&self) -> bool {
        self.has_state || self.is_paced || self.is_replay
    }

    fn harm_of_replacing(&self) -> &'static str {
        if self.is_replay {
            "a replay would replace the rows of the runs before it"
        } else {
            "each commit would replace the rows of those before it"
        }
    }

    fn keeps_table(&self) -> bool {
        matches!(self.options.load.if_exists, Some(IfExists::Append | IfExists::Merge))
    }

    /// Of a file or a database.
    fn replaces_earlier_rows(&self, destination: &Destination) -> bool {
        !self.keeps_table() && !destination.path.has_commit() && !destination.is_live
    }

    /// A run that sees only some of the rows must leave those of the others in place.
    fn check_adds(&self, destination: &Destination, is_row_by_row: bool) -> Result<()> {
        let path = &destination.path;
        let problem = if self.options.load.if_exists == Some(IfExists::Merge)
            && (path.has_commit() || path.fixed().is_none())
        {
            "a merge needs one database, so its path can't hold `{commit}` or a column".to_owned()
        } else if path.has_commit() && self.port.schema.fields.iter().any(|field| field.name() == "commit") {
            "with [state], `{commit}` is the commit's number, but a column has that name too; rename it"
                .to_owned()
        } else if path.has_commit() && destination.is_live {
            "a live file is written before its commit, so its path can't hold `{commit}`".to_owned()
        } else if self.is_paced && destination.is_live && !is_row_by_row {
            "with [commit], standard output needs a format that is written row by row, such as jsonl"
                .to_owned()
        } else if self.must_add() && self.replaces_earlier_rows(destination) {
            let how = match destination.table {
                Some(_) => "set `if_exists` to `append` or `merge`, or put `{commit}` in the path",
                None => "put `{commit}` in the path, or set `live = true` to append",
            };
            let need = if self.has_state { "" } else { "; `{commit}` counts only in a job with [state]" };
            let section = match self {
                Wanted { is_replay: true, .. } => "",
                Wanted { has_state: true, .. } => "with [state], ",
                _ => "with [commit], ",
            };
            format!("{section}{}; {how}{need}", self.harm_of_replacing())
        } else {
            return Ok(());
        };
        Err(self.place.at("path").error(problem))
    }
}

/// A checked output of either kind.
struct Settled {
    planned: Planned,
    destination: Destination,
    /// Its name. A plugin's output has none.
    format: Option<String>,
    refuses_nul: bool,
}

impl Output {
    pub fn plan(wanted: &Wanted, formats: &OutputFormats) -> Result<Output> {
        let Settled { planned, destination, format, refuses_nul } = match wanted.connector {
            Some(connector) => wanted.for_plugin(connector)?,
            None => wanted.for_file(formats)?,
        };
        let Planned {
            choice: Choice { mut sources, schema }, make_recipient, screen, fixes_timestamps, ..
        } = planned;
        for column in &destination.path.columns {
            let (source, _) =
                wanted.port.schema.find(column).map_err(|error| wanted.place.at("path").error(error))?;
            sources.push(source);
        }
        let is_sink = wanted.connector.is_some_and(|connector| connector.plugin.kind == Kind::Sink);
        Ok(Output {
            port: wanted.port.id,
            replaces_earlier_rows: !is_sink && wanted.replaces_earlier_rows(&destination),
            recipient: if wanted.is_rehearsal && destination.is_remote {
                Box::new(Rehearsed)
            } else {
                make_recipient(destination.clone(), schema.clone())
            },
            refuses_nul,
            schema,
            min_rows: wanted.options.min_rows.unwrap_or(0),
            destination,
            declared: Some((wanted.number, format.unwrap_or_default())),
            screen,
            projection: Projection::new(sources),
            fixes_timestamps,
        })
    }

    /// Hands some or all columns of the port that `from` names to a caller.
    pub fn tap(port: &Sibling, from: &str, columns: Option<Vec<String>>, receive: Receive) -> Result<Output> {
        let Choice { sources, schema } = match columns {
            Some(names) => Choice::listed(&names, port.schema).map_err(Error::job)?,
            None => Choice::all_but(&[], port.schema),
        };
        Ok(Output {
            port: port.id,
            schema,
            min_rows: 0,
            replaces_earlier_rows: false,
            destination: Destination { label: format!("`{from}`"), is_live: true, ..Destination::default() },
            declared: None,
            screen: None,
            recipient: Box::new(TapOutput(Mutex::new(receive))),
            fixes_timestamps: false,
            refuses_nul: false,
            projection: Projection::new(sources),
        })
    }
}
