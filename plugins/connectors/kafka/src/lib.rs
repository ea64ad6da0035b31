//! Kafka topics as an input and as an output, on librdkafka.

mod client;
mod consume;
mod produce;

use jsonmill_sdk::register;

register!(source "kafka", consume::Reader);
register!(sink "kafka", produce::Writer);
