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

use identity::Identities;
use jsonmill_sdk::connector::{Positions, Records, Source, SourcePlan};
use jsonmill_sdk::{Error, Result};
use message::{Detail, Layout};
use options::{Options, Start, Until};
use partitions::{Partition, Partitions};
use placing::{Basis, Placed, Placing, offsets_in};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use setbacks::Setbacks;

use crate::client::{Listener, PATIENCE, configure, is_lasting, list_topic};

const IDLE: Duration = Duration::from_millis(100);
/// How often to ask for new partitions and for their ends, which also shows whether the brokers are there.
const CHECK_EVERY: Duration = Duration::from_secs(5);
const CONNECTION_FAULTS: [Code; 4] =
    [Code::BrokerTransportFailure, Code::AllBrokersDown, Code::Resolve, Code::OperationTimedOut];
/// A member that has lost its partitions leaves their messages to be read again.
const LOST_MEMBERSHIP: [Code; 4] =
    [Code::RebalanceInProgress, Code::IllegalGeneration, Code::UnknownMemberId, Code::AssignmentLost];

pub struct Reader {
    config: ClientConfig,
    consumer: Option<BaseConsumer<Listener>>,
    topics: Vec<String>,
    layout: Layout,
    start: Start,
    until: Until,
    stored: Option<Positions>,
    has_group: bool,
    /// A topic that the state doesn't have goes on from the group's offsets.
    follows_group: bool,
    is_member: bool,
    partitions: Partitions,
    identities: Identities,
    setbacks: Setbacks,
    /// `None` until the partitions are known, and after a fault.
    checked: Option<Instant>,
    /// This run has found its partitions.
    has_started: bool,
    /// The present consumer has been given them.
    is_assigned: bool,
}

fn has_code(error: &KafkaError, codes: &[Code]) -> bool {
    error.rdkafka_error_code().is_some_and(|code| codes.contains(&code))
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
        let layout = Layout::declare(columns, plan);
        let stored = plan.resume();
        let mut topics = options.topics.into_list();
        topics.sort();
        topics.dedup();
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
            ("auto.offset.reset", "error"),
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
            start: Start::parse(options.start.as_ref())?,
            until: options.until,
            has_group,
            follows_group: has_group && !plan.is_reset(),
            is_member: has_group && stored.is_none() && options.until == Until::Never,
            partitions: Partitions::default(),
            identities: Identities::new(stored.as_ref()),
            stored,
            setbacks: Setbacks::new(plan.retries()),
            checked: None,
            has_started: false,
            is_assigned: false,
        })
    }

    fn read(&mut self, out: &mut Records) -> Result<bool> {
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
            Err(error) if has_state || self.is_member && has_code(&error, &LOST_MEMBERSHIP) => Ok(()),
            outcome => outcome.map_err(|error| consumer.context().explain(error)),
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if let Some(consumer) = self.consumer.take() {
            close(consumer);
        }
    }
}

/// Leaves the group, but doesn't wait long for that: librdkafka's own closing has no time limit.
fn close(consumer: BaseConsumer<Listener>) {
    // After a fatal error it is out of the group already, and closing it never ends.
    if consumer.client().fatal_error().is_some() {
        std::mem::forget(consumer);
        return;
    }
    let (done, waiting) = std::sync::mpsc::channel::<()>();
    let closing = std::thread::Builder::new().spawn(move || {
        drop(consumer);
        drop(done);
    });
    if closing.is_ok() {
        let _ = waiting.recv_timeout(PATIENCE);
    }
}

