//! The output. Messages are sent as they come, and a commit waits until the brokers have them all.

use std::time::Duration;

use jsonmill_sdk::connector::{AsObject, Sink, SinkPlan};
use jsonmill_sdk::{Column, Error, Result, Row, Value};
use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::client::{Listener, Names, Settings, configure, list_topic};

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
    config: Settings,
}

enum Content {
    Column(Column),
    Row(AsObject),
}

pub struct Writer {
    config: ClientConfig,
    producer: Option<BaseProducer<Listener>>,
    topic: String,
    key: Option<Column>,
    content: Content,
    text: String,
    has_found_topic: bool,
}

const WAIT: Duration = Duration::from_millis(20);

impl Writer {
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
        undelivered.map_or(Ok(()), |error| {
            Err(Error::fail(format!("topic `{}`: {}", self.topic, listener.explain(error))))
        })
    }
}

impl Sink for Writer {
    type Options = Options;

    fn plan(options: Options, plan: &SinkPlan) -> Result<Self> {
        // Keys go to the partitions that Java's clients would choose.
        let defaults = [
            ("partitioner", "murmur2_random"),
            ("message.timeout.ms", "30000"),
            ("queue.buffering.max.kbytes", "16384"),
        ];
        let config =
            configure(options.brokers, &defaults, &options.config, &[("enable.idempotence", "true")])?;
        let key = options.key.map(|name| plan.column(&name)).transpose()?;
        let content = match options.value {
            Some(name) => Content::Column(plan.column(&name)?),
            None => Content::Row(plan.as_object()),
        };
        Ok(Writer {
            config,
            producer: None,
            topic: options.topic,
            key,
            content,
            text: String::new(),
            has_found_topic: false,
        })
    }

    fn row(&mut self, row: &Row) -> Result<()> {
        self.producer()?;
        let Writer { producer: Some(producer), text, .. } = self else { return Ok(()) };
        text.clear();
        let mut is_tombstone = false;
        match &self.content {
            Content::Row(object) => object.write(row, text),
            Content::Column(column) => match row.get(*column) {
                Value::Null => is_tombstone = true,
                Value::String(plain) => text.push_str(plain),
                value => value.write_json(text),
            },
        }
        let key = self.key.and_then(|key| row.get(key).text());
        let mut record = BaseRecord::<str, str>::to(&self.topic);
        (record.key, record.payload) = (key.as_deref(), (!is_tombstone).then_some(text.as_str()));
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
            producer.poll(WAIT);
        }
        self.check_deliveries()
    }

    fn prepare(&mut self) -> Result<()> {
        if !self.has_found_topic {
            let topic = self.topic.clone();
            let producer = self.producer()?;
            list_topic(producer.client(), &topic, || producer.poll(WAIT))?;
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
