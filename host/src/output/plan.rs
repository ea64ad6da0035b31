//! Checks an `[[output]]` for one port.

use std::sync::{Arc, Mutex};

use jsonmill_sdk::connector::calls::{Connect, Kind};

use jsonmill_sdk::batch::{Projection, Schema};
use jsonmill_sdk::protocol::{PortLayout, Source};
use jsonmill_sdk::{Field, Settings};

use super::columnar::{BatchFormat, ColumnarOutput};
use super::connector::{PluginSink, Rehearsed};
use super::spooled::{SpooledOutput, TableFormat};
use super::tap::TapOutput;
use super::template::Template;
use super::text::{RowFormat, TextOutput};
use super::{Destination, FORMATS, Format, Output, OutputId, Receive, Recipient, format_of};
use crate::connector::Connector;
use crate::id::{Id, PortId};
use crate::job::file::{self, IfExists, extension};
use crate::job::{JobIdentity, Location, Tabulated};
use crate::load::database::Database;
use crate::load::database::connector::Remote;
use crate::load::{self, Screen};
use crate::{Error, Result, store};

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

/// What a format plans from.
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
}

/// What it gives. The sink is made once the path has been checked too.
pub struct Planned {
    choice: Choice,
    sink: Box<dyn FnOnce(Destination, Schema) -> Box<dyn Recipient>>,
    is_row_by_row: bool,
    screen: Option<Screen>,
}

impl Planned {
    fn new<S: Recipient + 'static>(
        choice: Choice,
        sink: impl FnOnce(Destination, Schema) -> S + 'static,
    ) -> Planned {
        Planned {
            choice,
            sink: Box::new(|destination, schema| Box::new(sink(destination, schema))),
            is_row_by_row: false,
            screen: None,
        }
    }

    pub fn rows(choice: Choice, format: impl RowFormat) -> Planned {
        Planned {
            is_row_by_row: true,
            ..Planned::new(choice, |destination, _| TextOutput::new(format, destination))
        }
    }

    pub fn batches(choice: Choice, format: impl BatchFormat) -> Planned {
        Planned::new(choice, |destination, schema| ColumnarOutput::new(format, destination, schema))
    }

    pub fn tables(choice: Choice, format: impl TableFormat) -> Planned {
        Planned::new(choice, |destination, schema| SpooledOutput::new(format, destination, schema))
    }

    pub fn merged(choice: Choice, format: impl TableFormat, screen: Screen) -> Planned {
        let sink = |destination, mut schema: Schema| {
            schema.fields.splice(..0, Screen::leading_fields());
            SpooledOutput::new(format, destination, schema)
        };
        Planned { screen: Some(screen), ..Planned::new(choice, sink) }
    }
}

/// The columns to write, and where in the port each comes from.
#[derive(Default)]
pub struct Choice {
    sources: Vec<Source>,
    pub schema: Schema,
}

impl Choice {
    pub fn followed_by(mut self, rest: Choice) -> Choice {
        self.sources.extend(rest.sources);
        self.schema.fields.extend(rest.schema.fields);
        self.schema.open = rest.schema.open;
        self
    }

    fn listed(names: &[String], port: &Schema) -> jsonmill_sdk::Result<Choice> {
        let mut choice = Choice::default();
        for name in names {
            let (source, field) = port.find(name)?;
            if choice.schema.fields.iter().any(|known| known.name() == name) {
                return Err(jsonmill_sdk::Error::fail(format!("`{name}` is listed twice")).about(name));
            }
            choice.sources.push(source);
            choice.schema.fields.push(field.renamed(name));
        }
        Ok(choice)
    }

    fn all_but(names: &[String], port: &Schema) -> Choice {
        let mut left_out: Vec<_> =
            names.iter().filter_map(|name| port.find(name).ok()).map(|found| found.0).collect();
        let for_merge =
            port.fields.iter().position(|field| field.name() == jsonmill_sdk::Plan::UNCHANGED_COLUMN);
        left_out.extend(for_merge.map(Source::Column));
        let kept =
            port.fields.iter().enumerate().map(|(index, field)| (Source::Column(index), field.clone()));
        let (mut sources, fields): (Vec<_>, _) =
            kept.filter(|(source, _)| !left_out.contains(source)).unzip();
        let except = left_out.into_iter().filter_map(Source::into_member).collect();
        sources.extend(port.open.then_some(Source::Members { except, replaced: Vec::new() }));
        Choice { sources, schema: Schema { fields, open: port.open } }
    }
}

