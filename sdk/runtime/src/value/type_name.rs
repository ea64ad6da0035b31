//! A type as a job spells it: one of the eight, or `decimal(p,s)`.

use std::borrow::Cow;

use jsonmill_json::Decimal;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::Type;

/// The shape of a `decimal(p,s)`, which is a [`Type::BigNumber`] in all else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digits {
    /// How many in all, from 1 to 38.
    pub precision: u8,
    /// How many of them follow the point.
    pub scale: u8,
}

/// For a step's `type` option. [`Conversion::declared`](crate::Conversion::declared) takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct TypeName {
    /// The type of the values.
    pub column_type: Type,
    /// If it is a `decimal(p,s)`.
    pub digits: Option<Digits>,
}

impl Digits {
    /// The `format` that marks its spelling in a JSON Schema.
    pub(crate) const FORMAT: &str = "decimal-type";

    /// `None` if the text doesn't even start as one.
    pub(crate) fn parse(text: &str) -> Option<Result<Digits, String>> {
        let plain = text.to_lowercase().replace(' ', "");
        let inside = plain.strip_prefix("decimal")?.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        let numbers = inside.map(|inside| inside.split_once(',').unwrap_or((inside, "0")));
        Some(match numbers.map(|(precision, scale)| (precision.parse(), scale.parse())) {
            Some((Ok(precision @ 1..=38), Ok(scale))) if scale <= precision => {
                Ok(Digits { precision, scale })
            }
            _ => Err(format!(
                "`{text}` is no type; write `decimal(p,s)`, with 1 to 38 digits of which `s` follow the point, or `bignumber`"
            )),
        })
    }

    /// Appends the number with exactly `scale` places. `None` if it doesn't fit.
    pub(crate) fn write(self, number: Decimal<'_>, out: &mut String) -> Option<()> {
        let units = number
            .to_scaled(self.scale.into())
            .filter(|units| units.unsigned_abs() < 10u128.pow(self.precision.min(38).into()))?;
        let places = usize::from(self.scale);
        let sign = if units < 0 { "-" } else { "" };
        out.push_str(&format!("{sign}{:01$}", units.unsigned_abs(), places + 1));
        if places > 0 {
            out.insert(out.len() - places, '.');
        }
        Some(())
    }
}

impl std::fmt::Display for Digits {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "decimal({},{})", self.precision, self.scale)
    }
}

impl From<Type> for TypeName {
    fn from(column_type: Type) -> TypeName {
        TypeName { column_type, digits: None }
    }
}

impl TryFrom<String> for TypeName {
    type Error = String;

    fn try_from(text: String) -> Result<TypeName, String> {
        match Digits::parse(&text) {
            Some(digits) => Ok(TypeName { column_type: Type::BigNumber, digits: Some(digits?) }),
            None => Type::ALL
                .into_iter()
                .find(|known| known.name() == text)
                .map(TypeName::from)
                .ok_or(format!("`{text}` is no type")),
        }
    }
}

impl JsonSchema for TypeName {
    fn schema_name() -> Cow<'static, str> {
        "TypeName".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let decimal = json_schema!({
            "type": "string",
            "format": Digits::FORMAT,
            "pattern": r"^decimal\(\d+(, ?\d+)?\)$",
            "description": "An exact decimal of fixed shape, such as decimal(12,2).",
        });
        json_schema!({ "anyOf": [generator.subschema_for::<Type>(), decimal] })
    }
}
