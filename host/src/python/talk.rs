//! What is said to a process, in the order in which `_jsonmill_serve.py` expects it.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use indexmap::IndexMap;
use jsonmill_sdk::protocol::Description;
use jsonmill_sdk::{Error, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::process::{Check, Process, rubbish};
use crate::parallel::{Idle, lock};

/// The first part of each answer.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Answer {
    error: Option<String>,
    /// The option that `error` is about.
    option: Option<String>,
    /// Python can't hold one of the batch's values.
    pub unreadable: Option<String>,
    /// By row, in order. Any other row gives one result.
    pub fates: VecDeque<(usize, Fate)>,
    /// By result: why one of its values couldn't be sent.
    pub unfit: HashMap<usize, String>,
    /// The other parts.
    #[serde(skip)]
    pub parts: Vec<Vec<u8>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Gives(usize),
    Rejected { code: String, message: String },
    Failed(String),
}

/// What the decorator says, given the options.
#[derive(Deserialize)]
pub struct Declaration {
    pub adds: IndexMap<String, String>,
    pub reads: Option<Vec<String>>,
    pub batch: bool,
}

impl Answer {
    fn receive(process: &mut Process, check: Check) -> Result<Answer> {
        let mut parts = process.receive(check)?.into_iter();
        let answer: Answer =
            serde_json::from_slice(&parts.next().unwrap_or_default()).map_err(|_| rubbish())?;
        match (&answer.error, &answer.option) {
            (Some(error), Some(option)) => Err(Error::option(option, error)),
            (Some(error), None) => Err(Error::fail(error)),
            _ => Ok(Answer { parts: parts.collect(), ..answer }),
        }
    }

    fn to(message: &Json, process: &mut Process, check: Check) -> Result<Answer> {
        process.send(&[message.to_string()])?;
        Answer::receive(process, check)
    }

    fn content<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(self.parts.first().ok_or_else(rubbish)?).map_err(|_| rubbish())
    }
}

/// A file of steps.
#[derive(Clone)]
pub struct Script {
    python: PathBuf,
    file: PathBuf,
    /// Interpreters that are yet to run the file.
    waiting: Arc<Mutex<VecDeque<Process>>>,
}

impl Script {
    /// Starts so many interpreters side by side, since one takes as long as a small job.
    pub fn new(python: PathBuf, file: PathBuf, interpreters: usize) -> Result<Script> {
        let waiting = (0..interpreters).map(|_| Process::start(&python, &file)).collect::<Result<_>>()?;
        Ok(Script { python, file, waiting: Arc::new(Mutex::new(waiting)) })
    }

    /// Has a process run the file.
    pub fn start(&self, check: Check) -> Result<(Process, Vec<Description>)> {
        let waiting = lock(&self.waiting).pop_front();
        let mut process = waiting.map_or_else(|| Process::start(&self.python, &self.file), Ok)?;
        let steps = Answer::to(&"run".into(), &mut process, check)?.content()?;
        Ok((process, steps))
    }
}

/// The processes of one step of a job. There are as many as have been at work at once.
pub struct Crew {
    script: Script,
    /// The function and its options.
    choice: Json,
    /// The columns of the batches.
    reads: Json,
    idle: Idle<Process>,
}

pub fn choose(process: &mut Process, choice: &Json) -> Result<Declaration> {
    Answer::to(choice, process, &|| Ok(()))?.content()
}

impl Crew {
    /// `first` has been told the choice already.
    pub fn new(script: Script, choice: Json, reads: Json, mut first: Process) -> Result<Crew> {
        Answer::to(&reads, &mut first, &|| Ok(()))?;
        let idle = Idle::default();
        idle.leave(first);
        Ok(Crew { script, choice, reads, idle })
    }

    fn hire(&self, check: Check) -> Result<Process> {
        let (mut process, _) = self.script.start(check)?;
        Answer::to(&self.choice, &mut process, check)?;
        Answer::to(&self.reads, &mut process, check)?;
        Ok(process)
    }

    pub fn ask(&self, batch: &[Vec<u8>], check: Check) -> Result<Answer> {
        let mut process = self.idle.take().map_or_else(|| self.hire(check), Ok)?;
        process.send(batch)?;
        let answer = Answer::receive(&mut process, check)?;
        self.idle.leave(process);
        Ok(answer)
    }

    pub fn dismiss(&self) -> Result<()> {
        let mut all = self.idle.take_all();
        all.iter_mut().for_each(Process::dismiss);
        all.into_iter().try_for_each(Process::expect_end)
    }
}