impl Wanted<'_> {
    /// The columns that `columns`, `drop` and `value` choose.
    pub fn choice(&self) -> Result<Choice> {
        self.choice_without(&[], &[])
    }

    /// As [`choice`](Self::choice), but never the columns in `taken`, and those in `hidden` only if they are listed.
    pub fn choice_without(&self, taken: &[&str], hidden: &[&str]) -> Result<Choice> {
        let mut dropped = self.options.drop.clone().unwrap_or_default();
        for name in &dropped {
            // With `step.*`, a column to drop need not be in every port.
            let found = self.siblings.iter().map(|port| port.schema.find(name));
            let found = found.reduce(|first, next| first.or_else(|error| next.or(Err(error))));
            found.transpose().map_err(|error| self.place.at("drop").refuse(error))?;
        }
        dropped.extend(taken.iter().map(|name| name.to_string()));
        match (&self.options.value, &self.options.columns) {
            (Some(_), Some(_)) => Err(self.place.at("value").error("give either `value` or `columns`")),
            (Some(value), None) => self.listed("value", std::slice::from_ref(value)),
            (None, Some(names)) if names.is_empty() => {
                Err(self.place.at("columns").error("`columns` is empty"))
            }
            (None, Some(names)) => self.listed(
                "columns",
                &Vec::from_iter(names.iter().filter(|name| !dropped.contains(name)).cloned()),
            ),
            (None, None) => {
                let fixed = self.port.schema.fields.iter().map(Field::name);
                dropped.extend(fixed.filter(|name| hidden.contains(name)).map(str::to_owned));
                Ok(Choice::all_but(&dropped, self.port.schema))
            }
        }
    }

    /// Just these columns. An error points at the option `key`.
    pub fn listed(&self, key: &str, names: &[String]) -> Result<Choice> {
        Choice::listed(names, self.port.schema).map_err(|error| self.place.at(key).refuse(error))
    }

    pub fn marks_json(&self) -> bool {
        self.options.json_as != Some(file::JsonAs::String)
    }

    /// The table or sheet of a port.
    pub fn table(&self, port: &Sibling) -> String {
        self.table_pattern().replace("{port}", port.name)
    }

    pub fn table_pattern(&self) -> &str {
        self.options.table.as_deref().unwrap_or("{port}")
    }

    fn id(&self) -> OutputId {
        OutputId { section: self.number, port: self.port.id.index() }
    }

    fn format(&self) -> Result<&'static Format> {
        let options = self.options;
        let format = match &options.format {
            Some(name) => self.place.format(name, FORMATS, |format| format.name)?,
            None => format_of(&options.path).ok_or_else(|| {
                let mut names = Vec::from_iter(FORMATS.iter().map(|format| format.name));
                let last = names.pop().unwrap_or_default();
                let others = names.join(", ");
                self.place
                    .at("path")
                    .error(format!("the extension names no format; set `format` to {others} or {last}"))
            })?,
        };
        let given = [
            ("value", options.value.is_some()),
            ("pretty", options.pretty == Some(true)),
            ("excel", options.excel == Some(true)),
            ("delimiter", options.delimiter.is_some()),
            ("live", options.live == Some(true)),
            ("null", options.null.is_some()),
            ("fixed_timestamps", options.fixed_timestamps == Some(true)),
            ("json_as", options.json_as.is_some()),
            ("table", options.table.is_some()),
            ("if_exists", options.if_exists.is_some()),
            ("key", options.key.is_some()),
            ("version", options.version.is_some()),
            ("delete_where", options.delete_where.is_some()),
            ("new_columns", options.new_columns.is_some()),
            ("absent", options.absent.is_some()),
            ("max_deleted", options.max_deleted.is_some()),
            ("partial", options.partial.is_some()),
            ("unchanged", options.unchanged.is_some()),
        ];
        self.place.check_options(&given, format.name, format.options).map(|()| format)
    }

    fn destination(&self, format: &Format) -> Result<Destination> {
        let options = self.options;
        let wrong_path = |problem| self.place.at("path").error(problem);
        let (path, (_, compression)) = (
            Template::parse(&options.path, self.port.name, self.has_state).map_err(wrong_path)?,
            extension(&options.path),
        );
        let is_stdout = options.path == "-";
        let is_live = options.live == Some(true);
        if options.path.is_empty() {
            return Err(wrong_path("`path` is empty"));
        } else if is_live && compression.is_some() {
            return Err(self.place.at("live").error("a live output can't be compressed"));
        }
        let table = format.options.contains(&"table").then(|| self.table(self.port));
        let mut label = if is_stdout { "(standard output)".to_owned() } else { path.spelled() };
        if let Some(table) = &table {
            label = format!("{label} ({table})");
        }
        let appends = is_live && self.must_add();
        store::check_scheme(&options.path).map_err(|problem| self.place.at("path").error(problem))?;
        let is_remote = store::scheme(&options.path).is_some();
        if is_remote && is_live {
            return Err(self.place.at("live").error("only a file on this machine can be live"));
        }
        let is_live = is_live || is_stdout;
        Ok(Destination { id: self.id(), label, path, table, compression, is_live, appends, is_remote })
    }

    fn for_file(&self) -> Result<Settled> {
        let format = self.format()?;
        let planned = (format.plan)(self)?;
        let destination = self.destination(format)?;
        self.check_adds(&destination, planned.is_row_by_row)?;
        Ok(Settled { planned, destination, format: Some(format), refuses_nul: false })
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
        let database = Remote::plan(connector.clone(), refuse)?;
        let table = self.table(self.port);
        let schema = database.schema().map(|schema| connector.secrets.hide(schema) + ".").unwrap_or_default();
        (destination.label, destination.table) =
            (format!("{} ({schema}{table})", database.name()), Some(table));
        if self.must_add() && !self.keeps_table() {
            let problem = format!("{}; set `if_exists` to `append` or `merge`", self.harm_of_replacing());
            return Err(self.place.at("if_exists").error(problem));
        }
        let refuses_nul = database.refuses_nul();
        Ok(Settled {
            planned: load::plan(self, Some(Arc::new(database)))?,
            destination,
            format: None,
            refuses_nul,
        })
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
        matches!(self.options.if_exists, Some(IfExists::Append | IfExists::Merge))
    }

    /// A run that sees only some of the rows must leave those of the others in place.
    fn check_adds(&self, destination: &Destination, is_row_by_row: bool) -> Result<()> {
        let path = &destination.path;
        let problem = if self.options.if_exists == Some(IfExists::Merge)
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
        } else if self.must_add() && !self.keeps_table() && !path.has_commit() && !destination.is_live {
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
    format: Option<&'static Format>,
    refuses_nul: bool,
}

