//! Writes one Avro value as JSON.
//!
//! The open records, arrays and maps are kept in a list and not on the stack, since a recursive schema lets the data
//! choose how deep it goes.

use base64::prelude::{BASE64_STANDARD, Engine};
use jsonmill_logical_types::{
    Unwritable, write_decimal, write_period, write_temporal, write_timestamp_text, write_uuid,
};
use jsonmill_sdk::json::Scanner;
use jsonmill_sdk::json::text::{write_compact, write_string};
use jsonmill_sdk::{Code, Error, Settings, Value};

use crate::binary::{DecodeError, read_array, read_choice, read_int, read_length, read_long, read_slice};
use crate::schema::{AvroType, RecordField, Schema, TypeIndex};

/// A null or an empty record takes no bytes, so nothing but this bounds how many of them a count can declare.
pub const MOST_EMPTY_VALUES: u64 = 1 << 20;

/// A value whose end was found, so that the next one can be read.
#[must_use]
pub enum Decoded {
    Whole,
    /// It holds something that JSON can't, such as NaN, and has a null in that place. The error rejects it.
    Lossy(Error),
}

enum OpenValue<'a> {
    Record {
        fields: &'a [RecordField],
        begun: usize,
    },
    /// An array or a map. Its items come in blocks, each of which begins with their count.
    Collection {
        item_type: TypeIndex,
        is_map: bool,
        left_in_block: u64,
        has_items: bool,
    },
}

/// Reads values of one schema, within the job's limits.
pub struct Decoder<'a> {
    schema: &'a Schema,
    settings: &'a Settings,
    open: Vec<OpenValue<'a>>,
    /// The first in the present value.
    loss: Option<Error>,
    scanner: Option<Scanner>,
}

