//! A sheet's filled cells, kept in a compact form until all are known.
//!
//! A column's type depends on its last cell too, and only a part's end vouches for its content. So the XML is parsed
//! once into this spool, which is then read twice: for the types, and for the rows.

use std::io::{BufRead, BufReader, BufWriter, Read, Seek, Write};

use jsonmill_sdk::{Result, Settings};
use tempfile::{SpooledTempFile, spooled_tempfile_in};

#[derive(Clone, Copy)]
pub enum CellValue {
    /// By its number in `Texts`.
    Text(u64),
    /// A number with more digits than a float has, by the number of its text.
    BigNumber(u64),
    Integer(i64),
    Float(f64),
    Boolean(bool),
    /// Days since 1970.
    Date(i32),
    /// Microseconds since 1970.
    Timestamp(i64),
    /// A formula whose result the file lacks.
    Uncalculated,
}

#[derive(Clone, Copy)]
pub struct SheetCell {
    /// From 0.
    pub column: usize,
    pub value: CellValue,
}

/// One that has a filled cell.
#[derive(Default)]
pub struct SheetRow {
    /// From 1, as Excel shows it.
    pub number: u32,
    /// From left to right.
    pub cells: Vec<SheetCell>,
}

/// A cell's name, such as `C7`.
pub fn cell_name(column: usize, row: u32) -> String {
    let mut letters = Vec::new();
    let mut rest = column + 1;
    while rest > 0 {
        letters.push(char::from(b'A' + ((rest - 1) % 26) as u8));
        rest = (rest - 1) / 26;
    }
    format!("{}{row}", String::from_iter(letters.iter().rev()))
}

impl CellValue {
    /// As a tag and 64 bits.
    fn pack(self) -> (u8, u64) {
        match self {
            CellValue::Text(number) => (0, number),
            CellValue::BigNumber(number) => (1, number),
            CellValue::Integer(integer) => (2, integer.cast_unsigned()),
            CellValue::Float(float) => (3, float.to_bits()),
            CellValue::Boolean(flag) => (4, flag.into()),
            CellValue::Date(days) => (5, days.cast_unsigned().into()),
            CellValue::Timestamp(micros) => (6, micros.cast_unsigned()),
            CellValue::Uncalculated => (7, 0),
        }
    }

    fn unpack(tag: u8, bits: u64) -> CellValue {
        match tag {
            0 => CellValue::Text(bits),
            1 => CellValue::BigNumber(bits),
            2 => CellValue::Integer(bits.cast_signed()),
            3 => CellValue::Float(f64::from_bits(bits)),
            4 => CellValue::Boolean(bits != 0),
            5 => CellValue::Date(bits as i32),
            6 => CellValue::Timestamp(bits.cast_signed()),
            _ => CellValue::Uncalculated,
        }
    }
}

pub struct RowWriter(BufWriter<SpooledTempFile>);

impl RowWriter {
    pub fn new(settings: &Settings) -> RowWriter {
        RowWriter(BufWriter::new(spooled_tempfile_in(settings.memory_bytes / 8, &settings.temporary_folder)))
    }

    /// A sheet has 16,384 columns, so their numbers and count fit in two bytes.
    pub fn add(&mut self, row: &SheetRow) -> Result<()> {
        self.0.write_all(&row.number.to_le_bytes())?;
        self.0.write_all(&(row.cells.len() as u16).to_le_bytes())?;
        for cell in &row.cells {
            let (tag, bits) = cell.value.pack();
            self.0.write_all(&(cell.column as u16).to_le_bytes())?;
            self.0.write_all(&[tag])?;
            self.0.write_all(&bits.to_le_bytes())?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<SheetRows> {
        let mut spool = self.0.into_inner().map_err(|error| error.into_error())?;
        spool.rewind()?;
        Ok(SheetRows { spool: BufReader::new(spool), rows_skipped: 0 })
    }
}

pub struct SheetRows {
    spool: BufReader<SpooledTempFile>,
    rows_skipped: u32,
}

impl SheetRows {
    /// Starts again, below the row of this number.
    pub fn restart_below(&mut self, number: u32) -> Result<()> {
        self.rows_skipped = number;
        Ok(self.spool.rewind()?)
    }

    pub fn next_row(&mut self) -> Result<Option<SheetRow>> {
        while !self.spool.fill_buf()?.is_empty() {
            let number = u32::from_le_bytes(self.next_bytes()?);
            let count = u16::from_le_bytes(self.next_bytes()?);
            let mut cells = Vec::with_capacity(count.into());
            for _ in 0..count {
                let column = u16::from_le_bytes(self.next_bytes()?).into();
                let [tag] = self.next_bytes()?;
                let bits = u64::from_le_bytes(self.next_bytes()?);
                cells.push(SheetCell { column, value: CellValue::unpack(tag, bits) });
            }
            if number > self.rows_skipped {
                return Ok(Some(SheetRow { number, cells }));
            }
        }
        Ok(None)
    }

    fn next_bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.spool.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}
