//! Just enough of Thrift's compact protocol to mend a Parquet footer in place, and to measure its schema.
//!
//! Dremio's writer keeps a list of its own in field 15 of a column's metadata, a number that the format
//! later gave to an integer. Thrift says to skip a field of the wrong type, but the parquet crate reads it.
//! The crate also recurses for each level of a schema, so a deep one has to be refused before it gets there. Its own
//! Thrift reader is private, and offers no hook for either.

/// The fields that lead from the footer to a column's metadata.
const TO_COLUMN_METADATA: &[u64] = &[4, 1, 3];
/// Those that lead to the count of a schema element's children.
const TO_CHILDREN: &[u64] = &[2, 5];
const TO_SCHEMA: &[u64] = &[2];
const BLOOM_FILTER_LENGTH: u64 = 15;
/// Thrift's codes for types. A field's header has its boolean value as its type.
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I32: u8 = 5;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const SET: u8 = 10;
const STRUCT: u8 = 12;
/// In a list's header, this size says that the true one follows.
const LONG_LIST: u8 = 15;
/// Far more than Parquet's structures nest. It bounds the recursion.
const DEEPEST: usize = 64;

/// Gives such a field a number that no reader knows. What is malformed is left to the reader.
pub fn mend(footer: &mut [u8]) -> SchemaDepth {
    let mut walk = Walk { bytes: footer, at: 0, path: Vec::new(), schema: SchemaDepth::default() };
    walk.structure(0);
    walk.schema
}

/// Follows the schema, which is a tree stored as a list: each group comes before its children.
#[derive(Default)]
pub struct SchemaDepth {
    /// The most groups that lie inside each other.
    pub levels: usize,
    /// For each open group, how many of its children are yet to come.
    awaited: Vec<u64>,
    /// Of the element that is being read.
    children: u64,
}

impl SchemaDepth {
    fn end_element(&mut self) {
        if let Some(siblings) = self.awaited.last_mut() {
            *siblings -= 1;
        }
        self.awaited.push(std::mem::take(&mut self.children));
        self.levels = self.levels.max(self.awaited.len() - 1);
        while self.awaited.pop_if(|awaited| *awaited == 0).is_some() {}
    }
}

struct Walk<'a> {
    bytes: &'a mut [u8],
    at: usize,
    path: Vec<u64>,
    schema: SchemaDepth,
}

impl Walk<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.bytes.get(self.at).copied().inspect(|_| self.at += 1)
    }

    fn varint(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    fn structure(&mut self, depth: usize) -> Option<()> {
        let mut field = 0u64;
        while let header @ 1.. = self.byte()? {
            // The upper half is the step from the last field's number, or 0 if a zigzag number follows.
            let step = header >> 4;
            let kind = header & 15;
            field = if step == 0 { self.varint()? / 2 } else { field.checked_add(step.into())? };
            if self.path == TO_COLUMN_METADATA && field == BLOOM_FILTER_LENGTH && kind != I32 && step > 0 {
                // The longest step leads past every field that the format has.
                self.bytes[self.at - 1] |= 0xF0;
            }
            // A boolean field has its value in its header.
            if kind > FALSE {
                self.path.push(field);
                self.value(kind, depth + 1)?;
                self.path.pop();
            }
        }
        if self.path == TO_SCHEMA {
            self.schema.end_element();
        }
        Some(())
    }

    fn value(&mut self, kind: u8, depth: usize) -> Option<()> {
        let skipped = match kind {
            _ if depth > DEEPEST => return None,
            TRUE | FALSE | BYTE => 1,
            I32 if self.path == TO_CHILDREN => {
                self.schema.children = self.varint()? / 2;
                return Some(());
            }
            I16 | I32 | I64 => return self.varint().map(drop),
            DOUBLE => size_of::<f64>(),
            BINARY => self.varint()?.try_into().ok()?,
            LIST | SET => {
                let header = self.byte()?;
                let count = if header >> 4 == LONG_LIST { self.varint()? } else { (header >> 4).into() };
                return (0..count).try_for_each(|_| self.value(header & 15, depth + 1));
            }
            STRUCT => return self.structure(depth),
            _ => return None,
        };
        self.at = self.at.checked_add(skipped).filter(|&end| end <= self.bytes.len())?;
        Some(())
    }
}

#[test]
fn only_a_field_of_the_wrong_type_is_hidden() {
    let mended = |header: u8, value: u8| {
        let mut footer = [0x49, 0x1C, 0x19, 0x1C, 0x3C, 0xD5, 0, header, value, 0, 0, 0, 0];
        mend(&mut footer);
        footer[7]
    };
    assert_eq!([mended(0x29, 0x0C), mended(0x25, 8)], [0xF9, 0x25]);
}
