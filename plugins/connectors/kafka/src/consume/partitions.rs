//! How far each partition has been read.

use std::collections::BTreeMap;

use jsonmill_sdk::connector::Records;
use jsonmill_sdk::{Error, Result};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use crate::client::{Listener, PartitionOffset, REQUEST_TIMEOUT};

pub struct Partition {
    pub topic: String,
    pub number: i32,
    /// In the state.
    pub name: String,
    /// In messages.
    pub label: String,
    /// The offset to go on from.
    pub next: i64,
    /// The offset after its last message, when the broker was last asked.
    pub high: i64,
    /// With `until = "end"`: the offset to stop at.
    pub stop: Option<i64>,
    /// Another member of the group reads it.
    pub is_elsewhere: bool,
}

impl Partition {
    pub fn new(topic: &str, number: i32) -> Partition {
        Partition {
            topic: topic.to_owned(),
            number,
            name: format!("{topic}/{number}"),
            label: format!("topic {topic}, partition {number}"),
            next: 0,
            high: 0,
            stop: None,
            is_elsewhere: false,
        }
    }

    pub fn is_finished(&self) -> bool {
        self.stop.is_some_and(|stop| self.next >= stop)
    }

    /// Moves on over offsets that hold no message: the markers of transactions, or what compaction has removed.
    /// If the position stayed before them, their expiry would look like a loss.
    pub fn pass_to(&mut self, offset: i64, out: &mut Records) {
        let offset = offset.min(self.stop.unwrap_or(i64::MAX));
        if offset > self.next {
            self.next = offset;
            out.reached(&self.name, offset);
        }
    }
}

/// By topic and number.
#[derive(Default)]
pub struct Partitions(BTreeMap<String, BTreeMap<i32, Partition>>);

impl Partitions {
    pub fn insert(&mut self, partition: Partition) {
        self.0.entry(partition.topic.clone()).or_default().insert(partition.number, partition);
    }

    pub fn get(&self, topic: &str, number: i32) -> Option<&Partition> {
        self.0.get(topic)?.get(&number)
    }

    pub fn get_mut(&mut self, topic: &str, number: i32) -> Option<&mut Partition> {
        self.0.get_mut(topic)?.get_mut(&number)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Partition> {
        self.0.values().flat_map(BTreeMap::values)
    }

    fn iter_mut(&mut self) -> impl Iterator<Item = &mut Partition> {
        self.0.values_mut().flat_map(BTreeMap::values_mut)
    }

    /// The unfinished ones, to ask a broker about.
    fn list(&self) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for partition in self.iter().filter(|partition| !partition.is_finished()) {
            list.add_partition(&partition.topic, partition.number);
        }
        list
    }

    /// How many offsets this reader has yet to pass.
    pub fn lag(&self) -> u64 {
        let own = self.iter().filter(|partition| !partition.is_elsewhere);
        own.map(|partition| u64::try_from(partition.high - partition.next).unwrap_or(0)).sum()
    }

    /// Brings the lag up to date. It fails if a partition's leader can't be reached.
    pub fn fetch_ends(&mut self, consumer: &BaseConsumer<Listener>) -> Result<()> {
        let listener = consumer.context();
        let mut asked = self.list();
        if asked.count() == 0 {
            return Ok(());
        }
        asked.set_all_offsets(Offset::End).map_err(Error::fail)?;
        let ends =
            consumer.offsets_for_times(asked, REQUEST_TIMEOUT).map_err(|error| listener.explain(error))?;
        for end in offsets_in(&ends, listener)? {
            if let Some(partition) = self.get_mut(&end.topic, end.partition) {
                partition.high = end.offset;
            }
        }
        Ok(())
    }

    /// Learns which partitions the group has given to this member, and how far others had read them before.
    /// The coordinator is not asked, since it answers nothing for as long as a rebalance lasts.
    pub fn follow_group(&mut self, consumer: &BaseConsumer<Listener>) -> Result<()> {
        for dealt in consumer.context().take_dealt_offsets() {
            if let Some(partition) = self.get_mut(&dealt.topic, dealt.partition) {
                partition.next = partition.next.max(dealt.offset);
            }
        }
        let own = consumer.assignment().map_err(Error::fail)?;
        for partition in self.iter_mut() {
            partition.is_elsewhere = own.find_partition(&partition.topic, partition.number).is_none();
        }
        Ok(())
    }

    /// librdkafka hands out no marker of a transaction, but moves its position past each. So every message
    /// that the consumer has given must be in `out` before this is called.
    pub fn pass_markers(&mut self, consumer: &BaseConsumer<Listener>, out: &mut Records) -> Result<()> {
        for element in consumer.position().map_err(Error::fail)?.elements() {
            if let Offset::Offset(position) = element.offset()
                && let Some(partition) = self.get_mut(element.topic(), element.partition())
            {
                partition.pass_to(position, out);
            }
        }
        Ok(())
    }

    /// The event doesn't name its topic. So where several have a partition of that number, the positions decide alone.
    pub fn reach_end(
        &mut self,
        number: i32,
        consumer: &BaseConsumer<Listener>,
        out: &mut Records,
    ) -> Result<()> {
        self.pass_markers(consumer, out)?;
        let mut candidates = Vec::from_iter(self.iter_mut().filter(|partition| partition.number == number));
        if let [only] = &mut candidates[..]
            && let Some(stop) = only.stop
        {
            only.pass_to(stop, out);
        }
        Ok(())
    }
}

/// The offset of each partition in a broker's answer, if it has one.
pub fn offsets_in(answer: &TopicPartitionList, listener: &Listener) -> Result<Vec<PartitionOffset>> {
    let mut offsets = Vec::new();
    for element in answer.elements() {
        element.error().map_err(|error| listener.explain(error))?;
        if let Offset::Offset(offset) = element.offset() {
            let topic = element.topic().to_owned();
            offsets.push(PartitionOffset { topic, partition: element.partition(), offset });
        }
    }
    Ok(offsets)
}
