//! How far each partition has been read.

use std::collections::BTreeMap;

use jsonmill_sdk::connector::Records;
use rdkafka::TopicPartitionList;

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

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Partition> {
        self.0.values_mut().flat_map(BTreeMap::values_mut)
    }

    /// The unfinished ones, to ask a broker about.
    pub fn list(&self) -> TopicPartitionList {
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
}
