//! The three modes, through the SDK's test kit.

use jsonmill_sdk::json::Scanned;
use jsonmill_sdk::testing::{Ports, examples, run};

fn query(options: &str, json: &str) -> Ports {
    run("json-query", options, &format!(r#"{{"json":{json}}}"#)).unwrap()
}

fn esri(json: &str) -> String {
    let ports = query("mode = 'explode'\nquery = 'json'\nformat = 'esrijson'", json);
    let Some(row) = ports.rows("exploded").first() else { return ports.reject_codes().concat() };
    Scanned::parse(row).unwrap().root().get("geometry").unwrap().source().to_owned()
}

#[test]
fn examples_hold() {
    examples();
}

#[test]
fn properties_follow_the_rule_for_wildcards() {
    let options =
        "mode = 'extract'\nkeep_source = false\nqueries = { t = 'json[*].type', n = 'json[*].size + \"!\"' }";
    let ports = query(options, "[[1],null,{}]");
    assert_eq!(ports.rows("evaluated"), [r#"{"t":["array","null","object"],"n":null}"#]);
    assert_eq!(ports.warnings().len(), 1);
}

#[test]
fn malformed_queries_and_misplaced_options_are_refused() {
    for options in [
        "queries = { a = 'json[a]' }",
        "queries = { a = 'json.name' }",
        "queries = { a = 'json +' }",
        "query = 'json'",
    ] {
        assert!(
            run("json-query", &format!("mode = 'extract'\n{options}"), r#"{"json":{}}"#).is_err(),
            "{options}"
        );
    }
}

#[test]
fn flatten_takes_the_last_of_a_repeated_key_and_refuses_a_clash() {
    let options = "mode = 'flatten'\nrecursive = true";
    assert_eq!(query(options, r#"{"a":{"x":1},"b":0,"a":{"y":2}}"#).rows("exploded"), [r#"{"a.y":2,"b":0}"#]);
    assert_eq!(query(options, r#"{"a":{"b":1},"a.b":2}"#).reject_codes(), ["name_clash"]);
}

#[test]
fn esri_shapes_convert() {
    for (shape, wanted) in [
        (r#"{"hasM":true,"points":[[1.50,2,9]]}"#, r#"{"type":"MultiPoint","coordinates":[[1.50,2]]}"#),
        (
            r#"{"hasZ":true,"hasM":true,"features":[{"geometry":{"paths":[[[0,0,5,9],[1,1,6,9]]]}}]}"#,
            r#"{"type":"LineString","coordinates":[[0,0,5],[1,1,6]]}"#,
        ),
        (
            r#"{"xmin":0,"ymin":1,"xmax":2,"ymax":3}"#,
            r#"{"type":"Polygon","coordinates":[[[0,1],[2,1],[2,3],[0,3],[0,1]]]}"#,
        ),
        (
            r#"{"rings":[[[0,0],[1,0],[1,1]]]}"#,
            r#"{"type":"Polygon","coordinates":[[[0,0],[1,0],[1,1],[0,0]]]}"#,
        ),
        (r#"{"rings":[]}"#, "null"),
        (r#"{"curvePaths":[[[0,0],{"c":[[1,1],[2,2]]}]]}"#, "null"),
        (r#"{"paths":[[["a",0],[1,1]]]}"#, "bad_value"),
    ] {
        assert_eq!(esri(shape), wanted, "{shape}");
    }
}

#[test]
fn a_hole_belongs_to_the_smallest_shell_around_it() {
    let square = |low: i32, high: i32, clockwise: bool| match clockwise {
        true => format!("[[{low},{low}],[{low},{high}],[{high},{high}],[{high},{low}],[{low},{low}]]"),
        false => format!("[[{low},{low}],[{high},{low}],[{high},{high}],[{low},{high}],[{low},{low}]]"),
    };
    let rings = [square(4, 5, false), square(0, 9, true), square(3, 6, true), square(1, 8, false)].join(",");
    let polygons = format!(
        "[{},{}],[{},{}]",
        square(0, 9, false),
        square(1, 8, true),
        square(3, 6, false),
        square(4, 5, true)
    );
    assert_eq!(
        esri(&format!(r#"{{"rings":[{rings}]}}"#)),
        format!(r#"{{"type":"MultiPolygon","coordinates":[{polygons}]}}"#)
    );
}
