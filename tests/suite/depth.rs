//! Every step and reader takes the depth that a job allows, which is far more than a stack would.

use jsonmill_tests::Sandbox;

const LEVELS: usize = 60_000;

fn deep(leaf: &str) -> String {
    format!("{}{leaf}{}", r#"{"a":"#.repeat(LEVELS), "}".repeat(LEVELS))
}

fn job(input: &str, step: &str, output: &str) -> String {
    format!("[limits]\ndepth = {}\n[[input]]\n{input}\n[[step]]\n{step}\n[[output]]\n{output}", LEVELS + 5)
}

#[test]
fn steps_walk_deep_documents() {
    let sandbox = Sandbox::with(&[("in.jsonl", &deep(r#"{"$numberInt":"7"}"#))]);
    let steps = [
        ("use = 'unwrap'\nformat = 'mongodb'", r#"{"a":7}"#),
        ("use = 'edit'\nedits = [{ path = '$..a', rename = 'b' }]", r#"{"b":{"$numberInt""#),
        (
            "use = 'hen'\non_unmapped = 'warn'\ntables.t = { each = '$', fields = { b = '@.a.b' } }",
            r#"{"b":null}"#,
        ),
        ("use = 'json-query'\nmode = 'flatten'\nrecursive = true", r#".a.$numberInt":"7""#),
        ("use = 'sort'\nby = ['json']", "$numberInt"),
        ("use = 'distinct'", "$numberInt"),
        ("use = 'run-if'\nwhen = '@.json.a != @.json.a.a.b'", "$numberInt"),
    ];
    for (step, part) in steps {
        sandbox.write("job.toml", job("path = 'in.jsonl'", step, "path = '-'"));
        assert!(sandbox.run(&[]).succeeds().stdout.contains(part), "{step}");
    }
}

#[test]
fn text_becomes_json_of_any_allowed_depth() {
    let document = deep("1");
    let sandbox = Sandbox::with(&[("in.tsv", &format!("v\n{document}\n"))]);
    let conversions = [
        ("types = { v = 'json' }", "use = 'select'\ncolumns = ['v']"),
        ("", "use = 'select'\ncolumns = [{ column = 'v', type = 'json' }]"),
        ("", "use = 'select'\ncolumns = [{ as = 'v', expr = 'v::json' }]"),
        ("", "use = 'object-builder'\noutput = 'v'\nmappings = [{ column = 'v', type = 'json' }]"),
    ];
    for (types, step) in conversions {
        sandbox.write("job.toml", job(&format!("path = 'in.tsv'\n{types}"), step, "path = '-'\nvalue = 'v'"));
        assert!(sandbox.run(&[]).succeeds().stdout.contains(&document), "{types} {step}");
    }
}

#[test]
fn a_parquet_schema_too_deep_for_its_library_is_refused() {
    // In Thrift's compact protocol: the version, a list of 16,384 schema elements, no rows and no row groups.
    let root = b"\x48\x01r\x15\x02\x00";
    let group = b"\x35\x00\x18\x01a\x15\x02\x00";
    let leaf = b"\x15\x02\x25\x00\x18\x01v\x00";
    let parts: [&[u8]; 5] =
        [b"\x15\x02\x19\xFC\x80\x80\x01", root, &group.repeat(16_382), leaf, b"\x16\x00\x19\x0C\x00"];
    let footer = parts.concat();
    let sandbox = Sandbox::with(&[("job.toml", "[[input]]\npath = 'in.parquet'")]);
    sandbox
        .write("in.parquet", [b"PAR1", &footer[..], &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat());
    sandbox.run(&[]).fails(1, "levels deep");
}
