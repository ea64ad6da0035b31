//! What the host does for a format that is a plugin.

use jsonmill_tests::{Sandbox, build_crate, built, gzip, library};
use serde_json::json;

fn toys() -> String {
    library(&built().join("examples"), "toy_formats")
}

fn with_job(job: &str, files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::with(files);
    sandbox.write("job.toml", format!("plugins = ['{}']\n{job}", toys()));
    sandbox
}

#[test]
fn blocks_keep_their_order_and_places_on_any_threads() {
    let mut file = String::new();
    let mut wanted = String::from("json,block,record\n");
    let mut record = 0;
    for block in 1..=30 {
        let values = Vec::from_iter((0..block * 3).map(|value| (block * 1000 + value).to_string()));
        file += &format!("{};\n", values.join(" "));
        for value in values {
            record += 1;
            wanted += &format!("{value},{block},{record}\n");
        }
    }
    let job = "[[input]]\npath = 'in.blocks.gz'\nline_column = 'block'\nrecord_column = 'record'\n[[output]]\npath = 'out.csv'";
    let sandbox = with_job(job, &[]);
    sandbox.write("in.blocks.gz", gzip(&(file + "end\n")));
    for flags in [["--threads", "1", "--batch-rows", "8192"], ["--threads", "4", "--batch-rows", "2"]] {
        sandbox.run(&flags).succeeds();
        assert_eq!(sandbox.read("out.csv"), wanted);
    }
}

#[test]
fn a_reject_has_its_block_and_a_cut_file_fails_the_job() {
    let job =
        "[[input]]\npath = 'in.blocks'\n[[output]]\npath = 'out.csv'\n[rejects]\npath = 'rejects.jsonl'";
    let sandbox = with_job(job, &[("in.blocks", "1;\n2 bad 3;\nend\n")]);
    sandbox.run(&[]).succeeds();
    assert_eq!(sandbox.read("out.csv"), "json\n1\n2\n3\n");
    let reject = &sandbox.rows("rejects.jsonl")[0];
    assert_eq!(
        json!([reject["file"], reject["block"], reject["row"]]),
        json!(["in.blocks", 2, {"json": "bad"}])
    );

    sandbox.write("in.blocks", "7;\n");
    sandbox.run(&[]).fails(1, "can't read in.blocks: it is cut after block 1");
    assert_eq!(sandbox.read("out.csv"), "json\n1\n2\n3\n");
}

#[test]
fn damaged_compression_fails_the_job_whatever_the_reader_makes_of_it() {
    let sandbox =
        with_job("[[input]]\npath = 'in.blocks.gz'\ncareless = true\n[[output]]\npath = 'out.csv'", &[]);
    let whole = gzip("1;\n2;\nend\n");
    for cut in [whole.len() / 2, whole.len() - 1] {
        sandbox.write("in.blocks.gz", &whole[..cut]);
        sandbox.run(&[]).fails(1, "can't read in.blocks.gz");
        assert!(!sandbox.path("out.csv").exists());
    }
}

#[test]
fn no_match_warns_of_one_file_and_fails_if_it_is_all() {
    let sandbox = with_job("[[input]]\npath = '*.blocks'", &[("a.blocks", "end\n")]);
    sandbox.run(&[]).fails(1, "a.blocks: it has no block");
    sandbox.write("b.blocks", "1;\nend\n");
    let outcome = sandbox.run(&[]).succeeds();
    assert!(outcome.stderr.contains("warning") && outcome.stderr.contains("a.blocks: it has no block"));
}

#[test]
fn a_formats_keys_are_checked_as_the_hosts_are() {
    let files = [("in.blocks", "1;\nend\n"), ("in.csv", "a\n1\n")];
    let refusals = [
        ("path = 'in.blocks'\ncarless = true", "unknown key `carless`; did you mean `careless`?"),
        ("path = 'in.blocks'\ncareless = 7", "`careless` must be true or false"),
        ("path = 'in.blocks'\ndelimiter = ';'", "`delimiter` doesn't apply to the format blocks"),
        ("path = 'in.csv'\ncareless = true", "`careless` doesn't apply to the format csv"),
    ];
    for (keys, message) in refusals {
        with_job(&format!("[[input]]\n{keys}"), &files).run(&[]).fails(2, message).fails(2, "job.toml:4");
    }
    // A key that asks for nothing may stay.
    with_job("[[input]]\npath = 'in.csv'\ncareless = false", &files).run(&[]).succeeds();
    let schema = Sandbox::with(&[]).jsonmill(&["schema", "--plugin", &toys()]).succeeds().stdout;
    assert!(schema.contains("blocks: Take the end of the file"));
}

