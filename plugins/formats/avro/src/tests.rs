//! The frame and its faults. tests/interop compares the values, in every codec, with fastavro's.

use std::io::Write;

use jsonmill_sdk::testing::read_format;

const SYNC: &[u8] = b"0123456789abcdef";

fn count(number: usize) -> Vec<u8> {
    let mut rest = number << 1;
    let mut bytes = Vec::new();
    while rest >= 0x80 {
        bytes.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    bytes.push(rest as u8);
    bytes
}

fn sized(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&count(bytes.as_ref().len()), bytes.as_ref()].concat()
}

fn header(schema: &str, codec: &str) -> Vec<u8> {
    let metadata = ["avro.schema", schema, "avro.codec", codec].map(sized).concat();
    [b"Obj\x01\x04", &metadata[..], &[0], SYNC].concat()
}

fn block(records: usize, bytes: &[u8]) -> Vec<u8> {
    [&count(records), &sized(bytes), SYNC].concat()
}

fn failure(file: &[u8]) -> String {
    read_format("avro", "", file).unwrap_err().to_string()
}

#[test]
fn examples_hold() {
    jsonmill_sdk::testing::examples();
}

#[test]
fn a_file_is_whole_only_at_the_end_of_a_block() {
    let parts = [header(r#""long""#, "null"), block(2, &[2, 4]), block(0, &[]), block(1, &[6])];
    let file = parts.concat();
    assert_eq!(read_format("avro", "", &file).unwrap().rows, ["1", "2", "3"]);
    let ends = Vec::from_iter((1..=parts.len()).map(|taken| parts[..taken].concat().len()));
    for length in (0..file.len()).filter(|length| !ends.contains(length)) {
        failure(&file[..length]);
    }
    assert!(failure(&file.repeat(2)).contains("block 4: a count is negative"));
}

#[test]
fn a_block_must_hold_its_count_of_records() {
    let with = |second: Vec<u8>| failure(&[header(r#""long""#, "null"), block(1, &[2]), second].concat());
    assert!(with(block(1, &[2, 4])).contains("block 2: it holds more data"));
    assert!(with(block(3, &[2, 4])).contains("block 2: the data ends inside a record"));
    assert!(with([count(1), sized([2]), vec![0; 16]].concat()).contains("block 2: it doesn't end in"));
    assert!(with([count(1), count(1 << 50)].concat()).contains("block 2: the file ends here"));
    assert!(
        failure(&[header(r#""null""#, "null"), block(1 << 50, &[])].concat()).contains("records of no bytes")
    );
}

#[test]
fn records_and_blocks_may_be_larger_than_the_window() {
    let texts = [10, 300_000, 5_000_000, 7].map(|length| "x".repeat(length));
    let plain = texts.each_ref().map(sized).concat();
    let mut deflater = flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::none());
    deflater.write_all(&plain).unwrap();
    for (codec, bytes) in [("deflate", deflater.finish().unwrap()), ("null", plain)] {
        let file = [header(r#""string""#, codec), block(texts.len(), &bytes)].concat();
        let rows = read_format("avro", "", &file).unwrap().rows;
        assert!(rows.iter().map(|row| row.trim_matches('"')).eq(&texts), "{codec}");
    }
}

#[test]
fn snappy_is_checked_before_and_after_it_is_unpacked() {
    let with = |bytes: &[u8]| failure(&[header(r#""long""#, "snappy"), block(1, bytes)].concat());
    assert!(with(&[1, 0, 2, 0, 0, 0, 0]).contains("checksum is wrong"));
    assert!(with(&[0xFF, 0xFF, 0xFF, 0x7F, 0, 0, 0, 0]).contains("too short for the length"));
}

#[test]
fn a_value_that_json_lacks_rejects_only_its_record() {
    let doubles = [1.5, f64::INFINITY, 2.0].map(f64::to_le_bytes).concat();
    let file = [header(r#""double""#, "null"), block(3, &doubles)].concat();
    assert_eq!(read_format("avro", "repair = true", &file).unwrap().rows, ["1.5", "null", "2"]);
    let read = read_format("avro", "", &file).unwrap();
    assert_eq!(read.rows, ["1.5", "2"]);
    assert_eq!(read.rejects.len(), 1);
}
