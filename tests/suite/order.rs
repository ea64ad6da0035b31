//! The same bytes, however the work is cut up, and however large a document is.

use jsonmill_tests::{Sandbox, gzip};

const JOB: &str = r#"
    [[input]]
    path = "in.json"
    format = "json"
    [[step]]
    use = "run-if"
    when = "length(@.json.store) > 0 && @.json.count == 400"
    [[step]]
    use = "hen"
    [step.tables.items]
    each = "$.store[*]"
    fields = { id = { path = "@.id", type = "integer" }, kind = "@.kind", count = "$.count", at = "@~" }
    [step.tables.tags]
    each = "$.store[?@.kind != 2].tags[*]"
    outer = true
    fields = { id = { path = "$.store[*].id", type = "integer" }, tag = "@", last = "$.store[-1].kind" }
    [step.tables.kinds]
    each = "$.kinds.*"
    fields = { key = "@~", name = "@" }
    [[step]]
    use = "lookup"
    from = "hen.items"
    table = "hen.kinds"
    on = { kind = "key" }
    columns = ["name"]
    on_missing = "reject"
    [[step]]
    use = "sort"
    by = ["name"]
    [[step]]
    use = "array-builder"
    group_by = ["name"]
    column = "id"
    [[step]]
    name = "whole"
    use = "json-query"
    from = "run-if"
    mode = "explode"
    query = "$.store"
    [[step]]
    use = "tokenize"
    path = "$[1::3].tags"
    [[output]]
    from = ["hen.tags", "hen.items"]
    path = "out/merged.csv"
    [[output]]
    from = "array-builder"
    path = "out/groups.json.gz"
    [[output]]
    from = "tokenize"
    path = "out/tokens.parquet"
    [rejects]
    path = "out/rejects.jsonl"
"#;

