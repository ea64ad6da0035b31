//! Offsets hold only for the topic that they came from, and a reader that can't go on says so.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use jsonmill_tests::{Outcome, Sandbox};
use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::types::{RDKafkaApiKey as Request, RDKafkaRespErr as Fault};

use super::kafka::{Topic, stop};
use super::kafka_relay::{relay, replace};
use super::{eventually, store_as_release_1_1};

const PATIENCE: Duration = Duration::from_secs(60);
const CHECKSUMS: &str = "config = { 'check.crcs' = true }";
const STATE: &str = "state.name = 's'";

impl Topic {
    fn address(&self) -> String {
        self.cluster.bootstrap_servers()
    }

    /// Each is a batch of its own in partition 0.
    fn send_each(&self, texts: &[&str]) {
        for text in texts {
            self.send(0, Some(format!("\"{text}\"").as_bytes()));
            self.flush();
        }
    }

    fn cluster_id(&self) -> String {
        let client: BaseConsumer =
            ClientConfig::new().set("bootstrap.servers", self.address()).create().unwrap();
        client.fetch_metadata(None, PATIENCE).unwrap();
        client.client().fetch_cluster_id(PATIENCE).unwrap()
    }
}

/// A job that appends what the topic has to a table.
struct Load(Sandbox);

impl Load {
    fn new() -> Load {
        Load(Sandbox::with_connectors(&["kafka"]))
    }

    fn write(&self, head: &str, brokers: &str, options: &str) {
        let topics = if options.contains("topics") { "" } else { "topics = 'orders'" };
        let output = "[[output]]\npath = 'o.sqlite'\ntable = 't'\nif_exists = 'append'";
        let job =
            format!("{head}\n[[input]]\nuse = 'kafka'\nbrokers = '{brokers}'\n{topics}\n{options}\n{output}");
        self.0.write("job.toml", job);
    }

    fn run(&self, head: &str, brokers: &str, options: &str) -> Outcome {
        self.write(head, brokers, &format!("until = 'end'\n{options}"));
        Outcome::of(self.0.command(&["run", "job.toml"]).env("TOPIC", "orders").env("END", "ders"))
    }

    /// A stream that must fail by itself.
    fn stream(&self, brokers: &str, options: &str) -> Outcome {
        self.write("commit.seconds = 1", brokers, options);
        let mut run = self.0.command(&["run", "job.toml"]).spawn().unwrap();
        let started = Instant::now();
        eventually(|| run.try_wait().unwrap().is_some() || started.elapsed() > PATIENCE);
        run.kill().unwrap();
        run.wait_with_output().unwrap().into()
    }

    fn rows(&self) -> String {
        let rows = self.0.query("o.sqlite", "SELECT substr(json, 1, 8) FROM t ORDER BY rowid");
        rows.join(" ").replace('"', "")
    }
}

#[test]
fn offsets_are_refused_for_another_cluster_and_for_a_topic_made_anew() {
    let old = Topic::new();
    let new = Topic::new();
    let load = Load::new();
    old.send_each(&["a"]);
    new.send_each(&["x", "y", "z"]);
    load.run(STATE, &old.address(), "").succeeds();
    old.send_each(&["b"]);
    load.run(STATE, &relay(&old.address(), |_, _| ()), "").succeeds();
    load.run(STATE, &new.address(), "").fails(1, "the brokers belong to another cluster");

    let old_id = old.cluster_id();
    let new_id = new.cluster_id();
    let disguised =
        relay(&new.address(), move |_, answer| replace(answer, new_id.as_bytes(), old_id.as_bytes()));
    load.run(STATE, &disguised, "").fails(1, "the topic `orders` has been made anew");
    assert_eq!(load.rows(), "a b");
    load.0.jsonmill(&["state", "reset", "job.toml"]).succeeds();
    load.run(STATE, &disguised, "").succeeds();
    assert_eq!(load.rows(), "a b x y z");
}

