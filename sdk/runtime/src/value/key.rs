//! Values as bytes that compare as the values do.

use jsonmill_json::{Decimal, Kind, Node, text};

use super::Value;
use crate::document::with_scanner;

const END: u8 = 0;
const NULL: u8 = 0xFF;

impl Value<'_> {
    /// Appends bytes for grouping and sorting the values of one column.
    ///
    /// Values that mean the same get the same bytes: `1.0` and `1`, or objects whose members differ
    /// only in order. The bytes sort as the values do: text by code point, null last, and mixed JSON
    /// as booleans, numbers, strings, arrays, objects. No key is the start of another, so the keys of
    /// several columns can be joined.
    #[inline]
    pub fn write_key(self, out: &mut Vec<u8>) {
        let mut fixed = |bits: u64| {
            out.push(1);
            out.extend_from_slice(&bits.to_be_bytes());
        };
        match self {
            Value::Null => out.push(NULL),
            Value::Integer(value) | Value::Timestamp(value) => fixed(ordered(value)),
            Value::Date(days) => fixed(ordered(days.into())),
            Value::Boolean(value) => fixed(value.into()),
            Value::Number(number) => {
                let bits = (number + 0.0).to_bits();
                fixed(if number < 0.0 { !bits } else { bits | 1 << 63 });
            }
            Value::String(text) => write_text(out, text),
            Value::BigNumber(digits) => write_scalar(out, digits),
            Value::Json(json) if !json.kind().is_container() => write_scalar(out, json.as_str()),
            Value::Json(json) => with_scanner(usize::MAX, |scanner| match scanner.scan(json.as_str()) {
                Ok(root) => write_container(out, root),
                Err(_) => write_text(out, json.as_str()),
            }),
        }
    }

    /// As [`write_key`](Self::write_key), for a column of [untyped text](crate::Field::is_untyped_text).
    #[inline]
    pub fn write_untyped_key(self, out: &mut Vec<u8>) {
        if let Value::String(text) = self
            && let Some(number) = Decimal::parse_plain(text)
        {
            write_number(out, number);
        }
        self.write_key(out);
    }
}

fn ordered(value: i64) -> u64 {
    value as u64 ^ 1 << 63
}

fn tag(kind: Kind) -> u8 {
    kind as u8 + 1
}

/// Adding one to each byte frees zero for the end; UTF-8 has no 0xFF.
fn write_text(out: &mut Vec<u8>, text: &str) {
    out.push(tag(Kind::String));
    out.extend(text.bytes().map(|byte| byte + 1));
    out.push(END);
}

fn write_number(out: &mut Vec<u8>, number: Decimal<'_>) {
    let sign = number.signum();
    out.extend([tag(Kind::Number), (sign + 1) as u8]);
    let flip = if sign < 0 { 0xFF } else { 0 };
    let size = ordered(number.magnitude()).to_be_bytes().into_iter().chain(number.digits()).chain([END]);
    out.extend(size.map(|byte| byte ^ flip));
}

fn write_scalar(out: &mut Vec<u8>, json: &str) {
    match (Kind::of(json), Decimal::parse(json)) {
        (_, Some(number)) => write_number(out, number),
        (Kind::String, _) => write_text(out, &text::unquote(json)),
        (kind, _) => out.extend([tag(kind), u8::from(json == "true")]),
    }
}

fn write_container(out: &mut Vec<u8>, root: Node<'_>) {
    let mut pending = vec![Some(root)];
    while let Some(next) = pending.pop() {
        let Some(node) = next else {
            out.push(END);
            continue;
        };
        if let Some(name) = node.name() {
            write_text(out, &name);
        }
        if node.kind().is_container() {
            out.push(tag(node.kind()));
            let children: Vec<_> = match node.kind() {
                Kind::Object => node.sorted_members().into_values().collect(),
                _ => node.children().collect(),
            };
            pending.push(None);
            pending.extend(children.into_iter().rev().map(Some));
        } else {
            write_scalar(out, node.source());
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{JsonText, Value};

    fn key(json: &str) -> Vec<u8> {
        let mut key = Vec::new();
        Value::Json(JsonText::trusted(json)).write_key(&mut key);
        key
    }

    #[test]
    fn untyped_keys_sort_as_untyped_text_compares() {
        let rising = [
            "-10", "-2.5", "-0", "0", "0.0", ".5", "+7", "07", "7", "7.0", " 9", "10", "", "(none)", "1e3",
            "n/a",
        ];
        for pair in rising.windows(2) {
            let [left, right] = [pair[0], pair[1]].map(|text| {
                let mut key = Vec::new();
                Value::String(text).write_untyped_key(&mut key);
                key
            });
            assert!(left < right && !right.starts_with(&left), "{pair:?}");
            assert!(jsonmill_json::compare_untyped(pair[0], pair[1]).is_lt(), "{pair:?}");
        }
    }

    #[test]
    fn keys_go_by_meaning() {
        let rising = [
            "false", "true", "-1e3", "-2.5", "-2", "0", "0.01", "9", "10", r#""""#, r#""B""#, r#""a""#,
            "[1]", "[1,2]", "{}",
        ];
        assert!(rising.map(key).is_sorted_by(|left, right| left < right));
        assert_eq!(key(r#"{"a":1.0,"b":"\u0041"}"#), key(r#"{"b":"A","a":1}"#));
        assert_eq!(key("-0"), key("0.0"));
        assert_ne!(key("7"), key(r#""7""#));
    }
}
