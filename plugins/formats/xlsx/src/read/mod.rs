//! Reads one sheet of a workbook as a table.
//!
//! Opening the file parses and verifies the whole sheet, and finds its header and the types of its columns. The rows
//! then come from the spool in `cells`.

mod cells;
mod header;
mod package;
mod serial;
mod sheet;
mod styles;
#[cfg(test)]
mod tests;
mod texts;
mod types;
mod workbook;

use std::ops::Range;

use jsonmill_sdk::format::{FileLayout, FileRecords, FormatReader, InputFile};
use jsonmill_sdk::{Code, Error, Result, Settings, Value};

use cells::{CellValue, SheetRow, SheetRows, cell_name};
use header::{SAMPLE_ROWS, find_header, looks_like_data};
use package::Package;
use sheet::read_sheet;
use texts::Texts;
use types::ColumnTypes;
use workbook::Workbook;

/// What the first cell of a row of totals says.
const TOTALS: [&str; 7] = ["total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt"];

/// Reads a sheet of an Excel workbook: a row for each of its rows, with the types of its cells.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct ReadOptions {
    /// The sheet's name. Default: the first that isn't hidden.
    sheet: Option<String>,
    /// The number of rows above the header. Default: titles are found and skipped.
    skip_rows: Option<u32>,
    /// `true` takes the first row, with no guessing. `false` says that there is none.
    header: Option<bool>,
    /// The columns' names, with `header = false`. Default: `column_1`, and so on.
    names: Option<Vec<String>>,
    /// Texts that mean null, such as `#N/A`.
    #[serde(default)]
    nulls: Vec<String>,
}

pub struct SheetReader {
    rows: SheetRows,
    texts: Texts,
    /// The sheet's columns that are the table's.
    columns: Range<usize>,
    settings: Settings,
}

impl FormatReader for SheetReader {
    type Options = ReadOptions;
    const HAS_COLUMNS: bool = true;
    const SEEKS: bool = true;
    const UNIT: &'static str = "row";

    fn check(options: &ReadOptions) -> Result<()> {
        if options.names.is_some() && options.header != Some(false) {
            return Err(Error::option("names", "`names` needs `header = false`"));
        }
        Ok(())
    }

    fn open(options: &ReadOptions, file: InputFile, layout: &mut FileLayout) -> Result<SheetReader> {
        let settings = layout.settings().clone();
        let mut package = Package::open(file, &settings)?;
        let workbook = Workbook::read(&mut package)?;
        let sheet = workbook.sheet(options.sheet.as_deref())?;
        let sheets = workbook.count_of_sheets();
        if options.sheet.is_none() && sheets > 1 {
            layout
                .note(format!("read only `{}` of its {sheets} sheets; `sheet` chooses another", sheet.name));
        }
        let (rows, texts) = read_sheet(&mut package, &workbook, sheet, &options.nulls, &settings)?;

        let mut reader = SheetReader { rows, texts, columns: 0..0, settings };
        let header = reader.choose_header(options, layout)?;
        let rows_above = header.as_ref().map_or(options.skip_rows.unwrap_or(0), |header| header.number);
        let types = reader.survey(rows_above, layout)?;
        let names = reader.name_columns(header.as_ref(), options, types.filled_columns())?;
        for (column, name) in reader.columns.clone().zip(&names) {
            match types.type_of(column) {
                Some(column_type) => layout.column(name, column_type),
                None => layout.empty_column(name),
            }
            if let Some([first, odd]) = types.unlike_cells(column) {
                layout.note(format!(
                    "`{name}` is read as text, since {first} and {odd} are of different kinds"
                ));
            }
        }
        reader.rows.restart_below(rows_above)?;
        Ok(reader)
    }

    fn read(&mut self, out: &mut FileRecords) -> Result<bool> {
        while !out.is_full() {
            let Some(row) = self.rows.next_row()? else { return Ok(false) };
            out.at(row.number.into());
            self.add_row(&row, out)?;
        }
        Ok(true)
    }
}

fn unnamed(column: usize) -> String {
    format!("column_{}", column + 1)
}

/// `text` is what `Texts` has for a value that refers to it.
fn as_value(value: CellValue, text: &str) -> Value<'_> {
    match value {
        CellValue::Text(_) => Value::String(text),
        CellValue::BigNumber(_) => Value::BigNumber(text),
        CellValue::Integer(integer) => Value::Integer(integer),
        CellValue::Float(float) => Value::Number(float),
        CellValue::Boolean(flag) => Value::Boolean(flag),
        CellValue::Date(days) => Value::Date(days),
        CellValue::Timestamp(micros) => Value::Timestamp(micros),
        CellValue::Uncalculated => Value::Null,
    }
}

