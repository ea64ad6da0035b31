//! The model and crash tests of the SQL databases.

use jsonmill_tests::Warehouse;

use super::crashes::kill_count;
use crate::crashes::{each_step_leaves_each_record_once, random_kills_leave_each_record_once};
use crate::merging::{days_equal_the_winning_versions, tabulated_days_equal_the_last_versions};

#[test]
fn merged_days_equal_the_winning_versions() {
    (1..=3).for_each(|seed| days_equal_the_winning_versions(&Warehouse::delta(), seed));
}

#[test]
fn tabulated_days_equal_their_last_versions() {
    (1..=2).for_each(|seed| tabulated_days_equal_the_last_versions(&Warehouse::delta(), seed));
}

#[test]
fn an_append_has_each_record_once_after_a_crash_at_any_step() {
    each_step_leaves_each_record_once(Warehouse::delta);
}

#[test]
fn an_append_has_each_record_once_after_random_kills() {
    random_kills_leave_each_record_once(&Warehouse::delta(), kill_count());
}

#[test]
#[ignore = "needs tests/servers"]
fn days_in_a_store_equal_the_models() {
    days_equal_the_winning_versions(&Warehouse::delta_in_store(), 4);
    tabulated_days_equal_the_last_versions(&Warehouse::delta_in_store(), 3);
}

#[test]
#[ignore = "needs tests/servers"]
fn an_append_in_a_store_has_each_record_once() {
    each_step_leaves_each_record_once(Warehouse::delta_in_store);
    random_kills_leave_each_record_once(&Warehouse::delta_in_store(), kill_count());
}
