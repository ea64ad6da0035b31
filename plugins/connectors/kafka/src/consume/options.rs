//! The keys of the `[[input]]`.

use jsonmill_sdk::{Conversion, Error, Result, Type, Value};

use crate::config::{ClientSettings, Names};

/// Reads Kafka topics: a row for each message, with its value in `json`.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Options {
    /// Such as `localhost:9092`.
    pub brokers: Names,
    /// One or several.
    pub topics: Names,
    /// The consumer group, which gets the offsets after each commit.
    pub group: Option<String>,
    /// Where to start a topic that has no offsets yet: `earliest` (the default), `latest` or a timestamp.
    pub start: Option<StartOption>,
    /// When to stop.
    #[serde(default)]
    pub until: Until,
    /// What the values are.
    #[serde(default)]
    pub format: ValueFormat,
    /// The URL of a Confluent schema registry, for the values and keys that name a schema in it. It may have a login.
    pub registry: Option<String>,
    /// Makes NaN and the infinities null in Avro messages, which they would otherwise reject.
    #[serde(default)]
    pub repair: bool,
    /// Settings of librdkafka, such as those for TLS and SASL.
    #[serde(default)]
    pub config: ClientSettings,
    /// Adds a column of this name, with the key.
    pub key_column: Option<String>,
    /// Adds a column of this name, with the topic.
    pub topic_column: Option<String>,
    /// Adds a column of this name, with the partition.
    pub partition_column: Option<String>,
    /// Adds a column of this name, with the offset.
    pub offset_column: Option<String>,
    /// Adds a column of this name, with the message's time.
    pub timestamp_column: Option<String>,
    /// Adds a column of this name, with the headers as an object.
    pub headers_column: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ValueFormat {
    /// JSON text. The default.
    #[default]
    Json,
    /// Avro, with its schemas in `registry`.
    Avro,
}

#[derive(Clone, Copy, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Until {
    /// When it is told to. The default, which needs `[commit]`.
    #[default]
    Never,
    /// After the messages that were there when it started.
    End,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(untagged)]
pub enum StartOption {
    End(End),
    /// A timestamp, such as `2026-01-31T12:00:00Z`.
    Other(String),
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum End {
    /// At the oldest message.
    Earliest,
    /// After the newest.
    Latest,
}

#[derive(Clone, Copy)]
pub enum Start {
    Earliest,
    Latest,
    /// At the first message of this time or later, in milliseconds since 1970.
    Time(i64),
}

impl Start {
    pub fn parse(option: Option<&StartOption>) -> Result<Start> {
        let text = match option {
            None | Some(StartOption::End(End::Earliest)) => return Ok(Start::Earliest),
            Some(StartOption::End(End::Latest)) => return Ok(Start::Latest),
            Some(StartOption::Other(text)) => text.trim(),
        };
        // Case doesn't matter in a choice.
        if text.eq_ignore_ascii_case("earliest") {
            return Ok(Start::Earliest);
        }
        if text.eq_ignore_ascii_case("latest") {
            return Ok(Start::Latest);
        }
        match Conversion::from(Type::Timestamp).apply(Value::String(text), &mut String::new()) {
            // To a broker, a negative time is a code for one of the two ends.
            Ok(Value::Timestamp(micros)) => Ok(Start::Time((micros.max(0) + 999) / 1000)),
            _ => {
                let choices = "`earliest`, `latest` or a timestamp such as 2026-01-31T12:00:00Z";
                Err(Error::option("start", format!("`start` can't be `{text}`; it takes {choices}")))
            }
        }
    }
}
