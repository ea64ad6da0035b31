//! Outputs that log in to one database in different ways.

use jsonmill_tests::{Outcome, Warehouse};

use super::new_user;

/// Runs a job that merges one row into the table `first` by one URL, and into `second` by the other.
fn load(warehouse: &Warehouse, urls: [&str; 2], options: &str, sections: &str) -> Outcome {
    let mut job = format!("{sections}\n[[input]]\npath = 'in.csv'\n");
    for (url, table) in urls.into_iter().zip(["first", "second"]) {
        job += &format!(
            "[[output]]\nuse = 'postgres'\nurl = '{url}'\ntable = '{table}'\nif_exists = 'merge'\nkey = ['id']\n{options}\n"
        );
    }
    warehouse.sandbox.write("job.toml", job);
    warehouse.sandbox.write("in.csv", "id\na\n");
    warehouse.sandbox.run(&[])
}

fn tables(warehouse: &Warehouse) -> Vec<String> {
    warehouse.rows(
        "SELECT tablename, schemaname, tableowner FROM pg_tables WHERE tablename IN ('first', 'second') ORDER BY 1",
    )
}

#[test]
#[ignore = "needs tests/servers"]
fn each_user_writes_its_own_table_also_in_one_schema() {
    let warehouse = Warehouse::postgres();
    let (sales, sales_url) = new_user(&warehouse, "sales");
    let (stock, stock_url) = new_user(&warehouse, "stock");
    warehouse.rows(&format!("GRANT CREATE ON SCHEMA public TO {sales}, {stock}"));
    for _ in 0..2 {
        load(&warehouse, [&sales_url, &stock_url], "", "").succeeds();
        assert_eq!(tables(&warehouse), [format!("first|public|{sales}"), format!("second|public|{stock}")]);
        assert_eq!(warehouse.rows("TABLE first UNION ALL TABLE second"), ["a", "a"]);
    }
    // Two transactions can't both move the state.
    load(&warehouse, [&sales_url, &stock_url], "", "[state]\nname = 'both'").fails(2, "needs a `path`");
}

#[test]
#[ignore = "needs tests/servers"]
fn the_second_outputs_settings_count_too() {
    let warehouse = Warehouse::postgres();
    let url = warehouse.destination();
    load(&warehouse, [&url, &url.replace("dummy-secret", "wrong")], "", "")
        .fails(1, "password authentication");
    load(&warehouse, [&url, &url.replace("root.crt", "stranger.crt")], "", "").fails(1, "not trusted");
    assert_eq!(tables(&warehouse), [""; 0]);

    warehouse.rows("CREATE SCHEMA other");
    load(&warehouse, [&url, &format!("{url}&options=-csearch_path%3Dother")], "", "").succeeds();
    assert_eq!(tables(&warehouse), ["first|public|tester", "second|other|tester"]);
    // The same login, spelled otherwise, shares the transaction and so the state.
    load(&warehouse, [&url, &format!("{url}&user=tester")], "", "[state]\nname = 'both'").succeeds();
}

#[test]
#[ignore = "needs tests/servers"]
fn outputs_that_would_wait_for_each_other_fail_and_say_so() {
    let warehouse = Warehouse::postgres();
    let (stock, stock_url) = new_user(&warehouse, "stock");
    warehouse.rows(&format!("ALTER ROLE {stock} SUPERUSER"));
    // Each would make the schema, and the second can't know yet whether the first will commit.
    load(&warehouse, [&warehouse.destination(), &stock_url], "schema = 'shared'", "")
        .fails(1, "a lock that another output of this job holds");
    assert_eq!(tables(&warehouse), [""; 0]);
    warehouse.rows("CREATE SCHEMA shared");
    load(&warehouse, [&warehouse.destination(), &stock_url], "schema = 'shared'", "").succeeds();
}
