//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::{JobOptions, RunOptions};

/// Nested JSON to tables, and tables to nested JSON.
#[derive(Parser)]
#[command(name = "jsonmill", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// With json, each line on standard error is an object
    #[arg(long, value_name = "FORMAT", default_value = "text", global = true, help_heading = "Log")]
    pub log_format: LogFormat,
    #[command(flatten)]
    pub plugins: Plugins,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
#[command(next_help_heading = "Plugins")]
pub struct Plugins {
    /// Load a plugin library, a folder of them, or a Python file
    #[arg(long = "plugin", value_name = "PATH", global = true)]
    pub paths: Vec<PathBuf>,
    /// Use only loaded plugins, and run-if, sqlite and xlsx
    #[arg(long, global = true)]
    pub no_builtin_plugins: bool,
    /// Say in full why a library was refused, and how much of a run's work was serial
    #[arg(long, global = true)]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a job
    Run {
        #[command(flatten)]
        job: JobArgs,
        /// Files to read in place of the first input's path
        files: Vec<String>,
        #[command(flatten)]
        work: Work,
        #[command(flatten)]
        telling: Telling,
        /// Serve /metrics for Prometheus, on 127.0.0.1 unless a host is given
        #[arg(long, value_name = "[HOST:]PORT")]
        metrics: Option<String>,
    },
    /// Run the records that [rejects] replay has kept through the job as it is now
    Replay {
        #[command(flatten)]
        job: JobArgs,
        /// Replace stored records even where no version tells which is the newer
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        work: Work,
        #[command(flatten)]
        telling: Telling,
    },
    /// Check a job, and print each step's ports and columns
    Check {
        #[command(flatten)]
        job: JobArgs,
        /// Files to read in place of the first input's path
        files: Vec<String>,
        /// Print a Mermaid flowchart
        #[arg(long)]
        graph: bool,
    },
    /// Show the first rows at a step, and write no output
    Peek {
        #[command(flatten)]
        job: JobArgs,
        /// An input, STEP or STEP.PORT
        port: String,
        /// Files to read in place of the first input's path
        files: Vec<String>,
        /// How many rows to show
        #[arg(short = 'n', long, default_value = "10")]
        rows: NonZeroUsize,
        /// Also run steps that change the outside world
        #[arg(long)]
        effects: bool,
    },
    /// Run each folder's job.toml in a scratch copy, and compare its out/ with expected/
    Test {
        /// Folders with a job.toml, or folders of such folders
        #[arg(required = true, value_name = "DIR")]
        folders: Vec<PathBuf>,
        /// Replace expected/ by what the job writes
        #[arg(long)]
        update: bool,
        /// Also run steps that change the outside world, and sinks
        #[arg(long)]
        effects: bool,
        #[command(flatten)]
        work: Work,
    },
    /// Print each match of a JSONPath as a line of compact JSON
    Query {
        path: String,
        /// Default: standard input
        files: Vec<String>,
        /// Allow RFC 9535 alone
        #[arg(long)]
        strict: bool,
        #[command(flatten)]
        reading: Reading,
    },
    /// Print a typed .hen file that covers all of the data
    Infer(Infer),
    /// Turn JSON into linked tables, with no job file
    Tabulate(Tabulate),
    /// Show or drop the data sets that a database holds
    #[command(subcommand)]
    Tables(TablesCommand),
    /// Show or forget what a job remembers between runs
    #[command(subcommand)]
    State(StateCommand),
    /// List, show, start and check plugins
    #[command(subcommand)]
    Plugin(PluginCommand),
    /// List the functions and operators of expressions, each with an example
    Functions { name: Option<String> },
    /// Print the JSON Schema of job files, with the options of the loaded plugins
    Schema,
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Infer {
    #[arg(required = true)]
    pub files: Vec<String>,
    /// Keep every table, name and type of this .hen file, and add what is new
    #[arg(long, value_name = "OLD.hen")]
    pub extend: Option<String>,
    /// Print the tables as a Mermaid erDiagram
    #[arg(long)]
    pub graph: bool,
    #[command(flatten)]
    pub shaping: Shaping,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub work: Work,
}

#[derive(Subcommand)]
pub enum TablesCommand {
    /// List the data sets and their tables, or print one's definitions as a .hen file
    Show {
        #[command(flatten)]
        database: DatabaseArgs,
        /// A data set
        name: Option<String>,
    },
    /// Drop a data set's tables, and forget it
    Drop {
        #[command(flatten)]
        database: DatabaseArgs,
        /// The data set
        name: String,
    },
}

#[derive(Args)]
pub struct DatabaseArgs {
    /// A SQLite file, a postgresql:// URL, or the folder or URL of a lake
    pub database: String,
    /// The plugin that keeps a lake [default: delta]
    #[arg(long)]
    pub format: Option<String>,
    /// Set a key of the database's output, such as schema=NAME
    #[arg(long = "output-option", value_name = "KEY=VALUE", value_parser = variable)]
    pub output_options: Vec<(String, String)>,
}

#[derive(Args)]
pub struct Tabulate {
    #[arg(required = true)]
    pub files: Vec<String>,
    /// A folder, a .sqlite or .xlsx file, or a postgresql:// URL; with --format delta, a folder or an s3:// URL
    #[arg(short, long, value_name = "DEST")]
    pub output: String,
    /// The format of the files in a folder, or `delta` for a lake [default: csv]
    #[arg(long)]
    pub format: Option<String>,
    /// Take the tables from this file rather than infer them
    #[arg(long, value_name = "FILE", conflicts_with_all = ["name", "each", "split_by", "timestamps", "one_or_many"])]
    pub hen: Option<String>,
    /// Keep the database's tables current: replace records by their key, and add new fields and arrays
    #[arg(long)]
    pub merge: bool,
    /// Replace the tables even if merges have filled them, or someone has added to them
    #[arg(long, conflicts_with = "merge")]
    pub replace: bool,
    /// Read only the files that no earlier run has read; the database remembers them
    #[arg(long, conflicts_with = "replace")]
    pub incremental: bool,
    /// Set a key of the output, as in a job file; the value is TOML, or else a string
    #[arg(long = "output-option", value_name = "KEY=VALUE", value_parser = variable)]
    pub output_options: Vec<(String, String)>,
    /// Print the same work as a job file, and run nothing
    #[arg(long)]
    pub print_job: bool,
    #[command(flatten)]
    pub shaping: Shaping,
    /// Write bad records here and go on, rather than fail
    #[arg(long, value_name = "FILE")]
    pub rejects: Option<String>,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub work: Work,
    #[command(flatten)]
    pub telling: Telling,
}

#[derive(Subcommand)]
pub enum StateCommand {
    /// Print it as JSON
    Show {
        #[command(flatten)]
        job: JobArgs,
    },
    /// Have the next run read these files again, or start a step afresh
    Forget {
        #[command(flatten)]
        job: JobArgs,
        #[arg(required_unless_present = "steps")]
        files: Vec<String>,
        /// Drop what this step has saved
        #[arg(long = "step", value_name = "NAME")]
        steps: Vec<String>,
    },
    /// Forget what has been read, so that the next run reads it all again
    Reset {
        #[command(flatten)]
        job: JobArgs,
    },
}

#[derive(Subcommand)]
pub enum PluginCommand {
    /// List the plugins that are loaded, and where each comes from
    List,
    /// Show a plugin's options and examples
    Show { name: String },
    /// Write a new plugin crate in the folder NAME
    New {
        name: String,
        /// What to start from
        #[arg(long, default_value = "step", value_parser = ["step", "source", "sink", "format"])]
        kind: String,
        /// Write it in Python, which needs no compiler
        #[arg(long, conflicts_with = "sdk")]
        python: bool,
        /// Where the SDK is: a path or a git URL
        #[arg(long, value_name = "PATH|URL")]
        sdk: Option<String>,
    },
    /// Build a plugin if need be, check it, and copy it to where every job finds it
    Install {
        /// A library, a Python file, a folder, a git URL with an optional #TAG, or one of postgres, kafka, http, s3, delta, avro and json-schema
        source: String,
        /// The packages to build, of a workspace, or its Python files
        names: Vec<String>,
    },
    /// Remove the installed library that has this plugin
    Remove { name: String },
    /// Run a library's examples, and try it on hard input
    Check {
        library: PathBuf,
        /// Also run the examples of steps that change the outside world
        #[arg(long)]
        effects: bool,
        #[arg(long, hide = true)]
        in_process: bool,
    },
}

#[derive(Args)]
pub struct JobArgs {
    /// The job file
    pub job: PathBuf,
    /// Override a variable of the job
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = variable)]
    pub variables: Vec<(String, String)>,
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}

