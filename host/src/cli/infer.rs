//! `jsonmill infer`: the tables that cover some JSON.

use std::path::Path;

use super::args::{Reading, Shaping, Work};
use super::reading::for_flags;
use super::{Session, print, tell};
use crate::infer::{Definitions, Inference, Wishes};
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
    pub fn wishes(&self, files: &[String]) -> Wishes {
        Wishes {
            name: self.name.clone().unwrap_or_else(|| dataset_name(files)),
            name_length: NAME_LENGTH,
            each: self.each.clone(),
            split_by: self.split_by.clone(),
            key: self.key.clone(),
            timestamps: self.timestamps,
            one_or_many: self.one_or_many,
            wrappers: self.unwrap.as_deref().and_then(|format| serde_json::from_value(format.into()).ok()),
            ..Wishes::default()
        }
    }
}

pub fn infer(
    files: &[String],
    extend: Option<&str>,
    shaping: &Shaping,
    reading: &Reading,
    work: &Work,
    options: &JobOptions,
    session: &Session,
) -> Result<()> {
    let read = |file| {
        Definitions::parse(
            file,
            &std::fs::read_to_string(file).map_err(|error| Error::job(Error::reading(file, error)))?,
        )
    };
    let wishes =
        Wishes { old: extend.map(read).transpose()?, is_growing: extend.is_some(), ..shaping.wishes(files) };
    let plan = reading.plan(files, options, session).map_err(for_flags)?;
    let inference =
        Inference { plan: &plan, options: &work.options(), wishes: &wishes, skips_bad_records: false };
    let Some(inferred) =
        session.with_progress(plan.input_bytes(), true, || inference.tables()).map_err(for_flags)?
    else {
        return Ok(());
    };
    inferred
        .notes
        .iter()
        .chain(&plan.first_input().remarks())
        .for_each(|note| tell(&format!("note: {note}\n")));
    print(&inferred.definitions.to_hen())
}
