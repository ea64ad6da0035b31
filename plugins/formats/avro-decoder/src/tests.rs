use jsonmill_sdk::Settings;

use crate::{Decoded, Decoder, Schema};

fn long(number: i64) -> Vec<u8> {
    let mut zigzag = ((number << 1) ^ (number >> 63)).cast_unsigned();
    let mut bytes = Vec::new();
    while zigzag >= 0x80 {
        bytes.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    bytes.push(zigzag as u8);
    bytes
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&long(bytes.len() as i64), bytes].concat()
}

/// The JSON, or else the error.
fn decode(schema: &str, mut bytes: &[u8]) -> String {
    let schema = Schema::parse(schema, &[]).unwrap();
    let mut json = String::new();
    match Decoder::new(&schema, &Settings::default()).decode(&mut bytes, &mut json) {
        Ok(Decoded::Whole) => {
            assert!(bytes.is_empty(), "bytes are left after {json}");
            json
        }
        Ok(Decoded::Lossy(error)) => format!("{json} {error}"),
        Err(error) => error.to_string(),
    }
}

#[test]
fn longs_keep_their_whole_range() {
    for number in [0, -1, 64, i64::MAX, i64::MIN] {
        assert_eq!(decode(r#""long""#, &long(number)), number.to_string());
    }
    assert!(decode(r#""long""#, &[0xFF; 11]).contains("more than 64 bits"));
    assert!(decode(r#""int""#, &long(1 << 31)).contains("more than 32 bits"));
}

#[test]
fn decimals_keep_their_digits() {
    let decimal = |scale: i32, unscaled: &[u8]| {
        decode(&format!(r#"{{"type":"bytes","logicalType":"decimal","scale":{scale}}}"#), &sized(unscaled))
    };
    assert_eq!(decimal(2, &[0x07, 0xC6]), "19.90");
    assert_eq!(decimal(3, &[0xFF, 0x38]), "-0.200");
    assert_eq!(decimal(4, &[]), "0.0000");
    assert_eq!(decimal(-3, &[5]), "5000");
    assert_eq!(decimal(i32::MAX, &[5]), "5e-2147483647");
    assert_eq!(
        decimal(1, &[[0xFF].as_slice(), &[0; 16]].concat()),
        "-34028236692093846346337460743176821145.6"
    );

    let big = sized(&[sized(&[0x07, 0xC6]), long(1)].concat());
    assert_eq!(decode(r#"{"type":"bytes","logicalType":"big-decimal"}"#, &big), "199.0");
}

#[test]
fn times_are_iso_8601() {
    let standard =
        |name: &str, count| decode(&format!(r#"{{"type":"long","logicalType":"{name}"}}"#), &long(count));
    assert_eq!(standard("timestamp-nanos", -1), r#""1969-12-31T23:59:59.999999999Z""#);
    assert_eq!(standard("local-timestamp-millis", 10_250), r#""1970-01-01T00:00:10.25""#);
    assert_eq!(standard("timestamp-millis", 253_402_300_800_000), r#""+10000-01-01T00:00:00Z""#);
    assert!(standard("timestamp-millis", i64::MIN).starts_with("null `$`: the date lies"));
    assert_eq!(standard("unheard-of", 7), "7");

    let period = r#"{"type":"fixed","name":"d","size":12,"logicalType":"duration"}"#;
    assert_eq!(decode(period, &[1, 0, 0, 0, 0, 0, 0, 0, 244, 1, 0, 0]), r#""P1MT0.5S""#);
    assert_eq!(decode(period, &[0; 12]), r#""PT0S""#);
    let uuid = r#"{"type":"fixed","name":"u","size":16,"logicalType":"uuid"}"#;
    assert_eq!(decode(uuid, &Vec::from_iter(0..16)), r#""00010203-0405-0607-0809-0a0b0c0d0e0f""#);
}

#[test]
fn debezium_marks_its_types_by_name() {
    let time = |name: &str, count| {
        decode(&format!(r#"{{"type":"long","connect.name":"io.debezium.time.{name}"}}"#), &long(count))
    };
    assert_eq!(time("Date", 20_484), r#""2026-01-31""#);
    assert_eq!(time("MicroTimestamp", 1_769_860_800_250_000), r#""2026-01-31T12:00:00.25Z""#);
    assert_eq!(time("MicroTimestamp", 9_223_372_036_825_200_000), r#""infinity""#);
    assert_eq!(time("MicroTime", -90_000_000_001), r#""-25:00:00.000001""#);
    assert_eq!(time("Year", 2026), "2026");

    let text = |name: &str, text: &str| {
        decode(
            &format!(r#"{{"type":"string","connect.name":"io.debezium.time.{name}"}}"#),
            &sized(text.as_bytes()),
        )
    };
    assert_eq!(text("ZonedTimestamp", "2026-01-31T12:00:00.250000Z"), r#""2026-01-31T12:00:00.25Z""#);
    assert_eq!(text("IsoDate", "2026-01-31Z"), r#""2026-01-31""#);

    let json = r#"{"type":"string","connect.name":"io.debezium.data.Json"}"#;
    assert_eq!(decode(json, &sized(br#" {"a": 1.10} "#)), r#"{"a":1.10}"#);
    assert_eq!(decode(json, &sized(b"__debezium_unavailable_value")), r#""__debezium_unavailable_value""#);
    let variable = r#"{"type":"record","name":"V","connect.name":"io.debezium.data.VariableScaleDecimal",
        "fields":[{"name":"scale","type":"int"},{"name":"value","type":"bytes"}]}"#;
    assert_eq!(decode(variable, &[long(2), sized(&[0x07, 0xC6])].concat()), "19.90");
}

#[test]
fn names_resolve_in_their_namespace_and_in_referenced_schemas() {
    let referenced = [r#"{"type":"enum","name":"Unit","namespace":"shop","symbols":["kg","g"]}"#.to_owned()];
    let schema = r#"{"type":"record","name":"shop.Line","fields":[
        {"name":"unit","type":"Unit"},{"name":"next","type":["null","shop.Line"]}]}"#;
    let parsed = Schema::parse(schema, &referenced).unwrap();
    let mut json = String::new();
    let decoded = Decoder::new(&parsed, &Settings::default()).decode(&mut &[2, 2, 0, 0][..], &mut json);
    assert!(matches!(decoded, Ok(Decoded::Whole)));
    assert_eq!(json, r#"{"unit":"g","next":{"unit":"kg","next":null}}"#);
    assert!(
        Schema::parse(schema, &[]).is_err_and(|error| error.to_string().contains("`Unit` is not defined"))
    );
}

#[test]
fn a_collection_may_come_in_blocks_with_their_sizes() {
    let blocks = [long(-1), long(3), sized(b"a"), long(1), long(1), sized(b"b"), long(2), long(0)].concat();
    assert_eq!(decode(r#"{"type":"map","values":"int"}"#, &blocks), r#"{"a":1,"b":2}"#);
}

#[test]
fn what_json_lacks_is_named_with_its_field() {
    let schema =
        r#"{"type":"record","name":"r","fields":[{"name":"xs","type":{"type":"array","items":"float"}}]}"#;
    let bytes = [&[2], f32::NAN.to_le_bytes().as_slice(), &[0]].concat();
    assert!(decode(schema, &bytes).starts_with(r#"{"xs":[null]} `$.xs[*]`: `NaN` is not a number"#));
    assert!(decode(r#""string""#, &sized(b"\xff")).contains("not UTF-8"));
}

#[test]
fn declared_sizes_and_depths_meet_the_limits_at_once() {
    let nulls = r#"{"type":"array","items":"null"}"#;
    assert!(decode(nulls, &long(i64::MAX)).contains("record_bytes"));
    assert!(decode(nulls, &long(1 << 29)).contains("ends inside"));
    assert!(decode(r#""bytes""#, &long(1 << 40)).contains("record_bytes"));
    let endless = r#"{"type":"record","name":"r","fields":[{"name":"r","type":"r"}]}"#;
    assert!(decode(endless, &[]).contains("raise `depth`"));
}
