//! Checks options against the schema of their struct, before serde reads them.
//!
//! serde alone would ignore a misspelt key, and can't say where in a table or a list a fault lies.

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use crate::{Digits, Error, JsonText, Result, Value, did_you_mean};

/// Reads a struct from JSON as a step's options are read: an unknown key, a missing one and a wrong
/// value are refused with their place and the nearest valid name, and choices match in any case.
pub fn read_options<T: DeserializeOwned + JsonSchema>(mut options: Json) -> Result<T> {
    check_options(schemars::schema_for!(T).as_value(), &mut options)?;
    serde_json::from_value(options).map_err(Error::fail)
}

/// Also brings choices and numbers in strings into their proper form.
pub(crate) fn check_options(schema: &Json, options: &mut Json) -> Result<()> {
    check(schema, schema, options, "the options")
}

/// An option that is either a bare string or a table.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline, description = "")]
pub enum ShortOr<T> {
    /// The string.
    Short(String),
    /// The table.
    Full(T),
}

/// An option that may be any value, such as a constant to write.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(from = "Json")]
#[schemars(inline, description = "")]
pub struct Literal {
    value: Json,
    text: String,
}

impl From<Json> for Literal {
    fn from(value: Json) -> Literal {
        Literal { text: value.to_string(), value }
    }
}

impl Literal {
    /// The value, with the type that it was written in. An array or table is `json`.
    pub fn value(&self) -> Value<'_> {
        match &self.value {
            Json::Null => Value::Null,
            Json::Bool(value) => Value::Boolean(*value),
            Json::String(text) => Value::String(text),
            Json::Number(number) => {
                number.as_i64().map_or(Value::Number(number.as_f64().unwrap_or_default()), Value::Integer)
            }
            _ => Value::Json(JsonText::trusted(&self.text)),
        }
    }
}

/// The plain schemas that `schema` allows, with references and unions unfolded.
pub(crate) fn alternatives<'s>(root: &'s Json, schema: &'s Json) -> Vec<&'s Json> {
    if let Some(target) = schema["$ref"].as_str().and_then(|name| root.pointer(name.trim_start_matches('#')))
    {
        return alternatives(root, target);
    }
    match schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        Some(union) => union.iter().flat_map(|member| alternatives(root, member)).collect(),
        None => vec![schema],
    }
}

pub(crate) fn types(schema: &Json) -> Vec<&str> {
    let listed = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    listed.iter().filter_map(Json::as_str).collect()
}

/// The strings that it allows, if it lists them.
pub(crate) fn choices(schema: &Json) -> impl Iterator<Item = &str> {
    schema["enum"].as_array().into_iter().flatten().chain([&schema["const"]]).filter_map(Json::as_str)
}

pub(crate) fn type_name(schema_type: &str) -> &'static str {
    match schema_type {
        "string" => "a string",
        "integer" => "a whole number",
        "number" => "a number",
        "boolean" => "true or false",
        "array" => "a list",
        "object" => "a table",
        _ => "nothing",
    }
}

pub(crate) fn is_decimal(schema: &Json) -> bool {
    schema["format"] == Digits::FORMAT
}

fn fits(schema: &Json, value: &Json) -> bool {
    let actual: &[&str] = match value {
        Json::Null => &["null"],
        Json::Bool(_) => &["boolean"],
        Json::Number(number) if number.is_f64() => &["number"],
        Json::Number(_) => &["integer", "number"],
        Json::String(_) => &["string"],
        Json::Array(_) => &["array"],
        Json::Object(_) => &["object"],
    };
    let allowed = types(schema);
    allowed.is_empty() || allowed.iter().any(|name| actual.contains(name))
}

/// Puts a key or a position before the error's path.
fn within(key: impl ToString, mut error: Error) -> Error {
    error.0.option.insert(0, key.to_string());
    error
}

fn check(root: &Json, schema: &Json, value: &mut Json, name: &str) -> Result<()> {
    let all = alternatives(root, schema);
    // Variables expand inside strings only, so `max = "${most}"` has to work.
    if let Some(scalar) = value.as_str().and_then(|text| text.parse::<Json>().ok())
        && (scalar.is_number() || scalar.is_boolean())
        && !all.iter().any(|schema| fits(schema, value))
    {
        *value = scalar;
    }
    let fitting: Vec<_> = all.iter().copied().filter(|schema| fits(schema, value)).collect();
    if fitting.is_empty() {
        let mut wanted = Vec::new();
        for schema in all {
            wanted.extend(types(schema).into_iter().filter(|&name| name != "null").map(type_name));
        }
        wanted.dedup();
        return Err(Error::fail(format!("{name} must be {}", wanted.join(" or "))));
    }
    if let Json::String(text) = value {
        return check_string(&fitting, text, name);
    }
    // Where several schemas fit, only serde can tell which one is meant.
    let [schema] = fitting[..] else { return Ok(()) };
    match value {
        Json::Number(number) => check_range(schema, number.as_f64(), name),
        Json::Array(items) => {
            let name = format!("each item of {name}");
            for (index, item) in items.iter_mut().enumerate() {
                check(root, &schema["items"], item, &name).map_err(|error| within(index, error))?;
            }
            Ok(())
        }
        Json::Object(members) if !types(schema).is_empty() => check_table(root, schema, members),
        _ => Ok(()),
    }
}

/// If the schemas list their choices, this gives the text the spelling of the one that it means.
fn check_string(schemas: &[&Json], text: &mut String, name: &str) -> Result<()> {
    if schemas.iter().any(|schema| is_decimal(schema))
        && let Some(digits) = Digits::parse(text)
    {
        return digits.map(drop).map_err(Error::fail);
    }
    let takes_any_text = schemas.iter().any(|schema| choices(schema).next().is_none() && !is_decimal(schema));
    if takes_any_text {
        return Ok(());
    }
    let allowed = Vec::from_iter(schemas.iter().flat_map(|schema| choices(schema)));
    let exact = allowed.iter().find(|choice| *choice == text);
    let alike = allowed.iter().find(|choice| choice.eq_ignore_ascii_case(text.trim()));
    let Some(choice) = exact.or(alike) else {
        return Err(Error::fail(format!("{name} can't be `{text}`{}", did_you_mean(text, &allowed))));
    };
    *text = choice.to_string();
    Ok(())
}

fn check_range(schema: &Json, number: Option<f64>, name: &str) -> Result<()> {
    if let Some(least) = schema["minimum"].as_f64()
        && number < Some(least)
    {
        return Err(Error::fail(format!("{name} must be at least {least}")));
    }
    if let Some(most) = schema["maximum"].as_f64()
        && number > Some(most)
    {
        return Err(Error::fail(format!("{name} must be at most {most}")));
    }
    Ok(())
}

fn check_table(root: &Json, schema: &Json, members: &mut serde_json::Map<String, Json>) -> Result<()> {
    let others =
        Some(&schema["additionalProperties"]).filter(|others| others.is_object() || **others == true);
    for (key, member) in members.iter_mut() {
        let Some(member_schema) = schema["properties"].get(key).or(others) else {
            let known = schema["properties"].as_object().into_iter().flat_map(|known| known.keys());
            let mut error = Error::option(key, format!("unknown key `{key}`{}", did_you_mean(key, known)));
            error.0.text = Some(key.clone());
            return Err(error);
        };
        check(root, member_schema, member, &format!("`{key}`")).map_err(|error| within(key, error))?;
    }
    for key in schema["required"].as_array().into_iter().flatten().filter_map(Json::as_str) {
        if !members.contains_key(key) {
            return Err(Error::fail(format!("`{key}` is missing")));
        }
    }
    Ok(())
}
