//! The file that shows rejected rows to people.
//!
//! It is written as the job runs, so that it also tells of a run that fails. But the rejects of a step that holds
//! rows back, and those of a database, come late. A job that runs once sorts the file at its end if it must.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use jsonmill_abi::Origin;
use jsonmill_json::text::quote;

use super::rejects::{Reject, Rejecter};
use super::shown_row::cut_values;
use crate::id::Id;
use crate::plan::Plan;
use crate::report::FileReport;
use crate::spool::{Block, Spool};
use crate::store::{Address, Ranges, Showing, descriptor, make_private, sync_file};
use crate::{Error, Result, clock};

pub struct RejectsFile {
    address: Address,
    stream: Box<dyn Write + Send>,
    written: WrittenSoFar,
    /// What was there before the lines that may yet be taken back.
    kept: Option<WrittenSoFar>,
    /// A [`LineEntry`] for each line.
    index: Spool,
    /// The parts of the index that have not been taken back.
    blocks: Vec<Block>,
    /// What the latest line sorts by.
    last: Option<(Origin, Rejecter)>,
    is_sorted: bool,
    /// It holds the rows of earlier runs too, and stays in the order of writing.
    appends: bool,
    has_times: bool,
    is_synced: bool,
}

/// How much this run has written.
#[derive(Clone, Copy, Default)]
struct WrittenSoFar {
    rows: u64,
    bytes: u64,
    blocks: usize,
}

/// What sorting needs to know of a line. Entries sort in the order of their fields.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LineEntry {
    input: u64,
    record: u64,
    /// 0 for an input, and for a node its place in the plan from 1.
    rejecter: u64,
    /// Where the line starts in the file.
    offset: u64,
    length: u64,
}

impl LineEntry {
    const BYTES: usize = size_of::<LineEntry>();

    fn new(reject: &Reject, offset: u64, length: u64) -> LineEntry {
        let rejecter = match reject.by {
            Rejecter::Input(_) => 0,
            Rejecter::Node(node) => node.index() as u64 + 1,
        };
        LineEntry {
            input: reject.origin.input.into(),
            record: reject.origin.record,
            rejecter,
            offset,
            length,
        }
    }

    fn write_to(&self, index: &mut Vec<u8>) {
        for number in [self.input, self.record, self.rejecter, self.offset, self.length] {
            index.extend(number.to_le_bytes());
        }
    }

    fn read(bytes: &[u8; LineEntry::BYTES]) -> LineEntry {
        let (words, _) = bytes.as_chunks();
        let word = |place: usize| u64::from_le_bytes(words[place]);
        LineEntry { input: word(0), record: word(1), rejecter: word(2), offset: word(3), length: word(4) }
    }
}

impl RejectsFile {
    pub fn create(address: Address, plan: &Plan) -> Result<RejectsFile> {
        let appends = plan.is_recurring();
        if let Some(path) = &address.path {
            make_private(path).map_err(|error| Error::writing(&address.name, error))?;
        }
        let mut stream = address.put(if appends { Showing::Appended } else { Showing::Live })?.stream;
        if !appends && regular_file(&address).is_some() {
            // Only a stream that appends follows the file's end when lines are taken back.
            stream = address.put(Showing::Appended)?.stream;
        }
        Ok(RejectsFile {
            address,
            stream,
            written: WrittenSoFar::default(),
            kept: None,
            index: Spool::default(),
            blocks: Vec::new(),
            last: None,
            is_sorted: true,
            appends,
            // Its lines come from many runs. But a test must give the same bytes each time.
            has_times: appends && !plan.is_rehearsal,
            is_synced: true,
        })
    }

    pub fn sync(&mut self) -> Result<()> {
        if !self.is_synced
            && let Some(path) = &self.address.path
        {
            sync_file(path).map_err(|error| Error::writing(&self.address.name, error))?;
            self.is_synced = true;
        }
        Ok(())
    }

    pub fn report(&self) -> FileReport {
        FileReport { path: self.address.name.clone(), table: None, rows: self.written.rows }
    }

    /// Starts on lines that may be taken back, and takes back those since the last such call. A pipe has passed
    /// them on already.
    pub fn start_over(&mut self) -> Result<()> {
        let kept = *self.kept.get_or_insert(self.written);
        let surplus = self.written.bytes - kept.bytes;
        self.written = kept;
        self.blocks.truncate(kept.blocks);
        let Some(path) = regular_file(&self.address) else { return Ok(()) };
        if surplus == 0 {
            return Ok(());
        }
        let shorten = || {
            let file = File::options().write(true).open(path)?;
            file.set_len(file.metadata()?.len().saturating_sub(surplus))
        };
        shorten().map_err(|error| Error::writing(&self.address.name, error))
    }

