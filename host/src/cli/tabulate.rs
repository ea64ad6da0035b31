//! `jsonmill tabulate`: tables with no job file.

use std::io::Write;
use std::path::Path;

use jsonmill_sdk::driver::SEVERAL_LINES;
use serde_json::{Value as Json, json};

use super::args::Tabulate;
use super::reading::for_flags;
use super::{Session, peek::align, tell};
use crate::database::definitions::{self, Revision};
use crate::infer::{Definitions, Inference, Inferred, Wishes};
use crate::job::Tabulated;
use crate::job::file::extension;
use crate::output::{FORMATS, Format, format_of};
use crate::report::Changes;
use crate::store::Staged;
use crate::{Error, Job, JobOptions, Plan, Report, Result};

const SHEET_NAME_LENGTH: usize = 31;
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

fn output(arguments: &Tabulate) -> Result<(Json, Option<&'static Format>)> {
    let (mut output, format) = match crate::store::scheme(&arguments.output) {
        Some("postgres" | "postgresql") => (json!({ "use": "postgres", "url": arguments.output }), None),
        _ => file_output(arguments).map(|(output, format)| (output, Some(format)))?,
    };
    output["from"] = "tables.*".into();
    if arguments.merge && format.is_some_and(|format| !format.options.contains(&"key")) {
        return Err(Error::job("--merge needs a database: -o takes a .sqlite file or a postgresql:// URL"));
    } else if arguments.merge {
        (output["if_exists"], output["new_columns"]) = ("merge".into(), "add".into());
        output["key"] = arguments.hen.as_ref().map(|_| arguments.shaping.key.clone()).into();
    } else if arguments.hen.is_some() && !arguments.shaping.key.is_empty() {
        return Err(Error::job("beside --hen, --key is for --merge alone; the file names the tables' keys"));
    }
    Ok((output, format))
}

fn file_output(arguments: &Tabulate) -> Result<(Json, &'static Format)> {
    let destination = arguments.output.replace('{', "{{").replace('}', "}}");
    let by_name = format_of(&arguments.output).filter(|_| !Path::new(&arguments.output).is_dir());
    let name = arguments.format.as_deref().or(by_name.map(|format| format.name)).unwrap_or("csv");
    let format = crate::job::Source::default().root().format(name, FORMATS, |format| format.name)?;
    let path = match by_name {
        _ if format.options.contains(&"table") && by_name.is_none_or(|named| named.name == name) => {
            destination
        }
        None if extension(&arguments.output).1.is_none() => {
            format!("{}/{{port}}.{}", destination.trim_end_matches('/'), name)
        }
        _ => {
            return Err(Error::job(
                "there may be several tables, so -o takes a folder (with --format), a .sqlite file or a .xlsx file",
            ));
        }
    };
    Ok((json!({ "path": path, "format": name }), format))
}

struct Tabulation<'a> {
    arguments: &'a Tabulate,
    options: JobOptions,
    session: &'a Session,
    temporaries: Vec<Staged>,
    /// Inference has found no record that would stand.
    is_all_rejected: bool,
}

