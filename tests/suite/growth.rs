//! Inputs that are cheap only if the work grows no faster than they do. A cap on processor time, many
//! times what they need, stands in for hours.

use jsonmill_tests::Sandbox;

#[test]
fn a_query_from_the_root_is_answered_once() {
    let rows = Vec::from_iter((0..300_000).map(|id| format!("{{\"id\":{id},\"a\":[{id}]}}")));
    let sandbox = Sandbox::with(&[("in.json", &format!("{{\"r\":[{}]}}", rows.join(",")))]);
    for path in ["$.r[?@.id == $.r[-1].id].id", "$.r[*].a[?@ == $.r[-1].id]"] {
        let found = sandbox.shell(&format!("ulimit -t 60; $JSONMILL query '{path}' in.json")).succeeds();
        assert_eq!(found.stdout, "299999\n");
    }
}

#[test]
fn many_rings_are_sorted_into_polygons() {
    const COUNT: i64 = 40_000;
    let square =
        |x: i64, y: i64, side: i64| format!("[[{x},{y}],[{},{y}],[{0},{1}],[{x},{1}]]", x + side, y + side);
    let saw: String = (0..COUNT).map(|n| format!(",[{},{}]", COUNT * 2 - n * 2, -2 - n % 2)).collect();
    let shell = format!("[[-1,-1],[-1,9999],[{},9999]{saw}]", COUNT * 2);
    let in_one_shell = (0..COUNT).map(|n| square(n % 200 * 3, n / 200 * 3, 1)).chain([shell]).collect();
    let in_each_other = (1..=COUNT).map(|n| square(-n, -n, n * 2)).collect();
    let job = "[[input]]\npath = 'in.json'\n[[step]]\nuse = 'json-query'\nmode = 'explode'\nquery = 'json'\n\
        format = 'esrijson'\n[[output]]\npath = '-'\nvalue = 'geometry'";
    for (rings, kind, parts) in
        [(in_one_shell, "Polygon", COUNT + 1), (in_each_other, "MultiPolygon", COUNT / 2)]
    {
        let rings: Vec<String> = rings;
        let sandbox =
            Sandbox::with(&[("job.toml", job), ("in.json", &format!("{{\"rings\":[{}]}}", rings.join(",")))]);
        let geometry: serde_json::Value =
            sandbox.shell("ulimit -t 30; $JSONMILL run job.toml").succeeds().stdout.parse().unwrap();
        assert_eq!(
            (&geometry["type"], geometry["coordinates"].as_array().unwrap().len() as i64),
            (&kind.into(), parts)
        );
    }
}