#[test]
fn the_columns_of_several_files_are_joined_and_typed() {
    let files = [("a.grid", "1 x 5\nid:integer name size\n"), ("b.grid", "007 big\n8 6\nID size\n")];
    let job = "[[input]]\npath = '*.grid'\ntypes = { size = 'integer' }\n[rejects]\npath = 'rejects.jsonl'";
    let sandbox = with_job(job, &files);
    let rows = sandbox.run(&[]).succeeds().stdout;
    assert_eq!(rows, "{\"id\":\"1\",\"name\":\"x\",\"size\":5}\n{\"id\":\"8\",\"name\":null,\"size\":6}\n");
    let reject = &sandbox.rows("rejects.jsonl")[0];
    assert_eq!(json!([reject["row_number"], reject["row"]]), json!([1, {"ID": "007", "size": "big"}]));
}

#[test]
fn a_long_value_of_a_rejected_row_from_a_pipe_stays_whole() {
    let long = "x".repeat(100_000);
    let job = "[[input]]\npath = '-'\nformat = 'grid'\n[rejects]\npath = 'rejects.jsonl'";
    let sandbox = with_job(job, &[("in.grid", &format!("bad {long}\nn:integer text\n"))]);
    sandbox.shell("cat in.grid | $JSONMILL run job.toml").succeeds();
    let reject = &sandbox.rows("rejects.jsonl")[0];
    assert_eq!(reject["row"]["text"].as_str().map(str::len), Some(long.len()));
}

#[test]
fn a_reader_can_seek_in_a_pipe() {
    let sandbox = with_job("[[input]]\npath = '-'\nformat = 'grid'", &[("in.grid", "1\n2\nn:integer\n")]);
    let piped = sandbox.shell("gzip < in.grid | $JSONMILL run job.toml").succeeds();
    assert_eq!(piped.stdout, "{\"n\":1}\n{\"n\":2}\n");
}

#[test]
fn the_commands_read_and_write_a_plugins_format() {
    let sandbox = Sandbox::with(&[
        ("orders.blocks", "{\"id\":1,\"tag\":\"a\"} {\"id\":2,\"tag\":[\"b\",\"c\"]};\nend\n"),
        ("in.grid", "1 007\nn:integer zip\n"),
    ]);
    let toys = toys();
    let run = |arguments: &str| {
        let arguments = Vec::from_iter(arguments.split(' ').chain(["--plugin", &toys]));
        sandbox.jsonmill(&arguments).succeeds().stdout
    };
    run("tabulate orders.blocks -o out --format blocks --key id");
    assert_eq!(run("query $.value out/tag.blocks"), "\"a\"\n\"b\"\n\"c\"\n");
    assert_eq!(run("query $ in.grid"), "{\"n\":1,\"zip\":\"007\"}\n");
}

#[test]
fn plugin_check_finds_the_reader_that_takes_a_cut_file_for_whole() {
    let outcome = Sandbox::with(&[]).jsonmill(&["plugin", "check", &toys()]);
    let failed = Vec::from_iter(outcome.stdout.lines().filter(|line| line.ends_with("FAILED")));
    assert_eq!(
        failed,
        ["blocks: careless: takes no cut file for a whole one ... FAILED"],
        "{}",
        outcome.stdout
    );
}

#[test]
fn the_scaffold_passes_its_checks_and_its_scenario() {
    let sandbox = Sandbox::with(&[]);
    sandbox.jsonmill(&["plugin", "new", "pairs", "--kind", "format"]).succeeds();
    let built = library(&build_crate(&sandbox.path("pairs"), "build").folder, "pairs");
    assert!(sandbox.jsonmill(&["plugin", "check", &built]).succeeds().stdout.contains("cut file"));
    sandbox.write("pairs/job.toml", sandbox.read("pairs/job.toml").replace("target/debug", &built));
    sandbox.jsonmill(&["test", "pairs"]).succeeds();

    // These share the test, since building the crate takes most of its time.
    only_bad_lines_are_rejected(&built);
    a_line_is_committed_while_its_pipe_pauses(&built);
}

