//! The input.
//!
//! A job that never ends and has no state is a member of its group, which deals out the partitions. Any other
//! takes all partitions itself, and starts each from the state, the group's offset or `start`.
//!
//! librdkafka mends a lost connection by itself. After any other error it may stand still, or go on behind a damaged
//! batch, so the reader then starts again with a new consumer, from the offsets that it has reached.

mod group;
mod identity;
mod message;
mod options;
mod partitions;
mod placing;
mod setbacks;
mod topic_id;

use std::time::{Duration, Instant};

use group::close;
use identity::Identities;
use jsonmill_sdk::connector::{Positions, Records, Source, SourcePlan};
use jsonmill_sdk::{Error, Result};
use message::MessageColumns;
use options::{Options, Start, Until};
use partitions::{Partition, Partitions};
use placing::{OffsetOrigin, PlacedPartition, Placing, offsets_of};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::OwnedMessage;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use setbacks::Setbacks;

use crate::client::{Listener, has_code, is_lasting, list_topic};
use crate::config::configure;

/// How long to wait for a message before the host gets its turn, to commit or stop.
const IDLE: Duration = Duration::from_millis(100);
/// How often to ask for new partitions and for their ends, which also shows whether the brokers are there.
const CHECK_EVERY: Duration = Duration::from_secs(5);
/// Brokers that are down give errors without end.
const MOST_EVENTS_HEARD: usize = 100;
/// librdkafka mends these by itself.
const CONNECTION_FAULTS: [Code; 4] =
    [Code::BrokerTransportFailure, Code::AllBrokersDown, Code::Resolve, Code::OperationTimedOut];
/// A member that has lost its partitions leaves their messages to be read again.
const LOST_MEMBERSHIP: [Code; 4] =
    [Code::RebalanceInProgress, Code::IllegalGeneration, Code::UnknownMemberId, Code::AssignmentLost];

pub struct KafkaInput {
    config: ClientConfig,
    consumer: Option<BaseConsumer<Listener>>,
    topics: Vec<String>,
    columns: MessageColumns,
    start: Start,
    until: Until,
    /// The positions of the last commit. `None` if the job has no state.
    stored: Option<Positions>,
    has_group: bool,
    /// A topic that the state doesn't have goes on from the group's offsets.
    follows_group: bool,
    /// The group deals out the partitions.
    is_member: bool,
    partitions: Partitions,
    identities: Identities,
    setbacks: Setbacks,
    /// The consumer has given it, but the schema registry was down.
    held_message: Option<OwnedMessage>,
    /// `None` until the partitions are known, and after a fault.
    checked: Option<Instant>,
    /// This run has found its partitions.
    has_started: bool,
    /// The present consumer has been given them.
    is_assigned: bool,
}

impl Source for KafkaInput {
    type Options = Options;

    fn plan(options: Options, plan: &mut SourcePlan) -> Result<Self> {
        let columns = MessageColumns::declare(&options, plan)?;
        let stored = plan.resume();
        let mut topics = options.topics.into_list();
        topics.sort();
        topics.dedup();
        // librdkafka would take a name with `^` for a pattern.
        if topics.is_empty() || topics.iter().any(|topic| topic.is_empty() || topic.contains(['\0', '^'])) {
            return Err(Error::option("topics", "`topics` must name topics, and no patterns"));
        }
        if options.until == Until::Never {
            plan.endless();
        }
        let has_group = options.group.is_some() && !plan.is_rehearsal();
        let fixed = [
            // librdkafka wants one even to assign partitions.
            ("group.id", options.group.as_deref().unwrap_or("jsonmill")),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("enable.partition.eof", if options.until == Until::End { "true" } else { "false" }),
            // Any other choice would skip lost messages in silence.
            ("auto.offset.reset", "error"),
            ("allow.auto.create.topics", "false"),
        ];
        let defaults = [
            // A small queue bounds the memory, and must then be refilled without the default second of rest.
            ("queued.max.messages.kbytes", "16384"),
            ("fetch.queue.backoff.ms", "10"),
            ("fetch.wait.max.ms", "100"),
        ];
        Ok(KafkaInput {
            config: configure(options.brokers, &defaults, &options.config, &fixed)?,
            consumer: None,
            topics,
            columns,
            start: Start::parse(options.start.as_ref())?,
            until: options.until,
            has_group,
            follows_group: has_group && !plan.is_reset(),
            is_member: has_group && stored.is_none() && options.until == Until::Never,
            partitions: Partitions::default(),
            identities: Identities::new(stored.as_ref()),
            stored,
            setbacks: Setbacks::new(plan.retries()),
            held_message: None,
            checked: None,
            has_started: false,
            is_assigned: false,
        })
    }

