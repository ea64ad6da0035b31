//! A value in the text format of `COPY`, if its column holds it exactly. The server would round in silence.

mod list;
pub mod server_check;
mod time_of_day;

use jsonmill_sdk::json::{Decimal, Kind};
use jsonmill_sdk::{Conversion, Type, Value};

/// What a column would lose. What it refuses outright is left to the server.
pub enum Holds {
    Text {
        characters: usize,
    },
    /// The catalog's own kinds of text, which are cut at a count of bytes.
    Label {
        bytes: usize,
    },
    Json,
    Decimal {
        places: i64,
    },
    Double,
    Real,
    Boolean,
    Date,
    Timestamp {
        places: u32,
    },
    Time {
        places: u32,
        has_zone: bool,
    },
    /// It keeps microseconds, and [`server_check`] sees to its modifier.
    Interval,
    Bytes,
    List(list::Syntax, Box<Holds>),
    /// It takes any text, as far as is known here. See [`server_check`].
    Other,
}

const ANY_TEXT: Holds = Holds::Text { characters: usize::MAX };
/// The decimals of a second that PostgreSQL keeps at most.
const MICROSECONDS: u32 = 6;

impl Holds {
    /// From the text of `format_type`, such as `timestamp(3) with time zone[]`.
    pub fn of(declared: &str) -> Holds {
        if let Some(element) = declared.strip_suffix("[]") {
            return match Holds::of(element) {
                // In an array these have PostgreSQL's spelling, which it never rounds.
                Holds::Json | Holds::Boolean | Holds::Bytes | Holds::Text { characters: usize::MAX } => {
                    ANY_TEXT
                }
                Holds::Other => Holds::Other,
                element => Holds::List(list::ARRAY, Box::new(element)),
            };
        }
        let (start, rest) = declared.split_once('(').unwrap_or((declared, ")"));
        let (modifier, end) = rest.split_once(')').unwrap_or_default();
        let numbers = Vec::from_iter(modifier.split(',').map_while(|number| number.parse::<i64>().ok()));
        let places = numbers.first().map_or(MICROSECONDS, |&places| places as u32).min(MICROSECONDS);
        let range_of = |bound| Holds::List(list::RANGE, Box::new(bound));
        match (format!("{start}{end}").as_str(), &numbers[..]) {
            ("text" | "character varying" | "bpchar" | "uuid", []) => ANY_TEXT,
            ("character varying" | "character", &[characters]) => {
                Holds::Text { characters: characters as usize }
            }
            ("name", _) => Holds::Label { bytes: 63 },
            ("\"char\"", _) => Holds::Label { bytes: 1 },
            ("json" | "jsonb", _) => Holds::Json,
            ("smallint" | "integer" | "bigint", _) => Holds::Decimal { places: 0 },
            ("numeric", &[_, places]) => Holds::Decimal { places },
            ("numeric", _) => Holds::Decimal { places: i64::MAX },
            ("double precision", _) => Holds::Double,
            ("real", _) => Holds::Real,
            ("boolean", _) => Holds::Boolean,
            ("bytea", _) => Holds::Bytes,
            ("date", _) => Holds::Date,
            ("timestamptz" | "timestamp with time zone" | "timestamp without time zone", _) => {
                Holds::Timestamp { places }
            }
            ("time with time zone", _) => Holds::Time { places, has_zone: true },
            ("time without time zone", _) => Holds::Time { places, has_zone: false },
            (
                "int4range" | "int8range" | "numrange" | "int4multirange" | "int8multirange"
                | "nummultirange",
                _,
            ) => ANY_TEXT,
            ("daterange" | "datemultirange", _) => range_of(Holds::Date),
            ("tsrange" | "tstzrange" | "tsmultirange" | "tstzmultirange", _) => {
                range_of(Holds::Timestamp { places })
            }
            (name, _) if name == "interval" || name.starts_with("interval ") => Holds::Interval,
            _ => Holds::Other,
        }
    }

    pub fn needs_server(&self) -> bool {
        match self {
            Holds::Interval | Holds::Other => true,
            Holds::List(_, element) => element.needs_server(),
            _ => false,
        }
    }

    /// `false` if the column would hold another value. `text` is a buffer to reuse.
    pub fn write(&self, value: Value, out: &mut Vec<u8>, text: &mut String) -> bool {
        text.clear();
        match (self, value) {
            (_, Value::Null) => {
                out.extend_from_slice(b"\\N");
                return true;
            }
            (&Holds::Text { characters }, Value::String(plain)) if plain.len() <= characters => {
                escape(plain, out);
                return true;
            }
            (Holds::Json, _) => value.write_json(text),
            _ => value.write_text(text),
        }
        let is_exact = match (self, value) {
            (Holds::Double, Value::Number(_)) | (Holds::Date, Value::Date(_)) => true,
            (Holds::Decimal { places: 0.. }, Value::Integer(_)) => true,
            (&Holds::Timestamp { places }, Value::Timestamp(micros)) => has_only(places, micros),
            (_, Value::String(_)) => self.fit(text, Spelling::Matters),
            (_, Value::Json(json)) if json.kind() == Kind::String => self.fit(text, Spelling::Matters),
            _ => self.fit(text, Spelling::IsFree),
        };
        escape(text, out);
        is_exact
    }

