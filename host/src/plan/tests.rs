//! Plans small jobs, and looks at their graphs.

use super::{Node, Plan, Port, RowTiming, Tap, TapAt, Wiring};
use crate::{Job, JobOptions, Result};

const ORDERS: &str = "[[input]]\nname = 'orders'\npath = 'orders.csv'\n";
const SHOPS: &str = "[[input]]\nname = 'shops'\npath = 'shops.csv'\n";
const LOOKUP: &str = "[[step]]\nuse = 'lookup'\nfrom = 'orders'\ntable = 'shops'\non = { shop = 'shop' }\n";

fn plan_with(text: &str, wiring: Wiring) -> Result<Plan> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("orders.csv"), "id,shop\n1,a\n").unwrap();
    std::fs::write(folder.path().join("shops.csv"), "town,shop\nLeeds,a\n").unwrap();
    let options = JobOptions { only_given_plugins: true, ..JobOptions::default() };
    Job::parse("job.toml", text, folder.path(), &options)?.plan(wiring)
}

fn plan(sections: &[&str]) -> Plan {
    plan_with(&sections.concat(), Wiring::default()).unwrap()
}

fn refusal(sections: &[&str]) -> String {
    plan_with(&sections.concat(), Wiring::default()).err().unwrap().message
}

fn port<'p>(plan: &'p Plan, label: &str) -> &'p Port {
    plan.ports.values().find(|port| port.label == label).unwrap()
}

fn reading_order(plan: &Plan) -> Vec<&str> {
    plan.reading_order.iter().map(|&input| plan.inputs[input].name.as_str()).collect()
}

#[test]
fn rows_are_late_if_their_table_is_read_after_them() {
    let table_last = plan(&[ORDERS, SHOPS, LOOKUP]);
    assert_eq!(reading_order(&table_last), ["orders", "shops"]);
    assert_eq!(port(&table_last, "lookup.output").timing, RowTiming::Late);

    let table_first = plan(&[SHOPS, ORDERS, LOOKUP]);
    assert_eq!(port(&table_first, "lookup.output").timing, RowTiming::Prompt);
}

#[test]
fn a_job_that_commits_as_it_goes_reads_its_tables_first() {
    let plan = plan(&["[commit]\nrows = 10\n", ORDERS, SHOPS, LOOKUP]);
    assert_eq!(reading_order(&plan), ["shops", "orders"]);
    assert_eq!(port(&plan, "lookup.output").timing, RowTiming::Prompt);
}

#[test]
fn a_step_that_holds_rows_reorders_all_after_it_and_cannot_commit_as_it_goes() {
    let steps = "[[step]]\nuse = 'sort'\nby = ['id']\n[[step]]\nuse = 'select'\ncolumns = ['id']\n";
    assert_eq!(port(&plan(&[ORDERS, steps]), "select.output").timing, RowTiming::Reordered);
    assert!(refusal(&["[commit]\nrows = 10\n", ORDERS, steps]).contains("step `sort` holds rows back"));
}

#[test]
fn a_merge_has_each_column_once_and_stands_before_all_outputs() {
    let outputs =
        "[[output]]\npath = 'a.csv'\nfrom = 'orders'\n[[output]]\npath = 'b.csv'\nfrom = ['orders', 'shops']";
    let plan = plan(&[ORDERS, SHOPS, outputs]);
    let fields = &port(&plan, "orders + shops").schema.fields;
    assert_eq!(Vec::from_iter(fields.iter().map(|field| field.name())), ["id", "shop", "town"]);

    let Some(Node::Merge(merge)) = plan.nodes.values().next() else { panic!("the merge isn't first") };
    assert_eq!(merge.sources[0].places, [Some(0), Some(1), None]);
    assert_eq!(merge.sources[1].places, [None, Some(0), Some(1)]);
}

#[test]
fn a_step_cannot_read_one_below_it() {
    let steps = "[[step]]\nuse = 'distinct'\nfrom = 'sort'\n[[step]]\nuse = 'sort'\nby = ['id']\n";
    assert!(refusal(&[ORDERS, steps]).contains("rows only flow downwards"));
}

#[test]
fn with_a_tap_only_what_leads_to_it_is_needed() {
    let at = TapAt::Port(Some("orders".to_owned()));
    let tap = Tap { at, columns: None, receive: Box::new(|_| true) };
    let wiring = Wiring { taps: vec![tap], ..Wiring::default() };
    let plan = plan_with(&[ORDERS, SHOPS, LOOKUP].concat(), wiring).unwrap();
    let needed = plan.ports.values().filter(|port| port.is_needed).map(|port| port.label.as_str());
    assert_eq!(Vec::from_iter(needed), ["orders"]);
}

#[test]
fn concurrency_is_refused_for_a_step_that_needs_order_and_so_is_a_senseless_value() {
    let with_host = |host: &str| refusal(&[ORDERS, "[[step]]\nuse = 'sort'\nby = ['id']\nhost = ", host]);
    assert!(with_host("{ concurrency = 2 }").contains("step `sort` needs its rows in order"));
    assert!(with_host("{ concurrency = 0 }").contains("concurrency"));
    assert!(with_host("{ timeout_seconds = 0 }").contains("must be more than 0"));
    assert!(with_host("{ retrys = 1 }").contains("did you mean `retries`?"));
}
