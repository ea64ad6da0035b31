//! What a member does with the partitions that its group deals out.

use std::sync::PoisonError;

use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{Offset, TopicPartitionList};

use crate::client::{Listener, PATIENCE};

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
        let Ok(committed) = consumer.committed_offsets(partitions.clone(), PATIENCE) else { return };
        let mut dealt = self.dealt_offsets.lock().unwrap_or_else(PoisonError::into_inner);
        for element in committed.elements().iter().filter(|element| element.error().is_ok()) {
            if let Offset::Offset(offset) = element.offset() {
                dealt.push((element.topic().to_owned(), element.partition(), offset));
            } else {
                let _ =
                    partitions.set_partition_offset(element.topic(), element.partition(), Offset::Beginning);
            }
        }
    }

    /// The topic, number and offset of each partition that has been dealt out since the last call.
    pub fn take_dealt_offsets(&self) -> Vec<(String, i32, i64)> {
        std::mem::take(&mut self.dealt_offsets.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
