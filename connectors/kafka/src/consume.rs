//! The input.
//!
//! A job that never ends and has no state is a member of its group, which deals out the partitions. Any other
//! takes all partitions itself, and starts each from the state, the group's offset or `start`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jsonmill_sdk::connector::{Positions, Records, Source, SourcePlan};
use jsonmill_sdk::{Error, Result};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::client::{Listener, Names, PATIENCE, Settings, configure, partitions};
use crate::message::{Detail, Layout};

/// Reads Kafka topics: a row for each message, with its value in `json`.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Options {
    /// Such as `localhost:9092`.
    brokers: Names,
    /// One or several.
    topics: Names,
    /// The consumer group, which gets the offsets after each commit.
    group: Option<String>,
    /// Where to start a partition that has no offset yet.
    #[serde(default)]
    start: Start,
    /// When to stop.
    #[serde(default)]
    until: Until,
    /// Settings of librdkafka, such as those for TLS and SASL.
    #[serde(default)]
    config: Settings,
    /// Adds a column of this name, with the key.
    key_column: Option<String>,
    /// Adds a column of this name, with the topic.
    topic_column: Option<String>,
    /// Adds a column of this name, with the partition.
    partition_column: Option<String>,
    /// Adds a column of this name, with the offset.
    offset_column: Option<String>,
    /// Adds a column of this name, with the message's time.
    timestamp_column: Option<String>,
    /// Adds a column of this name, with the headers as an object.
    headers_column: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Start {
    /// At the oldest message. The default.
    #[default]
    Earliest,
    /// After the newest.
    Latest,
}

#[derive(Clone, Copy, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Until {
    /// When it is told to. The default, which needs `[commit]`.
    #[default]
    Never,
    /// After the messages that were there when it started.
    End,
}

const IDLE: Duration = Duration::from_millis(100);
/// How often to ask for new partitions, which also shows whether the brokers are there.
const CHECK_EVERY: Duration = Duration::from_secs(5);

struct Partition {
    /// In the state.
    name: String,
    /// In messages.
    label: String,
    /// With `until = "end"`, while it has messages below this offset to give.
    end: Option<i64>,
}

pub struct Reader {
    config: ClientConfig,
    consumer: Option<BaseConsumer<Listener>>,
    topics: Vec<String>,
    layout: Layout,
    start: Start,
    until: Until,
    stored: Option<Positions>,
    has_group: bool,
    is_member: bool,
    partitions: BTreeMap<String, BTreeMap<i32, Partition>>,
    /// `None` until the partitions are known, and after a fault.
    checked: Option<Instant>,
    has_started: bool,
}

impl Source for Reader {
    type Options = Options;

    fn plan(options: Options, plan: &mut SourcePlan) -> Result<Self> {
        let columns = [
            (Detail::Key, options.key_column),
            (Detail::Topic, options.topic_column),
            (Detail::Partition, options.partition_column),
            (Detail::Offset, options.offset_column),
            (Detail::Timestamp, options.timestamp_column),
            (Detail::Headers, options.headers_column),
        ];
        let (layout, stored, topics) =
            (Layout::declare(columns, plan), plan.resume(), options.topics.into_list());
        if topics.is_empty() || topics.iter().any(|topic| topic.is_empty() || topic.contains(['\0', '^'])) {
            return Err(Error::option("topics", "`topics` must name topics, and no patterns"));
        } else if options.until == Until::Never {
            plan.endless();
        }
        let has_group = options.group.is_some() && !plan.is_rehearsal();
        let is_member = has_group && stored.is_none() && options.until == Until::Never;
        let fixed = [
            // librdkafka wants one even to assign partitions.
            ("group.id", options.group.as_deref().unwrap_or("jsonmill")),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("enable.partition.eof", if options.until == Until::End { "true" } else { "false" }),
            ("auto.offset.reset", if is_member { "earliest" } else { "error" }),
            ("allow.auto.create.topics", "false"),
        ];
        let defaults = [
            ("queued.max.messages.kbytes", "16384"),
            ("fetch.queue.backoff.ms", "10"),
            ("fetch.wait.max.ms", "100"),
        ];
        Ok(Reader {
            config: configure(options.brokers, &defaults, &options.config, &fixed)?,
            consumer: None,
            topics,
            layout,
            start: options.start,
            until: options.until,
            stored,
            has_group,
            is_member,
            partitions: BTreeMap::new(),
            checked: None,
            has_started: false,
        })
    }

