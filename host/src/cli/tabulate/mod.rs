//! `jsonmill tabulate`: tables with no job file. It finds the definitions, puts a job together, and runs that.

mod changes;
mod finding;
mod print_job;
mod revise;
mod summary;
mod survey;

use finding::Tables;
use serde_json::{Value as Json, json};

use super::args::Tabulate;
use super::destination::Destination;
use super::reading::{CommandInput, for_flags, respell_for_flags};
use super::temporary::{is_pipe, temporary};
use super::{Session, print, tell};
use crate::hen_file::Definitions;
use crate::job::revision::Revision;
use crate::store::{Staged, Stamp};
use crate::{Error, Job, JobOptions, Plan, Report, Result};

/// How often a run is planned again because another has changed the same definitions meanwhile.
const MOST_ATTEMPTS: usize = 10;

fn destination(arguments: &Tabulate, options: &JobOptions) -> Result<Destination> {
    let mut destination =
        Destination::of(&arguments.output, arguments.format.as_deref(), &arguments.output_options, options)?;
    let key = &arguments.shaping.key;
    if arguments.merge && !destination.is_database() {
        return Err(Error::job(
            "--merge needs a database: -o takes a .sqlite file or a postgresql:// URL, or a folder with --format delta",
        ));
    } else if arguments.merge && key.is_empty() && arguments.hen.is_none() {
        return Err(Error::job("--merge needs --key, which names the field that tells records apart"));
    } else if !arguments.merge && !key.is_empty() && arguments.hen.is_some() {
        return Err(Error::job("beside --hen, --key is for --merge alone; the file names the tables' keys"));
    } else if !arguments.merge && !key.is_empty() && arguments.shaping.has_change_events() {
        return Err(Error::job(
            "a key's change events can only be applied; add --merge, or leave out --key to list them",
        ));
    } else if applies_changes(arguments) && destination.is_lake() {
        return Err(Error::job(
            "change events may leave values unchanged, which only a SQL database can merge; leave out --key and --merge to list them",
        ));
    }
    let is_database = destination.is_database();
    let output = &mut destination.output;
    if output["if_exists"] == "merge"
        || (!output["if_exists"].is_null() && (arguments.merge || arguments.replace))
    {
        return Err(Error::job(
            "--output-option: to merge or replace, give --merge or --replace, and no `if_exists`",
        ));
    } else if arguments.merge {
        output["if_exists"] = "merge".into();
        if arguments.hen.is_some() && !key.is_empty() {
            output["key"] = key.clone().into();
        }
    } else if arguments.replace && is_database {
        output["if_exists"] = "replace".into();
    }
    if applies_changes(arguments) {
        changes::keep_unavailable_values(output);
    }
    if arguments.incremental && !(is_database && (arguments.merge || output["if_exists"] == "append")) {
        return Err(Error::job(
            "--incremental adds to the tables of a database, so it needs --merge or --output-option if_exists=append",
        ));
    } else if arguments.incremental && arguments.files.iter().any(|file| is_pipe(file)) {
        return Err(Error::job("--incremental needs files, since a pipe can't be known again"));
    }
    if keeps_tables(output) && output["new_columns"].is_null() {
        output["new_columns"] = "add".into();
    }
    Ok(destination)
}

fn applies_changes(arguments: &Tabulate) -> bool {
    arguments.merge && arguments.shaping.has_change_events()
}

fn keeps_tables(output: &Json) -> bool {
    output["if_exists"].as_str().is_some_and(|mode| mode != "replace")
}

/// The files of a run, each by its name and as it was when they were listed.
type FileStamps = Vec<(String, Option<Stamp>)>;

fn files_of(plan: &Plan) -> FileStamps {
    plan.first_input().files.iter().map(|file| (file.address.name.clone(), file.stamp)).collect()
}

struct Tabulation<'a> {
    arguments: &'a Tabulate,
    destination: &'a Destination,
    input: CommandInput<'a>,
    session: &'a Session,
    temporaries: Vec<Staged>,
    inferred_from: Option<FileStamps>,
}

