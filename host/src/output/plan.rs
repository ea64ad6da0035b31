//! Checks an `[[output]]` for one port.

use std::sync::Mutex;

use jsonmill_sdk::host::protocol::Source;
use jsonmill_sdk::host::{Projection, Schema};
use jsonmill_sdk::{Field, Type};

use super::text::TextFormat;
use super::{Format, Output, Template, csv, sqlite, xlsx};
use crate::job::Location;
use crate::job::file::{self, IfExists, OutputFormat, extension, format_name};
use crate::plan::{Plan, Tap};
use crate::{Error, Result};

pub struct Wanted<'a> {
    pub options: &'a file::Output,
    pub number: usize,
    pub place: &'a Location<'a>,
    pub port: usize,
    /// All ports of this `[[output]]`.
    pub siblings: &'a [usize],
}

pub fn format_of(path: &str) -> Option<OutputFormat> {
    Some(match &*extension(path).0 {
        _ if path == "-" => OutputFormat::Jsonl,
        "csv" => OutputFormat::Csv,
        "tsv" => OutputFormat::Tsv,
        "jsonl" | "ndjson" => OutputFormat::Jsonl,
        "json" => OutputFormat::Json,
        "geojson" => OutputFormat::Geojson,
        "parquet" => OutputFormat::Parquet,
        "arrow" | "feather" => OutputFormat::Arrow,
        "sqlite" | "sqlite3" | "db" => OutputFormat::Sqlite,
        "xlsx" => OutputFormat::Xlsx,
        _ => return None,
    })
}

/// The columns to write, and where in the port each comes from.
#[derive(Default)]
struct Choice {
    sources: Vec<Source>,
    schema: Schema,
}

impl Choice {
    fn listed(names: &[String], port: &Schema) -> jsonmill_sdk::Result<Choice> {
        let mut choice = Choice::default();
        for name in names {
            let (source, field) = port.find(name)?;
            if choice.schema.fields.iter().any(|known| known.name() == name) {
                return Err(jsonmill_sdk::Error::fail(format!("`{name}` is listed twice")).about(name));
            }
            choice.sources.push(source);
            choice.schema.fields.push(Field::new(name, field.declared_type()));
        }
        Ok(choice)
    }

