//! What the messages mean. `_jsonmill_serve.py` is the other end.
//!
//! A request's first part is its name. An answer's first part is its head, which is an [`Answer`] as JSON. The
//! requests come in this order:
//!
//! | Request | Its other parts | The answer's other parts |
//! |---|---|---|
//! | `load` | The file's text | The description of each plugin |
//! | `choose` | A plugin's kind, name and options | Its [`Declaration`] |
//! | `start` | A [`Setup`] | None. A class is made now, so `check` ends before this |
//! | `rows`, to a step | How many, and their columns | The added columns |
//! | `rows`, to a sink | How many, and each as an object | None |
//! | `stream`, to a source | None | Any number of answers, which `source.rs` describes |
//! | `save`, to a step | None | Its state, if it has one |
//! | `close` | None | None. Only `save` may follow |

use std::collections::{HashMap, VecDeque};

use indexmap::IndexMap;
use jsonmill_runtime::driver::rejection;
use jsonmill_sdk::{Error, Field, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::channel::{Message, rubbish};
use super::process::{CancelCheck, Process};

/// What the decorator says, given the options. `Declaration` in `api.py` explains the fields.
#[derive(Deserialize)]
pub struct Declaration {
    pub adds: IndexMap<String, String>,
    /// With the columns that options name. `None` stands for all.
    pub reads: Option<Vec<String>>,
    pub ports: Vec<String>,
    pub batch: bool,
    pub in_order: bool,
    pub effects: bool,
    pub endless: bool,
    pub batch_rows: usize,
}

/// What a process learns when the run starts.
#[derive(Default, Serialize)]
pub struct Setup {
    /// The columns of the rows that it will get.
    pub fields: Vec<Field>,
    /// One more column follows, with an object of those that the data decides.
    pub is_open: bool,
    /// As an earlier run has saved it.
    pub state: Option<String>,
    /// How many requests it must take at once. Each then starts with a number, which its answer repeats.
    pub concurrency: Option<usize>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Answer {
    /// The request as a whole has failed.
    fault: Option<Fault>,
    /// Python can't hold one of the batch's values, and has called nothing.
    pub unreadable: Option<String>,
    /// By row, in order. Any other row of a step gives one result, to its first port.
    pub fates: VecDeque<(usize, Fate)>,
    /// By result: why one of its values couldn't be sent.
    pub unfit: HashMap<usize, String>,
    /// A source has given its last record.
    pub is_end: bool,
    /// The parts after the head.
    #[serde(skip)]
    pub parts: Message,
}

/// What has become of a row.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    /// The port of each of its results.
    Gives(Vec<usize>),
    Rejected(Rejection),
    /// The step has not seen the rows after it.
    Faulted(Fault),
}

/// A `jsonmill.Reject`.
#[derive(Deserialize)]
pub struct Rejection {
    code: String,
    message: String,
}

/// Any other exception.
#[derive(Deserialize)]
pub struct Fault {
    message: String,
    /// The option that it is about.
    option: Option<String>,
    /// In seconds, if it is a `jsonmill.Retry`.
    retry_after: Option<u64>,
}

impl From<Rejection> for Error {
    fn from(rejected: Rejection) -> Error {
        rejection(rejected.code, rejected.message)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Error {
        if let Some(seconds) = fault.retry_after {
            Error::transient(fault.message).retry_after(seconds)
        } else if let Some(option) = fault.option {
            Error::option(&option, fault.message)
        } else {
            Error::fail(fault.message)
        }
    }
}

/// Whether the error comes from a `jsonmill.Retry`.
pub fn may_pass(error: &Error) -> bool {
    jsonmill_runtime::driver::failure(error.clone()).retry_after.is_some()
}

pub fn parse_part<T: DeserializeOwned>(part: &[u8]) -> Result<T> {
    serde_json::from_slice(part).map_err(|_| rubbish())
}

impl Answer {
    /// A fault becomes the error. The process can take further requests after it.
    pub fn parse(message: Message) -> Result<Answer> {
        let mut parts = message.into_iter();
        let mut answer: Answer = parse_part(&parts.next().ok_or_else(rubbish)?)?;
        if let Some(fault) = answer.fault.take() {
            return Err(fault.into());
        }
        answer.parts = parts.collect();
        Ok(answer)
    }

    /// The part after the head, as JSON.
    pub fn content<T: DeserializeOwned>(&self) -> Result<T> {
        parse_part(self.parts.first().ok_or_else(rubbish)?)
    }

    pub fn into_texts(self) -> Result<Vec<String>> {
        self.parts.into_iter().map(|part| String::from_utf8(part).map_err(|_| rubbish())).collect()
    }
}

/// The start of a `rows` request.
pub fn rows_request(count: usize) -> Message {
    vec![b"rows".to_vec(), count.to_string().into_bytes()]
}

pub fn ask(process: &mut Process, request: &[impl AsRef<[u8]>], check: CancelCheck) -> Result<Answer> {
    process.send(request)?;
    Answer::parse(process.receive(check)?)
}
