//! The output of a command that has no job file.

use std::path::Path;
use std::sync::Arc;

use jsonmill_runtime::connector::calls::Kind;
use serde_json::{Value as Json, json};

use super::{Session, key_values};
use crate::formats::Formats;
use crate::job::extension::{Compression, extension};
use crate::job::formats::Format;
use crate::load::database::DatabaseClient;
use crate::optional_plugins::LAKE;
use crate::output::{OutputFormat, OutputFormats};
use crate::plugins::{Registry, Role};
use crate::{Error, Job, JobOptions, Result};

/// Files and servers that look like a place for tables, and that jsonmill can't write.
const OTHER_EXTENSIONS: [&str; 9] = ["duckdb", "ddb", "mdb", "accdb", "fdb", "sql", "xls", "xlsm", "ods"];
const OTHER_SCHEMES: [&str; 14] = [
    "jdbc",
    "odbc",
    "sqlite",
    "duckdb",
    "md",
    "mysql",
    "mariadb",
    "mssql",
    "sqlserver",
    "oracle",
    "snowflake",
    "redshift",
    "clickhouse",
    "mongodb",
];
const CONNECTION_KEYS: [&str; 11] = [
    "host",
    "hostaddr",
    "dbname",
    "service",
    "password",
    "pwd",
    "sslmode",
    "server",
    "driver",
    "dsn",
    "data source",
];

pub struct Destination {
    /// An `[[output]]` without its `from`.
    pub output: Json,
    /// A server or a lake has none.
    pub format: Option<Arc<Format<dyn OutputFormat>>>,
}

impl Destination {
    /// `options` are those of `--output-option`.
    pub fn of(
        name: &str,
        format: Option<&str>,
        options: &[(String, String)],
        job_options: &JobOptions,
    ) -> Result<Destination> {
        let mut destination = match crate::store::scheme(name) {
            Some("postgres" | "postgresql") => {
                Destination { output: json!({ "use": "postgres", "url": name }), format: None }
            }
            _ => {
                refuse_other_databases(name)?;
                let registry = job_options.registry(&[])?;
                match format {
                    Some(plugin) if is_lake(plugin, &registry) => Destination::of_lake(name, plugin)?,
                    _ => Destination::of_files(name, format, &Formats::new(&registry).outputs)?,
                }
            }
        };
        let taken = ["from", "path", "format", "use", "url"];
        key_values::apply("--output-option", options, &taken, &mut destination.output)?;
        Ok(destination)
    }

    fn of_lake(name: &str, plugin: &str) -> Result<Destination> {
        if name.is_empty() || name == "-" || Path::new(name).is_file() {
            return Err(Error::job(format!(
                "the tables of `{plugin}` need a folder, or a URL such as s3://bucket/lake"
            )));
        }
        let path = format!("{}/{{port}}", escape_braces(name).trim_end_matches('/'));
        Ok(Destination { output: json!({ "use": plugin, "path": path }), format: None })
    }

    fn of_files(name: &str, format: Option<&str>, formats: &OutputFormats) -> Result<Destination> {
        let escaped = escape_braces(name);
        let by_name = if Path::new(name).is_dir() { None } else { formats.by_extension(name) };
        let wanted = format.or(by_name.as_ref().map(|format| format.name.as_str())).unwrap_or("csv");
        let format = formats.named(wanted, &crate::job::JobText::default().root())?;
        let path = if format.holds_tables() && by_name.as_ref().is_none_or(|named| named.name == wanted) {
            escaped
        } else if by_name.is_none() && name != "-" && Compression::of_path(name).is_none() {
            format!("{}/{{port}}.{wanted}", escaped.trim_end_matches('/'))
        } else {
            return Err(Error::job(
                "there may be several tables, so -o takes a folder (with --format), a .sqlite file or a .xlsx file",
            ));
        };
        Ok(Destination { output: json!({ "path": path, "format": wanted }), format: Some(format) })
    }

    pub fn is_database(&self) -> bool {
        self.format.as_ref().is_none_or(|format| format.is_database())
    }

    pub fn is_lake(&self) -> bool {
        self.format.is_none() && self.output["path"].is_string()
    }

    pub fn database(&self, options: &JobOptions, session: &Session) -> Result<Option<DatabaseClient>> {
        if !self.is_database() {
            return Ok(None);
        }
        Job::from_json(json!({ "output": [self.output] }), options)?.database_of(0, &session.control)
    }

    /// The name in the database of a table that the definitions call so.
    pub fn table(&self, name: &str) -> String {
        self.output["table"].as_str().unwrap_or("{port}").replace("{port}", name)
    }
}

/// For a job's `path`, which would take them for the start and end of a column's name.
fn escape_braces(name: &str) -> String {
    name.replace('{', "{{").replace('}', "}}")
}

/// One of ours counts even if it is not installed, so that the job says how to install it.
fn is_lake(plugin: &str, registry: &Registry) -> bool {
    plugin == LAKE || registry.get(plugin, Role::Output).is_ok_and(|known| known.plugin.kind == Kind::Lake)
}

/// Such a name would become a folder's, password and all. No message repeats it.
fn refuse_other_databases(name: &str) -> Result<()> {
    const WANTED: &str = "a database is a .sqlite file or a postgresql:// URL";
    if Path::new(name).is_dir() {
        return Ok(());
    }
    let lower = name.to_lowercase();
    let scheme = lower.split_once(':').and_then(|(start, _)| start.split('+').next());
    let is_setting =
        |part: &str| part.split_once('=').is_some_and(|(key, _)| CONNECTION_KEYS.contains(&key.trim()));
    let has_setting = lower.split(';').any(is_setting) || lower.replace(" =", "=").split(' ').any(is_setting);
    let has_user =
        lower.split_once("://").is_some_and(|(_, rest)| rest.split('/').next().unwrap_or(rest).contains('@'));
    let ending = extension(name);

    if let Some(scheme) =
        scheme.filter(|scheme| OTHER_SCHEMES.contains(scheme) || scheme.starts_with("postgres"))
    {
        Err(Error::job(format!("jsonmill can't write to this `{scheme}:` address; {WANTED}")))
    } else if has_setting || has_user {
        Err(Error::job(format!("the destination looks like a connection string; {WANTED}")))
    } else if OTHER_EXTENSIONS.contains(&ending.as_str()) {
        Err(Error::job(format!("jsonmill can't write a .{ending} file; {WANTED}")))
    } else {
        Ok(())
    }
}
