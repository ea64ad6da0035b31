//! The step `json-schema`, as an installed library.

use std::fs;

use jsonmill_sdk::json::Scanned;
use jsonmill_tests::{Sandbox, shared};

const JOB: &str = "[[input]]\npath = 'in.jsonl'\n[[step]]\nuse = 'json-schema'\nschema = 'schemas/main.json'
[[output]]\npath = 'out.jsonl'\n[rejects]\npath = 'rejects.jsonl'";

fn with_schema(schema: &str) -> Sandbox {
    let sandbox = Sandbox::with(&[("job.toml", JOB), ("schemas/main.json", schema), ("in.jsonl", "")]);
    sandbox.install("json_schema");
    sandbox
}

/// For each document `ok`, or the code and message of its rejection.
fn verdicts(sandbox: &Sandbox, documents: &[&str]) -> Vec<String> {
    sandbox.write("in.jsonl", documents.join("\n"));
    sandbox.run(&[]).succeeds();
    let mut verdicts = vec!["ok".to_owned(); documents.len()];
    // Read by our own scanner, since a rejected document may be too deep or too precise for `serde_json`.
    let mut scanner = jsonmill_sdk::json::Scanner::new().with_depth(usize::MAX);
    for line in fs::read_to_string(sandbox.path("rejects.jsonl")).unwrap_or_default().lines() {
        let reject = scanner.scan(line).unwrap();
        let [code, message] =
            ["error_code", "error_message"].map(|name| reject.get(name).unwrap().as_str().unwrap());
        verdicts[reject.get("line").unwrap().as_i64().unwrap() as usize - 1] = format!("{code}: {message}");
    }
    verdicts
}

#[test]
fn it_says_how_to_install_it_and_conforms() {
    let sandbox = Sandbox::with(&[("job.toml", JOB), ("schemas/main.json", "true"), ("in.jsonl", "1")]);
    sandbox
        .run(&[])
        .fails(2, "the step `json-schema` is not installed; run `jsonmill plugin install json-schema`");
    sandbox.jsonmill(&["plugin", "install", "json-schema"]).succeeds();
    sandbox.run(&[]).succeeds();
}

#[test]
fn a_run_names_the_keywords_that_check_nothing() {
    let sandbox = with_schema(
        r##"{"$schema": "http://json-schema.org/draft-07/schema#", "requird": ["a"], "prefixItems": [false],
            "properties": {"a": {"$ref": "#", "minimum": 1}}}"##,
    );
    for warning in [
        "main.json#/requird: the unknown keyword `requird` checks nothing; did you mean `required`?",
        "`prefixItems` checks nothing in this schema's draft",
        "#/properties/a/minimum: `minimum` checks nothing beside `$ref`",
    ] {
        sandbox.run(&["--deny-warnings"]).fails(1, warning);
    }

    sandbox
        .write("schemas/main.json", r#"{"title": "a", "x-type": 1, "discriminator": {}, "type": "object"}"#);
    let outcome = sandbox.run(&["--deny-warnings"]).succeeds();
    assert_eq!(outcome.stderr.matches("checks nothing").count(), 1, "{}", outcome.stderr);
}

#[test]
fn numbers_are_exact_and_a_reject_has_its_pointer_and_reason() {
    let sandbox = with_schema(
        r#"{"type": "object", "additionalProperties": false, "properties": {
            "id": {"type": "integer", "maximum": 18446744073709551616},
            "a/b": {"items": {"multipleOf": 0.01}, "uniqueItems": true},
            "rate": {"enum": [0.1, null]},
            "pet": {"anyOf": [{"type": "null"}, {"properties": {"age": {"minimum": 0}}, "type": "object"}]}}}"#,
    );
    let documents = [
        r#"{"id": 18446744073709551616.0, "a/b": [19.99, 1e400, 9007199254740993, 9007199254740992], "rate": 1e-1}"#,
        r#"{"id": 18446744073709551617}"#,
        r#"{"a/b": [0.07, 0.071]}"#,
        r#"{"a/b": [1, 1.0]}"#,
        r#"{"rate": 0.10000000000000000001}"#,
        r#"{"pet": {"age": -1}}"#,
        r#"{"id": "x", "id": 1}"#,
        r#"{"note": 1}"#,
        "null",
    ];
    let wanted = [
        "ok",
        "no_match: at `/id`: `18446744073709551617` is greater than the maximum of 18446744073709551616",
        "no_match: at `/a~1b/1`: `0.071` is not a multiple of 0.01",
        "no_match: at `/a~1b`: the array has two equal elements",
        "no_match: at `/rate`: `0.10000000000000000001` is not one of `[0.1,null]`",
        "no_match: at `/pet/age`: `-1` is less than the minimum of 0, and no other choice of `anyOf` is met",
        "no_match: at `/id`: `\"x\"` is not of type integer",
        "no_match: at `/note`: the schema allows no value here",
        "no_match: at the root: `null` is not of type object",
    ];
    assert_eq!(verdicts(&sandbox, &documents), wanted);
}

