//! Real files. They are other people's, so these run only when `JSONMILL_SHARED` names their folder.

use std::fs::read_to_string;

use jsonmill_tests::{Sandbox, built, shared};
use rusqlite::Connection;

#[test]
#[ignore = "needs JSONMILL_SHARED"]
fn the_catalogue_gives_its_four_tables_through_the_libraries() {
    let folder = shared().join("data/catalog");
    Sandbox::with(&[])
        .jsonmill(&[
            "test",
            folder.to_str().unwrap(),
            "--no-builtin-plugins",
            "--plugin",
            built().to_str().unwrap(),
        ])
        .succeeds();
}

#[test]
#[ignore = "needs JSONMILL_SHARED"]
fn the_tabulated_catalogue_joins_back_to_its_areas() {
    let sandbox = Sandbox::with(&[]);
    let folder = shared().join("data/catalog");
    sandbox
        .jsonmill(&["tabulate", folder.join("citm_catalog.json").to_str().unwrap(), "-o", "out.sqlite"])
        .succeeds();
    let database = Connection::open(sandbox.path("out.sqlite")).unwrap();
    let areas = "SELECT id || ',' || seatCategoryId || ',' || performances_seatCategories_areas_index || ',' || areaId
        FROM performances_seatCategories_areas AS areas
        JOIN performances_seatCategories USING (performances_index, performances_seatCategories_index)
        JOIN performances USING (performances_index) ORDER BY areas.rowid";
    let rows: Vec<String> = database
        .prepare(areas)
        .unwrap()
        .query_map([], |row| row.get(0))
        .unwrap()
        .map(Result::unwrap)
        .collect();
    assert_eq!(
        rows,
        Vec::from_iter(read_to_string(folder.join("expected/areas.csv")).unwrap().lines().skip(1))
    );
    assert_eq!(
        database.query_row("SELECT count(events_key) FROM events", [], |row| row.get::<_, i64>(0)).unwrap(),
        184
    );
}

#[test]
#[ignore = "needs JSONMILL_SHARED"]
fn a_border_keeps_every_digit() {
    let border = read_to_string(shared().join("data/switzerland.geo.json")).unwrap();
    let job = "[[input]]\npath = 'in.json'\n[[step]]\nuse = 'json-query'\nmode = 'explode'\nquery = 'json'\nformat = 'geojson'\n[[output]]\npath = 'out.geojson'";
    let sandbox = Sandbox::with(&[("job.toml", job), ("in.json", &border)]);
    sandbox.run(&[]).succeeds();
    let coordinates = |text: &str| text[text.find("[[[").unwrap()..text.rfind("]]]").unwrap()].to_owned();
    assert_eq!(coordinates(&sandbox.read("out.geojson")), coordinates(&border));
}

#[test]
#[ignore = "needs JSONMILL_SHARED"]
fn other_writers_parquet_is_read_whole() {
    let sandbox = Sandbox::with(&[("job.toml", "[[input]]\n[rejects]\npath = 'rejects.jsonl'")]);
    let read = |name: &str| {
        sandbox.run(&[shared().join("suites/parquet").join(name).to_str().unwrap()]).succeeds().stdout
    };
    assert_eq!(read("repeated_no_annotation.parquet").lines().count(), 6);
    let plain = read("alltypes_plain.parquet");
    assert_eq!(plain.lines().count(), 8);
    assert!(
        plain.contains(r#""float_col":1.100000023841858,"double_col":10.1,"date_string_col":"MDMvMDEvMDk=""#),
        "{plain}"
    );
    assert_eq!(read("dict-page-offset-zero.parquet"), "{\"l_partkey\":1552}\n".repeat(39));
    assert_eq!(read("int96_from_spark.parquet").lines().nth(2), Some(r#"{"a":"9999-12-31T03:00:00Z"}"#));
    assert_eq!(sandbox.rows("rejects.jsonl").len(), 1);
}
