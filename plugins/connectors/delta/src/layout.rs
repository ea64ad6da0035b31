//! A table's columns as Delta stores them, and which of jsonmill's types they have.

use std::sync::Arc;

use delta_kernel::arrow::datatypes::DataType as ArrowType;
use delta_kernel::engine::arrow_conversion::TryFromKernel;
use delta_kernel::schema::{DataType, MetadataValue, PrimitiveType, SchemaRef, StructField, StructType};
use jsonmill_sdk::connector::{LakeColumn, ShapedColumn};
use jsonmill_sdk::{Digits, Error, Result, Type};

/// In a field's metadata, for the two types that the Delta type doesn't show: `json` and `bignumber`.
const TYPE_KEY: &str = "jsonmill.type";

#[derive(Clone, PartialEq)]
pub struct DeltaColumn {
    pub field: StructField,
    pub arrow_type: ArrowType,
    /// `None` for types such as arrays, which only other programs make.
    pub value_type: Option<Type>,
    /// If it is a `decimal(p,s)`, and not a `bignumber` that is stored as one.
    pub digits: Option<Digits>,
}

impl DeltaColumn {
    pub fn of_field(field: StructField) -> Result<DeltaColumn> {
        let is_marked = |marked: Type| match field.metadata.get(TYPE_KEY) {
            Some(MetadataValue::String(name)) => name == marked.name(),
            _ => false,
        };
        let mut digits = None;
        let value_type = match field.data_type.as_primitive_opt() {
            Some(PrimitiveType::String) if is_marked(Type::Json) => Some(Type::Json),
            Some(PrimitiveType::String | PrimitiveType::Decimal(_)) if is_marked(Type::BigNumber) => {
                Some(Type::BigNumber)
            }
            Some(PrimitiveType::String) => Some(Type::String),
            Some(PrimitiveType::Decimal(decimal)) => {
                digits = Some(Digits { precision: decimal.precision(), scale: decimal.scale() });
                Some(Type::BigNumber)
            }
            Some(
                PrimitiveType::Long | PrimitiveType::Integer | PrimitiveType::Short | PrimitiveType::Byte,
            ) => Some(Type::Integer),
            Some(PrimitiveType::Double | PrimitiveType::Float) => Some(Type::Number),
            Some(PrimitiveType::Boolean) => Some(Type::Boolean),
            Some(PrimitiveType::Date) => Some(Type::Date),
            Some(PrimitiveType::Timestamp) => Some(Type::Timestamp),
            _ => None,
        };
        let arrow_type = ArrowType::try_from_kernel(&field.data_type).map_err(Error::fail)?;
        Ok(DeltaColumn { field, arrow_type, value_type, digits })
    }

    /// The column that `source`, if there is one, becomes. A `bignumber` that is new as such starts as a string,
    /// which holds any, until its values are known.
    pub fn shaped(shaped: &ShapedColumn, source: Option<&DeltaColumn>) -> Result<DeltaColumn> {
        let mut field = match source {
            Some(source) => source.field.with_name(&shaped.name),
            None => StructField::nullable(&shaped.name, DataType::STRING),
        };
        if source.is_some_and(|source| source.has_type_of(shaped)) {
            return DeltaColumn::of_field(field);
        }
        field.metadata.remove(TYPE_KEY);
        field.data_type = match (shaped.column_type, shaped.digits) {
            (_, Some(digits)) => DataType::decimal(digits.precision, digits.scale).map_err(Error::fail)?,
            (Some(marked @ (Type::Json | Type::BigNumber)), _) => {
                field.metadata.insert(TYPE_KEY.to_owned(), MetadataValue::String(marked.name().to_owned()));
                DataType::STRING
            }
            (Some(Type::Integer), _) => DataType::LONG,
            (Some(Type::Number), _) => DataType::DOUBLE,
            (Some(Type::Boolean), _) => DataType::BOOLEAN,
            (Some(Type::Date), _) => DataType::DATE,
            (Some(Type::Timestamp), _) => DataType::TIMESTAMP,
            _ => DataType::STRING,
        };
        DeltaColumn::of_field(field)
    }

    pub fn stored_as(&self, data_type: DataType) -> Result<DeltaColumn> {
        DeltaColumn::of_field(StructField { data_type, ..self.field.clone() })
    }

    pub fn name(&self) -> &str {
        &self.field.name
    }

    pub fn has_type_of(&self, shaped: &ShapedColumn) -> bool {
        self.value_type == shaped.column_type && self.digits == shaped.digits
    }

    /// Whether it takes any number, and is stored as its values need.
    pub fn is_bignumber(&self) -> bool {
        self.value_type == Some(Type::BigNumber) && self.digits.is_none()
    }

    /// Fails for a column whose values jsonmill can't read or write.
    pub fn known_type(&self) -> Result<Type> {
        self.value_type.ok_or_else(|| {
            let Self { field, .. } = self;
            Error::fail(format!(
                "jsonmill has no type for the column `{}`, a {}",
                field.name, field.data_type
            ))
        })
    }

    /// What a shape says of it if it is to stay as it is.
    pub fn kept(&self) -> ShapedColumn {
        let mut shaped = ShapedColumn::default();
        shaped.name = self.name().to_owned();
        shaped.source = Some(self.name().to_owned());
        shaped.column_type = self.value_type;
        shaped.digits = self.digits;
        shaped
    }

    pub fn blame(&self, error: Error) -> Error {
        error.context(format!("column `{}`", self.name()))
    }
}

/// That of a table that doesn't exist is the default.
#[derive(Clone, Default, PartialEq)]
pub struct Layout {
    pub columns: Vec<DeltaColumn>,
    pub partition_by: Vec<String>,
}

impl Layout {
    pub fn place_of(&self, name: &str) -> Result<usize> {
        let place = self.columns.iter().position(|column| column.name() == name);
        place.ok_or_else(|| Error::fail(format!("it has no column `{name}`")))
    }

    pub fn column(&self, name: &str) -> Option<&DeltaColumn> {
        self.columns.iter().find(|column| column.name() == name)
    }

    /// Its place among the partition columns, if it is one.
    pub fn partition_place(&self, column: &DeltaColumn) -> Option<usize> {
        self.partition_by.iter().position(|name| name == column.name())
    }

    /// Those that the data files hold. The values of partition columns are in the log.
    pub fn data_columns(&self) -> impl Iterator<Item = &DeltaColumn> {
        self.columns.iter().filter(|column| self.partition_place(column).is_none())
    }

    pub fn describe(&self, column: &DeltaColumn) -> LakeColumn {
        let is_narrow = matches!(
            column.arrow_type,
            ArrowType::Int8 | ArrowType::Int16 | ArrowType::Int32 | ArrowType::Float32
        );
        let mut described = LakeColumn::new(column.name(), column.value_type);
        described.digits = column.digits;
        described.is_previewed =
            is_narrow || !column.field.nullable || self.partition_place(column).is_some();
        described
    }
}

pub fn schema_of<'c>(columns: impl IntoIterator<Item = &'c DeltaColumn>) -> Result<SchemaRef> {
    let fields = columns.into_iter().map(|column| column.field.clone());
    Ok(Arc::new(StructType::try_new(fields).map_err(Error::fail)?))
}
