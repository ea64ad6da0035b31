//! The file that keeps rejected rows.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use jsonmill_abi::Origin;
use jsonmill_json::text::quote;

use super::rejects::{Reject, Rejecter, cut_values};
use crate::id::Id;
use crate::plan::Plan;
use crate::report::FileReport;
use crate::spool::{Block, Spool};
use crate::store::{Address, Ranges, Showing, descriptor, make_private, sync_file};
use crate::{Error, Result, clock};

/// Written as the job runs. Rows that a step held back come late, so it may need sorting at the end.
pub struct RejectsFile {
    address: Address,
    stream: Box<dyn Write + Send>,
    written: Extent,
    /// What was there before the lines that may yet be taken back.
    kept: Option<Extent>,
    /// For each line: its input, its record, its rejecter and its length.
    index: Spool,
    blocks: Vec<Block>,
    last: Option<(Origin, Rejecter)>,
    is_sorted: bool,
    /// It holds the rows of earlier runs too, and stays in the order of writing.
    appends: bool,
    has_times: bool,
    is_synced: bool,
}

/// How much this run has written.
#[derive(Clone, Copy, Default)]
struct Extent {
    rows: u64,
    bytes: u64,
    blocks: usize,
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
            written: Extent::default(),
            kept: None,
            index: Spool::default(),
            blocks: Vec::new(),
            last: None,
            is_sorted: true,
            appends,
            has_times: appends && !plan.is_rehearsal,
            is_synced: true,
        })
    }

    pub fn sync(&mut self) -> Result<()> {
        let path = self.address.path.as_deref().filter(|_| !std::mem::replace(&mut self.is_synced, true));
        path.map_or(Ok(()), sync_file).map_err(|error| Error::writing(&self.address.name, error))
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
        if let Some(value_line) = reject.value_line()
            && plan.spot_of(reject.origin).is_none()
        {
            line += &format!(r#","value_line":{value_line}"#);
        }
        line += &format!(r#","error_code":{}"#, quote(&reject.code));
        line += &format!(r#","error_message":{}"#, quote(reject.shown_message(plan)));
        if plan.keeps_rejected_data() {
            line += r#","row":"#;
            match reject.by {
                Rejecter::Input(_) if plan.is_in_a_file(reject.origin) => line += &cut_values(&reject.row),
                _ => line += &reject.row,
            }
        }
        line + "}\n"
    }

    pub fn write(&mut self, rejects: &[Reject], plan: &Plan) -> Result<()> {
        let mut text = String::new();
        let mut index = Vec::new();
        for reject @ Reject { origin, by, .. } in rejects {
            let line = self.line_of(reject, plan);
            let line = crate::secrets::hide_in_json(&line);
            text += &line;
            let rank = if let Rejecter::Node(node) = by { node.index() as u64 + 1 } else { 0 };
            let entry = [origin.input.into(), origin.record, rank, line.len() as u64];
            index.extend_from_slice(entry.map(u64::to_le_bytes).as_flattened());
            self.is_sorted &= self.appends || self.last.replace((*origin, *by)) <= Some((*origin, *by));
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

    pub fn close(self) -> Result<()> {
        let Some(path) = regular_file(&self.address) else { return Ok(()) };
        if self.is_sorted {
            return Ok(());
        }
        let name = &self.address.name;
        let mut lines = Vec::new();
        let mut start = 0;
        for block in self.blocks {
            for entry in self.index.read(block)?.as_chunks::<32>().0 {
                let [input, record, rank, length] =
                    std::array::from_fn(|at| u64::from_le_bytes(entry.as_chunks().0[at]));
                lines.push((input, record, rank, start, length));
                start += length;
            }
        }
        lines.sort_unstable();
        let mut draft = self.address.put(Showing::AtCommit)?;
        let mut copy = || {
            let unsorted = File::open(path)?;
            let mut sorted = BufWriter::new(&mut draft.stream);
            let mut line = Vec::new();
            for &(.., start, length) in &lines {
                line.resize(length as usize, 0);
                unsorted.read_exact_at(start, &mut line)?;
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

/// The members that say where a row comes from.
pub fn place_of(origin: Origin, plan: &Plan) -> String {
    if let Some(spot) = plan.spot_of(origin) {
        return format!(r#""file":{},"line":null,{}:{}"#, quote(&spot.part), quote(&spot.unit), spot.number);
    }
    let file = plan.file_of(origin).map_or("null".to_owned(), quote);
    let line = if origin.line > 0 { origin.line.to_string() } else { "null".to_owned() };
    format!(r#""file":{file},"line":{line}"#)
}
