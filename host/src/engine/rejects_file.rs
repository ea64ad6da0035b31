//! The file that keeps rejected rows.

use std::fs::File;
use std::io::{BufWriter, Write};

use jsonmill_abi::Origin;
use jsonmill_json::text::quote;

use super::rejects::{Reject, Rejecter};
use crate::id::Id;
use crate::plan::Plan;
use crate::report::FileReport;
use crate::spool::{Block, Spool};
use crate::store::{Address, Ranges, Showing, descriptor, sync_file};
use crate::{Error, Result};

/// Written as the job runs. Rows that a step held back come late, so it may need sorting at the end.
pub struct RejectsFile {
    address: Address,
    rows: u64,
    stream: Box<dyn Write + Send>,
    /// For each line: its input, its record, its rejecter and its length.
    index: Spool,
    blocks: Vec<Block>,
    last: Option<(Origin, Rejecter)>,
    is_sorted: bool,
    /// It holds the rows of earlier runs too, and stays in the order of writing.
    appends: bool,
    is_synced: bool,
}

impl RejectsFile {
    pub fn create(address: Address, appends: bool) -> Result<RejectsFile> {
        let (stream, (index, blocks)) = (
            address.put(if appends { Showing::Appended } else { Showing::Live })?.stream,
            Default::default(),
        );
        Ok(RejectsFile {
            address,
            rows: 0,
            stream,
            index,
            blocks,
            last: None,
            is_sorted: true,
            appends,
            is_synced: true,
        })
    }

    pub fn sync(&mut self) -> Result<()> {
        let path = self.address.path.as_deref().filter(|_| !std::mem::replace(&mut self.is_synced, true));
        path.map_or(Ok(()), sync_file).map_err(|error| Error::writing(&self.address.name, error))
    }

    pub fn report(&self) -> FileReport {
        FileReport { path: self.address.name.clone(), table: None, rows: self.rows }
    }

    pub fn write(&mut self, rejects: &[Reject], plan: &Plan) -> Result<()> {
        let (mut text, mut index) = (String::new(), Vec::new());
        for reject @ Reject { origin, by, code, message, row, .. } in rejects {
            let place = place_of(reject, plan);
            let (step, code, message, start) =
                (quote(by.name(plan)), quote(code), quote(message), text.len());
            text += &format!(
                r#"{{"step":{step},{place},"error_code":{code},"error_message":{message},"row":{row}}}"#
            );
            text.push('\n');
            let rank = if let Rejecter::Node(node) = by { node.index() as u64 + 1 } else { 0 };
            let entry = [origin.input.into(), origin.record, rank, (text.len() - start) as u64];
            index.extend_from_slice(entry.map(u64::to_le_bytes).as_flattened());
            self.is_sorted &= self.appends || self.last.replace((*origin, *by)) <= Some((*origin, *by));
        }
        self.rows += rejects.len() as u64;
        self.is_synced = false;
        if !self.appends {
            self.blocks.push(Block { offset: self.index.append(&[&index])?, length: index.len() });
        }
        let written = self.stream.write_all(text.as_bytes()).and_then(|()| self.stream.flush());
        written.map_err(|error| Error::writing(&self.address.name, error))
    }

    pub fn close(self) -> Result<()> {
        let (name, path) = (&self.address.name, self.address.path.as_ref());
        let Some(path) = path.filter(|path| !self.is_sorted && path.is_file() && descriptor(path).is_none())
        else {
            return Ok(());
        };
        let (mut lines, mut start) = (Vec::new(), 0);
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
            let (unsorted, mut sorted, mut line) =
                (File::open(path)?, BufWriter::new(&mut draft.stream), Vec::new());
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

/// The members that say where a row comes from.
fn place_of(reject: &Reject, plan: &Plan) -> String {
    if let Some(spot) = plan.spot_of(reject.origin) {
        return format!(r#""file":{},"line":null,{}:{}"#, quote(&spot.part), quote(&spot.unit), spot.number);
    }
    let file = plan.file_of(reject.origin).map_or("null".to_owned(), quote);
    let line = if reject.origin.line > 0 { reject.origin.line.to_string() } else { "null".to_owned() };
    let value_line = reject.value_line().map(|line| format!(r#","value_line":{line}"#)).unwrap_or_default();
    format!(r#""file":{file},"line":{line}{value_line}"#)
}
