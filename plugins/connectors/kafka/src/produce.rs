//! The output. Messages are sent as they come, and a commit waits until the brokers have them all.

use std::time::Duration;

use jsonmill_sdk::connector::{AsObject, Sink, SinkPlan};
use jsonmill_sdk::{Column, Error, Result, Row, Value};
use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::client::{Listener, list_topic};
use crate::config::{ClientSettings, Names, configure};

/// Writes each row as a message to a Kafka topic.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Options {
    /// Such as `localhost:9092`.
    brokers: Names,
    /// The topic.
    topic: String,
    /// The column with the key. Default: none.
    key: Option<String>,
    /// The column with the value; null gives a tombstone. Default: the row as an object.
    value: Option<String>,
    /// Settings of librdkafka, such as those for TLS and SASL.
    #[serde(default)]
    config: ClientSettings,
}

/// What a message's value is made of.
enum Payload {
    Column(Column),
    Row(AsObject),
}

pub struct KafkaOutput {
    config: ClientConfig,
    /// Made at its first use, so that checking a job reaches no broker.
    producer: Option<BaseProducer<Listener>>,
    topic: String,
    key: Option<Column>,
    payload: Payload,
    text: String,
    has_found_topic: bool,
}

/// How long to serve the producer's events at a time, while waiting for room in its queue.
const POLL_TIME: Duration = Duration::from_millis(20);

impl KafkaOutput {
    fn producer(&mut self) -> Result<&BaseProducer<Listener>> {
        match &mut self.producer {
            Some(producer) => Ok(producer),
            none => {
                Ok(none.insert(self.config.create_with_context(Listener::default()).map_err(Error::fail)?))
            }
        }
    }

    /// librdkafka has retried by then, and the message is gone.
    fn check_deliveries(&self) -> Result<()> {
        let Some(listener) = self.producer.as_ref().map(Producer::context) else { return Ok(()) };
        let undelivered = listener.undelivered.lock().map_err(Error::fail)?.clone();
        match undelivered {
            Some(error) => Err(Error::fail(format!("topic `{}`: {}", self.topic, listener.explain(error)))),
            None => Ok(()),
        }
    }
}

impl Sink for KafkaOutput {
    type Options = Options;

    fn plan(options: Options, plan: &SinkPlan) -> Result<Self> {
        let defaults = [
            // Keys go to the partitions that Java's clients would choose.
            ("partitioner", "murmur2_random"),
            // librdkafka's own defaults are five minutes and a gigabyte.
            ("message.timeout.ms", "30000"),
            ("queue.buffering.max.kbytes", "16384"),
        ];
        let config =
            configure(options.brokers, &defaults, &options.config, &[("enable.idempotence", "true")])?;
        let key = options.key.map(|name| plan.column(&name)).transpose()?;
        let payload = match options.value {
            Some(name) => Payload::Column(plan.column(&name)?),
            None => Payload::Row(plan.as_object()),
        };
        Ok(KafkaOutput {
            config,
            producer: None,
            topic: options.topic,
            key,
            payload,
            text: String::new(),
            has_found_topic: false,
        })
    }

    fn row(&mut self, row: &Row) -> Result<()> {
        self.producer()?;
        let KafkaOutput { producer: Some(producer), text, .. } = self else { return Ok(()) };
        text.clear();
        let mut is_tombstone = false;
        match &self.payload {
            Payload::Row(object) => object.write(row, text),
            Payload::Column(column) => match row.get(*column) {
                Value::Null => is_tombstone = true,
                Value::String(plain) => text.push_str(plain),
                value => value.write_json(text),
            },
        }
        let key = self.key.and_then(|key| row.get(key).text());
        let mut record = BaseRecord::<str, str>::to(&self.topic);
        record.key = key.as_deref();
        if !is_tombstone {
            record.payload = Some(text);
        }
        while let Err((error, unsent)) = producer.send(record) {
            match error {
                KafkaError::MessageProduction(Code::QueueFull) => {}
                KafkaError::MessageProduction(Code::MessageSizeTooLarge) => {
                    let problem = "the message is larger than `message.max.bytes` in `config` allows";
                    return Err(Error::reject(jsonmill_sdk::Code::LIMIT, problem));
                }
                _ => return Err(Error::fail(format!("topic `{}`: {error}", self.topic))),
            }
            record = unsent;
            producer.poll(POLL_TIME);
        }
        self.check_deliveries()
    }

    fn prepare(&mut self) -> Result<()> {
        if !self.has_found_topic {
            let topic = self.topic.clone();
            let producer = self.producer()?;
            list_topic(producer.client(), &topic, || producer.poll(POLL_TIME))?;
            self.has_found_topic = true;
        }
        // Each message has a time limit of its own.
        while self.producer()?.flush(Duration::from_secs(1)).is_err() {
            self.check_deliveries()?;
        }
        self.check_deliveries()
    }

    fn commit(&mut self) -> Result<()> {
        Ok(())
    }
}
