//! What a member does with the partitions that its group deals out, and how it leaves.

use jsonmill_sdk::lock;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{Offset, TopicPartitionList};

use crate::client::{Listener, PartitionOffset, REQUEST_TIMEOUT};

impl ConsumerContext for Listener {
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        event: RDKafkaRespErr,
        partitions: &mut TopicPartitionList,
    ) {
        let is_cooperative = matches!(consumer.rebalance_protocol(), RebalanceProtocol::Cooperative);
        let outcome = if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            self.place_dealt(consumer, partitions);
            if is_cooperative { consumer.incremental_assign(partitions) } else { consumer.assign(partitions) }
        } else if is_cooperative {
            consumer.incremental_unassign(partitions)
        } else {
            consumer.unassign()
        };
        // It fails only for a consumer that is closing or has a fatal error, which its next poll tells of.
        drop(outcome);
    }
}

impl Listener {
    /// Starts the partitions without an offset at their beginning. `auto.offset.reset` could do that, but would then
    /// also skip in silence over messages that have expired unread. If the offsets can't be had here, it raises an error.
    fn place_dealt(&self, consumer: &BaseConsumer<Listener>, partitions: &mut TopicPartitionList) {
        if partitions.count() == 0 {
            return;
        }
        let Ok(committed) = consumer.committed_offsets(partitions.clone(), REQUEST_TIMEOUT) else { return };
        let mut dealt = lock(&self.dealt_offsets);
        for element in committed.elements().iter().filter(|element| element.error().is_ok()) {
            if let Offset::Offset(offset) = element.offset() {
                let topic = element.topic().to_owned();
                dealt.push(PartitionOffset { topic, partition: element.partition(), offset });
            } else {
                // It fails only for a partition that the list lacks.
                let _ =
                    partitions.set_partition_offset(element.topic(), element.partition(), Offset::Beginning);
            }
        }
    }

    /// The offset of each partition that has been dealt out since the last call.
    pub fn take_dealt_offsets(&self) -> Vec<PartitionOffset> {
        std::mem::take(&mut lock(&self.dealt_offsets))
    }
}

/// Leaves the group, but doesn't wait long for that: librdkafka's own closing has no time limit.
pub fn close(consumer: BaseConsumer<Listener>) {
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
        // Nothing is ever sent: the wait ends when `done` is dropped.
        let _ = waiting.recv_timeout(REQUEST_TIMEOUT);
    }
}
