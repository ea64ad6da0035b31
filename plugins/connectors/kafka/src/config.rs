//! The options that input and output share, as settings of librdkafka.

use std::collections::BTreeMap;

use jsonmill_sdk::{Error, Result, declare_secret};
use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;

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

pub type ClientSettings = BTreeMap<String, Setting>;

/// An OpenSSL that is linked in doesn't know where this system keeps its root certificates, so librdkafka must try the
/// usual places. It would then pass over those that the environment names. On Windows it reads the system's store.
fn must_search_for_certificates() -> bool {
    let are_named = ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|name| std::env::var_os(name).is_some());
    cfg!(all(feature = "vendored", unix)) && !are_named
}

/// The user's settings stand over `defaults`, but can't change `fixed`, on which the promises rest.
pub fn configure(
    brokers: Names,
    defaults: &[(&str, &str)],
    given: &ClientSettings,
    fixed: &[(&str, &str)],
) -> Result<ClientConfig> {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers.into_list().join(","));
    config.set("client.id", "jsonmill");
    // No telemetry goes to the brokers.
    config.set("enable.metrics.push", "false");
    // The default of ten seconds would outlast the host's first retries.
    config.set("reconnect.backoff.max.ms", "1000");
    // Its errors reach the user through the `Listener`, and not on standard error.
    config.set_log_level(RDKafkaLogLevel::Emerg);
    if must_search_for_certificates() {
        config.set("ssl.ca.location", "probe");
    }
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
        Err(error) => Err(Error::fail(error)),
        Ok(_) => Ok(config),
    }
}