#[test]
fn a_null_cell_is_null_and_blank_text_is_no_document() {
    let sandbox = with_schema(r#"{"type": ["null", "array"]}"#);
    sandbox.write(
        "job.toml",
        JOB.replace("in.jsonl", "in.csv").replace("schema = ", "column = 'doc'\nschema = "),
    );
    sandbox.write("in.csv", "id,doc\n1,\n2,\" \"\n3,[]\n4,[\n5,7\n");
    sandbox.run(&[]).succeeds();
    let codes =
        Vec::from_iter(sandbox.rows("rejects.jsonl").iter().map(|reject| reject["error_code"].clone()));
    assert_eq!(codes, ["missing_json", "invalid_json", "no_match"]);
    assert_eq!(sandbox.rows("out.jsonl").len(), 2);
}

#[test]
fn each_draft_reads_its_own_keywords() {
    for (draft, keywords, passing, failing) in [
        ("draft-04", r#""minimum": 1, "exclusiveMinimum": true, "const": 0"#, "2", "1"),
        ("draft-04", r#""type": "integer""#, "1", "1.0"),
        (
            "draft-06",
            r#""items": [{"const": 1}], "additionalItems": false, "if": true, "then": false"#,
            "[1]",
            "[1,2]",
        ),
        (
            "draft-07",
            r##""$ref": "#a", "minimum": 9, "definitions": {"a": {"$id": "#a", "maximum": 5}}"##,
            "1",
            "6",
        ),
        ("draft-07", r#""dependencies": {"a": ["b"]}"#, r#"{"b":1}"#, r#"{"a":1}"#),
        (
            "draft/2019-09",
            r#""contains": {"const": 1}, "items": [true], "unevaluatedItems": false"#,
            "[1]",
            "[0,1]",
        ),
        (
            "draft/2020-12",
            r#""contains": {"const": 1}, "prefixItems": [true], "unevaluatedItems": false"#,
            "[0,1]",
            "[1,0]",
        ),
        (
            "draft/2020-12",
            r##""$ref": "list", "$defs": {"own": {"$dynamicAnchor": "item", "type": "string"}, "list": {"$id": "list",
                "items": {"$dynamicRef": "#item"}, "$defs": {"any": {"$dynamicAnchor": "item"}}}}"##,
            r#"["a"]"#,
            "[1]",
        ),
    ] {
        let sandbox =
            with_schema(&format!(r#"{{"$schema": "http://json-schema.org/{draft}/schema#", {keywords}}}"#));
        let found = verdicts(&sandbox, &[passing, failing]);
        assert!(found[0] == "ok" && found[1].starts_with("no_match"), "{keywords}: {found:?}");
    }
}

#[test]
fn references_reach_the_files_beside_the_schema_and_nothing_else() {
    for id in ["", r#""$id": "https://example.org/v1/main.json","#] {
        let sandbox = with_schema(&format!(r#"{{{id} "items": {{"$ref": "my%20parts/a.json#/$defs/n"}}}}"#));
        sandbox.write("schemas/my parts/a.json", r#"{"$defs": {"n": {"$ref": "../b.json"}}}"#);
        sandbox.write("schemas/b.json", "\u{FEFF}{\"maximum\": 5}");
        let wanted = ["ok", "no_match: at `/0`: `6` is greater than the maximum of 5"];
        assert_eq!(verdicts(&sandbox, &["[5]", "[6]"]), wanted);
    }

    let sandbox = with_schema("");
    sandbox.write("outside.json", "true");
    let absolute = sandbox.path("outside.json").display().to_string();
    for reference in ["https://example.invalid/a.json", "../outside.json", "..%2Foutside.json", &absolute] {
        sandbox.write("schemas/main.json", format!(r#"{{"$ref": "{reference}"}}"#));
        sandbox.run(&[]).fails(2, "is no file in the schema's folder");
    }
}

#[test]
fn a_wrong_schema_is_refused_with_its_place() {
    for (schema, message) in [
        ("{\n\"type\": }", "schemas/main.json: invalid JSON at line 2, column 9"),
        (
            r#"{"items": {"type": "strnig"}}"#,
            "main.json#/items/type: unknown type `strnig`; did you mean `string`?",
        ),
        (r#"{"required": true}"#, "#/required: it must be an array"),
        (r#"{"properties": {"a": "string"}}"#, "#/properties/a: a schema must be an object"),
        (r#"{"items": [true]}"#, "write `prefixItems`"),
        (r#"{"multipleOf": 0}"#, "greater than 0"),
        (r#"{"pattern": "^(?!a)"}"#, "look-around"),
        (r#"{"pattern": "((a{1000}){1000}){1000}"}"#, "size limit"),
        (r##"{"$ref": "#/$defs/none"}"##, "leads nowhere"),
        (r#"{"$ref": "none.json"}"#, "can't read schemas/none.json"),
        (r##"{"allOf": [{"$ref": "#"}]}"##, "lead in a circle"),
        (r#"{"$schema": "http://json-schema.org/draft-03/schema#"}"#, "is none of the drafts"),
    ] {
        with_schema(schema).run(&[]).fails(2, message);
    }
}

#[test]
fn depth_and_work_meet_limits_and_never_the_end_of_the_stack() {
    let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    let sandbox = with_schema(r##"{"anyOf": [{"items": {"$ref": "#"}}]}"##);
    sandbox.write("job.toml", format!("{JOB}\n[limits]\ndepth = 100000"));
    let found = verdicts(&sandbox, &[&nested(1000), &nested(50_000)]);
    assert_eq!(found, ["ok", "limit: checking the document would nest more than 10000 subschemas"]);

    let endless = with_schema(r##"{"anyOf": [{"$ref": "#"}]}"##);
    assert!(verdicts(&endless, &["1"])[0].starts_with("limit"));

    // Both choices go into the same element, so each level would double the work.
    let doubling = r##"{"oneOf": [{"items": {"$ref": "#"}}, {"items": {"$ref": "#"}, "not": {}}]}"##;
    assert_eq!(verdicts(&with_schema(doubling), &[&nested(200)]), ["ok"]);

    // Under `unevaluatedItems` no outcome is remembered, so these 2^40 ways to the last subschema are all tried.
    let level = |at| {
        format!(r##""{at}": {{"allOf": [{{"$ref": "#/$defs/{0}"}}, {{"$ref": "#/$defs/{0}"}}]}}"##, at + 1)
    };
    let levels = Vec::from_iter((0..40).map(level)).join(",");
    let schema =
        format!(r##"{{"$ref": "#/$defs/0", "unevaluatedItems": true, "$defs": {{{levels}, "40": true}}}}"##);
    assert_eq!(
        verdicts(&with_schema(&schema), &["[1]"]),
        ["limit: the schema checks the document's values too many times over"]
    );
}

/// The official test suite of draft 2019-09.
#[test]
#[ignore = "needs JSONMILL_SHARED"]
fn public_data_of_the_json_schema_test_suite() {
    let mut passed = 0;
    let mut failed = Vec::new();
    let mut remote = Vec::new();
    for entry in fs::read_dir(shared().join("suites/json-schema")).unwrap() {
        let file = entry.unwrap().path();
        if file.extension() != Some("json".as_ref()) {
            continue;
        }
        let groups = Scanned::parse(&fs::read_to_string(&file).unwrap()).unwrap();
        for group in groups.root().children() {
            let name = format!(
                "{}: {}",
                file.file_name().unwrap().display(),
                group.get("description").unwrap().source()
            );
            let schema = group.get("schema").unwrap();
            let tests = Vec::from_iter(group.get("tests").unwrap().children());
            if needs_remote_document(&schema.compact()) {
                remote.push(format!("{name} ({} tests)", tests.len()));
                continue;
            }
            let documents = Vec::from_iter(tests.iter().map(|test| test.get("data").unwrap().compact()));
            let found = verdicts(
                &with_schema(schema.source()),
                &Vec::from_iter(documents.iter().map(|text| &**text)),
            );
            for (test, verdict) in tests.iter().zip(found) {
                let wanted = if test.get("valid").unwrap().as_bool().unwrap() { "ok" } else { "no_match" };
                if verdict.starts_with(wanted) {
                    passed += 1;
                } else {
                    failed.push(format!("{name}: {}: {verdict}", test.source()));
                }
            }
        }
    }
    println!("{passed} passed. These need a remote document: {remote:#?}");
    assert!(failed.is_empty() && passed > 1000, "{passed} passed, and not these: {failed:#?}");
}

/// Whether it refers to the draft's meta-schema, or has one of its own on the suite's server.
fn needs_remote_document(schema: &str) -> bool {
    schema.contains(r#""$ref":"https://json-schema.org/"#)
        || schema.contains(r#""$schema":"http://localhost"#)
}
