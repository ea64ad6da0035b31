//! The functions that look into JSON, or make it.

use std::ops::ControlFlow;

use jsonmill_sdk::json::{Kind, Node as JsonNode, Path, Pointer};
use jsonmill_sdk::{Code, Conversion, Document, Error, JsonText, Result, Value, parse_path};

use super::Body::{self, Form, Lenient, Strict, Syntax};
use super::{bad_value, functions, prepared};
use crate::memory::{Memory, text_bytes};
use crate::tree::{Node, Prepared};

functions! {
    "->": ["json->key -> json"], "A member by its name, an element by its position, or what a path (`$..`) or JSON Pointer (`/..`) finds.",
        r#"'{"tags": ["a", "b"]}'->'tags'->-1"# => r#""b""#, Syntax;
    "->>": ["json->>key -> string"], "As `->`, as text: a string without its quotes, and no value for `null`.",
        r#"'{"price": 2.50}'->>'$.price'"# => r#""2.50""#, Syntax;
    "json_value": ["json_value(json, path) -> json"], "What a JSONPath finds: a value or null if it is singular, and otherwise an array.",
        r#"json_value('[{"n": 1}, {"n": 2.50}]', '$[*].n')"# => "[1,2.50]", Body::Prepared(value_at);
    "json_type": ["json_type(json) -> string"], "`null`, `boolean`, `number`, `string`, `array` or `object`; no value for a missing member.",
        "json_type('[1]')" => r#""array""#, Form(|operands| Ok(kind(operands)));
    "json_array_length": ["json_array_length(json) -> integer"], "How many elements it has, or 0 if it is no array.",
        "json_array_length('[1, [2, 3]]')" => "2", Strict(array_length);
    "json_object": ["json_object([any, any, ..]) -> json"], "An object, of keys and values in turn.",
        "json_object('id', 7, 'tags', json_array())" => r#"{"id":7,"tags":[]}"#, Form(pairs);
    "json_array": ["json_array([any, ..]) -> json"], "An array of them.",
        "json_array(1.50, 'a', null)" => r#"[1.50,"a",null]"#, Lenient(array);
}

fn json(text: &str) -> Value<'_> {
    Value::Json(JsonText::trusted(text))
}

/// With `keeps_null`, a member that is `null` gives JSON's null rather than no value.
pub fn follow<'a>(value: Value<'a>, path: &Path, keeps_null: bool, memory: &'a Memory) -> Result<Value<'a>> {
    let Value::Json(text) = value else { return Ok(Value::Null) };
    let untyped = Conversion::untyped();
    memory.scan(text.as_str(), |root| {
        let root = Document::from(root);
        if path.is_singular() {
            let Some(found) = root.follow(path.segments())? else { return Ok(Value::Null) };
            let value = memory.convert(&untyped, found.ended(path.ending()))?;
            return Ok(if keeps_null && value.is_null() { json("null") } else { value });
        }
        let array = memory.try_write(|out| {
            out.push('[');
            let _ = root.visit(path.segments(), root, &mut |found| {
                out.push_str(if out.len() > 1 { "," } else { "" });
                untyped.apply(found.ended(path.ending()), &mut String::new())?.write_json(out);
                memory.expect(out.len()).map(ControlFlow::Continue)
            })?;
            out.push(']');
            Ok(())
        });
        array.map(json)
    })
}

/// `json[key]`, where the key is computed.
pub fn member_by_key<'a>(values: &[Value<'a>], memory: &'a Memory) -> Result<Value<'a>> {
    let Value::Json(text) = values[0] else { return Ok(Value::Null) };
    memory.scan(text.as_str(), |root| {
        let found = match root.kind() {
            Kind::Array => values[1].to_i64().and_then(|index| root.at(index)),
            _ => values[1].text().and_then(|name| root.get(&name)),
        };
        Ok(found
            .filter(|found| found.kind() != Kind::Null)
            .map_or(Value::Null, |found| json(&text.as_str()[found.span()])))
    })
}