fn only_bad_lines_are_rejected(library: &str) {
    let job = format!(
        "plugins = ['{library}']\n[[input]]\npath = 'in.pairs'\nline_column = 'line'\n\
         [rejects]\npath = 'rejects.jsonl'\n[limits]\nrecord_bytes = 2000"
    );
    let sandbox = Sandbox::with(&[("job.toml", job.as_str())]);
    let too_long = format!("a={}\n", "4".repeat(3000));
    sandbox.write(
        "in.pairs",
        [b"\xEF\xBB\xBFa=1\r\n\r\na=\xE9\n", too_long.as_bytes(), b"a=5\nbad\r\na=7"].concat(),
    );
    let rows = sandbox.run(&[]).succeeds().stdout;
    assert_eq!(rows, "{\"json\":{\"a\":\"1\"},\"line\":1}\n{\"json\":{\"a\":\"5\"},\"line\":5}\n");
    let rejects = sandbox.rows("rejects.jsonl");
    let reasons = Vec::from_iter(rejects.iter().map(|reject| json!([reject["line"], reject["error_code"]])));
    assert_eq!(json!(reasons), json!([[3, "bad_row"], [4, "limit"], [6, "bad_row"], [7, "bad_row"]]));
    assert_eq!(rejects[2]["row"], json!({"json": "bad"}));

    sandbox.write("in.pairs", b"\xFF\xFEa\0=\x001\0\n\0");
    sandbox.run(&[]).fails(1, "in.pairs: it is in UTF-16");
}

fn a_line_is_committed_while_its_pipe_pauses(library: &str) {
    let job = format!(
        "plugins = ['{library}']\n[[input]]\npath = '-'\nformat = 'pairs'\n[commit]\nrows = 1\n\
         [[output]]\npath = 'out.jsonl'\nvalue = 'json'\nlive = true"
    );
    let sandbox = Sandbox::with(&[("job.toml", job.as_str())]);
    // The second line is finished only if the first has come out.
    let feed =
        "printf 'a=1\\na='; for _ in $(seq 200); do [ -s out.jsonl ] && echo 2 && break; sleep 0.1; done";
    sandbox.shell(&format!("({feed}) | $JSONMILL run job.toml")).succeeds();
    assert_eq!(sandbox.read("out.jsonl"), "{\"a\":\"1\"}\n{\"a\":\"2\"}\n");
}

#[test]
fn a_piped_archive_has_the_format_of_its_members() {
    let sandbox = Sandbox::with(&[("in.csv", "n\n7\n")]);
    assert_eq!(
        sandbox.shell("tar cz in.csv | $JSONMILL query '$.n' --members '*.csv'").succeeds().stdout,
        "7\n"
    );
}

#[test]
fn tabulate_offers_rejects_for_a_bad_block() {
    let sandbox = Sandbox::with(&[("in.blocks", "1 bad;\nend\n")]);
    let outcome = sandbox.jsonmill(&["tabulate", "in.blocks", "-o", "out", "--plugin", &toys()]);
    outcome.fails(1, "in.blocks, block 1: it is bad").fails(1, "add --rejects FILE");
}

#[test]
fn a_name_in_the_options_gets_a_warning_only_if_no_file_has_it() {
    let sandbox = Sandbox::with(&[
        ("1.xml", "<a><order id='1'><line/></order></a>"),
        ("2.xml", "<a><order id='2'><s:note/><gift/></order></a>"),
        ("3.xml", "<a/>"),
    ]);
    let warnings = |arrays: &str| {
        sandbox.write("job.toml", format!("[[input]]\npath = '*.xml'\nrecord = 'order'\narrays = {arrays}"));
        sandbox.run(&[]).succeeds().stderr
    };
    assert!(!warnings("['line', 'gift', 's:note', 'line']").contains("`arrays`"));
    assert!(
        warnings("['lien']")
            .contains("lists `lien`, but no record holds an element of that name; did you mean `line`?")
    );
    assert!(warnings("['id']").contains("lists `id`"));
}
