//! The format `avro`: each record of an object container file, as JSON.
//!
//! The reader only cuts the file into blocks. Any thread then unpacks and decodes them.

mod block;
mod codec;
mod container;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;

use jsonmill_sdk::format::{FileLayout, FileRecords, Format, FormatReader, InputFile, NoWriter};
use jsonmill_sdk::{Error, Example, Result, Settings, register};

use crate::block::OpenBlock;
use crate::container::{FileHeader, PackedBlock};

/// Small blocks are handed off together, up to either of these. Their JSON is several times as large, and should
/// still stay in one core's cache.
const RUN_BYTES: u64 = 48 << 10;
const RUN_BLOCKS: usize = 1024;

/// Reads Avro container files: a row for each record, as JSON.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Options {
    /// Makes NaN and the infinities null, which would otherwise reject their record.
    #[serde(default)]
    repair: bool,
}

struct Avro;

impl Format for Avro {
    const EXTENSIONS: &[&str] = &["avro"];
    type Reader = AvroReader;
    type Writer = NoWriter;
}

struct AvroReader {
    file: InputFile,
    header: Arc<FileHeader>,
    settings: Arc<Settings>,
    blocks_read: u64,
}

fn in_block(number: u64, error: &Error) -> Error {
    Error::fail(format!("block {number}: {error}"))
}

impl FormatReader for AvroReader {
    type Options = Options;
    const UNIT: &'static str = "block";

    fn open(options: &Options, mut file: InputFile, layout: &mut FileLayout) -> Result<AvroReader> {
        let mut settings = layout.settings().clone();
        // The host sets it if any input of the job repairs.
        settings.repairs = options.repair;
        let header = Arc::new(FileHeader::read(&mut file, &settings)?);
        Ok(AvroReader { file, header, settings: Arc::new(settings), blocks_read: 0 })
    }

    fn read(&mut self, out: &mut FileRecords) -> Result<bool> {
        let mut waiting = VecDeque::new();
        let mut bytes = 0;
        while bytes < RUN_BYTES && waiting.len() < RUN_BLOCKS {
            let number = self.blocks_read + 1;
            let block = self.header.read_block(&mut self.file, number, &self.settings);
            let Some(block) = block.map_err(|error| in_block(number, &error))? else { break };
            self.blocks_read = number;
            bytes += block.length;
            waiting.push_back(block);
        }
        if waiting.is_empty() {
            return Ok(false);
        }
        let mut run = BlockRun {
            header: self.header.clone(),
            settings: self.settings.clone(),
            waiting,
            open: None,
            number: 0,
        };
        out.hand_off(move |out| run.read(out).map_err(|error| in_block(run.number, &error)));
        Ok(true)
    }
}

/// Consecutive blocks, which one thread decodes.
struct BlockRun {
    header: Arc<FileHeader>,
    settings: Arc<Settings>,
    waiting: VecDeque<PackedBlock>,
    open: Option<OpenBlock>,
    /// Of the block that was opened last.
    number: u64,
}

impl BlockRun {
    fn read(&mut self, out: &mut FileRecords) -> Result<bool> {
        loop {
            if let Some(block) = &mut self.open {
                out.at(self.number);
                if block.read(&self.header, &self.settings, out)? {
                    return Ok(true);
                }
            }
            let Some(next) = self.waiting.pop_front() else { return Ok(false) };
            self.number = next.number;
            self.open = Some(OpenBlock::new(next, &self.header, &self.settings)?);
        }
    }
}

fn examples() -> Vec<Example> {
    let schema = br#"{"type":"map","values":{"type":"int","logicalType":"date"}}"#;
    let sync_marker = b"0123456789abcdef";
    let header = [&b"Obj\x01\x02\x16avro.schema\x76"[..], schema, b"\0", sync_marker].concat();
    // Two records in ten bytes.
    let block = [&b"\x04\x14\x02\x06day\x88\xc0\x02\0\0"[..], sync_marker].concat();
    let example = Example::new("dates are ISO 8601", "").file_content([header, block].concat());
    vec![example.output("output", r#"{"day": "2026-01-31"} {}"#)]
}

register!(format "avro", Avro, examples);