#[test]
fn offsets_of_release_1_1_go_on_and_gain_the_ids() {
    // The second is how that release stored a topic from the environment.
    for part in ["orders/0", "${env#50be8b4c}/0"] {
        let topic = Topic::new();
        let load = Load::new();
        topic.send_each(&["a", "b", "c"]);
        store_as_release_1_1(&load.0, "o.sqlite", &[(part, "2")]);
        load.0.execute("o.sqlite", "CREATE TABLE t (json)");
        load.run(STATE, &topic.address(), "").succeeds();
        load.run(STATE, &topic.address(), "").succeeds();
        assert_eq!(load.rows(), "c");
        load.run(STATE, &Topic::new().address(), "").fails(1, "another cluster");
    }
}

#[test]
fn a_topic_is_the_same_however_the_job_spells_it() {
    let spellings = ["${env:TOPIC}", "orders", "or${env:END}"];
    for first in 0..2 {
        let topic = Topic::new();
        let load = Load::new();
        for (number, text) in ["a", "b", "c", "d"].into_iter().enumerate() {
            topic.send_each(&[text]);
            let spelling = spellings[(first + number) % 3];
            load.run(STATE, &topic.address(), &format!("topics = '{spelling}'")).succeeds();
        }
        assert_eq!(load.rows(), "a b c d");
    }
}

#[test]
fn a_new_state_goes_on_from_the_group_and_one_that_was_reset_does_not() {
    let topic = Topic::new();
    let load = Load::new();
    topic.send_each(&["a"]);
    load.run("", &topic.address(), "group = 'g'").succeeds();
    topic.send_each(&["b"]);
    let note = "a `group` of its own";
    assert!(load.run(STATE, &topic.address(), "group = 'g'").succeeds().stderr.contains(note));
    assert!(!load.run(STATE, &topic.address(), "group = 'g'").succeeds().stderr.contains(note));
    assert_eq!(load.rows(), "a b");
    load.0.jsonmill(&["state", "reset", "job.toml"]).succeeds();
    load.run(STATE, &topic.address(), "group = 'g'").succeeds();
    assert_eq!(load.rows(), "a b a b");
}

#[test]
fn a_groups_expired_offset_fails_the_job() {
    let topic = Topic::new();
    let load = Load::new();
    topic.send_each(&["a"]);
    load.run("", &topic.address(), "group = 'g'").succeeds();
    // The mock keeps the last 5 MiB of a partition.
    topic.send_each(&["x".repeat(900_000).as_str(); 8]);
    load.run("", &topic.address(), "group = 'g'").fails(1, "messages were deleted unread");
    load.stream(&topic.address(), "group = 'g'").fails(1, "messages were deleted unread");
}

#[test]
fn the_position_passes_a_transactions_marker() {
    let topic = Topic::new();
    let load = Load::new();
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", topic.address()).set("transactional.id", "writer");
    let producer: BaseProducer = config.create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    let transact = || {
        producer.begin_transaction().unwrap();
        producer.send(BaseRecord::<str, str>::to("orders").partition(0).payload("1")).unwrap();
        producer.commit_transaction(PATIENCE).unwrap();
    };
    let is_at = |offset: u32| {
        let shown = load.0.jsonmill(&["state", "show", "job.toml"]).stdout;
        shown.contains(&format!("\"orders/0\": \"{offset}\""))
    };
    transact();
    load.run(STATE, &topic.address(), "").succeeds();
    assert!(is_at(2));
    transact();
    load.write(&format!("{STATE}\ncommit.seconds = 0.1"), &topic.address(), "");
    let run = load.0.command(&["run", "job.toml"]).spawn().unwrap();
    eventually(|| is_at(4));
    stop(run);
}

#[test]
fn a_member_that_cannot_join_fails() {
    let topic = Topic::new();
    for (fault, message) in [
        (Fault::RD_KAFKA_RESP_ERR_FENCED_INSTANCE_ID, "fenced"),
        (Fault::RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL, "Inconsistent group protocol"),
        (Fault::RD_KAFKA_RESP_ERR_GROUP_MAX_SIZE_REACHED, "(tried 2 times)"),
    ] {
        topic.cluster.clear_request_errors(Request::JoinGroup);
        topic.cluster.request_errors(Request::JoinGroup, &[fault; 1000]);
        Load::new().stream(&topic.address(), "group = 'g'\nretries = 1").fails(1, message);
    }
}

