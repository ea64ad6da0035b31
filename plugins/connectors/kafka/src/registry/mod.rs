//! Keys and values in Confluent's wire format: a zero byte, a schema's id in four bytes, and then Avro or JSON.
//!
//! What is wrong with one message gives an error that rejects it. What is wrong with the registry gives one that
//! doesn't, so that an outage can't drain a topic into the rejects.

mod api;

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use jsonmill_avro_decoder::{DecodeError, Decoded, Decoder, Schema};
use jsonmill_sdk::json::text::quote;
use jsonmill_sdk::{Code, Error, Result, Settings};

use api::{RegisteredSchema, RegistryApi, SchemaReference};

pub const MAGIC_BYTE: u8 = 0;
/// As many as Confluent's own clients keep.
const MOST_CACHED_SCHEMAS: usize = 1000;
/// Of one schema, with those of its references. It also bounds the recursion through them.
const MOST_REFERENCES: usize = 500;
/// An id never changes its meaning, but one that the registry lacks may yet be imported.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(10);

/// What the registry says of an id.
enum Encoding {
    Avro(Schema),
    Json,
    /// Such as `PROTOBUF`.
    Other(String),
    Unknown {
        asked: Instant,
    },
}

pub struct Registry {
    api: RegistryApi,
    settings: Settings,
    encodings: HashMap<u32, Encoding>,
}

fn bad_message(problem: impl std::fmt::Display) -> Error {
    Error::reject(Code::BAD_ROW, problem)
}

impl Registry {
    pub fn new(url: &str, settings: Settings) -> Result<Registry> {
        Ok(Registry { api: RegistryApi::new(url)?, settings, encodings: HashMap::new() })
    }

    /// The JSON text of a key or value. Text that was sent as JSON is not validated here.
    pub fn decode(&mut self, bytes: &[u8]) -> Result<String> {
        let Some((&[MAGIC_BYTE, id @ ..], content)) = bytes.split_first_chunk::<5>() else {
            return Err(bad_message("it lacks the five bytes that name its schema in the registry"));
        };
        let id = u32::from_be_bytes(id);
        self.learn(id)?;
        match &self.encodings[&id] {
            Encoding::Avro(schema) => decode_avro(schema, content, &self.settings)
                .map_err(|error| error.context(format!("schema {id}"))),
            Encoding::Json => match str::from_utf8(content) {
                Ok(json) => Ok(json.to_owned()),
                Err(_) => Err(Error::reject(Code::INVALID_JSON, "it is not UTF-8")),
            },
            Encoding::Other(name) => {
                Err(bad_message(format!("its schema {id} is {name}, and not Avro or JSON")))
            }
            Encoding::Unknown { .. } => Err(bad_message(format!("the registry has no schema {id}"))),
        }
    }

    /// Makes sure that `encodings` has this id.
    fn learn(&mut self, id: u32) -> Result<()> {
        match self.encodings.get(&id) {
            Some(Encoding::Unknown { asked }) if asked.elapsed() > ASK_AGAIN_AFTER => {}
            Some(_) => return Ok(()),
            None => {}
        }
        let encoding = self.fetch(id)?;
        if self.encodings.len() >= MOST_CACHED_SCHEMAS {
            self.encodings.clear();
        }
        self.encodings.insert(id, encoding);
        Ok(())
    }

    fn fetch(&self, id: u32) -> Result<Encoding> {
        let unknown = Encoding::Unknown { asked: Instant::now() };
        // Ids are Java's ints. The registry would take a larger one for a wrong address, and fail the job.
        if i32::try_from(id).is_err() {
            return Ok(unknown);
        }
        let Some(registered) = self.api.schema_by_id(id)? else { return Ok(unknown) };
        match registered.schema_type.as_deref() {
            None | Some("AVRO") => {
                let mut referenced = Vec::new();
                self.fetch_references(&registered, &mut HashSet::new(), &mut referenced)?;
                let schema = Schema::parse(&registered.schema, &referenced);
                Ok(Encoding::Avro(
                    schema.map_err(|error| error.context(format!("schema {id} of the registry")))?,
                ))
            }
            Some("JSON") => Ok(Encoding::Json),
            Some(other) => Ok(Encoding::Other(other.to_owned())),
        }
    }

    /// Adds the text of each schema that this one depends on, once, and after those that it depends on itself.
    fn fetch_references(
        &self,
        schema: &RegisteredSchema,
        seen: &mut HashSet<SchemaReference>,
        texts: &mut Vec<String>,
    ) -> Result<()> {
        for reference in schema.references.iter().flatten() {
            if !seen.insert(reference.clone()) {
                continue;
            }
            if seen.len() > MOST_REFERENCES {
                return Err(Error::fail(format!(
                    "a schema of the registry refers to more than {MOST_REFERENCES} others"
                )));
            }
            let referenced = self.api.referenced_schema(reference)?;
            self.fetch_references(&referenced, seen, texts)?;
            texts.push(referenced.schema);
        }
        Ok(())
    }
}

fn decode_avro(schema: &Schema, mut content: &[u8], settings: &Settings) -> Result<String> {
    // For this one schema, Confluent's serializers leave out Avro's length.
    if schema.is_plain_bytes() {
        return Ok(quote(&BASE64_STANDARD.encode(content)));
    }
    // JSON is usually some times larger.
    let mut json = String::with_capacity(content.len() * 3);
    match Decoder::new(schema, settings).decode(&mut content, &mut json) {
        Ok(_) if !content.is_empty() => Err(bad_message("bytes are left after the record")),
        Ok(Decoded::Whole) => Ok(json),
        Ok(Decoded::Lossy(error)) | Err(DecodeError::Limit(error)) => Err(error),
        Err(error) => Err(bad_message(error)),
    }
}
