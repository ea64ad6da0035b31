//! `jsonmill infer`: the tables that cover some JSON.

use std::path::Path;

use jsonmill_rows::debezium;

use super::args::{Infer, Reading, Shaping};
use super::reading::{CommandInput, for_flags};
use super::{Session, print, tell};
use crate::hen_file::Definitions;
use crate::infer::{Inference, Wishes, graph};
use crate::{Error, JobOptions, Result};

const NAME_LENGTH: usize = 100;

/// The first file's name without its extensions.
fn dataset_name(files: &[String]) -> String {
    let name = Path::new(&files[0]).file_name().unwrap_or_default().to_string_lossy();
    let stem = name
        .split('.')
        .next()
        .filter(|stem| stem.contains(char::is_alphanumeric) && !stem.contains(['*', '?', '[']));
    stem.unwrap_or("records").to_owned()
}

impl Shaping {
    pub fn wishes(&self, files: &[String], reading: &Reading) -> Result<Wishes> {
        let mut wishes = Wishes {
            name: self.name.clone().unwrap_or_else(|| dataset_name(files)),
            name_length: NAME_LENGTH,
            each: self.each.clone(),
            split_by: self.split_by.clone(),
            key: self.key.clone(),
            timestamps: self.timestamps,
            one_or_many: self.one_or_many,
            unwrap: self.unwrap.as_deref().and_then(|format| serde_json::from_value(format.into()).ok()),
            keep: reading.added_columns()?,
            ..Wishes::default()
        };
        if !self.has_change_events() {
            return Ok(wishes);
        }
        if self.each.is_some() || self.split_by.is_some() {
            return Err(Error::job(
                "--unwrap debezium makes a record of each event and a table of each source table, so it takes no --each or --split-by",
            ));
        }
        wishes.unchanged = Some(debezium::UNAVAILABLE.to_owned());
        if self.name.is_none() {
            wishes.split_by = Some(format!("@.{}", debezium::TABLE));
            // The definitions are stored under this name, and must be found again whatever tomorrow's file is called.
            wishes.name = "debezium".to_owned();
        }
        Ok(wishes)
    }

    pub fn has_change_events(&self) -> bool {
        self.unwrap.as_deref() == Some("debezium")
    }
}

pub fn infer(arguments: &Infer, options: &JobOptions, session: &Session) -> Result<()> {
    let Infer { files, extend, shaping, reading, work, .. } = arguments;
    let mut wishes = shaping.wishes(files, reading)?;
    wishes.old = extend.as_deref().map(Definitions::read).transpose()?;
    wishes.is_growing = extend.is_some();
    let mut input = CommandInput::new(reading, files, options.clone()).map_err(for_flags)?;
    let plan = input.plan(wishes.old.as_ref(), &work.options(), session).map_err(for_flags)?;
    wishes.one_or_many |= plan.first_input().implies_one_or_many();
    let inference = Inference {
        plan: &plan,
        options: &work.options(),
        wishes: &wishes,
        skips_bad_records: false,
        advice_for_bad_record: None,
    };
    let inferred = session.with_progress(plan.input_bytes(), true, || inference.tables(None));
    let Some(mut inferred) = inferred.map_err(for_flags)? else { return Ok(()) };
    if !wishes.keep.is_empty() {
        inferred.definitions.keep_columns(&wishes.keep)?;
    }
    for note in inferred.notes.iter().chain(&plan.first_input().remarks()) {
        tell(&format!("note: {note}\n"));
    }
    for warning in &inferred.warnings {
        tell(&format!("warning: {warning}\n"));
    }
    print(&if arguments.graph { graph(&inferred.definitions) } else { inferred.definitions.to_hen() })
}