    fn read(&mut self, out: &mut Records) -> Result<bool> {
        let consumer = match self.consumer.take() {
            Some(consumer) => consumer,
            None => self.config.create_with_context(Listener::default()).map_err(Error::fail)?,
        };
        let is_due = self.checked.is_none_or(|checked| checked.elapsed() > CHECK_EVERY);
        let done = if is_due { self.look_at_topics(&consumer, out) } else { self.poll(&consumer, out) };
        self.consumer = Some(consumer);
        done.map(|()| self.until == Until::Never || self.unfinished().next().is_some())
    }

    fn committed(&mut self, positions: &Positions) -> Result<()> {
        let Some(consumer) = self.consumer.as_ref().filter(|_| self.has_group) else { return Ok(()) };
        let mut offsets = TopicPartitionList::new();
        for (topic, partitions) in &self.partitions {
            for (&number, partition) in partitions {
                if let Some(offset) = positions.get(&partition.name).and_then(|offset| offset.parse().ok()) {
                    offsets
                        .add_partition_offset(topic, number, Offset::Offset(offset))
                        .map_err(Error::fail)?;
                }
            }
        }
        // Beside a state the group's offsets only show the lag. A member that has lost its partitions leaves
        // their messages to be read again.
        let mode = if self.stored.is_some() && self.until == Until::Never {
            CommitMode::Async
        } else {
            CommitMode::Sync
        };
        let lost =
            [Code::RebalanceInProgress, Code::IllegalGeneration, Code::UnknownMemberId, Code::AssignmentLost];
        match consumer.commit(&offsets, mode) {
            Err(_) if self.stored.is_some() || offsets.count() == 0 => Ok(()),
            Err(error)
                if self.is_member && error.rdkafka_error_code().is_some_and(|code| lost.contains(&code)) =>
            {
                Ok(())
            }
            done => done.map_err(|error| consumer.context().explain(error)),
        }
    }
}

impl Reader {
    fn unfinished(&self) -> impl Iterator<Item = &Partition> {
        self.partitions.values().flat_map(BTreeMap::values).filter(|partition| partition.end.is_some())
    }

    /// Starts on the partitions that are new. It changes nothing unless all requests succeed.
    fn look_at_topics(&mut self, consumer: &BaseConsumer<Listener>, out: &mut Records) -> Result<()> {
        let (mut new, explain) = (TopicPartitionList::new(), |error| consumer.context().explain(error));
        for topic in &self.topics {
            // Before the start, a poll can't take a message.
            let hear = || {
                (0..100)
                    .take_while(|_| !self.has_started && consumer.poll(Duration::ZERO).is_some())
                    .for_each(drop)
            };
            let numbers = partitions(consumer.client(), topic, hear)?.into_iter();
            let is_known =
                |number: &i32| self.partitions.get(topic).is_some_and(|known| known.contains_key(number));
            for number in numbers
                .filter(|number| !is_known(number) && (self.until == Until::Never || !self.has_started))
            {
                if new.find_partition(topic, number).is_none() {
                    new.add_partition(topic, number);
                }
            }
        }
        let uses_group = self.has_group && self.stored.is_none() && new.count() > 0;
        let new = if uses_group { consumer.committed_offsets(new, PATIENCE).map_err(explain)? } else { new };
        let (mut starts, mut unplaced, mut found) =
            (TopicPartitionList::new(), TopicPartitionList::new(), Vec::new());
        for element in new.elements() {
            let (topic, number) = (element.topic(), element.partition());
            let (name, label) = (format!("{topic}/{number}"), format!("topic {topic}, partition {number}"));
            let (low, high) = consumer.fetch_watermarks(topic, number, PATIENCE).map_err(explain)?;
            let offset = match (self.stored.as_ref().and_then(|stored| stored.get(&name)), element.offset()) {
                (Some(stored), _) => stored.parse().ok().filter(|offset| (low..=high).contains(offset)).ok_or_else(|| {
                    Error::fail(format!("the state is at offset {stored} of {label}, but the broker has only {low} to {high}"))
                })?,
                (None, Offset::Offset(committed)) if (low..=high).contains(&committed) => committed,
                (None, Offset::Invalid) if self.skips_old_messages(topic) => {
                    unplaced.add_partition_offset(topic, number, Offset::Offset(high)).map_err(Error::fail)?;
                    high
                }
                _ => low,
            };
            starts.add_partition_offset(topic, number, Offset::Offset(offset)).map_err(Error::fail)?;
            let end = Some(high).filter(|&high| self.until == Until::End && offset < high);
            found.push((topic.to_owned(), number, offset, Partition { name, label, end }));
        }
        if !self.is_member && starts.count() > 0 {
            consumer.incremental_assign(&starts).map_err(Error::fail)?;
        } else if self.is_member && !self.has_started {
            // Only an empty group takes these. Any other has members that have done the same.
            if unplaced.count() > 0
                && let Err(error) = consumer.commit(&unplaced, CommitMode::Sync)
                && error.rdkafka_error_code() != Some(Code::UnknownMemberId)
            {
                return Err(explain(error));
            }
            consumer
                .subscribe(&Vec::from_iter(self.topics.iter().map(String::as_str)))
                .map_err(Error::fail)?;
        }
        for (topic, number, offset, partition) in found {
            if !self.is_member
                && self.stored.as_ref().is_none_or(|stored| !stored.contains_key(&partition.name))
            {
                out.reached(&partition.name, offset);
            }
            self.partitions.entry(topic).or_default().insert(number, partition);
        }
        (self.checked, self.has_started) = (Some(Instant::now()), true);
        Ok(())
    }

