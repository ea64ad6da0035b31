//! Files that are large enough for threads to share their reading and writing.

use std::io::Read;

use jsonmill_tests::Sandbox;

fn job(input: &str, rest: &str) -> String {
    format!("[[input]]\npath = '{input}'\nline_column = 'line'\n{rest}")
}

#[test]
fn ranges_of_concatenated_values_count_lines_up_to_a_flaw() {
    let value = |n: usize| {
        format!("{{\"n\": {n},\n\"text\": \"}}\\n{{ {}\",\n\"in\": [\n{{}}]}}\n", "x".repeat(n % 300))
    };
    let text: String = (0..9000).map(value).collect();
    let select = "[[step]]\nuse = 'select'\ncolumns = ['line', { as = 'n', expr = 'json.n' }]";
    let sandbox = Sandbox::with(&[("job.toml", &job("in.json", select)), ("in.json", &text)]);
    let wanted = Vec::from_iter((0..9000).map(|n| format!("{{\"line\":{},\"n\":{n}}}\n", n * 4 + 1)));
    for threads in ["1", "4"] {
        sandbox.write("in.json", &text);
        assert!(sandbox.run(&["--threads", threads]).succeeds().stdout == wanted.concat());
        sandbox.write("in.json", text.replace("\"n\": 7000,", "\"n\": 7000,,"));
        assert!(
            sandbox.run(&["--threads", threads]).fails(1, "line 28001").stdout == wanted[..7000].concat()
        );
    }
}

#[test]
fn ranges_of_a_csv_file_keep_quoted_line_breaks() {
    let rows = (0..20_000).map(|n| format!("{n},\"{}\"\"\"\n", "7,\"\"a\n".repeat(n % 23)));
    let text = rows.fold("n,text\n".to_owned(), |text, row| text + &row);
    let sandbox = Sandbox::with(&[
        ("job.toml", &job("in.csv", "[[output]]\npath = 'out.csv'\ndrop = ['line']")),
        ("in.csv", &text),
    ]);
    for threads in ["1", "4"] {
        sandbox.run(&["--threads", threads]).succeeds();
        assert!(sandbox.read("out.csv") == text);
    }
}

#[test]
fn blocks_that_threads_compress_make_one_stream() {
    let text: String =
        (0..150_000).map(|n| format!("{{\"n\":{n},\"square\":{}}}\n", n as u64 * n as u64)).collect();
    let outputs = "[[output]]\npath = 'out.jsonl.gz'\nvalue = 'json'\n[[output]]\npath = 'out.jsonl.zst'\nvalue = 'json'";
    let sandbox = Sandbox::with(&[("job.toml", &job("in.jsonl", outputs)), ("in.jsonl", &text)]);
    let written = ["1", "4"].map(|threads| {
        sandbox.run(&["--threads", threads]).succeeds();
        ["out.jsonl.gz", "out.jsonl.zst"].map(|name| std::fs::read(sandbox.path(name)).unwrap())
    });
    assert!(written[0] == written[1]);
    let [gzip, zstd] = &written[0];
    let mut unpacked = String::new();
    // This decoder stops after one member.
    flate2::read::GzDecoder::new(&gzip[..]).read_to_string(&mut unpacked).unwrap();
    assert!(unpacked == text && zstd::decode_all(&zstd[..]).unwrap() == text.as_bytes());
}

#[test]
fn parquet_is_the_same_whether_it_streams_or_waits_for_memory() {
    let text = (0..70_000).fold("n,text\n".to_owned(), |text, n| text + &format!("{n},t{}\n", n % 999));
    let outputs: String = (0..7).map(|n| format!("[[output]]\npath = 'out/{n}.parquet'\n")).collect();
    let sandbox = Sandbox::with(&[("job.toml", &job("in.csv", &outputs)), ("in.csv", &text)]);
    sandbox.run(&[]).succeeds();
    let [first, last] = [0, 6].map(|n| std::fs::read(sandbox.path(&format!("out/{n}.parquet"))).unwrap());
    assert!(first == last);
}

#[test]
fn writers_share_their_memory() {
    let sparse: String = (0..9000).map(|n| format!("{{\"k{n}\":{n}}}\n")).collect();
    let flatten = "[[input]]\npath = 'in.jsonl'\n[[step]]\nuse = 'json-query'\nmode = 'flatten'\n[[output]]\npath = 'out.parquet'";
    let sandbox = Sandbox::with(&[("job.toml", flatten), ("in.jsonl", &sparse)]);
    assert!(sandbox.peak_mebibytes("run job.toml") < 128);

    let record =
        |n: usize| Vec::from_iter((0..40).map(|table| format!("\"t{table}\":[\"{n:0>400}\"]"))).join(",");
    sandbox.write("in.jsonl", String::from_iter((0..8000).map(|n| format!("{{{}}}\n", record(n)))));
    assert!(sandbox.peak_mebibytes("tabulate in.jsonl -o out --format parquet") < 128);
}
