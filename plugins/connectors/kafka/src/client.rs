//! What reader and writer share: the settings, and what to make of librdkafka's errors.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use jsonmill_sdk::{Error, Result, declare_secret};
use rdkafka::client::Client;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientConfig, ClientContext};

/// For one request.
pub const PATIENCE: Duration = Duration::from_secs(4);

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(untagged)]
pub enum Names {
    One(String),
    Many(Vec<String>),
}

impl Names {
    pub fn into_list(self) -> Vec<String> {
        match self {
            Names::One(name) => vec![name],
            Names::Many(names) => names,
        }
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(untagged)]
pub enum Setting {
    Text(String),
    Number(i64),
    Flag(bool),
}

/// The settings that hold credentials, beside those that the host knows by their names.
const SECRET_SETTINGS: [&str; 3] = ["ssl.key.pem", "sasl.oauthbearer.config", "sasl.jaas.config"];

pub type Settings = BTreeMap<String, Setting>;

/// The user's settings stand over `defaults`, but can't change `fixed`, on which the promises rest.
pub fn configure(
    brokers: Names,
    defaults: &[(&str, &str)],
    given: &Settings,
    fixed: &[(&str, &str)],
) -> Result<ClientConfig> {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers.into_list().join(",")).set("client.id", "jsonmill");
    config
        .set("enable.metrics.push", "false")
        .set("reconnect.backoff.max.ms", "1000")
        .set_log_level(RDKafkaLogLevel::Emerg);
    for (key, value) in defaults.iter().chain(fixed) {
        config.set(*key, *value);
    }
    for (key, value) in given {
        let value = match value {
            Setting::Text(text) => text.clone(),
            Setting::Number(number) => number.to_string(),
            Setting::Flag(flag) => flag.to_string(),
        };
        if SECRET_SETTINGS.contains(&key.as_str()) {
            declare_secret(&value);
        }
        if fixed.iter().any(|(own, wanted)| own == key && *wanted != value) {
            return Err(Error::option("config", format!("jsonmill sets `{key}` itself")).about(key));
        }
        config.set(key, value);
    }
    match config.create_native_config() {
        // The error's own text has the value, which may be a secret.
        Err(KafkaError::ClientConfig(_, problem, key, _)) => {
            Err(Error::option("config", problem).about(&key))
        }
        checked => checked.map(|_| config.clone()).map_err(Error::fail),
    }
}

/// Hears what librdkafka's own threads have to say.
#[derive(Default)]
pub struct Listener {
    /// The last fault of a connection, which tells more than the time-out that follows from it.
    cause: Mutex<Option<(KafkaError, String)>>,
    pub dealt_offsets: Mutex<Vec<(String, i32, i64)>>,
    pub undelivered: Mutex<Option<KafkaError>>,
}

impl ClientContext for Listener {
    fn error(&self, error: KafkaError, reason: &str) {
        let explains_nothing =
            matches!(error.rdkafka_error_code(), Some(Code::AllBrokersDown | Code::PartitionEOF));
        if !explains_nothing && let Ok(mut cause) = self.cause.lock() {
            *cause = Some((error, reason.to_owned()));
        }
    }
}

impl ProducerContext for Listener {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let (Err((error, _)), Ok(mut first)) = (result, self.undelivered.lock()) {
            first.get_or_insert(error.clone());
        }
    }
}

/// Whether trying again is of no use.
pub fn is_lasting(error: &KafkaError) -> bool {
    let refusals = [
        Code::Authentication,
        Code::SaslAuthenticationFailed,
        Code::SSL,
        Code::TopicAuthorizationFailed,
        Code::GroupAuthorizationFailed,
        Code::InconsistentGroupProtocol,
        Code::InvalidGroupId,
        Code::InvalidSessionTimeout,
        Code::Fatal,
        Code::BadCompression,
    ];
    error.rdkafka_error_code().is_some_and(|code| refusals.contains(&code))
}

impl Listener {
    pub fn explain(&self, error: KafkaError) -> Error {
        let cause = self.cause.lock().ok().and_then(|mut cause| cause.take());
        match cause {
            _ if is_lasting(&error) => Error::fail(error),
            Some((cause, reason)) if is_lasting(&cause) => Error::fail(reason),
            Some((_, reason)) => Error::transient(format!("{error}: {reason}")),
            None => Error::transient(error),
        }
    }
}

/// What a broker has said of a topic.
pub struct Listing {
    pub partitions: Vec<i32>,
    /// One that is up.
    pub broker: i32,
}

/// `hear` lets the listener have what has happened meanwhile.
pub fn list_topic(client: &Client<Listener>, topic: &str, hear: impl FnOnce()) -> Result<Listing> {
    let metadata = client.fetch_metadata(Some(topic), PATIENCE).map_err(|error| {
        hear();
        client.context().explain(error)
    })?;
    let Some(found) = metadata.topics().first() else {
        return Err(Error::transient("the broker has named no topic"));
    };
    match found.error().map(Code::from) {
        None => {
            let partitions = found.partitions().iter().map(|partition| partition.id()).collect();
            // An address from `brokers` has no id yet when it answers.
            let broker = match metadata.brokers().first() {
                Some(first) if metadata.orig_broker_id() < 0 => first.id(),
                _ => metadata.orig_broker_id(),
            };
            Ok(Listing { partitions, broker })
        }
        Some(Code::UnknownTopicOrPartition | Code::UnknownTopic) => {
            Err(Error::fail(format!("there is no topic `{topic}`")))
        }
        Some(code) => {
            Err(client.context().explain(KafkaError::MetadataFetch(code)).context(format!("topic `{topic}`")))
        }
    }
}
