//! Finds the offset at which each partition starts, and makes sure that the broker still has it.

use jsonmill_sdk::connector::Positions;
use jsonmill_sdk::{Error, Result};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use super::options::Start;
use super::partitions::{Partition, Partitions, offsets_in};
use crate::client::{Listener, REQUEST_TIMEOUT};

/// Where a partition's offset comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum OffsetOrigin {
    /// This run has read it before, with an earlier connection.
    Run,
    State,
    Group,
    /// It has no offset yet.
    Start,
}

pub struct PlacedPartition {
    pub partition: Partition,
    pub origin: OffsetOrigin,
}

/// Each partition with the offset to go on from, as librdkafka takes them.
pub fn offsets_of<'a>(placed: impl IntoIterator<Item = &'a PlacedPartition>) -> Result<TopicPartitionList> {
    let mut offsets = TopicPartitionList::new();
    for PlacedPartition { partition, .. } in placed {
        let offset = Offset::Offset(partition.next);
        offsets.add_partition_offset(&partition.topic, partition.number, offset).map_err(Error::fail)?;
    }
    Ok(offsets)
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

impl Placing<'_> {
    pub fn place(&self, topic: &str, numbers: &[i32]) -> Result<Vec<PlacedPartition>> {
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
            let answer = self
                .consumer
                .committed_offsets(asked, REQUEST_TIMEOUT)
                .map_err(|error| listener.explain(error))?;
            committed = offsets_in(&answer, listener)?;
        }
        // A partition that is added to a topic later has only messages that came after the start.
        let start = if is_in_state || !committed.is_empty() { Start::Earliest } else { self.start };

        let mut placed = Vec::new();
        for &number in numbers {
            let of_group = committed.iter().find(|own| own.partition == number).map(|own| own.offset);
            placed.push(self.place_one(Partition::new(topic, number), of_group, start)?);
        }
        Ok(placed)
    }

    fn place_one(
        &self,
        mut partition: Partition,
        of_group: Option<i64>,
        start: Start,
    ) -> Result<PlacedPartition> {
        let watermarks = self.consumer.fetch_watermarks(&partition.topic, partition.number, REQUEST_TIMEOUT);
        let (low, high) = watermarks.map_err(|error| self.consumer.context().explain(error))?;
        let earlier = self.read.and_then(|read| read.get(&partition.topic, partition.number));
        let stored = self.stored.and_then(|stored| stored.get(&partition.name));

        let (offset, origin) = if let Some(earlier) = earlier {
            partition.stop = earlier.stop;
            (earlier.next, OffsetOrigin::Run)
        } else if let Some(stored) = stored {
            let unreadable =
                |_| Error::fail(format!("the state has `{stored}` as the offset of {}", partition.label));
            (stored.parse().map_err(unreadable)?, OffsetOrigin::State)
        } else if let Some(committed) = of_group {
            (committed, OffsetOrigin::Group)
        } else {
            let offset = match start {
                Start::Earliest => low,
                Start::Latest => high,
                Start::Time(time) => {
                    // Messages may have come or expired since the watermarks were fetched.
                    let first = self.first_since(&partition, time)?.unwrap_or(high);
                    first.min(high).max(low)
                }
            };
            (offset, OffsetOrigin::Start)
        };
        if !(low..=high).contains(&offset) {
            return Err(out_of_range(&partition, origin, offset, low, high));
        }
        partition.next = offset;
        partition.high = high;
        Ok(PlacedPartition { partition, origin })
    }

    /// The offset of its first message of this time or later, if there is one.
    fn first_since(&self, partition: &Partition, time: i64) -> Result<Option<i64>> {
        let listener = self.consumer.context();
        let mut asked = TopicPartitionList::new();
        // librdkafka takes the time in the place of the offset.
        asked
            .add_partition_offset(&partition.topic, partition.number, Offset::Offset(time))
            .map_err(Error::fail)?;
        let answer = self
            .consumer
            .offsets_for_times(asked, REQUEST_TIMEOUT)
            .map_err(|error| listener.explain(error))?;
        Ok(offsets_in(&answer, listener)?.pop().map(|found| found.offset))
    }
}

fn out_of_range(partition: &Partition, origin: OffsetOrigin, offset: i64, low: i64, high: i64) -> Error {
    let (holder, advice) = match origin {
        OffsetOrigin::State => {
            ("the state", "; to read from `start` all the same, run `jsonmill state reset`")
        }
        OffsetOrigin::Group => {
            ("the group", "; to read on all the same, reset the group's offsets or name another `group`")
        }
        OffsetOrigin::Run | OffsetOrigin::Start => ("the run", ""),
    };
    let cause = if offset < low { "messages were deleted unread" } else { "the partition has lost messages" };
    Error::fail(format!(
        "{holder} is at offset {offset} of {}, but the broker has only {low} to {high}, so {cause}{advice}",
        partition.label
    ))
}
