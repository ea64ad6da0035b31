//! `jsonmill tabulate`: tables with no job file. It finds the definitions, puts a job together, and runs that.

mod print_job;
mod revise;
mod summary;
mod survey;

use std::io::Write;
use std::path::Path;

use jsonmill_sdk::driver::SEVERAL_LINES;
use serde_json::{Value as Json, json};
use survey::Survey;

use super::args::Tabulate;
use super::destination::Destination;
use super::reading::{for_flags, respell_for_flags};
use super::{Session, print, tell};
use crate::database::revision::Revision;
use crate::hen_file::Definitions;
use crate::infer::{Inference, Inferred, Neighbours, Wishes};
use crate::job::Tabulated;
use crate::store::Staged;
use crate::{Error, Job, JobOptions, Plan, Report, Result};

const SHEET_NAME_LENGTH: usize = 31;
/// How often a run is planned again because another has changed the same definitions meanwhile.
const MOST_ATTEMPTS: usize = 10;
pub const REJECTS_ADVICE: &str = "to set such records aside and go on, add --rejects FILE";

/// A named temporary file that a signal removes too.
fn temporary(mut content: impl std::io::Read) -> Result<(Staged, String)> {
    let (staged, mut file) = Staged::create(
        "a temporary file",
        &std::env::temp_dir().join(format!("jsonmill-{}", std::process::id())),
    )?;
    #[cfg(unix)]
    file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600)).map_err(Error::spooling)?;
    std::io::copy(&mut content, &mut file).and_then(|_| file.flush()).map_err(Error::spooling)?;
    let path = staged.temporary.display().to_string();
    Ok((staged, path))
}