    /// Says whether the column holds the value of this text, and respells it where the server would misread it.
    fn fit(&self, text: &mut String, spelling: Spelling) -> bool {
        match self {
            Holds::Json | Holds::Other => true,
            &Holds::Text { characters } => text.len() <= characters || text.chars().count() <= characters,
            &Holds::Label { bytes } => text.len() <= bytes,
            &Holds::Decimal { places } => fit_decimal(text, places, spelling),
            Holds::Double => is_float(text, text.parse::<f64>().ok(), spelling),
            Holds::Real => is_float(text, text.parse::<f32>().ok(), spelling),
            Holds::Boolean => text == "true" || text == "false",
            Holds::Bytes => !text.contains('\\'),
            Holds::Date => fit_instant(text, Type::Date, 0),
            &Holds::Timestamp { places } => fit_instant(text, Type::Timestamp, places),
            &Holds::Time { places, has_zone } => time_of_day::fits(text, places, has_zone),
            Holds::Interval => text
                .split('.')
                .skip(1)
                .all(|fraction| time_of_day::decimals(fraction) <= MICROSECONDS as usize),
            Holds::List(syntax, element) => {
                let Some(fitted) = list::fit_elements(text, *syntax, |item| element.fit_element(item)) else {
                    return false;
                };
                *text = fitted;
                true
            }
        }
    }

    /// A list is in PostgreSQL's own spelling, so its words for what is no number or time mean just that.
    fn fit_element(&self, text: &mut String) -> bool {
        let is_word = ["nan", "infinity", "-infinity"].iter().any(|word| text.eq_ignore_ascii_case(word));
        let is_text = matches!(self, Holds::Text { .. } | Holds::Label { .. });
        (is_word && !is_text) || self.fit(text, Spelling::IsFree)
    }
}

/// Whether a number must also read back with the same text, as one that came as a string must: `007` would not.
#[derive(Clone, Copy, PartialEq)]
enum Spelling {
    Matters,
    IsFree,
}

fn decimal(text: &str, spelling: Spelling) -> Option<Decimal<'_>> {
    let number = Decimal::parse(text)?;
    if spelling == Spelling::Matters {
        let mut spelled = String::new();
        number.write_json(&mut spelled);
        if spelled != text {
            return None;
        }
    }
    Some(number)
}

fn fit_decimal(text: &mut String, places: i64, spelling: Spelling) -> bool {
    let Some(number) = decimal(text, spelling) else { return false };
    // How many of its digits follow the point.
    let needed = (number.digits().count() as i64).saturating_sub(number.magnitude());
    let is_exact = number.signum() == 0 || needed <= places;
    // An integer column refuses `7.0`.
    if places == 0
        && let Some(whole) = Value::BigNumber(text).to_i64()
    {
        *text = whole.to_string();
    }
    is_exact
}

/// Whether the shortest digits of the float have the value of the text.
fn is_float(text: &str, float: Option<impl std::fmt::LowerExp>, spelling: Spelling) -> bool {
    let Some(number) = decimal(text, spelling) else { return false };
    let Some(float) = float else { return false };
    Decimal::parse(&format!("{float:e}")) == Some(number)
}

/// Whether a time has no more than so many decimals of a second.
fn has_only(places: u32, micros: i64) -> bool {
    micros % 10_i64.pow(MICROSECONDS - places) == 0
}

/// Respells it in UTC, since a column without a time zone would drop an offset.
fn fit_instant(text: &mut String, kind: Type, places: u32) -> bool {
    let given = std::mem::take(text);
    let mut scratch = String::new();
    let Ok(converted) = Conversion::from(kind).apply(Value::String(&given), &mut scratch) else {
        return false;
    };
    converted.write_text(text);
    match converted {
        Value::Timestamp(micros) => has_only(places, micros),
        _ => true,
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

#[cfg(test)]
mod tests {
    use super::*;

    fn written(declared: &str, value: Value) -> Option<String> {
        let mut out = Vec::new();
        let is_exact = Holds::of(declared).write(value, &mut out, &mut String::new());
        if is_exact { String::from_utf8(out).ok() } else { None }
    }

    #[test]
    fn a_column_takes_only_what_it_holds_exactly() {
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
            assert!(written(declared, exact).is_some(), "{declared}");
            assert_eq!(written(declared, rounded), None, "{declared}");
        }
    }

    #[test]
    fn a_list_keeps_its_form() {
        for (declared, given, wanted) in [
            ("character varying(4)[]", r#"{ a b , NULL,"null","\"}"}"#, r#"{ "a b", NULL,"null","\\"}"}"#),
            ("numeric(3,1)[]", "[0:1]={1.5,NaN}", r#"[0:1]={"1.5","NaN"}"#),
            ("daterange", "(,2026-01-31]", r#"(,"2026-01-31"]"#),
            ("daterange", "empty", "empty"),
        ] {
            assert_eq!(written(declared, Value::String(given)).as_deref(), Some(wanted));
        }
    }
}
