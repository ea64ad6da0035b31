//! The second day of each load that release 1.1 began. Nothing may be lost, and nothing doubled.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::{Duration, SystemTime};

use jsonmill_tests::{Outcome, Sandbox, Warehouse};
use serde_json::Value as Json;

use super::{read, released};

/// Copies a folder of 1.1/stored, and gives the files the time that they had when the release read them.
fn copy_stored(folder: &str, sandbox: &Sandbox) {
    let changed = SystemTime::UNIX_EPOCH + Duration::from_secs(1_767_225_600);
    for entry in fs::read_dir(released("1.1/stored").join(folder)).unwrap() {
        let entry = entry.unwrap();
        let copy = sandbox.path(entry.file_name().to_str().unwrap());
        fs::copy(entry.path(), &copy).unwrap();
        File::open(copy).unwrap().set_modified(changed).unwrap();
    }
}

/// Puts the warehouse where the first day left it, and completes the job if there is one.
fn restore(folder: &str, warehouse: &Warehouse) {
    let sandbox = &warehouse.sandbox;
    copy_stored(folder, sandbox);
    if warehouse.destination().starts_with("postgresql:") {
        fs::remove_file(sandbox.path("shop.sqlite")).unwrap();
        warehouse.rows(&sandbox.read("postgres.sql"));
    }
    if sandbox.path("job.toml").exists() {
        sandbox.write("job.toml", sandbox.read("job.toml") + &warehouse.output());
    }
}

/// Against `versions/day-1.jsonl`: a stale record, an update, one that is older than its deletion, one that is
/// newer, a deletion, and a new record.
pub const LATER_VERSIONS: &str = r#"{"id":1,"version":4,"status":"open","lines":[{"sku":"stale","price":1.11}]}
{"id":2,"version":2,"status":"sent","lines":[{"sku":"paste","price":2.25}]}
{"id":3,"version":3,"status":"paid","lines":[{"sku":"late","price":1.11}]}
{"id":4,"version":3,"status":"open","lines":[{"sku":"vice","price":31.75}]}
{"id":5,"version":2,"status":"cancelled"}
{"id":7,"version":1,"status":"open","lines":[]}
"#;

#[track_caller]
pub fn assert_latest_versions(rows: impl Fn(&str) -> Vec<String>) {
    assert_eq!(
        rows("SELECT id, version, status FROM orders ORDER BY id"),
        ["1|5|paid", "2|2|sent", "4|3|open", "6|1|open", "7|1|open"]
    );
    assert_eq!(
        rows("SELECT order_id, sku, price FROM lines ORDER BY order_id, sku"),
        ["1|nail|0.25", "1|saw|19.95", "2|paste|2.25", "4|vice|31.75", "6|awl|2.15"]
    );
}

fn versions_and_deletions_hold(warehouse: &Warehouse) {
    restore("versions", warehouse);
    fs::remove_file(warehouse.sandbox.path("day-1.jsonl")).unwrap();
    warehouse.sandbox.write("day-2.jsonl", LATER_VERSIONS);
    for _ in 0..2 {
        warehouse.sandbox.run(&[]).succeeds();
        assert_latest_versions(|query| warehouse.rows(query));
    }
}

const SECOND_DAY: &str = r#"{"id":2,"placed":"2026-02-02","ship":{"town":"Hove"},"lines":[{"sku":"tape","tags":["thin"]}]}
{"id":3,"placed":"2026-02-03","ship":{"town":"Deal"},"coupon":"SPRING","lines":[{"sku":"awl","tags":["old"]}]}
"#;

fn tabulate_second_day(warehouse: &Warehouse, flags: &[&str]) {
    warehouse.sandbox.write("day-2.jsonl", SECOND_DAY);
    let command = ["tabulate", "day-2.jsonl", "--name", "orders", "-o", &warehouse.destination()];
    warehouse.sandbox.jsonmill(&[&command, flags].concat()).succeeds();
}

fn a_tabulated_merge_goes_on(warehouse: &Warehouse) {
    restore("merged", warehouse);
    for _ in 0..2 {
        tabulate_second_day(warehouse, &["--key", "id", "--merge"]);
        assert_eq!(
            warehouse.rows("SELECT id, placed, ship_town, coupon FROM orders ORDER BY id"),
            ["1|2026-01-31|Ely|NULL", "2|2026-02-02|Hove|NULL", "3|2026-02-03|Deal|SPRING"]
        );
        assert_eq!(
            warehouse.rows(
                "SELECT orders_id, sku, value FROM lines FULL JOIN lines_tags USING (orders_id, lines_index) \
                 ORDER BY orders_id, sku, value"
            ),
            ["1|nail|small", "1|saw|long", "1|saw|sharp", "2|tape|thin", "3|awl|old"]
        );
    }
}

fn a_plain_tabulate_replaces_its_tables(warehouse: &Warehouse) {
    restore("plain", warehouse);
    for _ in 0..2 {
        tabulate_second_day(warehouse, &[]);
        assert_eq!(
            warehouse.rows(
                "SELECT id, coupon, sku, value FROM orders FULL JOIN lines USING (_record) \
                 FULL JOIN lines_tags USING (_record, lines_index) ORDER BY id"
            ),
            ["2|NULL|tape|thin", "3|SPRING|awl|old"]
        );
    }
}