impl Tabulation<'_> {
    /// Inferring reads the data once more, which a pipe doesn't allow.
    fn copy_pipes(&mut self) -> Result<()> {
        let is_pipe = |file: &str| {
            file == "-" || Path::new(file).metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
        };
        for file in self.arguments.files.iter().filter(|file| is_pipe(file)) {
            let (staged, path) = match file.as_str() {
                "-" => temporary(std::io::stdin()),
                pipe => temporary(std::fs::File::open(pipe).map_err(|error| Error::reading(pipe, error))?),
            }?;
            self.temporaries.push(staged);
            self.options.shipped.push((file.clone(), path.into()));
        }
        Ok(())
    }

    /// Has the wishes extend what the database keeps under their name, and gives that text.
    fn recall(&self, output: &Json, wishes: &mut Wishes) -> Result<Option<String>> {
        let job = Job::from_json(json!({ "output": [output] }), &self.options)?;
        let Some(database) = job.database_of(0, &self.session.control)? else { return Ok(None) };
        let mut stored = definitions::read(&*database)?;
        wishes.name = stored
            .keys()
            .find(|name| name.eq_ignore_ascii_case(&wishes.name))
            .unwrap_or(&wishes.name)
            .clone();
        let old = stored.remove(&wishes.name);
        if old.is_none() && !stored.is_empty() && self.arguments.shaping.name.is_none() {
            let (database, known) = (database.name(), Vec::from_iter(stored.into_keys()).join(", "));
            return Err(Error::job(format!(
                "{database} keeps tables for: {known}; say with --name which these records are, or give a new name"
            )));
        }
        let parse = |text: &String| {
            Definitions::parse(&format!("the definitions in {}", database.name()), text).map_err(Error::run)
        };
        for other in stored.values() {
            wishes.taken.extend(parse(other)?.tables.into_iter().map(|table| table.name));
        }
        wishes.old = old.as_ref().map(parse).transpose()?;
        Ok(old)
    }

    fn infer(&mut self, wishes: &Wishes) -> Result<Option<Inferred>> {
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
        self.session.with_progress(plan.input_bytes(), !telling.quiet, || inference.tables()).map_err(advise)
    }

    fn plan(&mut self) -> Result<Plan> {
        let (arguments, (mut output, format)) = (self.arguments, output(self.arguments)?);
        let (mut step, mut notes) =
            (json!({ "name": "tables", "use": "hen", "spec": arguments.hen }), Vec::new());
        let mut tabulated = Tabulated { root: None, revision: None };
        if arguments.hen.is_none() {
            let mut wishes =
                Wishes { is_growing: arguments.merge, ..arguments.shaping.wishes(&arguments.files) };
            if format.is_some_and(|format| format.name == "xlsx") {
                wishes.name_length = SHEET_NAME_LENGTH;
            }
            let old = if arguments.merge { self.recall(&output, &mut wishes)? } else { None };
            if let Some(inferred) = self.infer(&wishes)? {
                check_same_records(&wishes, &inferred.definitions)?;
                let (new, first) = (inferred.definitions.to_hen(), &inferred.definitions.tables[0]);
                let (staged, path) = temporary(new.as_bytes())?;
                self.temporaries.push(staged);
                (step["spec"], step["warn_unmatched"], notes) =
                    (path.into(), (!arguments.merge).into(), inferred.notes);
                let is_only_root = wishes.split_by.is_none()
                    && (first.driver == "$" || wishes.each.is_some() || !wishes.key.is_empty());
                tabulated.root = is_only_root.then(|| first.name.clone());
                tabulated.revision = arguments.merge.then_some(Revision { name: wishes.name, old, new });
            } else {
                // The run fails for want of rows, once it has written the rejects.
                self.is_all_rejected = true;
                step["tables"] =
                    json!({ "records": { "each": "$", "fields": { "json": "@" }, "primary_key": ["json"] } });
                output["min_rows"] = 1.into();
            }
        }
        let unwrap =
            arguments.shaping.unwrap.as_ref().map(|format| json!({ "use": "unwrap", "format": format }));
        let mut job = arguments.reading.job(&arguments.files)?;
        (job["step"], job["output"]) = (unwrap.into_iter().chain([step]).collect(), json!([output]));
        job["rejects"] = arguments.rejects.as_ref().map(|path| json!({ "path": path })).into();
        let mut plan = Job { tabulated: Some(tabulated), ..Job::from_json(job, &self.options)? }
            .plan(self.session.wiring())?;
        plan.notes.extend(notes);
        Ok(plan)
    }
}

