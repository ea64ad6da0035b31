//! The input of a command that has no job file.

use serde_json::{Value as Json, json};

use super::args::Reading;
use super::temporary::{is_pipe, temporary};
use super::{Session, key_values};
use crate::hen_file::Definitions;
use crate::infer::unquoted_columns;
use crate::input::RecordKind;
use crate::store::Staged;
use crate::{Error, Job, JobOptions, Plan, Result, RunOptions};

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
}

/// The files of a command, as an input that gives one column of JSON.
pub struct CommandInput<'a> {
    reading: &'a Reading,
    files: &'a [String],
    /// The `[[input]]`.
    keys: Json,
    /// Those of the command, and the copies of its pipes.
    pub options: JobOptions,
    copies: Vec<Staged>,
    /// The files are known to hold documents. Those in an archive are not, until it has been listed.
    has_documents: bool,
    /// If it passes over the files that earlier runs have read.
    memory: Option<CommandState>,
}

/// Where a command remembers its files.
struct CommandState {
    name: String,
    /// The `[[output]]` whose database keeps it.
    output: Json,
}

/// The name of the state in which `tabulate --incremental` remembers the files of a data set.
pub fn state_of_data_set(name: &str) -> String {
    format!("tabulate {name}")
}

impl<'a> CommandInput<'a> {
    pub fn new(reading: &'a Reading, files: &'a [String], options: JobOptions) -> Result<CommandInput<'a>> {
        let formats = options.formats()?.inputs;
        let mut keys = reading.input(files)?;
        // People pipe JSON in, and save it as .txt. But an archive in a pipe has the format that `members` spells.
        let members_format = reading.members.as_ref().and_then(|members| formats.by_extension(members));
        let has_other_members = members_format.is_some_and(|format| format.family() != "json");
        let is_text = |file: &str| {
            formats.by_extension(file).is_some_and(|format| format.record_kind() == RecordKind::Line)
        };
        let is_taken_for_json = |file: &String| if file == "-" { !has_other_members } else { is_text(file) };
        if keys["format"].is_null() && files.iter().any(is_taken_for_json) {
            keys["format"] = "json".into();
        }
        let place = crate::job::JobText::default();
        let input: crate::job::file::Input = place.root().read(keys.clone())?;
        let mut has_documents = true;
        for file in files {
            let is_known = input.format.is_some() || !formats.is_archive(file, &input);
            has_documents &= is_known
                && formats.of_file(file, &input, &place.root())?.record_kind() == RecordKind::Document;
        }
        Ok(CommandInput { reading, files, keys, options, copies: Vec::new(), has_documents, memory: None })
    }

    /// The job so far. It gives JSON only after [`settle`](Self::settle) or [`plan`](Self::plan).
    pub fn job(&self) -> Json {
        let limits: serde_json::Map<_, _> =
            self.reading.limits.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect();
        let mut job = json!({ "input": [self.keys], "limits": limits });
        if let Some(memory) = &self.memory {
            job["state"] = json!({ "name": memory.name });
        }
        job
    }

    /// From now on it has only the files that are new to this data set, in the database of this `[[output]]`.
    pub fn read_incrementally(&mut self, data_set: &str, output: &Json) {
        self.keys["incremental"] = true.into();
        self.memory = Some(CommandState { name: state_of_data_set(data_set), output: output.clone() });
    }

    /// Lets the files be read more than once, which a pipe doesn't allow.
    pub fn copy_pipes(&mut self) -> Result<()> {
        for file in self.files.iter().filter(|file| is_pipe(file)) {
            if self.options.shipped.iter().any(|(copied, _)| copied == file) {
                continue;
            }
            let (staged, path) = match file.as_str() {
                "-" => temporary(std::io::stdin())?,
                pipe => temporary(std::fs::File::open(pipe).map_err(|error| Error::reading(pipe, error))?)?,
            };
            self.copies.push(staged);
            self.options.shipped.push((file.clone(), path.into()));
        }
        Ok(())
    }

    /// As [`plan`](Self::plan), for a command that needs only the [`job`](Self::job).
    pub fn settle(
        &mut self,
        defined: Option<&Definitions>,
        run: &RunOptions,
        session: &Session,
    ) -> Result<()> {
        if !self.has_documents {
            self.plan(defined, run, session)?;
        }
        Ok(())
    }

    /// Plans the input alone. Each row of a table becomes an object, and CSV is read once first to find its numbers.
    /// `defined` are the definitions that the records will have to fit.
    pub fn plan(
        &mut self,
        defined: Option<&Definitions>,
        run: &RunOptions,
        session: &Session,
    ) -> Result<Plan> {
        if self.has_documents {
            return self.plan_as(self.keys.clone(), session);
        }
        self.copy_pipes()?;
        let given = self.reading.input(self.files)?;
        let mut table_keys = self.keys.clone();
        table_keys["as_json"] = Json::Null;
        table_keys["unquoted"] = Json::Null;
        let table = self.plan_as(table_keys, session)?;
        let format = table.first_input().format.clone();
        if format.as_ref().is_some_and(|format| format.record_kind() == RecordKind::Document) {
            return Ok(table);
        }
        self.keys["as_json"] = true.into();
        if given["unquoted"].is_null() && format.is_some_and(|format| format.has_text_cells()) {
            let typed: Vec<String> =
                given["types"].as_object().into_iter().flat_map(|types| types.keys()).cloned().collect();
            let unquoted = unquoted_columns(&table, run, &typed, defined)?;
            self.keys["unquoted"] = if unquoted.is_empty() { Json::Null } else { unquoted.into() };
        }
        self.plan_as(self.keys.clone(), session)
    }

    fn plan_as(&self, keys: Json, session: &Session) -> Result<Plan> {
        let mut job = self.job();
        job["input"][0] = keys;
        let Some(memory) = &self.memory else {
            return Job::from_json(job, &self.options)?.plan(session.wiring());
        };
        job["output"] = json!([memory.output]);
        Job::from_json(job, &self.options)?.plan_unread(session.wiring())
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