/// Which tables to infer.
#[derive(Args)]
pub struct Shaping {
    /// The name of the records' table [default: that of the first file]
    #[arg(long)]
    pub name: Option<String>,
    /// Where the records are, such as '$.data[*]'
    #[arg(long, value_name = "PATH")]
    pub each: Option<String>,
    /// Give each value of this path a table of its own, such as '@.type'
    #[arg(long, value_name = "PATH")]
    pub split_by: Option<String>,
    /// The field that tells records apart; repeat it for a key of several
    #[arg(long, value_name = "FIELD")]
    pub key: Vec<String>,
    /// Take any RFC 3339 spelling for a timestamp, and write it in UTC
    #[arg(long)]
    pub timestamps: bool,
    /// Take a value that stands where others have an array as an array of one
    #[arg(long)]
    pub one_or_many: bool,
    /// Turn a database export's type wrappers into plain values first, or change events into rows
    #[arg(long, value_name = "FORMAT", value_parser = ["mongodb", "dynamodb", "debezium"])]
    pub unwrap: Option<String>,
}

/// How a command without a job file reads its files.
#[derive(Args)]
pub struct Reading {
    /// Such as jsonl, csv, parquet or xml [default: by the extension, or json]
    #[arg(long, value_name = "FORMAT")]
    pub input_format: Option<String>,
    /// The files' encoding [default: UTF-8, or what a byte order mark says]
    #[arg(long)]
    pub encoding: Option<String>,
    /// Make NaN and Infinity null, and mend half surrogate pairs and raw control characters
    #[arg(long)]
    pub repair: bool,
    /// The files to read in a zip or tar archive, such as '*.json' [default: all]
    #[arg(long, value_name = "GLOB")]
    pub members: Option<String>,
    /// Set a key of the input, as in a job file; the value is TOML, or else a string
    #[arg(long = "input-option", value_name = "KEY=VALUE", value_parser = variable)]
    pub input_options: Vec<(String, String)>,
    /// Set a limit: depth, columns, record_bytes or memory_bytes
    #[arg(long = "limit", value_name = "NAME=VALUE", value_parser = variable)]
    pub limits: Vec<(String, String)>,
}