/// Other flags than on the first day would put the records into a second set of tables.
fn check_same_records(wishes: &Wishes, new: &Definitions) -> Result<()> {
    let Some((old, first)) = wishes.old.as_ref().and_then(|old| Some((old, old.tables.first()?))) else {
        return Ok(());
    };
    let start = |driver: &str| driver.split_once("[?").map(|(start, _)| start.to_owned());
    let is_kin = |driver: &str| wishes.split_by.is_some() && start(driver) == start(&first.driver);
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
    let mut tabulation =
        Tabulation { arguments, options, session, temporaries: Vec::new(), is_all_rejected: false };
    let plan = tabulation.plan();
    let joins = plan.as_ref().map(joins).unwrap_or_default();
    let report = session.run(plan, &arguments.work, &arguments.telling, None)?;
    if tabulation.is_all_rejected && report.rejected > 0 {
        let file = arguments.rejects.as_deref().unwrap_or_default();
        return Err(Error::run(format!(
            "every record was rejected, so there is no table; {file} has the causes"
        )));
    } else if let Some(error) = report.error {
        return Err(for_flags(error));
    } else if !arguments.telling.quiet {
        tell(&strays(&report).map(|note| format!("note: {note}\n")).unwrap_or_default());
        tell(&summary(&report, joins, arguments));
    }
    Ok(())
}

/// Names the files of the same format in the folder, which may be an earlier run's tables.
fn strays(report: &Report) -> Option<String> {
    const LISTED: usize = 20;
    let written: Vec<_> = report.files.iter().map(|file| Path::new(&file.path)).collect();
    let first = Path::new(&report.files.first().filter(|file| file.table.is_none())?.path);
    let beside = std::fs::read_dir(first.parent()?).ok()?.flatten().map(|entry| entry.path());
    let others = beside.filter(|path| path.extension() == first.extension() && !written.contains(&&**path));
    let others = std::collections::BTreeSet::from_iter(others.map(|path| path.display().to_string()));
    let more = if others.len() > LISTED { ", and more" } else { "" };
    let listed = Vec::from_iter(others.into_iter().take(LISTED)).join(", ");
    (!listed.is_empty()).then(|| {
        format!("this run didn't write {listed}{more}; an earlier run's table doesn't join to today's")
    })
}

/// For each table: its name, its number of columns, and how it joins.
fn joins(plan: &Plan) -> Vec<[String; 3]> {
    let ports: Vec<_> = plan.steps().last().into_iter().flat_map(|step| &step.layout().ports).collect();
    let describe = |port: &&jsonmill_sdk::protocol::PortLayout| {
        let parent = ports.iter().find(|parent| Some(&parent.name) == port.parent.as_ref());
        let join = parent.map(|parent| match &port.parent_key[..] {
            [] => format!("{} on {}", parent.name, parent.key.join(", ")),
            own => format!("{} on {}", parent.name, own.join(", ")),
        });
        [port.name.clone(), port.columns.len().to_string(), join.unwrap_or_default()]
    };
    ports.iter().map(describe).collect()
}

fn summary(report: &Report, joins: Vec<[String; 3]>, arguments: &Tabulate) -> String {
    let (count, width) = (joins.len(), if arguments.merge { 5 } else { 4 });
    let destination =
        report.files.first().filter(|file| file.table.is_some()).map_or(&arguments.output, |file| &file.path);
    let mut rows =
        vec![["table", "rows", "columns", "joins", "changes"].map(str::to_owned)[..width].to_vec()];
    for ([name, columns, join], output) in joins.into_iter().zip(&report.outputs) {
        let changes = output.changes.as_ref().and_then(Changes::describe).unwrap_or_default();
        rows.push([name, output.rows.to_string(), columns, join, changes][..width].to_vec());
    }
    let (tables, rejected) =
        (if count == 1 { "table" } else { "tables" }, crate::report::rows(report.rejected));
    format!(
        "{}{}{count} {tables} in {destination}; {rejected} rejected\n",
        align(rows, "  "),
        report.remarks()
    )
}
