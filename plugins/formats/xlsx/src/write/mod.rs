//! Writes each table as a sheet. Text is never a formula, and nothing is cut or rounded.

mod cell;

use std::panic::{AssertUnwindSafe, catch_unwind};

use cell::{CellStyles, MOST_CHARACTERS};
use jsonmill_sdk::format::{FormatWriter, OutputFile, OutputTable};
use jsonmill_sdk::{Error, Result, Settings, Type, Value};
use rust_xlsxwriter::{DocProperties, ExcelDateTime, Workbook, XlsxError};

const MOST_ROWS: u64 = 1_048_576;
const MOST_COLUMNS: usize = 16_384;
/// In characters. Excel shows `####` for a time that is wider than its column.
const TIME_COLUMN_WIDTH: u8 = 20;

/// Writes an Excel workbook, with a sheet for each output that has its path.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct WriteOptions {}

pub struct WorkbookWriter {
    workbook: Workbook,
    file: OutputFile,
    styles: CellStyles,
    /// The rest is of the last sheet.
    sheet_index: usize,
    column_names: Vec<String>,
    /// The header is row 0.
    next_row: u32,
}

impl FormatWriter for WorkbookWriter {
    type Options = WriteOptions;

    const HAS_TABLES: bool = true;
    const LONGEST_TABLE_NAME: Option<usize> = Some(31);

    fn check(_: &WriteOptions, table: &OutputTable) -> Result<()> {
        let name = &table.name;
        rust_xlsxwriter::utility::check_sheet_name(name).map_err(|error| {
            let rule = "31 characters, none of [ ] : * ? / \\";
            Error::option("table", format!("Excel doesn't take `{name}` as a sheet name ({rule}): {error}"))
        })
    }

    fn check_size(rows: u64, columns: usize) -> Result<()> {
        if rows >= MOST_ROWS {
            return Err(Error::fail(format!(
                "an Excel sheet holds at most {MOST_ROWS} rows, the header included"
            )));
        }
        if columns > MOST_COLUMNS {
            return Err(Error::fail(format!("an Excel sheet holds at most {MOST_COLUMNS} columns")));
        }
        Ok(())
    }

    fn create(_: &WriteOptions, table: &OutputTable, file: OutputFile, _: &Settings) -> Result<Self> {
        let mut workbook = Workbook::new();
        // A fixed date, so that the same rows give the same bytes.
        let created = ExcelDateTime::from_ymd(2000, 1, 1).map_err(Error::fail)?;
        workbook.set_properties(&DocProperties::new().set_creation_datetime(&created));
        let mut writer = WorkbookWriter {
            workbook,
            file,
            styles: CellStyles::new(),
            sheet_index: 0,
            column_names: Vec::new(),
            next_row: 0,
        };
        writer.next_table(table)?;
        Ok(writer)
    }

    fn next_table(&mut self, table: &OutputTable) -> Result<()> {
        self.sheet_index = self.workbook.worksheets().len();
        self.column_names = table.columns.iter().map(|column| column.name().to_owned()).collect();
        self.next_row = 0;
        with_temporary_files(|| add_sheet(&mut self.workbook, table).map_err(Error::fail))?;
        let header: Vec<Value> = table.columns.iter().map(|column| Value::String(column.name())).collect();
        self.row(&header)
    }

    fn row(&mut self, values: &[Value]) -> Result<()> {
        let row = self.next_row;
        self.next_row += 1;
        let sheet = self.workbook.worksheet_from_index(self.sheet_index).map_err(Error::fail)?;
        with_temporary_files(|| {
            for (column, &value) in values.iter().enumerate() {
                match cell::write(sheet, row, column as u16, value, &self.styles) {
                    Ok(()) => {}
                    Err(XlsxError::MaxStringLengthExceeded) => {
                        let name = &self.column_names[column];
                        return Err(Error::fail(format!(
                            "row {row} of `{name}` is too long: an Excel cell holds at most {MOST_CHARACTERS} characters"
                        )));
                    }
                    Err(other) => return Err(Error::fail(other)),
                }
            }
            Ok(())
        })
    }

    fn finish(mut self) -> Result<()> {
        with_temporary_files(|| self.workbook.save_to_writer(&mut self.file).map_err(Error::fail))
    }
}

/// A sheet keeps its rows in a temporary file, unless so many are open that it has to stay in memory.
fn add_sheet(workbook: &mut Workbook, table: &OutputTable) -> Result<(), XlsxError> {
    let sheet = if table.is_one_of_many {
        workbook.add_worksheet()
    } else {
        workbook.add_worksheet_with_constant_memory()?
    };
    sheet.set_name(&table.name)?;
    // The header stays in sight.
    sheet.set_freeze_panes(1, 0)?;
    for (column, field) in table.columns.iter().enumerate() {
        if matches!(field.column_type(), Type::Date | Type::Timestamp) {
            sheet.set_column_width(column as u16, TIME_COLUMN_WIDTH)?;
        }
    }
    Ok(())
}

/// The library panics where its temporary file can't be written. That is a full disk, and no fault of the plugin's.
fn with_temporary_files(work: impl FnOnce() -> Result<()>) -> Result<()> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let cause = panic.downcast_ref::<String>().map_or("no message", String::as_str);
        Err(Error::fail(format!("a temporary file failed: {cause}")))
    })
}
