//! `jsonmill infer` and `jsonmill tabulate`: tables with no job file.

use std::io::Write;
use std::path::{Path, PathBuf};

use jsonmill_sdk::driver::SEVERAL_LINES;
use serde_json::{Value as Json, json};

use super::args::{Reading, Tabulate, Work};
use super::{Session, peek::align, print, tell};
use crate::engine::REJECTS_ADVICE;
use crate::infer::Inference;
use crate::job::Tabulated;
use crate::job::file::extension;
use crate::output::{FORMATS, Format, format_of};
use crate::store::Staged;
use crate::{Error, Job, JobOptions, Plan, Report, Result, input};

const NAME_LENGTH: usize = 100;
const SHEET_NAME_LENGTH: usize = 31;
const ADVICE: &str = "to set such records aside and go on, add --rejects FILE";

impl Reading {
    /// A job that reads the files as JSON.
    fn job(&self, files: &[String]) -> Result<Json> {
        let by_name = |file: &String| {
            Some(input::format_of(file).name).filter(|&format| file != "-" && format != "text")
        };
        let format = self
            .input_format
            .as_deref()
            .or(files.iter().any(|file| by_name(file).is_none()).then_some("json"));
        if let Some(other) =
            format.or(files.first().and_then(by_name)).filter(|format| !format.starts_with("json"))
        {
            return Err(Error::job(format!(
                "this command reads JSON; {other} needs a job file, or set --input-format"
            )));
        }
        let limits: serde_json::Map<_, _> =
            self.limits.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect();
        Ok(
            json!({ "input": [{ "path": files, "format": format, "encoding": self.encoding }], "limits": limits }),
        )
    }

    /// `copies` stand in for the files of their names.
    pub fn plan(&self, files: &[String], copies: &[(String, PathBuf)], session: &Session) -> Result<Plan> {
        Job::from_json(
            self.job(files)?,
            &JobOptions { only_given_plugins: true, shipped: copies.to_vec(), ..JobOptions::default() },
        )?
        .plan(session.wiring())
    }
}

/// The first file's name without its extensions.
fn dataset_name(files: &[String]) -> String {
    let name = Path::new(&files[0]).file_name().unwrap_or_default().to_string_lossy();
    let stem = name
        .split('.')
        .next()
        .filter(|stem| stem.contains(char::is_alphanumeric) && !stem.contains(['*', '?', '[']));
    stem.unwrap_or("records").to_owned()
}

pub fn infer(files: &[String], reading: &Reading, work: &Work, session: &Session) -> Result<()> {
    let plan = reading.plan(files, &[], session)?;
    let inference = Inference { plan: &plan, options: &work.options(), skips_bad_records: false };
    let tables = session
        .with_progress(plan.input_bytes(), true, || inference.tables(&dataset_name(files), NAME_LENGTH))?;
    print(&tables.map(|tables| tables.to_hen()).unwrap_or_default())
}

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

fn output(arguments: &Tabulate) -> Result<(Json, &'static Format)> {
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
    Ok((json!([{ "from": "tables.*", "path": path, "format": name }]), format))
}

pub fn tabulate(arguments: &Tabulate, mut options: JobOptions, session: &Session) -> Result<()> {
    let Tabulate { reading, work, telling, .. } = arguments;
    let (files, mut temporaries) = (&arguments.files, Vec::new());
    let mut is_all_rejected = false;
    let mut plan = || {
        let (output, format) = output(arguments)?;
        let (mut spec, mut root) = (arguments.hen.clone(), None);
        if spec.is_none() {
            // Inferring reads the data once more, which a pipe doesn't allow.
            let is_pipe = |file: &str| {
                file == "-"
                    || Path::new(file).metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
            };
            for file in files.iter().filter(|file| is_pipe(file)) {
                let (staged, path) = match file.as_str() {
                    "-" => temporary(std::io::stdin()),
                    pipe => {
                        temporary(std::fs::File::open(pipe).map_err(|error| Error::reading(pipe, error))?)
                    }
                }?;
                temporaries.push(staged);
                options.shipped.push((file.clone(), path.into()));
            }
            let (plan, name_length) = (
                reading.plan(files, &options.shipped, session)?,
                if format.name == "xlsx" { SHEET_NAME_LENGTH } else { NAME_LENGTH },
            );
            let inference = Inference {
                plan: &plan,
                options: &work.options(),
                skips_bad_records: arguments.rejects.is_some(),
            };
            let tables = session.with_progress(plan.input_bytes(), !telling.quiet, || {
                inference.tables(&dataset_name(&arguments.files), name_length)
            });
            let advise = |error: Error| {
                if error.message.contains(", line ") && !error.message.ends_with(SEVERAL_LINES) {
                    Error { message: format!("{error}\n  {ADVICE}"), ..error }
                } else {
                    error
                }
            };
            if let Some(tables) = tables.map_err(advise)? {
                let (staged, path) = temporary(tables.to_hen().as_bytes())?;
                temporaries.push(staged);
                (spec, root) = (Some(path), tables.root());
            }
        }
        let mut job = reading.job(files)?;
        job["step"] = json!([{ "name": "tables", "use": "hen", "spec": spec }]);
        job["output"] = output;
        job["rejects"] = arguments.rejects.as_ref().map(|path| json!({ "path": path })).into();
        if spec.is_none() {
            // The run fails for want of rows, once it has written the rejects.
            is_all_rejected = true;
            job["step"][0]["tables"] = json!({ "records": { "each": "$", "fields": { "json": "@" } } });
            job["output"][0]["min_rows"] = 1.into();
        }
        Job { tabulated: Some(Tabulated { root }), ..Job::from_json(job, &options)? }.plan(session.wiring())
    };
    let plan = plan();
    let joins = plan.as_ref().map(joins).unwrap_or_default();
    let report = session.run(plan, work, telling, None)?;
    if is_all_rejected && report.rejected > 0 {
        let file = arguments.rejects.as_deref().unwrap_or_default();
        return Err(Error::run(format!(
            "every record was rejected, so there is no table; {file} has the causes"
        )));
    } else if let Some(error) = report.error {
        return Err(Error { message: error.message.replace(REJECTS_ADVICE, ADVICE), ..error });
    } else if !telling.quiet {
        tell(&strays(&report).map(|note| format!("note: {note}\n")).unwrap_or_default());
        tell(&summary(&report, joins, &arguments.output));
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
    let ports: Vec<_> = plan.steps().flat_map(|step| &step.layout().ports).collect();
    let describe = |port: &&jsonmill_sdk::protocol::PortLayout| {
        let parent = ports.iter().find(|parent| Some(&parent.name) == port.parent.as_ref());
        let join = parent.map(|parent| format!("{} on {}", parent.name, parent.key.join(", ")));
        [port.name.clone(), port.columns.len().to_string(), join.unwrap_or_default()]
    };
    ports.iter().map(describe).collect()
}

fn summary(report: &Report, joins: Vec<[String; 3]>, destination: &str) -> String {
    let count = joins.len();
    let mut rows = vec![["table", "rows", "columns", "joins"].map(str::to_owned).to_vec()];
    rows.extend(
        joins
            .into_iter()
            .zip(&report.outputs)
            .map(|([name, columns, join], output)| vec![name, output.rows.to_string(), columns, join]),
    );
    let (tables, rejected) =
        (if count == 1 { "table" } else { "tables" }, crate::report::rows(report.rejected));
    format!(
        "{}{}{count} {tables} in {destination}; {rejected} rejected\n",
        align(rows, "  "),
        report.remarks()
    )
}
