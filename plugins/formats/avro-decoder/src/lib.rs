//! Avro's binary encoding as JSON text, for the format `avro` and the Kafka connector.
//!
//! A [`Schema`] is parsed once into a table of types. A [`Decoder`] then writes each value's JSON straight from its
//! bytes. Values are read with the schema that wrote them, so there is no resolution against a reader's schema.
//!
//! ```text
//! let schema = Schema::parse(r#"{"type": "array", "items": "long"}"#, &[])?;
//! Decoder::new(&schema, &settings).decode(&mut &[4, 2, 3, 0][..], &mut json)?;    // [1,-2]
//! ```

mod binary;
mod decoder;
mod schema;
#[cfg(test)]
mod tests;

pub use binary::{DecodeError, read_long};
pub use decoder::{Decoded, Decoder, MOST_EMPTY_VALUES};
pub use schema::Schema;
