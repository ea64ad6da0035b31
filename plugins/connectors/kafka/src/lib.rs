//! Kafka topics as an input and as an output, on librdkafka.

mod client;
mod config;
mod consume;
mod produce;
mod registry;

use jsonmill_sdk::register;

register!(source "kafka", consume::KafkaInput);
register!(sink "kafka", produce::KafkaOutput);