    fn read(&mut self, out: &mut Records) -> Result<bool> {
        // This comes before all else, since the consumer's position is past that message already.
        if let Some(message) = self.held_message.take()
            && let Err(error) = self.take(&message, out)
        {
            self.held_message = Some(message);
            return Err(error);
        }
        let consumer = self.take_consumer()?;
        let was_assigned = self.is_assigned;
        let is_due = self.checked.is_none_or(|checked| checked.elapsed() > CHECK_EVERY);
        let outcome = if is_due { self.look_at_topics(&consumer, out) } else { self.poll(&consumer, out) };
        let is_given_up = was_assigned && !self.is_assigned;
        if is_given_up {
            close(consumer);
        } else {
            self.consumer = Some(consumer);
        }
        outcome?;
        out.lag(self.partitions.lag());
        Ok(self.until == Until::Never || !self.partitions.iter().all(Partition::is_finished))
    }

    fn committed(&mut self, positions: &Positions) -> Result<()> {
        let mut offsets = TopicPartitionList::new();
        for partition in self.partitions.iter() {
            if let Some(offset) = positions.get(&partition.name).and_then(|offset| offset.parse().ok()) {
                let offset = Offset::Offset(offset);
                offsets
                    .add_partition_offset(&partition.topic, partition.number, offset)
                    .map_err(Error::fail)?;
            }
        }
        if !self.has_group || offsets.count() == 0 {
            return Ok(());
        }
        // Beside a state the group's offsets only show the lag, so a stream doesn't wait for them.
        let has_state = self.stored.is_some();
        let mode = if has_state && self.until == Until::Never { CommitMode::Async } else { CommitMode::Sync };
        let consumer = self.take_consumer()?;
        let consumer = self.consumer.insert(consumer);
        match consumer.commit(&offsets, mode) {
            Err(_) if has_state => Ok(()),
            Err(error) if self.is_member && has_code(&error, &LOST_MEMBERSHIP) => Ok(()),
            outcome => outcome.map_err(|error| consumer.context().explain(error)),
        }
    }
}

impl Drop for KafkaInput {
    fn drop(&mut self) {
        if let Some(consumer) = self.consumer.take() {
            close(consumer);
        }
    }
}

impl KafkaInput {
    fn take_consumer(&mut self) -> Result<BaseConsumer<Listener>> {
        match self.consumer.take() {
            Some(consumer) => Ok(consumer),
            None => self.config.create_with_context(Listener::default()).map_err(Error::fail),
        }
    }

    /// Starts on the partitions that the consumer doesn't have yet. It starts on none unless all requests succeed.
    fn look_at_topics(&mut self, consumer: &BaseConsumer<Listener>, out: &mut Records) -> Result<()> {
        let mut placed = Vec::new();
        for topic in self.topics.clone() {
            placed.extend(self.look_at_topic(&topic, consumer)?);
        }
        if self.is_assigned {
            self.partitions.pass_markers(consumer, out)?;
            self.partitions.fetch_ends(consumer)?;
            if self.is_member {
                self.partitions.follow_group(consumer)?;
            }
        }
        if !self.is_member {
            consumer.incremental_assign(&offsets_of(&placed)?).map_err(Error::fail)?;
        } else if !self.is_assigned {
            self.join_group(&placed, consumer)?;
        }

        if self.stored.is_some() {
            self.identities.store(out);
        }
        for PlacedPartition { mut partition, origin } in placed {
            if self.stored.is_some() && origin == OffsetOrigin::Group {
                out.warn(format!(
                    "the state has no offsets for `{}`, so it goes on from the group's and leaves earlier messages out; \
                     if this job is a copy, give it a `group` of its own and run `jsonmill state reset`",
                    partition.topic
                ));
            }
            if !self.is_member && matches!(origin, OffsetOrigin::Group | OffsetOrigin::Start) {
                out.reached(&partition.name, partition.next);
            }
            if self.until == Until::End {
                partition.stop.get_or_insert(partition.high);
            }
            self.partitions.insert(partition);
        }
        if !self.is_assigned {
            self.setbacks.note_start();
        }
        self.checked = Some(Instant::now());
        self.has_started = true;
        self.is_assigned = true;
        Ok(())
    }

