//! An Avro schema as a table of types, which refer to each other by their index so that a record can hold itself.

use std::collections::{HashMap, HashSet};

use jsonmill_logical_types::{Temporal, TimeUnit};
use jsonmill_sdk::json::text::quote;
use jsonmill_sdk::{Error, Result};
use serde_json::Value as Json;

pub type TypeIndex = usize;

/// Both how a value is encoded and how it is written as JSON.
pub enum AvroType {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    String,
    /// `size` is that of a `fixed`. Without one, each value has its length before it.
    Bytes {
        size: Option<usize>,
    },
    /// The symbols, as JSON strings.
    Enum(Vec<String>),
    Array(TypeIndex),
    Map(TypeIndex),
    Union(Vec<TypeIndex>),
    Record(Vec<RecordField>),
    Temporal(Temporal),
    /// The logical type `duration`.
    Period,
    /// In 16 bytes. One that is a string needs no type of its own.
    Uuid,
    Decimal {
        size: Option<usize>,
        scale: i32,
    },
    /// Bytes that hold the unscaled value and then its scale.
    BigDecimal,
    /// Debezium's record of a scale and then the unscaled value.
    VariableScaleDecimal,
    /// A string that Debezium marks as JSON text.
    JsonText,
    /// One that it marks as a timestamp.
    TimestampText,
    /// A date or a time of day without a zone, to which it has added a `Z` all the same.
    TextWithZ,
}

pub struct RecordField {
    pub name: String,
    /// What stands before its value in JSON: `"name":`, after a comma unless it is the first.
    pub prefix: String,
    pub field_type: TypeIndex,
}

/// The schema that values were written with.
pub struct Schema {
    pub(crate) types: Vec<AvroType>,
    pub(crate) root: TypeIndex,
}

impl Schema {
    /// `referenced` are the schemas whose named types it uses, each after those that it uses itself.
    pub fn parse(text: &str, referenced: &[String]) -> Result<Schema> {
        let mut parser = SchemaParser::default();
        for text in referenced {
            parser.parse_text(text)?;
        }
        let root = parser.parse_text(text)?;
        Ok(Schema { types: parser.types, root })
    }

    /// Whether it is just `bytes`.
    pub fn is_plain_bytes(&self) -> bool {
        matches!(self.types[self.root], AvroType::Bytes { size: None })
    }
}

#[derive(Default)]
struct SchemaParser {
    types: Vec<AvroType>,
    by_full_name: HashMap<String, TypeIndex>,
}

fn lacks(schema: &Json, key: &str) -> Error {
    Error::fail(format!("{} has no valid `{key}`", Error::excerpt(&schema.to_string())))
}

fn text_in<'a>(schema: &'a Json, key: &str) -> Result<&'a str> {
    schema[key].as_str().ok_or_else(|| lacks(schema, key))
}

fn list_in<'a>(schema: &'a Json, key: &str) -> Result<&'a Vec<Json>> {
    schema[key].as_array().ok_or_else(|| lacks(schema, key))
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        // A leading dot stands for the empty namespace.
        name.trim_start_matches('.').to_owned()
    } else {
        format!("{namespace}.{name}")
    }
}

impl SchemaParser {
    fn parse_text(&mut self, text: &str) -> Result<TypeIndex> {
        // serde_json refuses more than 128 levels, which also bounds the recursion here.
        let parsed = serde_json::from_str(text).map_err(Error::fail).and_then(|json| self.parse(&json, ""));
        parsed.map_err(|error| error.context("the Avro schema is invalid"))
    }

    fn add(&mut self, avro_type: AvroType) -> TypeIndex {
        self.types.push(avro_type);
        self.types.len() - 1
    }

    /// `namespace` is that of the nearest named type around it.
    fn parse(&mut self, schema: &Json, namespace: &str) -> Result<TypeIndex> {
        let type_name = match schema {
            Json::String(name) => name,
            Json::Array(branches) => {
                let branches =
                    branches.iter().map(|branch| self.parse(branch, namespace)).collect::<Result<_>>()?;
                return Ok(self.add(AvroType::Union(branches)));
            }
            _ => text_in(schema, "type")?,
        };
        let plain = match type_name {
            "null" => AvroType::Null,
            "boolean" => AvroType::Boolean,
            "int" => AvroType::Int,
            "long" => AvroType::Long,
            "float" => AvroType::Float,
            "double" => AvroType::Double,
            "string" => AvroType::String,
            "bytes" => AvroType::Bytes { size: None },
            "array" if schema.is_object() => AvroType::Array(self.parse(&schema["items"], namespace)?),
            "map" if schema.is_object() => AvroType::Map(self.parse(&schema["values"], namespace)?),
            "record" | "error" | "enum" | "fixed" if schema.is_object() => {
                return self.define(schema, namespace);
            }
            name => return self.look_up(name, namespace),
        };
        Ok(self.add(self.logical_type(schema, &plain).unwrap_or(plain)))
    }

    fn look_up(&self, name: &str, namespace: &str) -> Result<TypeIndex> {
        // As in Java, a name that its namespace lacks may be one that has no namespace.
        let found =
            self.by_full_name.get(&full_name(name, namespace)).or_else(|| self.by_full_name.get(name));
        found.copied().ok_or_else(|| Error::fail(format!("the type {} is not defined", Error::excerpt(name))))
    }