    /// A partition that appears later is read from its beginning.
    fn skips_old_messages(&self, topic: &str) -> bool {
        let is_known = self.stored.as_ref().is_some_and(|stored| stored.contains_key(&format!("{topic}/0")));
        self.start == Start::Latest && !self.has_started && !is_known
    }

    fn poll(&mut self, consumer: &BaseConsumer<Listener>, out: &mut Records) -> Result<()> {
        let mut patience = IDLE;
        while !out.is_full()
            && let Some(event) = consumer.poll(std::mem::take(&mut patience))
        {
            let message = match event {
                Ok(message) => message,
                Err(KafkaError::PartitionEOF(number)) => return self.finish_partitions(number, consumer),
                Err(error) if error.rdkafka_error_code() == Some(Code::AutoOffsetReset) => {
                    return Err(Error::fail("the broker has deleted messages before they were read"));
                }
                // librdkafka reconnects by itself, and the next call shows whether it can.
                Err(error) => {
                    self.checked = None;
                    return Err(consumer.context().explain(error));
                }
            };
            let (topic, number, offset) = (message.topic(), message.partition(), message.offset());
            if !self.partitions.get(topic).is_some_and(|known| known.contains_key(&number)) {
                let (name, label) =
                    (format!("{topic}/{number}"), format!("topic {topic}, partition {number}"));
                self.partitions
                    .entry(topic.to_owned())
                    .or_default()
                    .insert(number, Partition { name, label, end: None });
            }
            let Some(partition) = self.partitions.get_mut(topic).and_then(|known| known.get_mut(&number))
            else {
                continue;
            };
            if self.until == Until::Never || partition.end.is_some_and(|end| offset < end) {
                out.at(&partition.label, offset as u64);
                self.layout.add(&message, out)?;
                out.reached(&partition.name, offset + 1);
            }
            partition.end.take_if(|end| offset + 1 >= *end);
        }
        Ok(())
    }

    /// The last offsets may hold no messages: the marks of transactions, or what compaction has removed. The event
    /// doesn't name its topic, so among several the position decides, which librdkafka moves past such marks.
    fn finish_partitions(&mut self, number: i32, consumer: &BaseConsumer<Listener>) -> Result<()> {
        let positions = consumer.position().map_err(Error::fail)?;
        let is_only = self.partitions.values().filter(|known| known.contains_key(&number)).count() == 1;
        for (topic, known) in &mut self.partitions {
            let position =
                positions.find_partition(topic, number).and_then(|element| element.offset().to_raw());
            if let Some(partition) = known.get_mut(&number) {
                partition.end.take_if(|end| is_only || position >= Some(*end));
            }
        }
        Ok(())
    }
}
