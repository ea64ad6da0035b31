//! Writes many rows a column at a time.

use super::Output;
use super::port::CELL_BYTES;
use crate::{JsonText, Port, Result, Rows, Type, Value};

impl Output<'_> {
    /// Writes a row for each of `rows`: `columns` has a value for each in every column that the port declared
    /// [`with`](crate::Columns::with). Gives false and writes nothing if the rows must be written one by
    /// one instead, as when a value would reject its row.
    pub fn emit_columns(&mut self, port: Port, rows: &Rows, columns: &[&[Value<'_>]]) -> Result<bool> {
        let shape = &self.call.shapes[port.0];
        let fits =
            columns.len() == shape.written.len() && columns.iter().all(|values| values.len() == rows.count());
        if !fits || shape.open.is_some() || !shape.family.is_empty() {
            return Ok(false);
        }
        let has_all =
            columns.iter().enumerate().all(|(column, values)| self.push_column(port, column, values).is_ok());
        let waiting = &mut self.ports[port.0];
        if !has_all {
            waiting.builders.iter_mut().for_each(|builder| builder.truncate(waiting.rows));
            return Ok(false);
        }
        if shape.passes {
            waiting.parents.extend(rows.range.start as u32..rows.range.end as u32);
        } else {
            waiting.origins.extend_from_slice(&rows.origins[rows.range.clone()]);
        }
        waiting.rows += rows.count();
        self.waiting_bytes += rows.count() * (shape.width + 1) * CELL_BYTES;
        self.settle_rows_before(rows.range.end);
        self.flush_if_full()?;
        Ok(true)
    }

    fn push_column(&mut self, port: Port, column: usize, values: &[Value<'_>]) -> Result<()> {
        let Output { ports, scratch, sources, waiting_bytes, call, .. } = self;
        let builder = &mut ports[port.0].builders[column];
        let (_, conversion) = &call.shapes[port.0].written[column];
        for value in values {
            match (value, conversion.target()) {
                (&Value::Integer(integer), Some(Type::Integer)) => builder.push_word(integer),
                (Value::String(text), Some(Type::String)) => {
                    call.settings.check_size(text.len() as u64)?;
                    *waiting_bytes += builder.push_text(text, sources);
                }
                _ => {
                    let value = conversion.apply(*value, scratch)?;
                    if let Value::String(text) | Value::Json(JsonText(text)) = value {
                        call.settings.check_size(text.len() as u64)?;
                    }
                    *waiting_bytes += builder.push_from(value, sources);
                }
            }
        }
        Ok(())
    }
}
