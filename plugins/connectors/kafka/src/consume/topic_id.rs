//! Asks a broker for a topic's id, which changes when the topic is made anew.
//!
//! The `rdkafka` crate doesn't wrap `DescribeTopics`, so this is the connector's one direct call into librdkafka.
#![allow(unsafe_code, reason = "a call into a C library")]

use std::ffi::CString;

use rdkafka::bindings as c;
use rdkafka::client::Client;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaRespErr;

use crate::client::{Listener, REQUEST_TIMEOUT};

/// An object that librdkafka has made for us, and its destructor.
struct Owned<T> {
    pointer: *mut T,
    destroy: unsafe extern "C" fn(*mut T),
}

impl<T> Owned<T> {
    /// # Safety
    ///
    /// The pointer must be null, or one that nothing else frees and that `destroy` takes.
    unsafe fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Option<Owned<T>> {
        if pointer.is_null() { None } else { Some(Owned { pointer, destroy }) }
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `new` was promised just this.
        unsafe { (self.destroy)(self.pointer) }
    }
}

fn check(code: RDKafkaRespErr) -> Result<(), Code> {
    if code == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR { Ok(()) } else { Err(code.into()) }
}

/// In hexadecimal. `None` if the broker is older than Kafka 2.8, and has no ids.
pub fn fetch(client: &Client<Listener>, broker: i32, topic: &str) -> KafkaResult<Option<String>> {
    let answer = describe(client, broker, &CString::new(topic)?).map_err(KafkaError::MetadataFetch)?;
    let id = id_in(&answer).map_err(KafkaError::MetadataFetch)?;
    Ok(if id == 0 { None } else { Some(format!("{id:032x}")) })
}

fn describe(
    client: &Client<Listener>,
    broker: i32,
    topic: &CString,
) -> Result<Owned<c::rd_kafka_event_t>, Code> {
    let handle = client.native_ptr();
    let mut names = [topic.as_ptr()];
    let mut reason = [0; 256];
    let timeout = REQUEST_TIMEOUT.as_millis() as i32;
    // SAFETY: `client` keeps the handle alive. Each object is paired with its own destructor and lives to the end of
    // the block, and librdkafka copies what it needs of them for longer. The arrays' lengths are passed with them.
    unsafe {
        let operation = c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
        let options = c::rd_kafka_AdminOptions_new(handle, operation);
        let options = Owned::new(options, c::rd_kafka_AdminOptions_destroy).ok_or(Code::Fail)?;
        // Otherwise it would wait for the controller, though any broker knows the id.
        check(c::rd_kafka_AdminOptions_set_broker(
            options.pointer,
            broker,
            reason.as_mut_ptr(),
            reason.len(),
        ))?;
        check(c::rd_kafka_AdminOptions_set_request_timeout(
            options.pointer,
            timeout,
            reason.as_mut_ptr(),
            reason.len(),
        ))?;
        let topics = c::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
        let topics = Owned::new(topics, c::rd_kafka_TopicCollection_destroy).ok_or(Code::Fail)?;
        let queue = Owned::new(c::rd_kafka_queue_new(handle), c::rd_kafka_queue_destroy).ok_or(Code::Fail)?;
        c::rd_kafka_DescribeTopics(handle, topics.pointer, options.pointer, queue.pointer);
        let answer = c::rd_kafka_queue_poll(queue.pointer, 2 * timeout);
        Owned::new(answer, c::rd_kafka_event_destroy).ok_or(Code::OperationTimedOut)
    }
}

fn id_in(answer: &Owned<c::rd_kafka_event_t>) -> Result<u128, Code> {
    // SAFETY: all these pointers lead into the event, which outlives the block, and each is checked before its use.
    unsafe {
        check(c::rd_kafka_event_error(answer.pointer))?;
        let result = c::rd_kafka_event_DescribeTopics_result(answer.pointer);
        if result.is_null() {
            return Err(Code::BadMessage);
        }
        let mut count = 0;
        let descriptions = c::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        if count == 0 || descriptions.is_null() {
            return Err(Code::BadMessage);
        }
        let error = c::rd_kafka_TopicDescription_error(*descriptions);
        if !error.is_null() {
            check(c::rd_kafka_error_code(error))?;
        }
        let id = c::rd_kafka_TopicDescription_topic_id(*descriptions);
        if id.is_null() {
            return Ok(0);
        }
        let upper = c::rd_kafka_Uuid_most_significant_bits(id).cast_unsigned();
        let lower = c::rd_kafka_Uuid_least_significant_bits(id).cast_unsigned();
        Ok(u128::from(upper) << 64 | u128::from(lower))
    }
}
