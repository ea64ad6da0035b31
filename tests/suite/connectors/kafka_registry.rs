//! Kafka with a schema registry that fails. tests/interop has the messages of Confluent's own serializers.

use jsonmill_tests::{Outcome, Sandbox, Warehouse, project};

use super::http::{Server, serve};
use super::kafka::Topic;

const LONGS: &str = r#"200 OK

{"schema": "\"long\""}"#;

/// Sends the values to one partition, and reads them with the registry at this address.
fn read(values: &[&[u8]], registry: Option<&str>, options: &str) -> (Sandbox, Outcome) {
    let topic = Topic::new();
    for value in values {
        topic.send(0, Some(value));
    }
    topic.flush();
    let registry = registry.map(|url| format!("format = 'avro'\nregistry = '{url}'")).unwrap_or_default();
    let input = topic.input(&format!("until = 'end'\n{registry}\n{options}"));
    let sandbox = Sandbox::with_connectors(&["kafka"]);
    sandbox.write(
        "job.toml",
        input + "[[output]]\npath = '-'\nvalue = 'json'\n[rejects]\npath = 'rejects.jsonl'",
    );
    let outcome = sandbox.run(&[]);
    (sandbox, outcome)
}

fn count_of_requests(server: &Server) -> usize {
    server.requests.lock().unwrap().len()
}

#[test]
fn an_outage_is_waited_out_and_loses_no_message() {
    let registry = serve(|_, earlier| match earlier {
        1 => "503 Service Unavailable\n\n".to_owned(),
        2 => "200 OK\n\n<html>Back soon</html>".to_owned(),
        _ => LONGS.to_owned(),
    });
    let values: [&[u8]; 4] =
        [&[0, 0, 0, 0, 1, 2], &[0, 0, 0, 0, 2, 4], &[0, 0, 0, 0, 1, 6], &[0, 0, 0, 0, 2, 8]];
    let (sandbox, outcome) = read(&values, Some(&registry.origin), "");
    assert_eq!(outcome.succeeds().stdout, "1\n2\n3\n4\n");
    assert_eq!(sandbox.read("rejects.jsonl"), "");
    assert_eq!(count_of_requests(&registry), 4);
}

#[test]
fn a_registry_that_stays_down_or_is_none_fails_the_job() {
    for answer in ["500 Internal Server Error", "404 Not Found", "401 Unauthorized"] {
        let registry = serve(move |_, _| format!("{answer}\n\n"));
        read(&[&[0, 0, 0, 0, 1, 2]], Some(&registry.origin), "retries = 1").1.fails(1, answer);
    }
}

#[test]
fn a_bad_message_is_rejected_whole_and_the_partition_goes_on() {
    let registry = serve(|path, _| match path {
        "/schemas/ids/1" => LONGS.to_owned(),
        "/schemas/ids/2" => "200 OK\n\n".to_owned() + r#"{"schema": "", "schemaType": "PROTOBUF"}"#,
        _ => "404 Not Found\n\n".to_owned() + r#"{"error_code": 40403, "message": "Schema not found"}"#,
    });
    let bad: [(&[u8], &str); 7] = [
        (&[0, 0, 0, 0, 1, 0x80], "ends inside a record"),
        (&[0, 0, 0, 0, 1, 2, 2], "bytes are left"),
        (&[0, 0, 0, 0, 2, 0], "PROTOBUF"),
        (&[0, 0, 0, 0, 3, 0], "has no schema 3"),
        (&[0, 0, 0, 0, 3, 1], "has no schema 3"),
        (&[0, 0], "lacks the five bytes"),
        (b"{}", "lacks the five bytes"),
    ];
    let mut values = Vec::from_iter(bad.iter().map(|(value, _)| *value));
    values.push(&[0, 0, 0, 0, 1, 14]);
    let (sandbox, outcome) = read(&values, Some(&registry.origin), "");
    assert_eq!(outcome.succeeds().stdout, "7\n");
    let rejects = sandbox.rows("rejects.jsonl");
    assert_eq!(rejects.len(), bad.len());
    for (reject, (_, reason)) in rejects.iter().zip(bad) {
        assert!(reject.to_string().contains(reason), "{reject}");
    }
    assert!(rejects[0].to_string().contains("AAAAAAGA"), "{}", rejects[0]);
    assert_eq!(count_of_requests(&registry), 3);
}

