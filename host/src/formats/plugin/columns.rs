//! The columns of a plugin's files: joined by name, and converted to the input's types.

use jsonmill_abi::Origin;
use jsonmill_runtime::batch::{Array, Batch, Builder, RowWriter, Schema};
use jsonmill_sdk::{Conversion, Field, Settings, Type, Value};

use crate::input::{ColumnNames, Refusal};

/// The columns of the files so far.
#[derive(Default)]
pub struct JoinedFields {
    names: ColumnNames,
    pub fields: Vec<Field>,
}

impl JoinedFields {
    /// Takes in one more file, and gives the place of each of its columns.
    pub fn add(&mut self, file: &Schema) -> Result<Vec<usize>, String> {
        let names: Vec<String> = file.fields.iter().map(|field| field.name().to_owned()).collect();
        let places = self.names.place(&names)?;
        for (&place, field) in places.iter().zip(&file.fields) {
            match self.fields.get_mut(place) {
                // An empty column says nothing of the type.
                Some(_) if field.is_untyped_text() => {}
                Some(known) if known.is_untyped_text() => *known = field.renamed(known.name()),
                Some(known) => {
                    *known =
                        Field::new(known.name(), Some(common_type(known.column_type(), field.column_type())));
                }
                None => self.fields.push(field.clone()),
            }
        }
        Ok(places)
    }
}

/// A type that holds the values of both without loss.
fn common_type(left: Type, right: Type) -> Type {
    let is_numeric = |of| matches!(of, Type::Integer | Type::Number | Type::BigNumber);
    let is_time = |of| matches!(of, Type::Date | Type::Timestamp);
    if left == right {
        left
    } else if is_numeric(left) && is_numeric(right) {
        Type::BigNumber
    } else if is_time(left) && is_time(right) {
        Type::Timestamp
    } else {
        Type::String
    }
}

/// Makes the rows of one file into rows of its input.
pub struct RowConverter {
    pub file_schema: Schema,
    columns: Vec<ConvertedColumn>,
    settings: Settings,
}

struct ConvertedColumn {
    field: Field,
    /// Which of the file's columns it is, unless the file lacks it.
    source: Option<usize>,
    conversion: Conversion,
}

impl RowConverter {
    /// `places` are those of the file's columns among `fields`, and `conversions` what `types` has asked for.
    pub fn new(
        file_schema: Schema,
        places: &[usize],
        fields: &[Field],
        conversions: &[Option<Conversion>],
        settings: &Settings,
    ) -> RowConverter {
        let mut columns = Vec::new();
        for (field, conversion) in fields.iter().zip(conversions) {
            let conversion = conversion.clone().unwrap_or_else(|| field.conversion());
            columns.push(ConvertedColumn { field: field.clone(), source: None, conversion });
        }
        for (source, &place) in places.iter().enumerate() {
            columns[place].source = Some(source);
        }
        RowConverter { file_schema, columns, settings: settings.clone() }
    }

    /// A row with a value that doesn't convert is added to `refusals` instead.
    pub fn convert(&self, rows: Batch, refusals: &mut Vec<Refusal>) -> (Vec<Origin>, Vec<Array>) {
        // A reader's JSON is text that nothing has validated yet.
        let mut flaws = vec![None; rows.rows()];
        let mut values = Vec::new();
        for column in rows.columns {
            values.push(column.checked(&self.settings, |row, error| flaws[row] = Some(error)));
        }
        let mut builders: Vec<Builder> =
            self.columns.iter().map(|column| Builder::new(column.field.column_type())).collect();
        let mut origins = Vec::new();
        let mut scratch = String::new();
        for (row, &origin) in rows.origins.iter().enumerate() {
            let pushed = match flaws[row].take() {
                Some(error) => Err(error),
                None => self.push_row(&values, row, &mut builders, &mut scratch),
            };
            let Err(error) = pushed else {
                origins.push(origin);
                continue;
            };
            for builder in &mut builders {
                builder.truncate(origins.len());
            }
            let mut shown = String::new();
            RowWriter::new(&self.file_schema).write(&mut shown, &values, row);
            refusals.push(Refusal { origin, error, row: shown });
        }
        (origins, builders.iter_mut().map(Builder::finish).collect())
    }

    fn push_row(
        &self,
        values: &[Array],
        row: usize,
        builders: &mut [Builder],
        scratch: &mut String,
    ) -> jsonmill_sdk::Result<()> {
        for (column, builder) in self.columns.iter().zip(builders) {
            let value = column.source.map_or(Value::Null, |source| values[source].get(row));
            let converted = column.conversion.apply(value, scratch);
            builder
                .push(converted.map_err(|error| error.context(format_args!("`{}`", column.field.name())))?);
        }
        Ok(())
    }
}