impl SheetReader {
    /// `None` if there is none, by the options or because the sheet is empty.
    fn choose_header(&mut self, options: &ReadOptions, layout: &mut FileLayout) -> Result<Option<SheetRow>> {
        self.rows.restart_below(options.skip_rows.unwrap_or(0))?;
        let mut sample = Vec::new();
        while sample.len() < SAMPLE_ROWS
            && let Some(row) = self.rows.next_row()?
        {
            sample.push(row);
        }
        if sample.is_empty() || options.header == Some(false) {
            return Ok(None);
        }
        let mut index = 0;
        if options.header.is_none() && options.skip_rows.is_none() {
            let found = find_header(&sample, &mut self.texts)?;
            index = found.index;
            if let Some(note) = found.note {
                layout.note(note);
            }
        }
        let header = sample.swap_remove(index);
        if options.header.is_none() && looks_like_data(&header) {
            layout.note(format!(
                "took row {} for the header, though it looks like data; `header = false` or `header = true` settles it",
                header.number
            ));
        }
        Ok(Some(header))
    }

    /// Looks at all rows below the header.
    fn survey(&mut self, rows_above: u32, layout: &mut FileLayout) -> Result<ColumnTypes> {
        self.rows.restart_below(rows_above)?;
        let mut types = ColumnTypes::default();
        let mut count = 0;
        let mut last_row = None;
        while let Some(row) = self.rows.next_row()? {
            types.observe(&row);
            count += 1;
            last_row = Some(row);
        }
        // A row of totals would double every sum. A lone row has nothing above it to total.
        if count > 1
            && let Some(row) = last_row
            && row.cells.len() > 1
        {
            let label = self.text_of(row.cells[0].value)?;
            if TOTALS.contains(&label.trim().trim_end_matches(':').to_lowercase().as_str()) {
                layout.note(format!(
                    "the last row starts with `{label}`, and is read as data; if it totals the others, drop it with `run-if`"
                ));
            }
        }
        Ok(types)
    }

    /// Also settles which columns the table has. It needn't begin in column A, and it ends with its last name.
    fn name_columns(
        &mut self,
        header: Option<&SheetRow>,
        options: &ReadOptions,
        filled: Range<usize>,
    ) -> Result<Vec<String>> {
        let Some(header) = header else {
            let names = options.names.clone().unwrap_or_else(|| filled.clone().map(unnamed).collect());
            self.columns = filled.start..filled.start + names.len();
            return Ok(names);
        };
        let mut first = header.cells[0].column;
        if !filled.is_empty() {
            first = first.min(filled.start);
        }
        self.columns = first..header.cells[header.cells.len() - 1].column + 1;

        let mut names = Vec::from_iter(self.columns.clone().map(unnamed));
        let texts = self.texts_of(header)?;
        for (cell, text) in header.cells.iter().zip(&texts) {
            let name = as_value(cell.value, text).text().unwrap_or_default();
            if !name.trim().is_empty() {
                names[cell.column - first] = name.into_owned();
            }
        }
        Ok(names)
    }

    /// Empty for a value that has none.
    fn text_of(&mut self, value: CellValue) -> Result<String> {
        match value {
            CellValue::Text(number) | CellValue::BigNumber(number) => self.texts.get(number),
            _ => Ok(String::new()),
        }
    }

    /// One long shared string may fill every cell, so a row can be far larger than its file.
    fn texts_of(&mut self, row: &SheetRow) -> Result<Vec<String>> {
        let mut texts = Vec::with_capacity(row.cells.len());
        let mut bytes = 0;
        for cell in &row.cells {
            let text = self.text_of(cell.value)?;
            bytes += text.len() as u64;
            self.settings.check_size(bytes)?;
            texts.push(text);
        }
        Ok(texts)
    }

    fn add_row(&mut self, row: &SheetRow, out: &mut FileRecords) -> Result<()> {
        let texts = match self.texts_of(row) {
            Ok(texts) => texts,
            Err(error) => return out.reject(error, &[]),
        };
        let mut values = vec![Value::Null; self.columns.len()];
        let mut problem = None;
        for (cell, text) in row.cells.iter().zip(&texts) {
            let value = as_value(cell.value, text);
            let name = || cell_name(cell.column, row.number);
            if let CellValue::Uncalculated = cell.value {
                let advice = "open the workbook in a spreadsheet program, and save it";
                problem.get_or_insert_with(|| {
                    format!("the formula in {} was never calculated; {advice}", name())
                });
            } else if self.columns.contains(&cell.column) {
                values[cell.column - self.columns.start] = value;
            } else {
                let shown = Error::excerpt(&value.text().unwrap_or_default());
                problem.get_or_insert_with(|| {
                    format!(
                        "the cell {} has {shown}, but lies beyond the last column that has a name",
                        name()
                    )
                });
            }
        }
        match problem {
            Some(problem) => out.reject(Error::reject(Code::BAD_ROW, problem), &values),
            None => out.row(&values),
        }
    }
}