#[derive(Args)]
pub struct Work {
    /// How many threads to use [default: all cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// The most records in one batch [default: 8192]
    #[arg(long, value_name = "N")]
    pub batch_rows: Option<NonZeroUsize>,
    /// The size above which a document stays on disk; for testing plugins [default: 1048576]
    #[arg(long, value_name = "N", hide_short_help = true)]
    pub document_bytes: Option<NonZeroUsize>,
}

#[derive(Args)]
pub struct Telling {
    /// Write the summary as JSON, also after a failure
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Fail, and publish nothing, if there is a warning
    #[arg(long)]
    pub deny_warnings: bool,
    /// Print errors alone
    #[arg(short, long)]
    pub quiet: bool,
}

impl Plugins {
    pub fn options(&self) -> JobOptions {
        JobOptions {
            plugins: self.paths.clone(),
            no_builtin_plugins: self.no_builtin_plugins,
            ..JobOptions::default()
        }
    }
}

impl JobArgs {
    pub fn load(&self, files: &[String], options: JobOptions) -> crate::Result<crate::Job> {
        crate::Job::load(
            &self.job,
            &JobOptions { variables: self.variables.clone(), files: files.to_vec(), ..options },
        )
    }
}

impl Work {
    pub fn options(&self) -> RunOptions {
        let default = RunOptions::default();
        RunOptions {
            threads: self.threads.map_or(default.threads, usize::from),
            batch_rows: self.batch_rows.map_or(default.batch_rows, usize::from),
            document_bytes: self.document_bytes.map_or(default.document_bytes, usize::from),
            ..default
        }
    }
}
