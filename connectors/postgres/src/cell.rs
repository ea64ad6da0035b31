//! A value in the text format of `COPY`, if its column holds it exactly. The server would round in silence.

use jsonmill_sdk::json::{Decimal, Kind};
use jsonmill_sdk::{Conversion, Type, Value};

/// What a column would lose. What it refuses outright is left to the server.
#[derive(Clone, Copy)]
pub enum Holds {
    Text { characters: usize },
    Json,
    Decimal { places: i64 },
    Double,
    Real,
    Boolean,
    Date,
    Timestamp { step: i64 },
    Bytes,
}

impl Holds {
    /// From the text of `format_type`.
    pub fn of(declared: &str) -> Holds {
        let (name, rest) = declared.split_once('(').unwrap_or((declared, ""));
        let numbers = Vec::from_iter(rest.split([',', ')']).map_while(|number| number.parse::<i64>().ok()));
        match (name, &numbers[..]) {
            _ if declared.ends_with("[]") => Holds::Text { characters: usize::MAX },
            ("json" | "jsonb", _) => Holds::Json,
            ("smallint" | "integer" | "bigint", _) => Holds::Decimal { places: 0 },
            ("numeric", &[_, places]) => Holds::Decimal { places },
            ("numeric", _) => Holds::Decimal { places: i64::MAX },
            ("money", _) => Holds::Decimal { places: 2 },
            ("double precision", _) => Holds::Double,
            ("real", _) => Holds::Real,
            ("boolean", _) => Holds::Boolean,
            ("bytea", _) => Holds::Bytes,
            ("date", _) => Holds::Date,
            ("timestamp", &[places @ 0..=6]) => Holds::Timestamp { step: 10_i64.pow(6 - places as u32) },
            _ if name.starts_with("timestamp") => Holds::Timestamp { step: 1 },
            ("character varying" | "character", &[characters]) => {
                Holds::Text { characters: characters as usize }
            }
            ("name", _) => Holds::Text { characters: 63 },
            _ => Holds::Text { characters: usize::MAX },
        }
    }

    /// `false` if the column would hold another value.
    pub fn write(self, value: Value, out: &mut Vec<u8>, text: &mut String) -> bool {
        text.clear();
        match (self, value) {
            (_, Value::Null) => {
                out.extend_from_slice(b"\\N");
                return true;
            }
            (Holds::Text { characters }, Value::String(plain)) if plain.len() <= characters => {
                escape(plain, out);
                return true;
            }
            (Holds::Json, _) => value.write_json(text),
            _ => value.write_text(text),
        }
        let is_exact = self.is_exact(value, text);
        // An integer column refuses `7.0`.
        if let (Holds::Decimal { places: 0 }, false, Some(whole)) =
            (self, matches!(value, Value::Integer(_)), value.to_i64())
        {
            *text = whole.to_string();
        }
        escape(text, out);
        is_exact
    }

    fn is_exact(self, value: Value, text: &str) -> bool {
        let is_text = matches!(value, Value::String(_))
            || matches!(value, Value::Json(json) if json.kind() == Kind::String);
        let decimal = || {
            // Text such as `007` would not read back as it came.
            let is_respelled = |number: Decimal| {
                let mut spelled = String::new();
                number.write_json(&mut spelled);
                spelled != text
            };
            Decimal::parse(text).filter(|&number| !is_text || !is_respelled(number))
        };
        let rounds_to = |float: Option<String>| {
            float.is_some_and(|float| decimal().is_some() && Decimal::parse(&float) == decimal())
        };
        match (self, value) {
            (Holds::Json, _) | (Holds::Double, Value::Number(_)) | (Holds::Date, Value::Date(_)) => true,
            (Holds::Decimal { places: 0.. }, Value::Integer(_)) => true,
            (Holds::Text { characters }, _) => text.len() <= characters || text.chars().count() <= characters,
            (Holds::Decimal { places }, _) => decimal().is_some_and(|number| {
                number.signum() == 0
                    || (number.digits().count() as i64).saturating_sub(number.magnitude()) <= places
            }),
            (Holds::Double, _) => rounds_to(text.parse::<f64>().ok().map(|float| format!("{float:e}"))),
            (Holds::Real, _) => rounds_to(text.parse::<f32>().ok().map(|float| format!("{float:e}"))),
            (Holds::Boolean, _) => text == "true" || text == "false",
            (Holds::Bytes, _) => !text.contains('\\'),
            (Holds::Date, _) => {
                Conversion::from(Type::Date).apply(Value::String(text), &mut String::new()).is_ok()
            }
            (Holds::Timestamp { step }, Value::Timestamp(micros)) => micros % step == 0,
            (Holds::Timestamp { step }, _) => {
                let micros = |converted| matches!(converted, Value::Timestamp(micros) if micros % step == 0);
                Conversion::from(Type::Timestamp)
                    .apply(Value::String(text), &mut String::new())
                    .is_ok_and(micros)
            }
        }
    }
}

fn escape(text: &str, out: &mut Vec<u8>) {
    let mut rest = text.as_bytes();
    while let Some(at) = rest.iter().position(|byte| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r')) {
        out.extend_from_slice(&rest[..at]);
        out.extend_from_slice(match rest[at] {
            b'\t' => b"\\t",
            b'\n' => b"\\n",
            b'\r' => b"\\r",
            _ => b"\\\\",
        });
        rest = &rest[at + 1..];
    }
    out.extend_from_slice(rest);
}

#[test]
fn a_column_takes_only_what_it_holds_exactly() {
    let takes = |declared, value| Holds::of(declared).write(value, &mut Vec::new(), &mut String::new());
    for (declared, exact, rounded) in [
        ("numeric(6,2)", Value::BigNumber("10.2500"), Value::BigNumber("10.255")),
        ("numeric(6,-2)", Value::Integer(1200), Value::Integer(1250)),
        ("integer", Value::String("7"), Value::String("007")),
        ("bigint", Value::Number(7.0), Value::Number(7.5)),
        ("double precision", Value::BigNumber("0.1"), Value::Integer((1 << 53) + 1)),
        ("real", Value::Number(1.1), Value::Number(1.123456789)),
        ("character varying(2)", Value::String("éé"), Value::String("a  ")),
        ("date", Value::String("2026-01-31"), Value::Timestamp(1)),
        ("timestamp(3) with time zone", Value::Timestamp(1000), Value::Timestamp(1001)),
        ("boolean", Value::Boolean(true), Value::String("y")),
    ] {
        assert!(takes(declared, exact) && !takes(declared, rounded), "{declared}");
    }
}