    fn look_at_topic(
        &mut self,
        topic: &str,
        consumer: &BaseConsumer<Listener>,
    ) -> Result<Vec<PlacedPartition>> {
        // A consumer without partitions can be polled for its errors, since that can't take a message.
        let hear = || {
            for _ in 0..MOST_EVENTS_HEARD {
                if self.is_assigned || consumer.poll(Duration::ZERO).is_none() {
                    break;
                }
            }
        };
        let listing = list_topic(consumer.client(), topic, hear)?;
        if !self.is_assigned {
            self.identities.verify_cluster(consumer.client())?;
        }
        self.identities.verify_topic(consumer.client(), listing.broker, topic)?;

        let mut numbers = listing.partitions;
        numbers.retain(|&number| match self.partitions.get(topic, number) {
            Some(known) => !self.is_assigned && !known.is_finished(),
            // With `until = "end"`, a partition that appears later has only messages from after the end.
            None => self.until == Until::Never || !self.has_started,
        });
        if numbers.is_empty() {
            return Ok(Vec::new());
        }
        let placing = Placing {
            consumer,
            read: if self.is_member { None } else { Some(&self.partitions) },
            stored: self.stored.as_ref(),
            asks_group: self.is_member || (self.follows_group && !self.has_started),
            start: if self.has_started { Start::Earliest } else { self.start },
        };
        placing.place(topic, &numbers)
    }

    fn join_group(&self, placed: &[PlacedPartition], consumer: &BaseConsumer<Listener>) -> Result<()> {
        let unknown_to_group =
            offsets_of(placed.iter().filter(|placed| placed.origin == OffsetOrigin::Start))?;
        // Only an empty group takes these. Any other has members that have done the same.
        if unknown_to_group.count() > 0
            && let Err(error) = consumer.commit(&unknown_to_group, CommitMode::Sync)
            && !has_code(&error, &LOST_MEMBERSHIP)
        {
            return Err(consumer.context().explain(error));
        }
        consumer.subscribe(&Vec::from_iter(self.topics.iter().map(String::as_str))).map_err(Error::fail)
    }

    fn poll(&mut self, consumer: &BaseConsumer<Listener>, out: &mut Records) -> Result<()> {
        let mut timeout = IDLE;
        while !out.is_full() {
            match consumer.poll(timeout) {
                Some(Ok(message)) => {
                    if let Err(error) = self.take(&message, out) {
                        self.held_message = Some(message.detach());
                        return Err(error);
                    }
                }
                Some(Err(KafkaError::PartitionEOF(number))) => {
                    return self.partitions.reach_end(number, consumer, out);
                }
                Some(Err(error)) => return Err(self.recover(error, consumer)),
                None if timeout == IDLE => return self.partitions.pass_markers(consumer, out),
                None => break,
            }
            // Once there is a row, only the messages that are here already join it.
            timeout = Duration::ZERO;
        }
        Ok(())
    }

    fn take(&mut self, message: &impl Message, out: &mut Records) -> Result<()> {
        let offset = message.offset();
        let Some(partition) = self.partitions.get_mut(message.topic(), message.partition()) else {
            // A group can deal out a new partition before the next look at the topics.
            self.partitions.insert(Partition::new(message.topic(), message.partition()));
            return self.take(message, out);
        };
        if partition.stop.is_some_and(|stop| offset >= stop) {
            partition.pass_to(offset, out);
            return Ok(());
        }
        out.at(&partition.label, offset.cast_unsigned());
        self.columns.add(message, out)?;
        partition.next = offset + 1;
        out.reached(&partition.name, partition.next);
        Ok(())
    }

    /// Prepares the next attempt after an error from a poll, and says whether there is to be one.
    fn recover(&mut self, error: KafkaError, consumer: &BaseConsumer<Listener>) -> Error {
        self.checked = None;
        // A fenced member must stay out: by joining again, it would fence the one that has taken its place.
        if let Some((code, reason)) = consumer.client().fatal_error() {
            return Error::fail(format!("{}: {reason}", KafkaError::MessageConsumptionFatal(code)));
        }
        if is_lasting(&error) || has_code(&error, &CONNECTION_FAULTS) {
            return consumer.context().explain(error);
        }
        self.is_assigned = false;
        self.setbacks.count(&consumer.context().explain(error))
    }
}