fn document(seed: usize) -> String {
    let item = |n: usize| {
        let id = if n % 37 == seed { "\"x\"".to_owned() } else { n.to_string() };
        format!(
            "{{\"tags\": [{}], \"id\": {id},\n \"kind\": {}}}",
            vec!["\"a,]\\\"\""; n % 4].join(", "),
            n % 5
        )
    };
    let store = Vec::from_iter((0..400).map(item)).join(",");
    format!(r#"{{"store": [{store}], "kinds": {{"0": "b", "1": "a", "2": "b", "3": "c"}}, "count": 400}}"#)
}

fn outputs(sandbox: &Sandbox) -> Vec<Vec<u8>> {
    sandbox
        .list("out")
        .iter()
        .map(|name| std::fs::read(sandbox.path(&format!("out/{name}"))).unwrap())
        .collect()
}

#[test]
fn threads_batches_and_document_sizes_change_no_byte() {
    let sandbox =
        Sandbox::with(&[("job.toml", JOB), ("in.json", &[document(1), document(2), document(3)].join("\n"))]);
    sandbox.run(&["--threads", "1"]).succeeds();
    let wanted = outputs(&sandbox);
    assert_eq!(sandbox.rows("out/rejects.jsonl").last().unwrap()["line"], 803);
    for (threads, rows, bytes) in
        [("4", "1", "100000"), ("1", "2", "2"), ("4", "1", "40"), ("3", "9", "700"), ("8", "2", "5000")]
    {
        sandbox.run(&["--threads", threads, "--batch-rows", rows, "--document-bytes", bytes]).succeeds();
        assert!(outputs(&sandbox) == wanted, "{threads} threads, {rows} rows, {bytes} bytes");
    }
    sandbox.write("in.json", gzip(&sandbox.read("in.json")));
    sandbox.run(&["--document-bytes", "300"]).succeeds();
    assert!(outputs(&sandbox) == wanted);
    sandbox.shell("cat in.json | $JSONMILL run job.toml - --document-bytes 300").succeeds();
    assert!(outputs(&sandbox)[..2] == wanted[..2]);
}

#[test]
fn a_flaw_anywhere_in_a_large_document_keeps_all_its_rows_back() {
    let job = "[[input]]\npath = 'in.json'\n[[step]]\nuse = 'tokenize'\npath = '$.a[*]'\nlenient = false\n[rejects]\npath = 'rejects.jsonl'";
    let sandbox = Sandbox::with(&[("job.toml", job)]);
    let good = r#"{"a": [[1, 2], {"b": "c"},3],"z":{"y": [4, 5]}}"#;
    for at in (1..good.len()).filter(|&at| !good[at..].starts_with([' ', 'a', 'b', 'c', 'y', 'z'])) {
        sandbox.write("in.json", format!("{{\"a\":[0]}}\n{}{}", &good[..at], &good[at + 1..]));
        let messages = ["1000", "3", "12"].map(|bytes| {
            assert_eq!(
                sandbox.run(&["--document-bytes", bytes]).succeeds().stdout,
                "{\"jsonElement\":0}\n",
                "without byte {at}"
            );
            let rejects = sandbox.rows("rejects.jsonl");
            assert_eq!((rejects.len(), &rejects[0]["error_code"]), (1, &"invalid_json".into()));
            rejects[0]["error_message"].as_str().unwrap().to_owned()
        });
        assert!(messages.iter().all(|message| message.contains("line 2, column")), "{messages:?}");
    }
}

#[test]
fn one_record_may_give_any_number_of_rows() {
    let job = "[[input]]\npath = 'in.jsonl'\n[[step]]\nuse = 'tokenize'\npath = '$'\noutput = 'n'\n[[output]]\npath = '-'\nvalue = 'n'";
    let numbers = Vec::from_iter((0..300_000).map(|n| n.to_string()));
    let sandbox =
        Sandbox::with(&[("job.toml", job), ("in.jsonl", &format!("[{}]\n[-1]", numbers.join(",")))]);
    for bytes in ["1048576", "100000000"] {
        assert!(sandbox.run(&["--document-bytes", bytes]).succeeds().stdout == numbers.join("\n") + "\n-1\n");
    }
}

#[test]
fn sort_handles_many_times_its_budget() {
    let job = "[[input]]\npath = 'in.csv'\ntypes = { key = 'integer' }\n[[step]]\nuse = 'sort'\nby = ['key']\n[[output]]\npath = 'out.csv'\n[limits]\nmemory_bytes = 50_000";
    let mut rows = Vec::from_iter((0..60_000i64).map(|n| (n * 7919 % 1000 - 500, n)));
    let table = |rows: &[(i64, i64)]| {
        rows.iter().fold("key,n\n".to_owned(), |text, (key, n)| text + &format!("{key},{n}\n"))
    };
    let sandbox = Sandbox::with(&[("job.toml", job), ("in.csv", &table(&rows))]);
    sandbox.run(&[]).succeeds();
    rows.sort();
    assert!(sandbox.read("out.csv") == table(&rows));
}

#[test]
fn groups_leave_as_they_first_came_on_any_threads() {
    let job = "[[input]]\npath = 'in.csv'\n[[step]]\nuse = 'aggregate'\ngroup_by = ['k']\n[[output]]\npath = 'out.csv'";
    let keys = String::from_iter((0..2000).map(|key| format!("{key}\n")));
    let input = String::from_iter((0..2000).map(|key| format!("{key}\n{}\n", key / 2 * 2)));
    let sandbox = Sandbox::with(&[("job.toml", job), ("in.csv", &format!("k\n{input}"))]);
    for _ in 0..5 {
        sandbox.run(&["--threads", "8", "--batch-rows", "1"]).succeeds();
        assert_eq!(sandbox.read("out.csv"), format!("k\n{keys}"));
    }
}

#[test]
fn many_groups_leave_in_order_without_their_rejected_rows() {
    let job = |columns: &str| {
        format!(
            "[[input]]\npath = 'in.csv'\ntypes = {{ k = 'integer' }}\n[[step]]\nuse = 'aggregate'\ngroup_by = ['k']\n\
             columns = {{ {columns} }}\n[[output]]\npath = 'out.csv'\n[rejects]\npath = 'rejects.jsonl'"
        )
    };
    let keys = || (0..20_000).rev();
    let spoiled = |key: i32| if key % 100 == 0 { format!("{key},x\n") } else { String::new() };
    let input = String::from_iter(keys().map(|key| format!("{}{key},7\n", spoiled(key))));
    let sandbox = Sandbox::with(&[("in.csv", &format!("k,n\n{input}"))]);
    let wanted = String::from_iter(keys().map(|key| format!("{key},{key},7\n")));
    for threads in ["1", "4"] {
        sandbox.write("job.toml", job("a = 'sum(k)', b = 'sum(n::integer)'"));
        sandbox.run(&["--threads", threads]).succeeds();
        assert!(sandbox.read("out.csv") == format!("k,a,b\n{wanted}"));
        assert_eq!(sandbox.read("rejects.jsonl").lines().count(), 200);

        sandbox.write("job.toml", job("a = '1 // (sum(k) % 6000)'"));
        sandbox.run(&["--threads", threads]).fails(1, "`a` of the group `18000`:");
    }
}
