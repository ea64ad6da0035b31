//! What `jsonmill replay` finds in the file: the records to run, and those that must wait for a person.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use jsonmill_sdk::Field;
use serde::{Deserialize, Serialize};

use super::{Line, ReplayFile, field_of, records};
use crate::spool::Entries;
use crate::{Error, Result};

/// What the job is now.
pub struct Rules<'a> {
    /// The names of the inputs that can take records, by their places in the job.
    pub inputs: BTreeMap<u32, &'a str>,
    pub state: Option<&'a str>,
    pub do_all_outputs_merge: bool,
    /// The first step that has saved a state, unless the replay is forced.
    pub saving_step: Option<SavingStep<'a>>,
}

pub struct SavingStep<'a> {
    pub name: &'a str,
    /// The inputs and steps whose rejects it has not counted: those above it, and itself.
    pub rejecters_before: BTreeSet<&'a str>,
}

/// Why a record isn't run.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Hold {
    HasGivenRows,
    IsCounted(String),
    IsDamaged,
    IsSealed,
    OtherInput(String),
    OtherState(String),
}

impl Hold {
    fn explanation(&self) -> String {
        match self {
            Hold::HasGivenRows => "some rows have landed already, and would land again; \
                take those out of `row` or of the outputs, and then remove `has_given_rows`"
                .to_owned(),
            Hold::IsCounted(step) => {
                format!(
                    "the step `{step}` may have counted it in the state that it saves; `--force` replays such records"
                )
            }
            Hold::IsDamaged => {
                "`row` may not be what the source had; mend it, and then remove `is_damaged`".to_owned()
            }
            Hold::IsSealed => {
                "a hash stands for a secret that the job no longer has; put the value in its place".to_owned()
            }
            Hold::OtherInput(name) => {
                format!("the job has no input `{name}` to take records; change `input`")
            }
            Hold::OtherState(name) => {
                format!("kept by the job with the state `{name}`; if that is this one, change `state`")
            }
        }
    }
}

impl Rules<'_> {
    fn input_for(&self, line: &Line) -> Result<u32, Hold> {
        if let Some(now) = self.state
            && let Some(then) = line.state()
            && then != now
        {
            return Err(Hold::OtherState(then));
        } else if line.is_sealed() {
            return Err(Hold::IsSealed);
        } else if line.is_damaged() {
            return Err(Hold::IsDamaged);
        } else if line.has_given_rows() && !self.do_all_outputs_merge {
            return Err(Hold::HasGivenRows);
        }
        if let Some(saving) = &self.saving_step
            && (line.has_given_rows() || !saving.rejecters_before.contains(&*line.rejecter()))
        {
            return Err(Hold::IsCounted(saving.name.to_owned()));
        }
        let name = line.input();
        // A job's only input is the same one under any name.
        let found = self.inputs.iter().find(|(_, own)| **own == name || self.inputs.len() == 1);
        found.map(|(&input, _)| input).ok_or(Hold::OtherInput(name))
    }
}

/// One line of the file.
#[derive(Serialize, Deserialize)]
pub struct Slot {
    /// The input and the record that it becomes. If it isn't run, they are those of the last line that is.
    pub input: u32,
    pub record: u64,
    pub is_run: bool,
    pub text: String,
}

/// The records that one input gets.
#[derive(Default)]
pub struct KeptInput {
    pub records: u64,
    /// The file that each stretch of them has come from, and how many it has.
    pub files: Vec<(String, u64)>,
    /// The columns of all, with the type that each had last.
    pub fields: IndexMap<String, Field>,
}

impl KeptInput {
    fn add(&mut self, line: &Line) -> Result<(), String> {
        self.records += 1;
        let file = line.file();
        match self.files.last_mut() {
            Some((last, count)) if *last == file => *count += 1,
            _ => self.files.push((file, 1)),
        }
        for (name, type_name) in line.columns() {
            let field = field_of(&name, &type_name)?;
            self.fields.insert(name, field);
        }
        Ok(())
    }
}

/// A copy of the file, so that an edit during the replay can't shift its records.
#[derive(Default)]
pub struct Backlog {
    pub slots: Entries<Slot>,
    /// By their places in the job.
    pub inputs: BTreeMap<u32, KeptInput>,
    /// The file's, when it was copied.
    pub stamp: Option<(u64, std::time::SystemTime)>,
    /// Those that are run though some of their rows have landed, each by its input and its number there.
    pub have_given_rows: BTreeSet<(u32, u64)>,
    holds: BTreeMap<Hold, u64>,
}

impl Backlog {
    pub fn read(file: &ReplayFile, rules: &Rules) -> Result<Backlog> {
        let mut backlog = Backlog { stamp: file.stamp(), ..Backlog::default() };
        let mut number = 0;
        let mut last = Slot { input: 0, record: 0, is_run: false, text: String::new() };
        file.read(|bytes| {
            number += 1;
            let broken = |problem| Error::reading(file.name(), format!("line {number}: {problem}"));
            let text = std::str::from_utf8(bytes).map_err(|_| broken("it is not UTF-8".to_owned()))?;
            // Some editors put a byte order mark before the first line.
            let text = text.trim_start_matches('\u{FEFF}').trim();
            if text.is_empty() {
                return Ok(());
            }
            let mut line = Line::parse(text).map_err(broken)?;
            line.unseal();
            match rules.input_for(&line) {
                Ok(input) => {
                    let kept = backlog.inputs.entry(input).or_default();
                    kept.add(&line).map_err(broken)?;
                    if line.has_given_rows() {
                        backlog.have_given_rows.insert((input, kept.records));
                    }
                    last = Slot { input, record: kept.records, is_run: true, text: line.to_string() };
                }
                Err(hold) => {
                    *backlog.holds.entry(hold).or_default() += 1;
                    last.is_run = false;
                    last.text = line.to_string();
                }
            }
            backlog.slots.push(&last)
        })?;
        Ok(backlog)
    }

    /// How many records are run.
    pub fn due(&self) -> u64 {
        self.inputs.values().map(|input| input.records).sum()
    }

    /// On the records that aren't.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.holds
            .iter()
            .map(|(hold, &count)| format!("{} not replayed: {}", records(count), hold.explanation()))
    }
}
