//! Each test has a mock cluster of its own, so that it can make that fail.

use std::collections::BTreeSet;
use std::process::Child;
use std::time::Duration;

use jsonmill_tests::{Dice, Outcome, Sandbox, Warehouse, project};
use rdkafka::ClientConfig;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::types::{RDKafkaApiKey as Request, RDKafkaRespErr as Fault};

use super::eventually;

pub struct Topic {
    pub cluster: MockCluster<'static, DefaultProducerContext>,
    producer: BaseProducer,
    sent: u64,
}

impl Topic {
    pub fn new() -> Topic {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("orders", 3, 1).unwrap();
        let producer = ClientConfig::new()
            .set("bootstrap.servers", cluster.bootstrap_servers())
            .set("enable.idempotence", "true")
            .create();
        Topic { cluster, producer: producer.unwrap(), sent: 0 }
    }

    pub fn send(&self, partition: u64, value: Option<&[u8]>) {
        let mut record = BaseRecord::<str, [u8]>::to("orders").partition(partition as i32 % 3);
        record.payload = value;
        self.producer.send(record).unwrap();
    }

    pub fn flush(&self) {
        self.producer.flush(Duration::from_secs(60)).unwrap();
    }

    pub fn send_orders(&mut self, count: u64) {
        for id in self.sent..self.sent + count {
            self.send(
                id,
                Some(format!(r#"{{"id":{id},"version":1,"lines":[{{"sku":"a","price":1.5}}]}}"#).as_bytes()),
            );
        }
        self.sent += count;
        self.flush();
    }

    pub fn input(&self, options: &str) -> String {
        format!(
            "[[input]]\nuse = 'kafka'\nbrokers = '{}'\ntopics = ['orders']\n{options}\n",
            self.cluster.bootstrap_servers()
        )
    }
}

pub fn stop(run: Child) {
    Outcome::of(std::process::Command::new("bash").args(["-c", &format!("kill {}", run.id())])).succeeds();
    Outcome::from(run.wait_with_output().unwrap()).succeeds();
}

fn killed_runs_hold_each_message_once(warehouse: &Warehouse, kills: usize) {
    let mut topic = Topic::new();
    let mut dice = Dice::seeded(5);
    let sandbox = &warehouse.sandbox;
    sandbox.install("kafka");
    let output = format!(
        "[[output]]\n{}\ntable = 't'\nif_exists = 'append'\ncolumns = ['p', 'o']",
        warehouse.output()
    );
    let job = |until| {
        let input = topic.input(&format!("until = '{until}'\npartition_column = 'p'\noffset_column = 'o'"));
        format!("[state]\nname = 's'\n[commit]\nrows = 7\nseconds = 0.05\n{input}{output}")
    };
    sandbox.write("job.toml", job("never"));
    sandbox.write("rest.toml", job("end"));
    for _ in 0..kills {
        topic.send_orders(dice.below(30));
        if dice.one_in(4) {
            let faults =
                [Fault::RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION, Fault::RD_KAFKA_RESP_ERR__TRANSPORT];
            topic.cluster.request_errors(Request::Fetch, &faults[dice.below(2) as usize..][..1]);
        }
        let mut run = sandbox.command(&["run", "job.toml"]).spawn().unwrap();
        std::thread::sleep(Duration::from_millis(dice.below(900)));
        run.kill().unwrap();
        let outcome = Outcome::from(run.wait_with_output().unwrap());
        assert_eq!(outcome.status, None, "{}", outcome.stderr);
    }
    let rest = sandbox.jsonmill(&["run", "rest.toml"]).succeeds();
    assert!(!rest.stderr.contains(&format!(" {} rows", topic.sent)), "the killed runs have loaded nothing");
    assert_eq!(
        warehouse.rows("SELECT count(*), count(DISTINCT o * 3 + p) FROM t"),
        [format!("{0}|{0}", topic.sent)]
    );
}

#[test]
fn sqlite_holds_each_message_once() {
    killed_runs_hold_each_message_once(&Warehouse::sqlite(), 20);
}

#[test]
#[ignore = "needs tests/servers"]
fn postgres_holds_each_message_once() {
    killed_runs_hold_each_message_once(&Warehouse::postgres(), 100);
}

#[test]
#[ignore = "needs tests/servers"]
fn the_example_merges_orders_and_sets_bad_messages_aside() {
    let warehouse = Warehouse::postgres();
    let mut topic = Topic::new();
    warehouse.sandbox.install("kafka");
    warehouse.sandbox.write(
        "job.toml",
        std::fs::read(project().join("examples/connectors/kafka-to-postgres.toml")).unwrap(),
    );
    topic.send(1, Some(b"{oops"));
    topic.send(1, Some(b"\xff"));
    topic.send_orders(4);
    topic.send(0, Some(br#"{"id":0,"version":2,"lines":[]}"#));
    topic.flush();
    let mut command = warehouse.sandbox.command(&["run", "job.toml"]);
    let run = command
        .env("BROKERS", topic.cluster.bootstrap_servers())
        .env("POSTGRES_URL", warehouse.destination())
        .spawn()
        .unwrap();
    eventually(|| {
        warehouse.rows("SELECT to_regclass('orders')") != ["NULL"]
            && warehouse.rows("SELECT sum(version) FROM orders") == ["5"]
    });
    stop(run);
    assert_eq!(
        warehouse.rows("SELECT order_id, price FROM lines ORDER BY 1"),
        ["1|1.50", "2|1.50", "3|1.50"]
    );
    let places = warehouse
        .sandbox
        .rows("rejects.jsonl")
        .into_iter()
        .map(|reject| format!("{} {}", reject["file"], reject["offset"]));
    assert_eq!(
        Vec::from_iter(places),
        ["\"topic orders, partition 1\" 0", "\"topic orders, partition 1\" 1"]
    );
}

#[test]
fn two_readers_of_a_group_lose_nothing_in_a_rebalance() {
    let mut topic = Topic::new();
    let sandbox = Sandbox::with_connectors(&["kafka"]);
    let input =
        topic.input("group = 'g'\nconfig = { 'session.timeout.ms' = 6000, 'heartbeat.interval.ms' = 300 }");
    sandbox.write(
        "job.toml",
        format!(
            "[vars]\nout = ''\n[commit]\nseconds = 0.2\n{input}[[output]]\npath = '${{out}}'\nlive = true"
        ),
    );
    let start = |name: &str| {
        sandbox.command(&["run", "job.toml", "--var", &format!("out={name}.jsonl")]).spawn().unwrap()
    };
    let lines =
        |name: &str| std::fs::read_to_string(sandbox.path(&format!("{name}.jsonl"))).unwrap_or_default();
    let mut feed_until_read_by = |name: &str| {
        eventually(|| {
            topic.send_orders(3);
            !lines(name).is_empty()
        });
    };
    let mut first = start("first");
    feed_until_read_by("first");
    let second = start("second");
    feed_until_read_by("second");
    topic.send_orders(30);
    first.kill().and_then(|()| first.wait()).unwrap();
    topic.send_orders(30);
    eventually(|| {
        BTreeSet::from_iter((lines("first") + &lines("second")).lines()).len() as u64 == topic.sent
    });
    stop(second);
}

#[test]
fn written_rows_are_read_back_in_spite_of_faults_and_an_outage() {
    let topic = Topic::new();
    let sandbox = Sandbox::with_connectors(&["kafka"]);
    sandbox.write("in.csv", "k,v\na,[1]\na,\n");
    let output = format!(
        "[[output]]\nuse = 'kafka'\nbrokers = '{}'\ntopic = 'orders'\nkey = 'k'",
        topic.cluster.bootstrap_servers()
    );
    sandbox.write("write.toml", format!("[[input]]\npath = 'in.csv'\n{output}\nvalue = 'v'"));
    sandbox.write(
        "job.toml",
        topic.input("until = 'end'\ngroup = 'g'\nkey_column = 'k'\nheaders_column = 'h'\nretries = 1"),
    );
    topic.cluster.request_errors(Request::Produce, &[Fault::RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS; 2]);
    sandbox.jsonmill(&["run", "write.toml"]).succeeds();
    sandbox.jsonmill(&["peek", "job.toml", "input"]).succeeds();
    assert_eq!(
        sandbox.run(&[]).succeeds().stdout,
        "{\"json\":[1],\"k\":\"a\",\"h\":{}}\n{\"json\":null,\"k\":\"a\",\"h\":{}}\n"
    );
    assert_eq!(sandbox.run(&[]).succeeds().stdout, "");
    topic.cluster.request_errors(Request::Produce, &[Fault::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED]);
    sandbox.jsonmill(&["run", "write.toml"]).fails(1, "uthorization");
    topic.cluster.topic_error("orders", Fault::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART).unwrap();
    sandbox.run(&[]).fails(1, "there is no topic `orders`");
    topic.cluster.broker_down(1).unwrap();
    assert_eq!(
        sandbox
            .run(&[])
            .fails(1, "(tried 2 times)")
            .stderr
            .lines()
            .filter(|line| line.starts_with("error:"))
            .count(),
        1
    );
}

#[test]
fn the_state_has_the_start_before_any_message_and_must_fit_the_broker() {
    let mut topic = Topic::new();
    let sandbox = Sandbox::with_connectors(&["kafka"]);
    let job = |topic: &Topic, until| {
        let input = topic.input(&format!("start = 'latest'\nuntil = '{until}'"));
        format!("[state]\nname = 's'\npath = 's.state'\n[commit]\nrows = 1000\n{input}")
    };
    topic.send_orders(3);
    sandbox.write("job.toml", job(&topic, "never"));
    let mut run = sandbox.command(&["run", "job.toml"]).spawn().unwrap();
    eventually(|| sandbox.jsonmill(&["state", "show", "job.toml"]).stdout.contains("orders/2"));
    run.kill().and_then(|()| run.wait()).unwrap();
    topic.send_orders(2);
    sandbox.write("job.toml", job(&topic, "end"));
    assert_eq!(sandbox.run(&[]).succeeds().stdout.lines().count(), 2);
    let emptied = Topic::new();
    sandbox.write("job.toml", job(&emptied, "end"));
    sandbox.run(&[]).fails(1, "the brokers belong to another cluster");
    sandbox.write("job.toml", topic.input(""));
    sandbox.run(&[]).fails(2, "never ends, so the job needs [commit]");
}