fn is_pipe(file: &str) -> bool {
    file == "-" || Path::new(file).metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

fn destination(arguments: &Tabulate) -> Result<Destination> {
    let mut destination =
        Destination::of(&arguments.output, arguments.format.as_deref(), &arguments.output_options)?;
    let key = &arguments.shaping.key;
    if arguments.merge && !destination.is_database() {
        return Err(Error::job("--merge needs a database: -o takes a .sqlite file or a postgresql:// URL"));
    } else if arguments.merge && key.is_empty() && arguments.hen.is_none() {
        return Err(Error::job("--merge needs --key, which names the field that tells records apart"));
    } else if !arguments.merge && !key.is_empty() && arguments.hen.is_some() {
        return Err(Error::job("beside --hen, --key is for --merge alone; the file names the tables' keys"));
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
    if keeps_tables(output) && output["new_columns"].is_null() {
        output["new_columns"] = "add".into();
    }
    Ok(destination)
}

fn keeps_tables(output: &Json) -> bool {
    output["if_exists"].as_str().is_some_and(|mode| mode != "replace")
}

/// The tables that a run will write.
struct Tables {
    /// `None` if inference has found no record that would stand.
    definitions: Option<Definitions>,
    /// The user's .hen file, if it says just that. Messages can then name its lines.
    file: Option<String>,
    /// They are a person's correction of inferred ones.
    is_correction: bool,
    tabulated: Tabulated,
    notes: Vec<String>,
    warnings: Vec<String>,
}

struct Tabulation<'a> {
    arguments: &'a Tabulate,
    destination: &'a Destination,
    options: JobOptions,
    session: &'a Session,
    temporaries: Vec<Staged>,
}

impl<'a> Tabulation<'a> {
    /// Inferring reads the data once more, which a pipe doesn't allow.
    fn copy_pipes(&mut self) -> Result<()> {
        for file in self.arguments.files.iter().filter(|file| is_pipe(file)) {
            if self.options.shipped.iter().any(|(copied, _)| copied == file) {
                continue;
            }
            let (staged, path) = match file.as_str() {
                "-" => temporary(std::io::stdin()),
                pipe => temporary(std::fs::File::open(pipe).map_err(|error| Error::reading(pipe, error))?),
            }?;
            self.temporaries.push(staged);
            self.options.shipped.push((file.clone(), path.into()));
        }
        Ok(())
    }

    fn survey(&self) -> Result<Option<Survey<'a>>> {
        let extends = keeps_tables(&self.destination.output);
        let survey = |destination: &Destination| {
            let database = destination.database(&self.options, self.session)?;
            database.map(|database| Survey::new(database, self.destination, extends)).transpose()
        };
        if !self.arguments.print_job || self.destination.format.is_some() {
            return survey(self.destination);
        }
        // A job may be written for a server that can't be reached from here.
        let mut impatient = Destination { output: self.destination.output.clone(), format: None };
        impatient.output["retries"] = 0.into();
        survey(&impatient).or_else(|error| {
            tell(&format!("warning: the job is written as for an empty database: {error}\n"));
            Ok(None)
        })
    }

    fn infer(&mut self, wishes: &Wishes, neighbours: Option<&dyn Neighbours>) -> Result<Option<Inferred>> {
        let Tabulate { files, reading, work, telling, rejects, .. } = self.arguments;
        self.copy_pipes()?;
        let plan = reading.plan(files, &self.options, self.session)?;
        let inference =
            Inference { plan: &plan, options: &work.options(), wishes, skips_bad_records: rejects.is_some() };
        let advise = |error: Error| match error.message.contains(", line ")
            && !error.message.ends_with(SEVERAL_LINES)
        {
            true => Error { message: format!("{error}\n  {REJECTS_ADVICE}"), ..error },
            false => error,
        };
        self.session
            .with_progress(plan.input_bytes(), !telling.quiet, || inference.tables(neighbours))
            .map_err(advise)
    }

    fn inferred_tables(&mut self) -> Result<Tables> {
        let arguments = self.arguments;
        let output = &self.destination.output;
        let mut wishes = arguments.shaping.wishes(&arguments.files, &arguments.reading)?;
        wishes.is_growing = keeps_tables(output);
        wishes.widens = output["new_columns"] == "add";
        wishes.unchanged = output["unchanged"].as_str().map(str::to_owned);
        if self.destination.format.is_some_and(|format| format.name == "xlsx") {
            wishes.name_length = SHEET_NAME_LENGTH;
        }
        let mut survey = self.survey()?;
        if let Some(survey) = &mut survey {
            survey.recall(&mut wishes, arguments.shaping.name.is_some())?;
        }
        let mut tables = Tables {
            definitions: None,
            file: None,
            is_correction: false,
            tabulated: Tabulated { root: None, revision: None },
            notes: Vec::new(),
            warnings: Vec::new(),
        };
        let Some(inferred) = self.infer(&wishes, survey.as_ref().map(|survey| survey as _))? else {
            return Ok(tables);
        };
        let Inferred { mut definitions, naming, mut notes, warnings } = inferred;
        check_same_records(&wishes, &definitions)?;
        definitions.keep_columns(&wishes.keep)?;

        let first = &definitions.tables[0];
        if wishes.split_by.is_none()
            && (first.driver == "$" || wishes.each.is_some() || !wishes.key.is_empty())
        {
            tables.tabulated.root = Some(first.name.clone());
        }
        if let Some(survey) = survey {
            let mut revision = Revision::new(survey.name.clone(), survey.stored_text());
            let mut stored = definitions.clone();
            if let (Some(former), Some(_)) = (&wishes.former, &wishes.split_by) {
                // The kinds of record that today's data lacks keep their tables.
                stored.keep_other_data_sets(former);
                for old in
                    stored.tables[definitions.tables.len()..].iter().filter(|table| table.parent.is_none())
                {
                    notes.push(format!(
                        "this data has no record for `{}`, which keeps its old rows",
                        old.name
                    ));
                }
            }
            revision.new = stored.to_hen();
            revision.given_names.extend(naming.given.clone().or(tables.tabulated.root.clone()));
            revision.fresh = naming.fresh;
            revision.adopted = naming.adopted;
            if naming.has_certain_adoption {
                revision.adopted.extend(naming.given);
            }
            tables.tabulated.revision = Some(revision);
        }
        Ok(Tables { definitions: Some(definitions), notes, warnings, ..tables })
    }

    fn given_tables(&self, file: &str) -> Result<Tables> {
        let arguments = self.arguments;
        let mut definitions = Definitions::read(file)?;
        let as_read = definitions.to_hen();
        definitions.keep_columns(&arguments.reading.added_columns()?)?;
        let is_as_read = definitions.to_hen() == as_read;
        let mut tables = Tables {
            file: is_as_read.then(|| file.to_owned()),
            definitions: Some(definitions.clone()),
            is_correction: false,
            tabulated: Tabulated { root: None, revision: None },
            notes: Vec::new(),
            warnings: Vec::new(),
        };
        let Some(root) = definitions.tables.iter().find(|table| table.parent.is_none()) else {
            return Ok(tables);
        };
        let Some(mut survey) = self.survey()? else { return Ok(tables) };
        survey.find_by_root(&root.name)?;

        for root in
            definitions.tables.iter_mut().filter(|table| table.parent.is_none() && table.key.is_empty())
        {
            root.key.clone_from(&arguments.shaping.key);
        }
        let stored = survey.stored()?;
        let mut revision = Revision::new(survey.name.clone(), survey.stored_text());
        revision.given_names = definitions.tables.iter().map(|table| table.name.clone()).collect();
        revision.retypes = keeps_tables(&self.destination.output);
        let mut revised =
            revise::revise(&definitions, if revision.retypes { stored.as_ref() } else { None })?;
        if let (Some(stored), false) = (&stored, revision.retypes) {
            revised.definitions.keep_other_data_sets(stored);
        }
        revision.new = revised.definitions.to_hen();
        if revision.retypes && !arguments.print_job && stored.as_ref().is_some_and(revise::has_inferred_field)
        {
            // Other runs load all that comes, so nobody expects this one to pass over what is new.
            let mut watchful = tables.definitions.take().unwrap_or(definitions);
            watchful.head.entry("onUnmapped").or_insert("warn".into());
            watchful.left_out.clone_from(&revised.definitions.left_out);
            tables.definitions = Some(watchful);
            tables.file = None;
            tables.is_correction = true;
        }
        revision.corrections = revised.corrections;
        tables.notes = revised.notes;
        tables.tabulated.revision = Some(revision);
        Ok(tables)
    }

    fn tables(&mut self) -> Result<Tables> {
        match &self.arguments.hen {
            Some(file) => self.given_tables(file),
            None => self.inferred_tables(),
        }
    }

    /// The job, whose last step still lacks its tables.
    fn job(&self) -> Result<Json> {
        let arguments = self.arguments;
        let mut job = arguments.reading.job(&arguments.files)?;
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
        Ok(job)
    }

    fn plan(&mut self, tables: &Tables) -> Result<Plan> {
        let mut job = self.job()?;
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
        let job = Job { tabulated: Some(tables.tabulated.clone()), ..Job::from_json(job, &self.options)? };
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
        let mut job = self.job()?;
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

    fn run(&mut self) -> Result<Finished> {
        let arguments = self.arguments;
        // With a .hen file, no pipe is copied.
        let can_read_again = arguments.hen.is_none() || !arguments.files.iter().any(|file| is_pipe(file));
        let mut attempts = 0;
        loop {
            attempts += 1;
            let tables = self.tables();
            let plan = tables.as_ref().map_err(Error::clone).and_then(|tables| self.plan(tables));
            let joins = plan.as_ref().map(summary::joins).unwrap_or_default();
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

/// Of a driver that `--split-by` has made: where the records are, and the path that tells their kind.
fn without_kind(driver: &str) -> Option<(&str, &str)> {
    let (records, test) = driver.split_once("[?")?;
    let (path, _) = match test.strip_prefix("!(") {
        Some(test_for_no_kind) => test_for_no_kind.split_once(" >= ")?,
        None => test.split_once(" == ")?,
    };
    Some((records, path))
}

/// Other flags than on the first day would put the records into a second set of tables.
fn check_same_records(wishes: &Wishes, new: &Definitions) -> Result<()> {
    let Some((old, first)) = wishes.old.as_ref().and_then(|old| Some((old, old.tables.first()?))) else {
        return Ok(());
    };
    let is_kin =
        |driver: &str| wishes.split_by.is_some() && without_kind(driver) == without_kind(&first.driver);
    match new.tables[old.tables.len()..].iter().find(|table| table.parent.is_none() && !is_kin(&table.driver))
    {
        Some(_) => Err(Error::job(format!(
            "the records of `{}` are at `{}`; give the same --each and --split-by as before",
            first.name, first.driver
        ))),
        None => Ok(()),
    }
}

pub fn tabulate(arguments: &Tabulate, options: JobOptions, session: &Session) -> Result<()> {
    let destination = match destination(arguments) {
        Ok(destination) => destination,
        // `--report` tells of this failure too.
        Err(error) => {
            return session
                .run(Err(error.clone()), &arguments.work, &arguments.telling, None)
                .and(Err(error));
        }
    };
    let mut tabulation =
        Tabulation { arguments, destination: &destination, options, session, temporaries: Vec::new() };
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
