//! Finds the offset at which each partition starts, and makes sure that the broker still has it.

use jsonmill_sdk::connector::Positions;
use jsonmill_sdk::{Error, Result};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use super::options::Start;
use super::partitions::{Partition, Partitions};
use crate::client::{Listener, PATIENCE};

/// Where a partition's offset comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Basis {
    /// This run has read it before, with an earlier connection.
    Run,
    State,
    Group,
    /// It has no offset yet.
    Start,
}

pub struct Placed {
    pub partition: Partition,
    pub basis: Basis,
}

/// All that may know an offset.
pub struct Placing<'a> {
    pub consumer: &'a BaseConsumer<Listener>,
    /// Unless the group decides, as it does for a member.
    pub read: Option<&'a Partitions>,
    pub stored: Option<&'a Positions>,
    pub asks_group: bool,
    pub start: Start,
}

/// The offset of each partition in a broker's answer, if it has one.
pub fn offsets_in(answer: &TopicPartitionList, listener: &Listener) -> Result<Vec<(String, i32, i64)>> {
    let mut offsets = Vec::new();
    for element in answer.elements() {
        element.error().map_err(|error| listener.explain(error))?;
        if let Offset::Offset(offset) = element.offset() {
            offsets.push((element.topic().to_owned(), element.partition(), offset));
        }
    }
    Ok(offsets)
}

impl Placing<'_> {
    pub fn place(&self, topic: &str, numbers: &[i32]) -> Result<Vec<Placed>> {
        let listener = self.consumer.context();
        let is_in_state =
            self.stored.is_some_and(|stored| stored.contains_key(&Partition::new(topic, 0).name));
        // Once the state has a topic, the group's offsets only follow it.
        let mut committed = Vec::new();
        if self.asks_group && !is_in_state {
            let mut asked = TopicPartitionList::new();
            for &number in numbers {
                asked.add_partition(topic, number);
            }
            let answer =
                self.consumer.committed_offsets(asked, PATIENCE).map_err(|error| listener.explain(error))?;
            committed = offsets_in(&answer, listener)?;
        }
        // A partition that is added to a topic later has only messages that came after the start.
        let start = if is_in_state || !committed.is_empty() { Start::Earliest } else { self.start };

        let mut placed = Vec::new();
        for &number in numbers {
            let of_group = committed.iter().find(|(_, own, _)| *own == number).map(|&(.., offset)| offset);
            placed.push(self.place_one(Partition::new(topic, number), of_group, start)?);
        }
        Ok(placed)
    }

    fn place_one(&self, mut partition: Partition, of_group: Option<i64>, start: Start) -> Result<Placed> {
        let watermarks = self.consumer.fetch_watermarks(&partition.topic, partition.number, PATIENCE);
        let (low, high) = watermarks.map_err(|error| self.consumer.context().explain(error))?;
        let earlier = self.read.and_then(|read| read.get(&partition.topic, partition.number));
        let stored = self.stored.and_then(|stored| stored.get(&partition.name));

        let (offset, basis) = if let Some(earlier) = earlier {
            partition.stop = earlier.stop;
            (earlier.next, Basis::Run)
        } else if let Some(stored) = stored {
            let unreadable =
                |_| Error::fail(format!("the state has `{stored}` as the offset of {}", partition.label));
            (stored.parse().map_err(unreadable)?, Basis::State)
        } else if let Some(committed) = of_group {
            (committed, Basis::Group)
        } else {
            let offset = match start {
                Start::Earliest => low,
                Start::Latest => high,
                Start::Time(time) => {
                    self.first_since(&partition, time)?.unwrap_or(high).clamp(low, high.max(low))
                }
            };
            (offset, Basis::Start)
        };
        if !(low..=high).contains(&offset) {
            return Err(out_of_range(&partition, basis, offset, low, high));
        }
        partition.next = offset;
        partition.high = high;
        Ok(Placed { partition, basis })
    }

    /// The offset of its first message of this time or later, if there is one.
    fn first_since(&self, partition: &Partition, time: i64) -> Result<Option<i64>> {
        let listener = self.consumer.context();
        let mut asked = TopicPartitionList::new();
        // librdkafka takes the time in the place of the offset.
        asked
            .add_partition_offset(&partition.topic, partition.number, Offset::Offset(time))
            .map_err(Error::fail)?;
        let answer =
            self.consumer.offsets_for_times(asked, PATIENCE).map_err(|error| listener.explain(error))?;
        Ok(offsets_in(&answer, listener)?.pop().map(|(.., offset)| offset))
    }
}

fn out_of_range(partition: &Partition, basis: Basis, offset: i64, low: i64, high: i64) -> Error {
    let (holder, advice) = match basis {
        Basis::State => ("the state", "; to read from `start` all the same, run `jsonmill state reset`"),
        Basis::Group => {
            ("the group", "; to read on all the same, reset the group's offsets or name another `group`")
        }
        Basis::Run | Basis::Start => ("the run", ""),
    };
    let cause = if offset < low { "messages were deleted unread" } else { "the partition has lost messages" };
    Error::fail(format!(
        "{holder} is at offset {offset} of {}, but the broker has only {low} to {high}, so {cause}{advice}",
        partition.label
    ))
}
