//! Small formats that between them use all of the SDK's format kind.

use std::io::{BufRead, Lines, Seek, SeekFrom, Write};

use jsonmill_sdk::Settings;
use jsonmill_sdk::format::*;
use jsonmill_sdk::prelude::*;

/// Each line is a block of JSON values, and the last is `end`. The value `bad` is rejected.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct BlockOptions {
    /// Take the end of the file, or an error, for the line `end`.
    #[serde(default)]
    careless: bool,
}

struct BlockReader {
    lines: Lines<InputFile>,
    blocks: u64,
    is_careless: bool,
}

impl Format for BlockReader {
    const EXTENSIONS: &[&str] = &["blocks"];
    type Reader = BlockReader;
    type Writer = BlockWriter;
}

impl FormatReader for BlockReader {
    type Options = BlockOptions;
    const UNIT: &str = "block";
    const ONE_OR_MANY: bool = true;

    fn open(options: &BlockOptions, file: InputFile, _: &mut FileLayout) -> Result<Self> {
        Ok(BlockReader { lines: file.lines(), blocks: 0, is_careless: options.careless })
    }

    fn read(&mut self, out: &mut FileRecords) -> Result<bool> {
        let line = match self.lines.next() {
            Some(Ok(line)) if line != "end" && line.ends_with(';') => line,
            Some(Ok(line)) if line == "end" => {
                if self.blocks == 0 {
                    out.no_match("it has no block");
                }
                return Ok(false);
            }
            _ if self.is_careless => return Ok(false),
            _ => return Err(Error::fail(format!("it is cut after block {}", self.blocks))),
        };
        self.blocks += 1;
        let block = self.blocks;
        let mut values = Vec::from_iter(line.trim_end_matches(';').split(' ').map(str::to_owned)).into_iter();
        out.hand_off(move |out| {
            out.at(block);
            while !out.is_full() {
                match values.next().as_deref() {
                    None => return Ok(false),
                    Some("bad") => {
                        out.reject(Error::reject(Code::BAD_ROW, "it is bad"), &[Value::String("bad")])?
                    }
                    Some(json) => out.document(json)?,
                }
            }
            Ok(true)
        });
        Ok(true)
    }
}

/// Each row is a block with one object.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct NoOptions {}

struct BlockWriter {
    file: OutputFile,
    table: OutputTable,
}

impl FormatWriter for BlockWriter {
    type Options = NoOptions;

    fn create(_: &NoOptions, table: &OutputTable, file: OutputFile, _: &Settings) -> Result<Self> {
        Ok(BlockWriter { file, table: table.clone() })
    }

    fn row(&mut self, values: &[Value]) -> Result<()> {
        let mut members = Vec::new();
        for (column, value) in self.table.columns.iter().zip(values) {
            let mut member = jsonmill_sdk::json::text::quote(column.name()) + ":";
            value.write_json(&mut member);
            members.push(member);
        }
        Ok(writeln!(self.file, "{{{}}};", members.join(","))?)
    }

    fn finish(mut self) -> Result<()> {
        Ok(writeln!(self.file, "end")?)
    }
}

register!(format "blocks", BlockReader, || {
    let rows = r#"{"a": 1} {"a": 2}"#;
    vec![
        Example::new("there and back", "").input(rows).output("output", rows),
        Example::new("careless", "careless = true").file_content("{\"a\":1};\n{\"a\":2};\nend\n").output("output", rows),
    ]
});

/// A table whose header, of `name:type` pairs, is its last line.
struct GridReader {
    lines: std::iter::Take<Lines<InputFile>>,
    rows: u64,
}

impl Format for GridReader {
    const EXTENSIONS: &[&str] = &["grid"];
    type Reader = GridReader;
    type Writer = NoWriter;
}

impl FormatReader for GridReader {
    type Options = NoOptions;
    const HAS_COLUMNS: bool = true;
    const SEEKS: bool = true;
    const UNIT: &str = "row";

    fn open(_: &NoOptions, mut file: InputFile, layout: &mut FileLayout) -> Result<Self> {
        let lines = (&mut file).lines().collect::<Result<Vec<_>, _>>()?;
        let header = lines.last().ok_or_else(|| Error::fail("it has no header"))?;
        for column in header.split(' ') {
            match column.split_once(':') {
                Some((name, "integer")) => layout.column(name, Type::Integer),
                _ => layout.column(column, Type::String),
            }
        }
        file.seek(SeekFrom::Start(0))?;
        Ok(GridReader { lines: file.lines().take(lines.len() - 1), rows: 0 })
    }

    fn read(&mut self, out: &mut FileRecords) -> Result<bool> {
        while !out.is_full() {
            let Some(line) = self.lines.next().transpose()? else { return Ok(false) };
            self.rows += 1;
            out.at(self.rows);
            out.row(&Vec::from_iter(line.split(' ').map(Value::String)))?;
        }
        Ok(true)
    }
}

register!(format "grid", GridReader);