impl Output {
    pub fn plan(wanted: &Wanted) -> Result<Output> {
        let Settled { planned, destination, format, refuses_nul } = match wanted.connector {
            Some(connector) => wanted.for_plugin(connector)?,
            None => wanted.for_file()?,
        };
        let Planned { choice: Choice { mut sources, schema }, sink, screen, .. } = planned;
        for column in &destination.path.columns {
            let (source, _) =
                wanted.port.schema.find(column).map_err(|error| wanted.place.at("path").error(error))?;
            sources.push(source);
        }
        Ok(Output {
            port: wanted.port.id,
            sink: match wanted.is_rehearsal && destination.is_remote {
                true => Box::new(Rehearsed),
                false => sink(destination.clone(), schema.clone()),
            },
            refuses_nul,
            schema,
            min_rows: wanted.options.min_rows.unwrap_or(0),
            destination,
            declared: Some((wanted.number, format.map_or("", |format| format.name))),
            screen,
            projection: Projection::new(sources),
            fixes_timestamps: wanted.options.fixed_timestamps == Some(true),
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
            destination: Destination { label: format!("`{from}`"), is_live: true, ..Destination::default() },
            declared: None,
            screen: None,
            sink: Box::new(TapOutput(Mutex::new(receive))),
            fixes_timestamps: false,
            refuses_nul: false,
            projection: Projection::new(sources),
        })
    }
}