    fn define(&mut self, schema: &Json, outer_namespace: &str) -> Result<TypeIndex> {
        let name =
            full_name(text_in(schema, "name")?, schema["namespace"].as_str().unwrap_or(outer_namespace));
        // The name is known before the fields are parsed, since they may use it. It replaces an earlier definition:
        // some writers give the same name to several records, and spell each out.
        let index = self.add(AvroType::Null);
        self.by_full_name.insert(name.clone(), index);

        let plain = match text_in(schema, "type")? {
            "enum" => {
                let symbols = list_in(schema, "symbols")?.iter().map(|symbol| symbol.as_str().map(quote));
                AvroType::Enum(symbols.collect::<Option<_>>().ok_or_else(|| lacks(schema, "symbols"))?)
            }
            "fixed" => {
                let size = schema["size"].as_u64().and_then(|size| usize::try_from(size).ok());
                AvroType::Bytes { size: Some(size.ok_or_else(|| lacks(schema, "size"))?) }
            }
            _ => {
                let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
                AvroType::Record(self.parse_fields(list_in(schema, "fields")?, namespace)?)
            }
        };
        self.types[index] = self.logical_type(schema, &plain).unwrap_or(plain);
        Ok(index)
    }

    fn parse_fields(&mut self, declared: &[Json], namespace: &str) -> Result<Vec<RecordField>> {
        let mut names = HashSet::new();
        let mut fields = Vec::new();
        for field in declared {
            let name = text_in(field, "name")?;
            if !names.insert(name) {
                return Err(Error::fail(format!("a record has two fields named {}", Error::excerpt(name))));
            }
            let comma = if fields.is_empty() { "" } else { "," };
            fields.push(RecordField {
                name: name.to_owned(),
                prefix: format!("{comma}{}:", quote(name)),
                field_type: self.parse(field.get("type").ok_or_else(|| lacks(field, "type"))?, namespace)?,
            });
        }
        Ok(fields)
    }

    /// A mark that is unknown, or stands on the wrong type, is ignored, as the specification demands.
    fn logical_type(&self, schema: &Json, plain: &AvroType) -> Option<AvroType> {
        self.connect_type(schema, plain).or_else(|| standard_type(schema, plain))
    }

    /// Kafka Connect's converter keeps the name of a Connect or Debezium type in `connect.name`.
    fn connect_type(&self, schema: &Json, plain: &AvroType) -> Option<AvroType> {
        let name = schema["connect.name"].as_str()?;
        match plain {
            AvroType::Int | AvroType::Long => connect_temporal(name).map(AvroType::Temporal),
            AvroType::String => match name.strip_prefix("io.debezium.")? {
                "data.Json" => Some(AvroType::JsonText),
                "time.ZonedTimestamp" | "time.IsoTimestamp" => Some(AvroType::TimestampText),
                "time.IsoDate" | "time.IsoTime" => Some(AvroType::TextWithZ),
                _ => None,
            },
            &AvroType::Bytes { size } if name == "org.apache.kafka.connect.data.Decimal" => {
                let scale = schema["connect.parameters"]["scale"].as_str()?.parse().ok()?;
                Some(AvroType::Decimal { size, scale })
            }
            AvroType::Record(fields) if name == "io.debezium.data.VariableScaleDecimal" => {
                let types = Vec::from_iter(fields.iter().map(|field| &self.types[field.field_type]));
                let is_as_known = matches!(types[..], [AvroType::Int, AvroType::Bytes { size: None }]);
                is_as_known.then_some(AvroType::VariableScaleDecimal)
            }
            _ => None,
        }
    }
}

fn connect_temporal(name: &str) -> Option<Temporal> {
    use TimeUnit::{Micros, Millis, Nanos};
    let short_name =
        name.strip_prefix("io.debezium.time.").or(name.strip_prefix("org.apache.kafka.connect.data."))?;
    Some(match short_name {
        "Date" => Temporal::Date,
        "Time" => Temporal::TimeOfDay(Millis),
        "MicroTime" => Temporal::TimeOfDay(Micros),
        "NanoTime" => Temporal::TimeOfDay(Nanos),
        "Timestamp" => Temporal::DebeziumTimestamp(Millis),
        "MicroTimestamp" => Temporal::DebeziumTimestamp(Micros),
        "NanoTimestamp" => Temporal::DebeziumTimestamp(Nanos),
        _ => return None,
    })
}

fn standard_type(schema: &Json, plain: &AvroType) -> Option<AvroType> {
    use TimeUnit::{Micros, Millis, Nanos};
    let temporal = match (schema["logicalType"].as_str()?, plain) {
        ("decimal", &AvroType::Bytes { size }) => {
            let scale = schema.get("scale").map_or(Some(0), Json::as_i64)?;
            return Some(AvroType::Decimal { size, scale: scale.try_into().ok()? });
        }
        ("big-decimal", AvroType::Bytes { size: None }) => return Some(AvroType::BigDecimal),
        ("uuid", AvroType::Bytes { size: Some(16) }) => return Some(AvroType::Uuid),
        ("duration", AvroType::Bytes { size: Some(12) }) => return Some(AvroType::Period),
        ("date", AvroType::Int) => Temporal::Date,
        ("time-millis", AvroType::Int) => Temporal::TimeOfDay(Millis),
        ("time-micros", AvroType::Long) => Temporal::TimeOfDay(Micros),
        ("timestamp-millis", AvroType::Long) => Temporal::Instant(Millis),
        ("timestamp-micros", AvroType::Long) => Temporal::Instant(Micros),
        ("timestamp-nanos", AvroType::Long) => Temporal::Instant(Nanos),
        ("local-timestamp-millis", AvroType::Long) => Temporal::LocalTimestamp(Millis),
        ("local-timestamp-micros", AvroType::Long) => Temporal::LocalTimestamp(Micros),
        ("local-timestamp-nanos", AvroType::Long) => Temporal::LocalTimestamp(Nanos),
        _ => return None,
    };
    Some(AvroType::Temporal(temporal))
}