/// What the text after `->` or `->>` is. As in DuckDB, its first character tells.
pub enum ArrowKey {
    Name,
    Path,
    Pointer,
}

impl ArrowKey {
    pub fn of(text: &str) -> ArrowKey {
        match text.bytes().next() {
            Some(b'$') => ArrowKey::Path,
            Some(b'/') | None => ArrowKey::Pointer,
            Some(_) => ArrowKey::Name,
        }
    }
}

/// `json -> key`, where the key is computed or a JSON Pointer.
pub fn member_by_arrow<'a>(values: &[Value<'a>], memory: &'a Memory) -> Result<Value<'a>> {
    let [document @ Value::Json(text), key] = *values else { return Ok(Value::Null) };
    let found_by = |find: &dyn for<'n> Fn(JsonNode<'n>) -> Option<JsonNode<'n>>| {
        memory.scan(text.as_str(), |root| {
            Ok(find(root).map_or(Value::Null, |found| json(&text.as_str()[found.span()])))
        })
    };
    let is_position = match key {
        Value::Json(key) => key.kind() == Kind::Number,
        _ => matches!(key, Value::Integer(_)),
    };
    if is_position {
        return found_by(&|root| root.at(key.to_i64()?));
    }
    let key = key.text().unwrap_or_default();
    match ArrowKey::of(&key) {
        ArrowKey::Name => found_by(&|root| root.get(&key)),
        ArrowKey::Path => {
            let path = parse_path(&key).map_err(|error| Error::reject(Code::INVALID_PATH, error))?;
            follow(document, &path, true, memory)
        }
        ArrowKey::Pointer => {
            let pointer = Pointer::parse(&key).map_err(|error| Error::reject(Code::INVALID_PATH, error))?;
            found_by(&|root| pointer.find(root))
        }
    }
}

fn value_at(settings: &[&str]) -> Result<Prepared> {
    let path = parse_path(settings[0]).map_err(|error| Error::reject(Code::INVALID_PATH, error))?;
    prepared(move |values, memory| follow(values[0], &path, false, memory))
}

fn kind(mut operands: Vec<Node>) -> Node {
    operands[0].keep_json_null();
    Node::Strict(
        |values, _| {
            Ok(if let Value::Json(json) = values[0] {
                Value::String(json.kind().name())
            } else {
                Value::Null
            })
        },
        operands,
    )
}

fn array_length<'a>(values: &[Value<'a>], memory: &'a Memory) -> Result<Value<'a>> {
    match values[0] {
        Value::Json(json) if json.kind() == Kind::Array => {
            memory.scan(json.as_str(), |array| Ok(Value::Integer(array.children().len() as i64)))
        }
        _ => Ok(Value::Integer(0)),
    }
}

fn array<'a>(values: &[Value<'a>], memory: &'a Memory) -> Result<Value<'a>> {
    memory.expect(values.iter().copied().map(text_bytes).sum())?;
    let array = memory.write(|out| {
        out.push('[');
        for value in values {
            out.push_str(if out.len() > 1 { "," } else { "" });
            value.write_json(out);
        }
        out.push(']');
    });
    array.map(json)
}

fn pairs(operands: Vec<Node>) -> Result<Node> {
    if !operands.len().is_multiple_of(2) {
        return Err(Error::fail("`json_object` takes a value for each key"));
    }
    Ok(Node::Lenient(object, operands))
}

fn object<'a>(values: &[Value<'a>], memory: &'a Memory) -> Result<Value<'a>> {
    memory.expect(values.iter().copied().map(text_bytes).sum())?;
    let object = memory.try_write(|out| {
        out.push('{');
        for [key, value] in values.as_chunks().0 {
            out.push_str(if out.len() > 1 { "," } else { "" });
            Value::String(&key.text().ok_or_else(|| bad_value("a key of `json_object` is null"))?)
                .write_json(out);
            out.push(':');
            value.write_json(out);
        }
        out.push('}');
        Ok(())
    });
    object.map(json)
}