impl Reader {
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
            self.look_at_ends(consumer, out)?;
        }
        if !self.is_member {
            consumer.incremental_assign(&offsets_of(placed.iter())?).map_err(Error::fail)?;
        } else if !self.is_assigned {
            self.join_group(&placed, consumer)?;
        }

        if self.stored.is_some() {
            self.identities.store(out);
        }
        for Placed { mut partition, basis } in placed {
            if self.stored.is_some() && basis == Basis::Group {
                out.warn(format!(
                    "the state has no offsets for `{}`, so it goes on from the group's and leaves earlier messages out; \
                     if this job is a copy, give it a `group` of its own and run `jsonmill state reset`",
                    partition.topic
                ));
            }
            if !self.is_member && matches!(basis, Basis::Group | Basis::Start) {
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

    fn look_at_topic(&mut self, topic: &str, consumer: &BaseConsumer<Listener>) -> Result<Vec<Placed>> {
        // A consumer without partitions can be polled for its errors, since that can't take a message.
        let hear = || {
            for _ in 0..100 {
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
            None => self.until == Until::Never || !self.has_started,
        });
        if numbers.is_empty() {
            return Ok(Vec::new());
        }
        let placing = Placing {
            consumer,
            read: if self.is_member { None } else { Some(&self.partitions) },
            stored: self.stored.as_ref(),
            asks_group: self.is_member || self.follows_group && !self.has_started,
            start: if self.has_started { Start::Earliest } else { self.start },
        };
        placing.place(topic, &numbers)
    }

    fn join_group(&self, placed: &[Placed], consumer: &BaseConsumer<Listener>) -> Result<()> {
        let unknown_to_group = offsets_of(placed.iter().filter(|placed| placed.basis == Basis::Start))?;
        // Only an empty group takes these. Any other has members that have done the same.
        if unknown_to_group.count() > 0
            && let Err(error) = consumer.commit(&unknown_to_group, CommitMode::Sync)
            && !has_code(&error, &LOST_MEMBERSHIP)
        {
            return Err(consumer.context().explain(error));
        }
        consumer.subscribe(&Vec::from_iter(self.topics.iter().map(String::as_str))).map_err(Error::fail)
    }

    /// Brings the lag up to date. It fails if a partition's leader can't be reached.
    fn look_at_ends(&mut self, consumer: &BaseConsumer<Listener>, out: &mut Records) -> Result<()> {
        let listener = consumer.context();
        self.pass_markers(consumer, out)?;
        let mut asked = self.partitions.list();
        if asked.count() == 0 {
            return Ok(());
        }
        asked.set_all_offsets(Offset::End).map_err(Error::fail)?;
        let ends = consumer.offsets_for_times(asked, PATIENCE).map_err(|error| listener.explain(error))?;
        for (topic, number, end) in offsets_in(&ends, listener)? {
            if let Some(partition) = self.partitions.get_mut(&topic, number) {
                partition.high = end;
            }
        }
        if !self.is_member {
            return Ok(());
        }
        // Other members may have read on in a partition before this one got it. The coordinator is not asked here,
        // since it answers nothing for as long as a rebalance lasts.
        for (topic, number, offset) in listener.take_dealt_offsets() {
            if let Some(partition) = self.partitions.get_mut(&topic, number) {
                partition.next = partition.next.max(offset);
            }
        }
        let own = consumer.assignment().map_err(Error::fail)?;
        for partition in self.partitions.iter_mut() {
            partition.is_elsewhere = own.find_partition(&partition.topic, partition.number).is_none();
        }
        Ok(())
    }

    fn poll(&mut self, consumer: &BaseConsumer<Listener>, out: &mut Records) -> Result<()> {
        let mut patience = IDLE;
        while !out.is_full() {
            match consumer.poll(patience) {
                Some(Ok(message)) => self.take(&message, out)?,
                Some(Err(KafkaError::PartitionEOF(number))) => return self.reach_end(number, consumer, out),
                Some(Err(error)) => return Err(self.recover(error, consumer)),
                None if patience == IDLE => return self.pass_markers(consumer, out),
                None => break,
            }
            patience = Duration::ZERO;
        }
        Ok(())
    }

    fn take(&mut self, message: &BorrowedMessage, out: &mut Records) -> Result<()> {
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
        self.layout.add(message, out)?;
        partition.next = offset + 1;
        out.reached(&partition.name, partition.next);
        Ok(())
    }

    /// librdkafka hands out no marker, but moves its position past each.
    fn pass_markers(&mut self, consumer: &BaseConsumer<Listener>, out: &mut Records) -> Result<()> {
        for element in consumer.position().map_err(Error::fail)?.elements() {
            if let Offset::Offset(position) = element.offset()
                && let Some(partition) = self.partitions.get_mut(element.topic(), element.partition())
            {
                partition.pass_to(position, out);
            }
        }
        Ok(())
    }

    /// The event doesn't name its topic. So where several have a partition of that number, the positions decide alone.
    fn reach_end(&mut self, number: i32, consumer: &BaseConsumer<Listener>, out: &mut Records) -> Result<()> {
        self.pass_markers(consumer, out)?;
        let mut candidates =
            Vec::from_iter(self.partitions.iter_mut().filter(|partition| partition.number == number));
        if let [only] = &mut candidates[..]
            && let Some(stop) = only.stop
        {
            only.pass_to(stop, out);
        }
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

fn offsets_of<'a>(placed: impl Iterator<Item = &'a Placed>) -> Result<TopicPartitionList> {
    let mut offsets = TopicPartitionList::new();
    for Placed { partition, .. } in placed {
        let offset = Offset::Offset(partition.next);
        offsets.add_partition_offset(&partition.topic, partition.number, offset).map_err(Error::fail)?;
    }
    Ok(offsets)
}
