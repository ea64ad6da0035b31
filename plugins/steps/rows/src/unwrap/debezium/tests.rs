use jsonmill_sdk::testing::{Ports, run};

use super::UNAVAILABLE;

fn unwrapped(options: &str, event: &str) -> Ports {
    run("unwrap", &format!("format = 'debezium'\n{options}"), &format!(r#"{{"json":{event}}}"#)).unwrap()
}

/// What becomes of one column with these members in its schema. `None` if the event is rejected.
fn decoded(schema: &str, value: &str) -> Option<String> {
    let schema = format!(r#"{{"fields":[{{"field":"after","fields":[{{"field":"v",{schema}}}]}}]}}"#);
    let event = format!(r#"{{"schema":{schema},"payload":{{"op":"c","after":{{"v":{value}}}}}}}"#);
    let ports = unwrapped("", &event);
    let row = ports.rows("output").first()?.to_string();
    let value = row.strip_prefix(r#"{"json":{"v":"#)?.strip_suffix(r#","__deleted":false,"__table":null}}"#);
    Some(value.unwrap().to_owned())
}

#[test]
fn decimals_keep_their_digits() {
    for (scale, value, wanted) in [
        (2, r#""B8Y=""#, Some("19.90")),
        (2, r#""/zg=""#, Some("-2.00")),
        (4, r#""/zg=""#, Some("-0.0200")),
        (3, r#""AMg=""#, Some("0.200")),
        (0, r#""AA==""#, Some("0")),
        (-2, r#""AA==""#, Some("0")),
        (-2, r#""Bw==""#, Some("700")),
        (2_000_000_000, r#""Bw==""#, Some("7e-2000000000")),
        (1, r#""AQAAAAAAAAAAAAAAAAAAAAA=""#, Some("34028236692093846346337460743176821145.6")),
        (2, "19.90", Some("19.90")),
        (2, "null", Some("null")),
        (2, r#""19.90""#, None),
        (2, r#""""#, None),
    ] {
        let schema =
            format!(r#""name":"org.apache.kafka.connect.data.Decimal","parameters":{{"scale":"{scale}"}}"#);
        assert_eq!(decoded(&schema, value).as_deref(), wanted, "{value}");
    }
}

#[test]
fn values_are_decoded_by_the_names_of_their_schemas() {
    for (name, value, wanted) in [
        ("data.VariableScaleDecimal", r#"{"scale":3,"value":"B8Y="}"#, Some("1.990")),
        ("time.Date", "-1", Some(r#""1969-12-31""#)),
        ("time.Date", "-2147472692", None),
        ("time.IsoDate", r#""2005-05-12Z""#, Some(r#""2005-05-12""#)),
        ("time.Time", "45296780", Some(r#""12:34:56.78""#)),
        ("time.MicroTime", "-3020399000000", Some(r#""-838:59:59""#)),
        ("time.NanoTime", "1", Some(r#""00:00:00.000000001""#)),
        ("time.Timestamp", "-1", Some(r#""1969-12-31T23:59:59.999Z""#)),
        ("time.MicroTimestamp", "1529507596945104", Some(r#""2018-06-20T15:13:16.945104Z""#)),
        ("time.MicroTimestamp", "9223372036825200000", Some(r#""infinity""#)),
        ("time.MicroTimestamp", "9223372036854775807", None),
        ("time.NanoTimestamp", "10000000001", Some(r#""1970-01-01T00:00:10.000000001Z""#)),
        ("time.ZonedTimestamp", r#""2026-01-31T12:00:00.250000Z""#, Some(r#""2026-01-31T12:00:00.25Z""#)),
        ("time.ZonedTimestamp", r#""2026-01-31T12:00:00+02:00""#, Some(r#""2026-01-31T12:00:00+02:00""#)),
        ("time.MicroDuration", "5", Some("5")),
        ("data.Json", r#""{\"a\": [1.10]}""#, Some(r#"{"a":[1.10]}"#)),
        ("data.Json", r#""{""#, None),
    ] {
        assert_eq!(
            decoded(&format!(r#""name":"io.debezium.{name}""#), value).as_deref(),
            wanted,
            "{name} {value}"
        );
    }
    let dates = r#""type":"array","items":{"name":"io.debezium.time.Date"}"#;
    assert_eq!(decoded(dates, "[0, null]").unwrap(), r#"["1970-01-01",null]"#);
}

#[test]
fn every_form_of_the_placeholder_becomes_its_text() {
    let text = format!("{UNAVAILABLE:?}");
    let for_each_byte =
        |spell: fn(u8) -> String| format!("[{}]", Vec::from_iter(UNAVAILABLE.bytes().map(spell)).join(","));
    let hex = String::from_iter(UNAVAILABLE.bytes().map(|byte| format!("{byte:02x}")));
    for form in [
        text.clone(),
        r#""X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==""#.to_owned(),
        format!("{hex:?}"),
        format!("[{text}]"),
        r#"["X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="]"#.to_owned(),
        r#"["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]"#.to_owned(),
        for_each_byte(|byte| byte.to_string()),
        for_each_byte(|byte| format!("{byte}.0")),
        for_each_byte(|byte| format!(r#"{{"scale":0,"value":"{byte}"}}"#)),
        format!("{{{text}:{text}}}"),
        format!("{:?}", format!("{{{text}: {text}}}")),
    ] {
        assert_eq!(decoded(r#""name":"io.debezium.data.Json""#, &form).as_ref(), Some(&text), "{form}");
    }
    for data in [
        format!("[{text},{text}]"),
        format!("{{{text}:1}}"),
        for_each_byte(|byte| (byte + 1).to_string()),
        for_each_byte(|_| "\"a\"".to_owned()),
    ] {
        assert_eq!(decoded(r#""type":"array""#, &data), Some(data));
    }
}

#[test]
fn a_delete_needs_only_its_key() {
    let schema =
        r#"{"fields":[{"field":"before","fields":[{"field":"extra","name":"io.debezium.data.Json"}]}]}"#;
    let event = format!(r#"{{"schema":{schema},"payload":{{"op":"d","before":{{"ID":7,"extra":""}}}}}}"#);
    let row =
        |extra: &str| format!(r#"{{"json":{{"ID":7,"extra":{extra},"__deleted":true,"__table":null}}}}"#);
    assert_eq!(unwrapped("", &event).rows("output"), [row("null")]);
    assert_eq!(unwrapped("key = ['id']", &event).rows("output"), [row(&format!("{UNAVAILABLE:?}"))]);
}

#[test]
fn a_message_without_a_row_is_dropped_if_it_is_known_and_else_rejected() {
    for (message, rejects) in [
        (r#"{"schema":null,"payload":null}"#, 0),
        (r#"{"op":"m","message":{"prefix":"a"}}"#, 0),
        (r#"{"ts_ms":1}"#, 0),
        (r#"{"status":"BEGIN","id":"5","event_count":null}"#, 0),
        (r#"{"source":{},"ddl":"DROP TABLE t"}"#, 0),
        (r#"{"id":1,"ts_ms":1}"#, 1),
        (r#"{"op":"x"}"#, 1),
        (r#"{"op":"d","before":null}"#, 1),
        (r#"{"op":"c","after":"{}"}"#, 1),
        (r#"{"op":"c","after":{"__table":1}}"#, 1),
        ("[]", 1),
    ] {
        let ports = unwrapped("", message);
        assert!(ports.rows("output").is_empty(), "{message}");
        assert_eq!(ports.rows("rejected").len(), rejects, "{message}");
    }
}