    fn all_but(names: &[String], port: &Schema) -> Choice {
        let left_out: Vec<_> =
            names.iter().filter_map(|name| port.find(name).ok()).map(|found| found.0).collect();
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
    fn format(&self) -> Result<OutputFormat> {
        use OutputFormat::*;
        let (options, unknown) = (
            self.options,
            "the extension names no format; set `format` to csv, tsv, jsonl, json, geojson, parquet, arrow, sqlite or xlsx",
        );
        let format = options
            .format
            .or_else(|| format_of(&options.path))
            .ok_or_else(|| self.place.at("path").error(unknown))?;
        let applies: [(&str, bool, &[OutputFormat]); 7] = [
            ("value", options.value.is_some(), &[Json, Jsonl]),
            ("pretty", options.pretty == Some(true), &[Json, Geojson]),
            ("excel", options.excel == Some(true), &[Csv, Tsv]),
            ("delimiter", options.delimiter.is_some(), &[Csv]),
            ("live", options.live == Some(true), &[Jsonl, Csv, Tsv]),
            ("table", options.table.is_some(), &[Sqlite, Xlsx]),
            ("if_exists", options.if_exists.is_some(), &[Sqlite]),
        ];
        match applies.iter().find(|(_, given, formats)| *given && !formats.contains(&format)) {
            Some((key, ..)) => Err(self.place.at(key).error_about(
                format!("`{key}` doesn't apply to the format {}", format_name(format)),
                Some(key),
            )),
            None => Ok(format),
        }
    }

    fn choose(&self, format: OutputFormat, plan: &Plan) -> Result<Choice> {
        let (options, port) = (self.options, &plan.ports[self.port].schema);
        let mut dropped = options.drop.clone().unwrap_or_default();
        for name in &dropped {
            // With `step.*`, a column to drop need not be in every port.
            let found = self
                .siblings
                .iter()
                .map(|&port| plan.ports[port].schema.find(name))
                .reduce(|first, next| first.or_else(|error| next.or(Err(error))));
            found.transpose().map_err(|error| self.place.at("drop").refuse(error))?;
        }
        let listed = |key: &str, names: &[String]| {
            Choice::listed(names, port).map_err(|error| self.place.at(key).refuse(error))
        };
        let mut names = match (&options.value, &options.columns) {
            (Some(_), Some(_)) => {
                return Err(self.place.at("value").error("give either `value` or `columns`"));
            }
            (Some(value), None) => return listed("value", std::slice::from_ref(value)),
            (None, Some(names)) if names.is_empty() => {
                return Err(self.place.at("columns").error("`columns` is empty"));
            }
            (None, names) => names.clone(),
        };
        names.iter_mut().for_each(|names| names.retain(|name| !dropped.contains(name)));
        if format != OutputFormat::Geojson {
            return names
                .map_or_else(|| Ok(Choice::all_but(&dropped, port)), |names| listed("columns", &names));
        }
        // A feature's own two columns come first.
        let has_id = !dropped.iter().any(|name| name == "feature_id")
            && matches!(port.find("feature_id"), Ok((Source::Column(_), _)));
        let own = ["geometry", "feature_id"].map(str::to_owned);
        let mut choice = listed("path", &own[..1 + usize::from(has_id)])?;
        if !matches!(choice.schema.fields[0].column_type(), Type::Json | Type::String) {
            return Err(self.place.error("the column `geometry` holds no JSON"));
        }
        dropped.extend(own[..choice.sources.len()].iter().cloned());
        names.iter_mut().for_each(|names| names.retain(|name| !dropped.contains(name)));
        let internal = ["json", "json_type", "json_index"]
            .into_iter()
            .filter(|name| port.fields.iter().any(|field| field.name() == *name));
        dropped.extend(internal.map(str::to_owned));
        let properties =
            names.map_or_else(|| Ok(Choice::all_but(&dropped, port)), |names| listed("columns", &names))?;
        choice.sources.extend(properties.sources);
        choice.schema.fields.extend(properties.schema.fields);
        choice.schema.open = properties.schema.open;
        Ok(choice)
    }
}

impl Output {
    pub fn plan(wanted: &Wanted, plan: &Plan) -> Result<Output> {
        let (options, place, port) = (wanted.options, wanted.place, &plan.ports[wanted.port]);
        let wrong_path = |problem: &str| place.at("path").error(problem);
        let (named, compression) = (wanted.format()?, extension(&options.path).1);
        let Choice { mut sources, schema } = wanted.choose(named, plan)?;
        let path = Template::parse(&options.path, &port.name).map_err(wrong_path)?;
        for column in &path.columns {
            sources.push(port.schema.find(column).map_err(|error| wrong_path(&error.to_string()))?.0);
        }
        let table = |port: usize| {
            options.table.as_deref().unwrap_or("{port}").replace("{port}", &plan.ports[port].name)
        };
        let (is_stdout, is_live, pretty) =
            (options.path == "-", options.live == Some(true), options.pretty == Some(true));
        let delimiter = options
            .delimiter
            .as_deref()
            .map(file::delimiter)
            .transpose()
            .map_err(|problem| place.at("delimiter").error(problem))?;
        let dialect = |default| csv::Dialect {
            delimiter: delimiter.unwrap_or(default),
            excel: options.excel == Some(true),
        };
        let format = match named {
            OutputFormat::Csv | OutputFormat::Tsv => {
                match dialect(if named == OutputFormat::Csv { b',' } else { b'\t' }) {
                    _ if schema.open && is_live => {
                        return Err(place
                            .at("live")
                            .error("the data decides this port's columns, so a live table needs `columns`"));
                    }
                    dialect if schema.open => Format::OpenCsv(dialect),
                    dialect => Format::Text(TextFormat::csv(dialect, &schema)),
                }
            }
            OutputFormat::Json | OutputFormat::Jsonl if options.value.is_some() => {
                Format::Text(TextFormat::values(pretty))
            }
            OutputFormat::Jsonl => Format::Text(TextFormat::lines(&schema)),
            OutputFormat::Json => Format::Text(TextFormat::array(&schema, pretty)),
            OutputFormat::Geojson => Format::Text(TextFormat::features(&schema, pretty)),
            OutputFormat::Parquet => Format::Parquet,
            OutputFormat::Arrow => Format::Arrow,
            OutputFormat::Xlsx => Format::Xlsx(
                xlsx::check(table(wanted.port), &schema)
                    .map_err(|problem| place.at("table").error(problem))?,
            ),
            OutputFormat::Sqlite if is_stdout || compression.is_some() => {
                return Err(wrong_path("a SQLite database must be a plain file"));
            }
            OutputFormat::Sqlite => {
                let appends = options.if_exists == Some(IfExists::Append);
                Format::Sqlite(
                    sqlite::Target::plan(wanted, plan, &schema, &table, appends)
                        .map_err(|problem| place.at("table").error(problem))?,
                )
            }
        };
        if options.path.is_empty() {
            return Err(wrong_path("`path` is empty"));
        } else if is_live && compression.is_some() {
            return Err(place.at("live").error("a live output can't be compressed"));
        }
        let label = if is_stdout {
            "(standard output)".to_owned()
        } else {
            path.with(|column| format!("{{{column}}}"), str::to_owned)
        };
        let (min_rows, projection, number) =
            (options.min_rows.unwrap_or(0), Projection::new(sources), wanted.number);
        let mut output = Output {
            label,
            port: wanted.port,
            schema,
            min_rows,
            number,
            projection,
            path,
            compression,
            is_live: is_live || is_stdout,
            format,
        };
        if let Some(table) = output.table() {
            output.label = format!("{} ({table})", output.label);
        }
        Ok(output)
    }

    pub fn tap(tap: Tap, port: usize, plan: &Plan) -> Result<Output> {
        let own = &plan.ports[port];
        let choice = tap.columns.map_or_else(
            || Ok(Choice::all_but(&[], &own.schema)),
            |names| Choice::listed(&names, &own.schema),
        );
        let Choice { sources, schema } = choice.map_err(Error::job)?;
        Ok(Output {
            label: format!("`{}`", own.label),
            port,
            schema,
            min_rows: 0,
            number: usize::MAX,
            projection: Projection::new(sources),
            path: Template::default(),
            compression: None,
            is_live: true,
            format: Format::Tap(Mutex::new(tap.receive)),
        })
    }
}