/// An address at which the message `second` is damaged in the first `times` answers that hold it.
fn damaging(topic: &Topic, times: usize) -> (String, Arc<AtomicUsize>) {
    let count = Arc::new(AtomicUsize::new(0));
    let counted = count.clone();
    let address = relay(&topic.address(), move |_, answer| {
        if answer.windows(6).any(|bytes| bytes == b"second")
            && counted.fetch_add(1, Ordering::Relaxed) < times
        {
            replace(answer, b"second", b"secand");
        }
    });
    (address, count)
}

#[test]
fn a_damaged_batch_is_fetched_again_and_never_skipped() {
    let topic = Topic::new();
    let load = Load::new();
    topic.send_each(&["first", "second", "third"]);
    let (always, _) = damaging(&topic, usize::MAX);
    load.run(STATE, &always, &format!("retries = 2\n{CHECKSUMS}")).fails(1, "(tried 3 times)");
    let (once, _) = damaging(&topic, 1);
    load.run(STATE, &once, CHECKSUMS).succeeds();
    assert_eq!(load.rows(), "first second third");
}

#[test]
fn a_stream_stops_when_asked_between_two_attempts() {
    let topic = Topic::new();
    let load = Load::new();
    topic.send_each(&["second"]);
    let (address, count) = damaging(&topic, usize::MAX);
    load.write("commit.seconds = 1", &address, &format!("retries = 1000\n{CHECKSUMS}"));
    let run = load.0.command(&["run", "job.toml"]).spawn().unwrap();
    eventually(|| count.load(Ordering::Relaxed) > 1);
    stop(run);
}

#[test]
fn start_may_be_a_timestamp() {
    let topic = Topic::new();
    topic.send_each(&["a", "b", "c"]);
    // The mock knows no times, and answers -1 for both the time and the offset. Here it finds offset 1.
    let address = relay(&topic.address(), |asked, answer| {
        if asked.is(Request::ListOffsets) && asked.version > 0 {
            let found = |offset: i64| [&[0; 2][..], &[0xFF; 8], &offset.to_be_bytes()].concat();
            replace(answer, &found(-1), &found(1));
        }
    });
    let load = Load::new();
    load.run(STATE, &address, "start = 2026-01-31T12:00:00Z").succeeds();
    assert_eq!(load.rows(), "b c");

    let load = Load::new();
    load.run(STATE, &topic.address(), "start = '2999-01-01'").succeeds();
    topic.send_each(&["d"]);
    load.run(STATE, &topic.address(), "start = '2999-01-01'").succeeds();
    assert_eq!(load.rows(), "d");
    load.run(STATE, &topic.address(), "start = 'yesterday'").fails(2, "or a timestamp");
}

#[test]
fn a_message_that_no_row_can_hold_waits_for_mending() {
    let topic = Topic::new();
    let load = Load::new();
    let producer: BaseProducer =
        ClientConfig::new().set("bootstrap.servers", topic.address()).create().unwrap();
    let message = |value| BaseRecord::<[u8], str>::to("orders").partition(0).payload(value);
    let headers = OwnedHeaders::new().insert(Header { key: "a", value: Some(&b"\xff"[..]) });
    for record in [
        message("1").key(&b"\xff"[..]),
        message("2").headers(headers),
        message("3").timestamp(1 << 62),
        message("4"),
    ] {
        producer.send(record).unwrap();
        producer.flush(PATIENCE).unwrap();
    }
    let head = format!("{STATE}\nrejects.replay = 'replay.jsonl'");
    let columns = "key_column = 'k'\nheaders_column = 'h'\ntimestamp_column = 't'";
    load.run(&head, &topic.address(), columns).succeeds();
    assert!(load.0.jsonmill(&["replay", "job.toml"]).stderr.contains("remove `is_damaged`"));
    assert_eq!(load.rows(), "4");
    assert_eq!(load.0.read("replay.jsonl").matches(r#""is_damaged":true"#).count(), 3);
}