#[test]
fn a_value_that_starts_with_a_zero_byte_is_told_of_the_registry() {
    let (sandbox, outcome) = read(&[b"\0\0\0\0\x01{}", b"1"], None, "");
    assert_eq!(outcome.succeeds().stdout, "1\n");
    assert!(sandbox.read("rejects.jsonl").contains("set `registry`"));
    read(&[], None, "format = 'avro'").1.fails(2, "need `registry`");
}

#[test]
fn repair_makes_nan_null() {
    let registry = serve(|_, _| LONGS.replace("long", "double"));
    let value = [&[0, 0, 0, 0, 1], f64::NAN.to_le_bytes().as_slice()].concat();
    let (sandbox, _) = read(&[&value], Some(&registry.origin), "");
    assert!(sandbox.read("rejects.jsonl").contains("`repair = true`"));
    assert_eq!(read(&[&value], Some(&registry.origin), "repair = true").1.succeeds().stdout, "null\n");
}

#[test]
fn the_login_is_sent_and_never_shown() {
    // That of `key:hush/hush`.
    const TOKEN: &str = "a2V5Omh1c2gvaHVzaA==";
    let registry = serve(|_, _| format!("403 Forbidden\n\n{{\"message\": \"not hush/hush, nor {TOKEN}\"}}"));
    let url = registry.origin.replace("//", "//key:hush%2Fhush@") + "/registry/";
    let outcome = read(&[&[0, 0, 0, 0, 1, 2]], Some(&url), "").1.fails(1, "403 Forbidden not ");
    assert!(!outcome.stderr.contains("hush") && !outcome.stderr.contains(TOKEN), "{}", outcome.stderr);
    let request = registry.requests.lock().unwrap()[0].clone();
    assert!(request.starts_with("GET /registry/schemas/ids/1 ") && request.contains(TOKEN), "{request}");
}

/// A change event of Debezium's for a customer who joined on 2026-01-31, and has a balance of 19.90.
fn change_event(operation: u8, id: u8, notes: &str) -> Vec<u8> {
    // Small numbers and lengths take one byte, and are doubled.
    let text = |text: &str| [&[text.len() as u8 * 2], text.as_bytes()].concat();
    let row = [&[2, id * 2], &text(notes)[..], &[4, 0x07, 0xC6], &[0x88, 0xC0, 0x02]].concat();
    let before_and_after = if operation == b'd' { [row, vec![0]] } else { [vec![0], row] };
    [&[0, 0, 0, 0, 1], &before_and_after.concat()[..], &text("customers"), &[2, operation]].concat()
}

#[test]
#[ignore = "needs tests/servers"]
fn the_example_applies_change_events() {
    let schema = r#"{"type": "record", "name": "Envelope", "fields": [
        {"name": "before", "type": ["null", {"type": "record", "name": "Value", "fields": [
            {"name": "id", "type": "int"},
            {"name": "notes", "type": "string"},
            {"name": "balance", "type": {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}},
            {"name": "joined", "type": {"type": "int", "connect.name": "io.debezium.time.Date"}}]}]},
        {"name": "after", "type": ["null", "Value"]},
        {"name": "source", "type": {"type": "record", "name": "Source", "fields": [{"name": "table", "type": "string"}]}},
        {"name": "op", "type": "string"}]}"#;
    let registry = serve(move |_, _| format!("200 OK\n\n{}", serde_json::json!({ "schema": schema })));
    let topic = Topic::new();
    topic.send(0, Some(&change_event(b'r', 1, "long text")));
    topic.send(0, Some(&change_event(b'c', 2, "other text")));
    topic.send(0, Some(&change_event(b'u', 1, "__debezium_unavailable_value")));
    topic.send(0, Some(&change_event(b'd', 2, "")));
    topic.send(0, None);
    topic.flush();

    let warehouse = Warehouse::postgres();
    warehouse.sandbox.install("kafka");
    let job =
        std::fs::read_to_string(project().join("examples/connectors/debezium-to-postgres.toml")).unwrap();
    warehouse
        .sandbox
        .write("job.toml", job.replace(r#"["shop.public.customers"]"#, "'orders'\nuntil = 'end'"));
    let mut command = warehouse.sandbox.command(&["run", "job.toml"]);
    command.env("BROKERS", topic.cluster.bootstrap_servers());
    command.env("REGISTRY_URL", &registry.origin);
    command.env("POSTGRES_URL", warehouse.destination());
    Outcome::of(&mut command).succeeds();
    assert_eq!(
        warehouse.rows("SELECT id, notes, balance, joined FROM customers"),
        ["1|long text|19.90|2026-01-31"]
    );
    assert_eq!(warehouse.sandbox.read("rejects.jsonl"), "");
}