impl Tabulation<'_> {
    /// The job, whose last step still lacks its tables.
    fn job(&self, definitions: Option<&Definitions>) -> Result<Json> {
        let arguments = self.arguments;
        let mut job = self.input.job();
        let column = job["input"][0]["column"].clone();
        let mut steps = Vec::new();
        if let Some(format) = &arguments.shaping.unwrap {
            steps.push(json!({ "use": "unwrap", "format": format, "column": column }));
        }
        let mut step = json!({ "name": "tables", "use": "hen", "column": column });
        if arguments.hen.is_none() && keeps_tables(&self.destination.output) {
            step["inferred"] = true.into();
            // One day's records need not have all that the definitions know.
            step["warn_unmatched"] = false.into();
        }
        // Where records are picked out of a document, one that is null would vanish without a trace.
        let shaping = &arguments.shaping;
        if !arguments.merge && shaping.key.is_empty() && shaping.each.is_none() && shaping.split_by.is_none()
        {
            step["allow_null"] = true.into();
        }
        steps.push(step);
        job["step"] = steps.into();
        let mut output = json!({ "from": "tables.*" });
        for (key, value) in self.destination.output.as_object().into_iter().flatten() {
            output[key] = value.clone();
        }
        job["output"] = json!([output]);
        job["rejects"] = arguments.rejects.as_ref().map(|path| json!({ "path": path })).into();
        if let Some(definitions) = definitions
            && applies_changes(arguments)
        {
            changes::apply_deletes(definitions, &mut job);
        }
        Ok(job)
    }

    fn plan(&mut self, tables: &Tables) -> Result<Plan> {
        let mut job = self.job(tables.definitions.as_ref())?;
        let step = last_step(&mut job);
        if tables.is_correction {
            // Today's records need not have every field. A mistyped path shows as a value that no field covers.
            step["warn_unmatched"] = false.into();
        }
        match (&tables.file, &tables.definitions) {
            (Some(file), _) => step["spec"] = file.as_str().into(),
            (None, Some(definitions)) => {
                let (staged, path) = temporary(definitions.to_hen().as_bytes())?;
                self.temporaries.push(staged);
                step["spec"] = path.into();
            }
            // The run fails for want of rows, once it has written the rejects.
            (None, None) => {
                step["tables"] =
                    json!({ "records": { "each": "$", "fields": { "json": "@" }, "primary_key": ["json"] } });
                step["allow_null"] = false.into();
                job["output"][0]["min_rows"] = 1.into();
            }
        }
        let job =
            Job { tabulated: Some(tables.tabulated.clone()), ..Job::from_json(job, &self.input.options)? };
        let mut plan = job.plan(self.session.wiring())?;
        plan.notes.extend(tables.notes.iter().cloned());
        plan.warnings.extend(tables.warnings.clone());
        Ok(plan)
    }

    fn print_job(&mut self) -> Result<()> {
        let tables = self.tables()?;
        let definitions = tables
            .definitions
            .ok_or_else(|| Error::run("every record would be rejected, so there is no table"))?;
        tables.notes.iter().for_each(|note| tell(&format!("note: {note}\n")));
        tables.warnings.iter().for_each(|warning| tell(&format!("warning: {warning}\n")));
        let mut job = self.job(Some(&definitions))?;
        let step = last_step(&mut job);
        if !print_job::put_inline(&definitions, step) {
            let needs_file = || {
                Error::job(
                    "these definitions need a .hen file; write it with `jsonmill tables show`, and pass it with --hen",
                )
            };
            step["spec"] = tables.file.ok_or_else(needs_file)?.into();
        }
        if let Some(plain) = job["output"][0]["url"].as_str().and_then(print_job::without_password) {
            job["output"][0]["url"] = plain.into();
            tell("note: the job has no password; put it in PGPASSWORD or ~/.pgpass\n");
        }
        print(&print_job::to_toml(&job))
    }

    /// A file is read only once, so a new field in one that has come since inference would be lost for good.
    fn has_unseen_files(&self, plan: &Plan) -> bool {
        self.inferred_from.as_ref().is_some_and(|seen| *seen != files_of(plan))
    }

    fn run(&mut self) -> Result<Finished> {
        let arguments = self.arguments;
        // With a .hen file, no pipe is copied.
        let can_read_again = arguments.hen.is_none() || !arguments.files.iter().any(|file| is_pipe(file));
        let mut attempts = 0;
        loop {
            attempts += 1;
            let tables = self.tables();
            let plan = tables.as_ref().map_err(Error::clone).and_then(|tables| self.plan(tables));
            if arguments.incremental && plan.as_ref().is_ok_and(|plan| self.has_unseen_files(plan)) {
                if attempts < MOST_ATTEMPTS {
                    continue;
                }
                return Err(Error::run(
                    "the files keep changing while their tables are inferred; read only those that are complete, or give --hen",
                ));
            }
            let unwritten: &[&str] = if applies_changes(arguments) { &changes::MARKS } else { &[] };
            let joins = plan.as_ref().map(|plan| summary::joins(plan, unwritten)).unwrap_or_default();
            let report = self.session.run(plan, &arguments.work, &arguments.telling, None)?;
            let tables = tables.ok();
            let revision = tables.as_ref().and_then(|tables| tables.tabulated.revision.as_ref());
            if !(revision.is_some_and(Revision::is_outdated) && can_read_again && attempts < MOST_ATTEMPTS) {
                let has_no_record = tables.is_some_and(|tables| tables.definitions.is_none());
                return Ok(Finished { report, joins, has_no_record });
            }
        }
    }
}

struct Finished {
    report: Report,
    joins: Vec<[String; 3]>,
    /// Inference has found no record that would stand.
    has_no_record: bool,
}

fn last_step(job: &mut Json) -> &mut Json {
    let last = job["step"].as_array().map_or(0, |steps| steps.len() - 1);
    &mut job["step"][last]
}

pub fn tabulate(arguments: &Tabulate, options: JobOptions, session: &Session) -> Result<()> {
    let checked = destination(arguments, &options).and_then(|destination| {
        let input = CommandInput::new(&arguments.reading, &arguments.files, options).map_err(for_flags)?;
        Ok((destination, input))
    });
    let (destination, input) = match checked {
        Ok(checked) => checked,
        // `--report` tells of this failure too.
        Err(error) => {
            return session
                .run(Err(error.clone()), &arguments.work, &arguments.telling, None)
                .and(Err(error));
        }
    };
    let mut tabulation = Tabulation {
        arguments,
        destination: &destination,
        input,
        session,
        temporaries: Vec::new(),
        inferred_from: None,
    };
    if arguments.print_job {
        return tabulation.print_job().map_err(for_flags);
    }
    let Finished { report, joins, has_no_record } = tabulation.run()?;
    if has_no_record && report.rejected > 0 {
        let file = arguments.rejects.as_deref().unwrap_or_default();
        return Err(Error::run(format!(
            "every record was rejected, so there is no table; {file} has the causes"
        )));
    } else if let Some(error) = report.error {
        return Err(for_flags(error));
    } else if !arguments.telling.quiet {
        tell(&summary::strays(&report).map(|note| format!("note: {note}\n")).unwrap_or_default());
        tell(&respell_for_flags(summary::summary(&report, joins, arguments)));
    }
    Ok(())
}