impl<'a> Decoder<'a> {
    pub fn new(schema: &'a Schema, settings: &'a Settings) -> Decoder<'a> {
        Decoder { schema, settings, open: Vec::new(), loss: None, scanner: None }
    }

    /// Takes a value off the front of `bytes`, and replaces the text of `json` with it.
    pub fn decode(&mut self, bytes: &mut &[u8], json: &mut String) -> Result<Decoded, DecodeError> {
        json.clear();
        self.open.clear();
        self.loss = None;
        let mut next = Some(self.schema.root);
        while let Some(type_index) = next {
            self.begin_value(type_index, bytes, json)?;
            next = self.move_on(bytes, json)?;
            self.settings.check_size(json.len() as u64).map_err(DecodeError::Limit)?;
        }
        Ok(self.loss.take().map_or(Decoded::Whole, Decoded::Lossy))
    }

    /// Writes a scalar, or opens a value that has parts.
    #[inline]
    fn begin_value(
        &mut self,
        index: TypeIndex,
        bytes: &mut &[u8],
        json: &mut String,
    ) -> Result<(), DecodeError> {
        let types = &self.schema.types;
        let mut avro_type = &types[index];
        while let AvroType::Union(branches) = avro_type {
            avro_type = &types[*read_choice(bytes, branches)?];
        }
        match avro_type {
            AvroType::Null => json.push_str("null"),
            AvroType::Boolean => match read_array(bytes)? {
                [0] => json.push_str("false"),
                [1] => json.push_str("true"),
                _ => return Err(DecodeError::Damaged("a boolean is neither 0 nor 1")),
            },
            AvroType::Int => json.push_str(itoa::Buffer::new().format(read_int(bytes)?)),
            AvroType::Long => json.push_str(itoa::Buffer::new().format(read_long(bytes)?)),
            AvroType::Float => self.write_float(f32::from_le_bytes(read_array(bytes)?).into(), json),
            AvroType::Double => self.write_float(f64::from_le_bytes(read_array(bytes)?), json),
            AvroType::String => write_string(json, self.read_text(bytes)?),
            AvroType::Enum(symbols) => json.push_str(read_choice::<String>(bytes, symbols)?),
            &AvroType::Bytes { size } => {
                json.push('"');
                BASE64_STANDARD.encode_string(self.read_bytes(bytes, size)?, json);
                json.push('"');
            }
            AvroType::Record(fields) => self.enter(OpenValue::Record { fields, begun: 0 }, '{', json)?,
            &AvroType::Array(item_type) => self.enter(collection(item_type, false), '[', json)?,
            &AvroType::Map(item_type) => self.enter(collection(item_type, true), '{', json)?,
            &AvroType::Temporal(temporal) => {
                let outcome = write_temporal(json, temporal, read_long(bytes)?);
                self.null_if_unwritable(outcome, json);
            }
            AvroType::Period => write_period(json, read_array(bytes)?),
            AvroType::Uuid => write_uuid(json, read_array(bytes)?),
            &AvroType::Decimal { size, scale } => {
                self.write_decimal(self.read_bytes(bytes, size)?, scale, json)
            }
            AvroType::BigDecimal => {
                let parts = split_big_decimal(self.read_bytes(bytes, None)?);
                let (unscaled, scale) =
                    parts.map_err(|_| DecodeError::Damaged("a big-decimal is malformed"))?;
                self.write_decimal(unscaled, scale, json);
            }
            AvroType::VariableScaleDecimal => {
                let scale = read_int(bytes)?;
                self.write_decimal(self.read_bytes(bytes, None)?, scale, json);
            }
            AvroType::JsonText => {
                let text = self.read_text(bytes)?;
                self.write_json_text(text, json);
            }
            AvroType::TimestampText => write_timestamp_text(json, self.read_text(bytes)?),
            AvroType::TextWithZ => write_string(json, self.read_text(bytes)?.trim_end_matches('Z')),
            AvroType::Union(_) => unreachable!("the loop above has chosen a branch"),
        }
        Ok(())
    }

    fn enter(&mut self, value: OpenValue<'a>, bracket: char, json: &mut String) -> Result<(), DecodeError> {
        let limit = self.settings.depth;
        if self.open.len() >= limit {
            let problem = format!("a value nests deeper than {limit} levels; raise `depth` under [limits]");
            return Err(DecodeError::Limit(Error::reject(Code::LIMIT, problem)));
        }
        self.open.push(value);
        json.push(bracket);
        Ok(())
    }

    /// Closes the values that are complete, writes what stands before the next one, and gives its type.
    #[inline]
    fn move_on(&mut self, bytes: &mut &[u8], json: &mut String) -> Result<Option<TypeIndex>, DecodeError> {
        while let Some(innermost) = self.open.last_mut() {
            match innermost {
                OpenValue::Record { fields, begun } => {
                    if let Some(field) = fields.get(*begun) {
                        *begun += 1;
                        json.push_str(&field.prefix);
                        return Ok(Some(field.field_type));
                    }
                    json.push('}');
                }
                &mut OpenValue::Collection {
                    item_type,
                    is_map,
                    ref mut left_in_block,
                    ref mut has_items,
                } => {
                    if *left_in_block == 0 {
                        *left_in_block = read_item_count(bytes, self.settings)?;
                    }
                    if *left_in_block > 0 {
                        *left_in_block -= 1;
                        if *has_items {
                            json.push(',');
                        }
                        *has_items = true;
                        if is_map {
                            write_string(json, self.read_text(bytes)?);
                            json.push(':');
                        }
                        return Ok(Some(item_type));
                    }
                    json.push(if is_map { '}' } else { ']' });
                }
            }
            self.open.pop();
        }
        Ok(None)
    }

    #[inline]
    fn read_bytes<'b>(&self, bytes: &mut &'b [u8], size: Option<usize>) -> Result<&'b [u8], DecodeError> {
        let length = match size {
            Some(size) => size,
            None => read_length(bytes)?,
        };
        self.settings.check_size(length as u64).map_err(DecodeError::Limit)?;
        read_slice(bytes, length)
    }

    #[inline]
    fn read_text<'b>(&mut self, bytes: &mut &'b [u8]) -> Result<&'b str, DecodeError> {
        match str::from_utf8(self.read_bytes(bytes, None)?) {
            Ok(text) => Ok(text),
            Err(_) => {
                self.note_loss("a string is not UTF-8");
                Ok("\u{fffd}")
            }
        }
    }

    fn write_float(&mut self, number: f64, json: &mut String) {
        if number.is_finite() {
            return Value::Number(number).write_json(json);
        }
        if !self.settings.repairs {
            self.note_loss(&format!(
                "`{number}` is not a number that JSON has; `repair = true` on the input makes it null"
            ));
        }
        json.push_str("null");
    }

    fn write_decimal(&mut self, unscaled: &[u8], scale: i32, json: &mut String) {
        let outcome = write_decimal(json, unscaled, scale);
        self.null_if_unwritable(outcome, json);
    }

    /// Text that is no JSON stays a string. Debezium's placeholder for an unavailable value is such.
    fn write_json_text(&mut self, text: &str, json: &mut String) {
        let depth = self.settings.depth;
        let scanner = self.scanner.get_or_insert_with(|| Scanner::new().with_depth(depth));
        match scanner.validate(text) {
            Ok(_) => write_compact(json, text),
            Err(_) => write_string(json, text),
        }
    }

    fn null_if_unwritable(&mut self, outcome: Result<(), Unwritable>, json: &mut String) {
        if let Err(problem) = outcome {
            self.note_loss(problem);
            json.push_str("null");
        }
    }

    #[cold]
    fn note_loss(&mut self, problem: &str) {
        if self.loss.is_some() {
            return;
        }
        let mut path = String::from("$");
        for value in &self.open {
            match value {
                OpenValue::Record { fields, begun } => path += &format!(".{}", fields[begun - 1].name),
                OpenValue::Collection { .. } => path += "[*]",
            }
        }
        // Not `BAD_VALUE`, which says that the rejected row is what the input had, and can be replayed as it is.
        self.loss = Some(Error::reject(Code::BAD_ROW, format!("`{path}`: {problem}")));
    }
}

fn collection(item_type: TypeIndex, is_map: bool) -> OpenValue<'static> {
    OpenValue::Collection { item_type, is_map, left_in_block: 0, has_items: false }
}

/// The count of items in the next block of an array or map, which is 0 at its end.
fn read_item_count(bytes: &mut &[u8], settings: &Settings) -> Result<u64, DecodeError> {
    let signed = read_long(bytes)?;
    if signed < 0 {
        // The block's size follows, for readers that want to skip it.
        read_length(bytes)?;
    }
    let count = signed.unsigned_abs();
    // Each item takes at least a byte of JSON, so a count that can't be met is refused before any is read.
    settings.check_size(count).map_err(DecodeError::Limit)?;
    if count > bytes.len() as u64 + MOST_EMPTY_VALUES {
        return Err(DecodeError::EndsEarly);
    }
    Ok(count)
}

fn split_big_decimal(mut bytes: &[u8]) -> Result<(&[u8], i32), DecodeError> {
    let length = read_length(&mut bytes)?;
    let unscaled = read_slice(&mut bytes, length)?;
    Ok((unscaled, read_int(&mut bytes)?))
}
