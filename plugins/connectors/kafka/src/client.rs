//! What input and output share of a client: what to make of librdkafka's errors, and asking about a topic.

use std::sync::Mutex;
use std::time::Duration;

use jsonmill_sdk::{Error, Result};
use rdkafka::ClientContext;
use rdkafka::client::Client;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};

/// It is short because the host retries, and can't stop the job during a request.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);

/// A place in one partition of a topic.
#[derive(Clone)]
pub struct PartitionOffset {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
}

/// Hears what librdkafka's own threads have to say.
#[derive(Default)]
pub struct Listener {
    /// The last fault of a connection, which tells more than the time-out that follows from it.
    cause: Mutex<Option<(KafkaError, String)>>,
    /// The group's offsets in the partitions that it has lately given to this member.
    pub dealt_offsets: Mutex<Vec<PartitionOffset>>,
    /// Why the first message that the producer gave up on was lost.
    pub undelivered: Mutex<Option<KafkaError>>,
}

impl ClientContext for Listener {
    fn error(&self, error: KafkaError, reason: &str) {
        let explains_nothing = has_code(&error, &[Code::AllBrokersDown, Code::PartitionEOF]);
        if !explains_nothing && let Ok(mut cause) = self.cause.lock() {
            *cause = Some((error, reason.to_owned()));
        }
    }
}

impl ProducerContext for Listener {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result
            && let Ok(mut first) = self.undelivered.lock()
        {
            first.get_or_insert(error.clone());
        }
    }
}

pub fn has_code(error: &KafkaError, codes: &[Code]) -> bool {
    error.rdkafka_error_code().is_some_and(|code| codes.contains(&code))
}

/// Whether trying again is of no use.
pub fn is_lasting(error: &KafkaError) -> bool {
    let refusals = [
        Code::Authentication,
        Code::SaslAuthenticationFailed,
        Code::SSL,
        Code::TopicAuthorizationFailed,
        Code::GroupAuthorizationFailed,
        Code::InconsistentGroupProtocol,
        Code::InvalidGroupId,
        Code::InvalidSessionTimeout,
        Code::Fatal,
        Code::BadCompression,
    ];
    has_code(error, &refusals)
}

impl Listener {
    /// The error for the host, with the cause that was last heard. It is transient unless either is lasting.
    pub fn explain(&self, error: KafkaError) -> Error {
        let cause = self.cause.lock().ok().and_then(|mut cause| cause.take());
        if is_lasting(&error) {
            return Error::fail(error);
        }
        match cause {
            Some((cause, reason)) if is_lasting(&cause) => Error::fail(reason),
            Some((_, reason)) => Error::transient(format!("{error}: {reason}")),
            None => Error::transient(error),
        }
    }
}

/// What a broker has said of a topic.
pub struct TopicListing {
    pub partitions: Vec<i32>,
    /// One that is up.
    pub broker: i32,
}

/// `hear` lets the listener have what has happened meanwhile.
pub fn list_topic(client: &Client<Listener>, topic: &str, hear: impl FnOnce()) -> Result<TopicListing> {
    let metadata = client.fetch_metadata(Some(topic), REQUEST_TIMEOUT).map_err(|error| {
        hear();
        client.context().explain(error)
    })?;
    let Some(found) = metadata.topics().first() else {
        return Err(Error::transient("the broker has named no topic"));
    };
    match found.error().map(Code::from) {
        None => {
            let partitions = found.partitions().iter().map(|partition| partition.id()).collect();
            // An address from `brokers` has no id yet when it answers.
            let broker = match metadata.brokers().first() {
                Some(first) if metadata.orig_broker_id() < 0 => first.id(),
                _ => metadata.orig_broker_id(),
            };
            Ok(TopicListing { partitions, broker })
        }
        Some(Code::UnknownTopicOrPartition | Code::UnknownTopic) => {
            Err(Error::fail(format!("there is no topic `{topic}`")))
        }
        Some(code) => {
            Err(client.context().explain(KafkaError::MetadataFetch(code)).context(format!("topic `{topic}`")))
        }
    }
}
