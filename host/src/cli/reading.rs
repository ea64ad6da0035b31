//! The input of a command that has no job file.

use serde_json::{Value as Json, json};

use super::Session;
use super::args::Reading;
use crate::{Error, Job, JobOptions, Plan, Result, input};

impl Reading {
    /// A job that reads the files as JSON.
    pub fn job(&self, files: &[String]) -> Result<Json> {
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
        let input = json!({ "path": files, "format": format, "encoding": self.encoding, "repair": self.repair, "members": self.members });
        Ok(json!({ "input": [input], "limits": limits }))
    }

    pub fn plan(&self, files: &[String], options: &JobOptions, session: &Session) -> Result<Plan> {
        let plan = Job::from_json(self.job(files)?, options)?.plan(session.wiring())?;
        if !plan.reads_json() {
            return Err(Error::job(
                "this command reads JSON; other members of an archive need a job file, or --members",
            ));
        }
        Ok(plan)
    }
}

/// Offers the flags where a message offers the keys of a job file.
pub fn for_flags(error: Error) -> Error {
    let spellings = [
        (crate::engine::REJECTS_ADVICE, super::tabulate::REJECTS_ADVICE),
        ("`repair = true` on the input", "--repair"),
        ("set `members`", "give --members"),
        ("set `format = \"json-seq\"`", "give --input-format json-seq"),
        ("set `format = \"jsonl\"`", "give --input-format jsonl"),
        ("; if that is in order, set `allow_empty = true`", ""),
    ];
    Error {
        message: spellings.iter().fold(error.message, |message, (key, flag)| message.replace(key, flag)),
        ..error
    }
}
