//! The input of a command that has no job file.

use serde_json::{Value as Json, json};

use super::args::Reading;
use super::{Session, key_values};
use crate::{Error, Job, JobOptions, Plan, Result};

pub const REJECTS_ADVICE: &str = "to set such records aside and go on, add --rejects FILE";

impl Reading {
    /// The keys of an `[[input]]` that the flags set.
    fn input(&self, files: &[String]) -> Result<Json> {
        let mut input = json!({ "path": files, "format": self.input_format, "encoding": self.encoding, "members": self.members });
        if self.repair {
            input["repair"] = true.into();
        }
        key_values::apply("--input-option", &self.input_options, &["path", "use"], &mut input)?;
        Ok(input)
    }

    /// The columns that say where a record comes from.
    pub fn added_columns(&self) -> Result<Vec<String>> {
        let input = self.input(&[])?;
        let options = ["file_column", "line_column", "record_column"];
        Ok(options.iter().filter_map(|option| input[option].as_str()).map(str::to_owned).collect())
    }

    /// A job that reads the files as JSON.
    pub fn job(&self, files: &[String], options: &JobOptions) -> Result<Json> {
        let formats = options.formats()?.inputs;
        let by_name = |file: &String| {
            let format = formats.by_extension(file).map_or("json".to_owned(), |format| format.name.clone());
            Some(format).filter(|format| file != "-" && format != "text")
        };
        let mut input = self.input(files)?;
        if input["format"].is_null() && files.iter().any(|file| by_name(file).is_none()) {
            input["format"] = "json".into();
        }
        let format = input["format"].as_str().map(str::to_owned);
        if let Some(other) =
            format.or(files.first().and_then(by_name)).filter(|format| !format.starts_with("json"))
        {
            return Err(Error::job(format!(
                "this command reads JSON; {other} needs a job file, or set --input-format"
            )));
        }
        let limits: serde_json::Map<_, _> =
            self.limits.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect();
        Ok(json!({ "input": [input], "limits": limits }))
    }

    pub fn plan(&self, files: &[String], options: &JobOptions, session: &Session) -> Result<Plan> {
        let plan = Job::from_json(self.job(files, options)?, options)?.plan(session.wiring())?;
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
    Error { message: respell_for_flags(error.message), ..error }
}

pub fn respell_for_flags(message: String) -> String {
    let spellings = [
        (crate::engine::REJECTS_ADVICE, REJECTS_ADVICE),
        ("`repair = true` on the input", "--repair"),
        ("set `members`", "give --members"),
        ("set `format = \"json-seq\"`", "give --input-format json-seq"),
        ("set `format = \"jsonl\"`", "give --input-format jsonl"),
        ("set `one_or_many = true`", "add --one-or-many"),
        ("set `format` for other spellings", "set `fieldFormat` for other spellings"),
        ("set `truncate = true` beside the `type`", "set `truncate` in a .hen file"),
        ("set `fixed_timestamps = true`", "add --output-option fixed_timestamps=true"),
        ("set `new_columns = \"add\"`", "leave out --output-option new_columns"),
        ("raise `max_deleted`", "raise it with --output-option max_deleted=SHARE"),
        ("; if that is in order, set `allow_empty = true`", ""),
    ];
    spellings.iter().fold(message, |message, (key, flag)| message.replace(key, flag))
}