    /// All lines so far stay.
    pub fn keep(&mut self) {
        self.kept = None;
    }

    fn line_of(&self, reject: &Reject, plan: &Plan) -> String {
        let mut line = String::from("{");
        if self.has_times {
            line += &format!(r#""time":"{}","#, clock::now());
        }
        line += &format!(r#""step":{},{}"#, quote(reject.by.name(plan)), place_of(reject.origin, plan));
        if let Some(value_line) = reject.value_line(plan) {
            line += &format!(r#","value_line":{value_line}"#);
        }
        line += &format!(r#","error_code":{}"#, quote(&reject.code));
        line += &format!(r#","error_message":{}"#, quote(reject.shown_message(plan)));
        if plan.keeps_rejected_data() {
            line += r#","row":"#;
            match reject.by {
                // Any other row has been cut already, if it may be.
                Rejecter::Input(_) if plan.is_in_a_file(reject.origin) => line += &cut_values(&reject.row),
                _ => line += &reject.row,
            }
        }
        line + "}\n"
    }

    pub fn write(&mut self, rejects: &[Reject], plan: &Plan) -> Result<()> {
        let mut text = String::new();
        let mut index = Vec::new();
        for reject in rejects {
            let line = self.line_of(reject, plan);
            let line = crate::secrets::hide_in_json(&line);
            let offset = self.written.bytes + text.len() as u64;
            LineEntry::new(reject, offset, line.len() as u64).write_to(&mut index);
            text += &line;

            let order = Some((reject.origin, reject.by));
            self.is_sorted &= self.last <= order;
            self.last = order;
        }
        if !self.appends {
            self.blocks.push(Block { offset: self.index.append(&[&index])?, length: index.len() });
        }
        self.is_synced = false;
        let written = self.stream.write_all(text.as_bytes()).and_then(|()| self.stream.flush());
        written.map_err(|error| Error::writing(&self.address.name, error))?;
        self.written.rows += rejects.len() as u64;
        self.written.bytes += text.len() as u64;
        self.written.blocks = self.blocks.len();
        Ok(())
    }

    /// Sorts the file if it needs that, and can be.
    pub fn close(self) -> Result<()> {
        if self.is_sorted || self.appends {
            return Ok(());
        }
        let Some(path) = regular_file(&self.address) else { return Ok(()) };
        let name = &self.address.name;
        let mut entries = Vec::new();
        for &block in &self.blocks {
            let bytes = self.index.read(block)?;
            let (whole_entries, _) = bytes.as_chunks();
            entries.extend(whole_entries.iter().map(LineEntry::read));
        }
        entries.sort_unstable();
        let mut draft = self.address.put(Showing::AtCommit)?;
        let mut copy = || {
            let unsorted = File::open(path)?;
            let mut sorted = BufWriter::new(&mut draft.stream);
            let mut line = Vec::new();
            for entry in &entries {
                line.resize(entry.length as usize, 0);
                unsorted.read_exact_at(entry.offset, &mut line)?;
                sorted.write_all(&line)?;
            }
            sorted.flush()
        };
        copy().map_err(|error| Error::writing(name, error))?;
        draft.publish(name)
    }
}

/// Its path, unless it is a pipe, a device or a stream that the process was started with.
fn regular_file(address: &Address) -> Option<&Path> {
    address.path.as_deref().filter(|path| path.is_file() && descriptor(path).is_none())
}

/// The other members of a line in the rejects file or the replay file. A source's unit may not repeat one.
const TAKEN_KEYS: [&str; 15] = [
    "time",
    "step",
    "file",
    "value_line",
    "error_code",
    "error_message",
    "row",
    "version",
    "batch",
    "input",
    "state",
    "columns",
    "unparsed",
    "has_given_rows",
    "is_damaged",
];

/// The members that say where a row comes from.
pub fn place_of(origin: Origin, plan: &Plan) -> String {
    if let Some(spot) = plan.spot_of(origin) {
        let part = quote(&spot.part);
        let number = spot.number;
        return match &*spot.unit {
            "line" => format!(r#""file":{part},"line":{number}"#),
            unit if TAKEN_KEYS.contains(&unit) => {
                format!(r#""file":{part},"line":null,"{unit}_number":{number}"#)
            }
            unit => format!(r#""file":{part},"line":null,{}:{number}"#, quote(unit)),
        };
    }
    let file = plan.file_of(origin).map_or("null".to_owned(), quote);
    let line = plan.line_of(origin).map_or("null".to_owned(), |line| line.to_string());
    format!(r#""file":{file},"line":{line}"#)
}