fn only_new_files_are_read(warehouse: &Warehouse) {
    restore("files", warehouse);
    let sandbox = &warehouse.sandbox;
    sandbox.write("day-2.csv", "id\n3\n");
    for _ in 0..2 {
        sandbox.run(&[]).succeeds();
        assert_eq!(warehouse.rows("SELECT id FROM readings ORDER BY id"), ["1", "2", "3"]);
    }

    sandbox.write("day-3.csv", "id\n4\n");
    sandbox.run(&["--report", "report.json"]).succeeds();
    let report: Json = sandbox.read("report.json").parse().unwrap();
    for member in read("1.1/report.txt").lines() {
        assert!(report.pointer(&format!("/{member}")).is_some(), "the report has lost {member}");
    }
}

#[cfg(feature = "whole-workspace")]
fn a_topic_goes_on_from_its_offsets(warehouse: &Warehouse) {
    use rdkafka::ClientConfig;
    use rdkafka::mocking::MockCluster;
    use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

    restore("kafka", warehouse);
    warehouse.sandbox.install("kafka");
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic("orders", 4, 1).unwrap();
    let brokers = cluster.bootstrap_servers();
    let producer: BaseProducer = ClientConfig::new().set("bootstrap.servers", &brokers).create().unwrap();
    // The release has read the first three.
    for partition in [0, 0, 1, 0, 2] {
        producer.send(BaseRecord::<str, str>::to("orders").partition(partition).payload("{}")).unwrap();
    }
    producer.flush(Duration::from_secs(60)).unwrap();
    for _ in 0..2 {
        Outcome::of(warehouse.sandbox.command(&["run", "job.toml"]).env("BROKERS", &brokers)).succeeds();
        assert_eq!(
            warehouse.rows("SELECT part, place FROM messages ORDER BY part, place"),
            ["0|0", "0|1", "0|2", "1|0", "2|0"]
        );
    }
}

/// Starts an API that gives the tickets which have changed after the time in `after`, and gives its origin.
fn serve_tickets() -> String {
    const TICKETS: [(u32, &str); 3] =
        [(1, "2020-03-01T09:00:00Z"), (2, "2020-02-01T09:00:00Z"), (3, "2020-03-01T09:00:01Z")];
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let mut stream = stream.unwrap();
            let mut request = String::new();
            let mut reader = BufReader::new(&stream);
            while reader.read_line(&mut request).unwrap() > "\r\n".len() {}
            let target = request.split(' ').nth(1).unwrap().replace("%3A", ":");
            let after = target.strip_prefix("/tickets?after=").unwrap_or_default();
            let changed = TICKETS.iter().filter(|(_, time)| *time > after);
            let data =
                Vec::from_iter(changed.map(|(id, time)| serde_json::json!({ "id": id, "updated_at": time })));
            let body = serde_json::json!({ "data": data }).to_string();
            write!(
                stream,
                "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            )
            .unwrap();
        }
    });
    origin
}

fn an_api_goes_on_from_its_cursor(warehouse: &Warehouse) {
    restore("http", warehouse);
    warehouse.sandbox.install("http");
    let origin = serve_tickets();
    for _ in 0..2 {
        Outcome::of(warehouse.sandbox.command(&["run", "job.toml"]).env("API", &origin)).succeeds();
        assert_eq!(warehouse.rows("SELECT id FROM tickets ORDER BY id"), ["1", "2", "3"]);
    }
}

#[test]
fn a_state_file_keeps_its_files_and_its_count_of_commits() {
    let sandbox = Sandbox::with(&[("day-2.csv", "id\n3\n")]);
    copy_stored("parts", &sandbox);
    for _ in 0..2 {
        sandbox.run(&[]).succeeds();
        assert_eq!(sandbox.read("part-000001.csv"), "id\n1\n2\n");
        assert_eq!(sandbox.read("part-000002.csv"), "id\n3\n");
        assert!(!sandbox.path("part-000003.csv").exists());
    }
}

/// Makes each check a test for each database.
macro_rules! in_each_database {
    ($($(#[$condition:meta])* $check:ident),* $(,)?) => {
        mod sqlite {
            $(#[test]
            $(#[$condition])*
            fn $check() {
                super::$check(&super::Warehouse::sqlite());
            })*
        }

        mod connectors {
            $(#[test]
            $(#[$condition])*
            #[ignore = "needs tests/servers"]
            fn $check() {
                super::$check(&super::Warehouse::postgres());
            })*
        }
    };
}

in_each_database!(
    versions_and_deletions_hold,
    a_tabulated_merge_goes_on,
    a_plain_tabulate_replaces_its_tables,
    only_new_files_are_read,
    #[cfg(feature = "whole-workspace")]
    a_topic_goes_on_from_its_offsets,
    an_api_goes_on_from_its_cursor,
);
