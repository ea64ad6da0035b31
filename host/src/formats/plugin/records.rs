//! Deals out the records that a plugin's reader gives for one file.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use jsonmill_abi::Origin;
use jsonmill_runtime::batch::Batch;
use jsonmill_runtime::connector::calls;
use jsonmill_runtime::driver::formats::RecordStream;
use jsonmill_runtime::lock;

use super::columns::RowConverter;
use super::lent_file::LentFile;
use crate::input::supply::{Cut, CutRecords, Reader, Share, Stage, Turn};
use crate::input::{Context, Decoded, Findings, Refusal, Taker};
use crate::{Error, Result};

/// How many answers a thread takes from a block before its turn has come. Each is about 256 KiB at most.
const ANSWERS_AHEAD: usize = 16;

/// Whether a run's options have matched anything, in all files so far.
#[derive(Default)]
pub struct Matches {
    has_record: bool,
    /// The error for the first file in which they have not.
    first_miss: Option<Error>,
}

impl Matches {
    /// After the last file.
    pub fn check(&self) -> Result<()> {
        match &self.first_miss {
            Some(miss) if !self.has_record => Err(miss.clone()),
            _ => Ok(()),
        }
    }
}

/// What the reader of one file shares with the blocks that it hands off.
pub struct FileInReading {
    pub file: Arc<LentFile>,
    /// A format of documents has none.
    pub converter: Option<Arc<RowConverter>>,
    pub findings: Arc<Findings>,
    pub matches: Arc<Mutex<Matches>>,
}

/// One answer of a reader or of a block.
struct Answered {
    records: Box<GivenRecords>,
    block: Option<RecordStream>,
    lacking: BTreeMap<String, String>,
    has_more: bool,
}

impl FileInReading {
    fn read(&self, stream: &RecordStream, context: &Context) -> Result<Answered> {
        context.control.check()?;
        let given = stream.read(context.batch_rows).map_err(|error| self.file.blame(error))?;
        let calls::Read { has_more, refusals, warnings, no_match, lacking, .. } = given.read;
        let name = &self.file.name;
        for warning in warnings.iter().chain(&no_match) {
            self.findings.add_warning(format!("{name}: {warning}"));
        }
        let records =
            Box::new(GivenRecords { rows: given.rows, refusals, converter: self.converter.clone() });
        let mut matches = lock(&self.matches);
        // A block may be read after the last file has ended, so it has to count now.
        matches.has_record |= records.count() > 0 || given.block.is_some();
        if let Some(message) = no_match {
            matches.first_miss.get_or_insert_with(|| Error::reading(name, message));
        }
        Ok(Answered { records, block: given.block, lacking, has_more })
    }
}

pub struct PluginReader {
    shared: Arc<FileInReading>,
    /// `None` after its last answer.
    stream: Option<RecordStream>,
    /// It has come with the records that were dealt out last, and follows them.
    block: Option<RecordStream>,
    has_records: bool,
    /// What the plugin has said that this file lacks.
    lacking: BTreeMap<String, String>,
}

impl PluginReader {
    pub fn new(stream: RecordStream, shared: FileInReading) -> PluginReader {
        PluginReader {
            shared: Arc::new(shared),
            stream: Some(stream),
            block: None,
            has_records: false,
            lacking: BTreeMap::new(),
        }
    }
}

impl Reader for PluginReader {
    fn next(&mut self, context: &Context) -> Result<Option<Box<dyn Share>>> {
        loop {
            if let Some(stream) = self.block.take() {
                return Ok(Some(Box::new(HandedOff { stream, shared: self.shared.clone() })));
            }
            self.shared.file.check()?;
            let Some(stream) = &self.stream else {
                self.shared.file.finish()?;
                return Ok(None);
            };
            let answered = self.shared.read(stream, context)?;
            self.block = answered.block;
            self.has_records |= answered.records.count() > 0 || self.block.is_some();
            self.lacking.extend(answered.lacking);
            if !answered.has_more {
                self.stream = None;
                // A file without records lacks every name, and so says nothing of their spelling.
                if self.has_records {
                    self.shared.findings.note_lacking(std::mem::take(&mut self.lacking));
                }
            }
            if answered.records.count() > 0 {
                return Ok(Some(Box::new(Cut(answered.records))));
            }
        }
    }
}

/// A block that the thread which claims it decodes.
struct HandedOff {
    stream: RecordStream,
    shared: Arc<FileInReading>,
}

impl Share for HandedOff {
    /// Later shares can't number their records before this one has counted its own. So it first decodes as many as
    /// it may hold, which is nearly always all, and passes the turn before its rows go through the steps.
    fn read(self: Box<Self>, turn: &Turn, taker: &mut dyn Taker) -> Result<()> {
        let mut has_more = true;
        while has_more {
            let mut ahead = Vec::new();
            let mut failure = None;
            while has_more && failure.is_none() && ahead.len() < ANSWERS_AHEAD {
                match self.shared.read(&self.stream, turn.context()) {
                    Ok(answered) => {
                        has_more = answered.has_more;
                        ahead.push(answered.records);
                    }
                    Err(error) => failure = Some(error),
                }
            }
            ahead.retain(|records| records.count() > 0);
            turn.wait(Stage::Settled)?;
            let mut before = turn.count(ahead.iter().map(|records| records.count()).sum());
            if !has_more {
                turn.pass(Stage::Settled);
            }
            let mut left = ahead.len();
            for records in ahead {
                let count = records.count() as u64;
                left -= 1;
                taker.take(turn.decode(records, before), !has_more && left == 0)?;
                before += count;
            }
            // The rows before it have gone on, as they would have in smaller batches.
            if let Some(error) = failure {
                return Err(error);
            }
        }
        Ok(())
    }
}

struct GivenRecords {
    rows: Batch,
    refusals: Vec<calls::Refusal>,
    converter: Option<Arc<RowConverter>>,
}

impl CutRecords for GivenRecords {
    fn count(&self) -> usize {
        self.rows.rows() + self.refusals.len()
    }

    fn decode(self: Box<Self>, first: Origin) -> Decoded {
        let GivenRecords { rows, refusals: given_refusals, converter } = *self;
        // The plugin counts the records of this answer from 0, and gives 1 more than the place, or 0 for none.
        let placed = |given: Origin| Origin {
            record: first.record + given.record,
            line: given.line.saturating_sub(1),
            ..first
        };
        let mut refusals = Vec::new();
        for calls::Refusal { origin, failure, row } in given_refusals {
            let error = jsonmill_runtime::driver::error(failure);
            refusals.push(Refusal { origin: placed(origin.into()), error, row });
        }
        let origins: Vec<Origin> = rows.origins.iter().copied().map(placed).collect();
        let Some(converter) = converter else { return Decoded::new(origins, rows.columns, refusals) };
        let (origins, columns) = converter.convert(Batch { origins: origins.into(), ..rows }, &mut refusals);
        refusals.sort_by_key(|refusal| refusal.origin.record);
        Decoded::new(origins, columns, refusals)
    }
}
