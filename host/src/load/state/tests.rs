use std::path::Path;
use std::sync::Arc;

use super::facts::{Begun, LastBatch, Paths};
use super::{Home, Positions, Progress, State};
use crate::load::database::{DatabaseClient, TableSession};
use crate::store::Address;
use crate::{Job, JobOptions, Result};

fn home(folder: &Path, file: &str, is_shared: bool) -> Home {
    let options = JobOptions { only_given_plugins: true, ..JobOptions::default() };
    let job = Job::from_json(serde_json::json!({}), &options).unwrap();
    let sqlite = job.sqlite(&Arc::default()).unwrap();
    let address = Address::of_copy(file.to_owned(), folder.join(file));
    Home { name: "job".to_owned(), database: DatabaseClient::of_file(&sqlite, &address).unwrap(), is_shared }
}

fn at(part: &str, position: &str) -> Progress {
    Progress::from([("input".to_owned(), Positions::from([(part.to_owned(), position.to_owned())]))])
}

/// Moves it as a commit of rows does.
fn commit(state: &mut State, moved: Progress) -> Result<()> {
    let mut session = state.home.as_ref().unwrap().database.begin()?;
    state.advance(Some(&mut session), moved, true)?;
    session.commit()?;
    state.settle();
    Ok(())
}

fn tamper(home: &Home, sql: &str) {
    let Ok(TableSession::Sql(mut session)) = home.database.begin() else { panic!("it is SQLite") };
    assert!(session.execute(sql, &[]).unwrap() > 0);
    session.commit().unwrap();
}

fn problem<T>(outcome: Result<T>) -> String {
    outcome.err().expect("it should fail").message
}

#[test]
fn a_commit_changes_only_what_has_moved_and_an_amendment_waits_for_one() {
    let folder = tempfile::tempdir().unwrap();
    let home = home(folder.path(), "state", false);
    let mut state = State::read(home.clone()).unwrap();
    assert!(state.is_new());
    commit(&mut state, at("a", "1")).unwrap();
    commit(&mut state, at("b", "2")).unwrap();
    state.rename_input("input", "orders");
    assert_eq!(State::read(home.clone()).unwrap().positions("input").unwrap().len(), 2);

    state.save().unwrap();
    let stored = State::read(home).unwrap();
    assert_eq!(stored.to_json()["inputs"], serde_json::json!({ "orders": { "a": "1", "b": "2" } }));
    assert_eq!(stored.commits(), 2);
}

#[test]
fn of_two_runs_only_one_can_claim_it_or_move_it() {
    let folder = tempfile::tempdir().unwrap();
    let home = home(folder.path(), "state", false);
    let mut first = State::claim(home.clone()).unwrap();
    assert!(problem(State::claim(home.clone())).contains("another run is using"));

    // First neither has found a head, and then both have found the same.
    for _ in 0..2 {
        let mut second = State::read(home.clone()).unwrap();
        commit(&mut first, at("a", "first")).unwrap();
        assert!(problem(commit(&mut second, at("a", "second"))).contains("another program has changed it"));
    }
    drop(first);
    assert_eq!(State::claim(home).unwrap().positions("input").unwrap()["a"], "first");
}

#[test]
fn a_move_whose_transaction_is_lost_can_be_made_again() {
    let folder = tempfile::tempdir().unwrap();
    let home = home(folder.path(), "shop.sqlite", true);
    let mut state = State::read(home.clone()).unwrap();
    commit(&mut state, at("a", "1")).unwrap();
    let revision = state.revision();
    state.set_fact(&LastBatch("batch".to_owned()));
    state.advance(Some(&mut home.database.begin().unwrap()), at("a", "2"), true).unwrap();

    state.return_to(revision).unwrap();
    commit(&mut state, at("a", "2")).unwrap();
    let stored = State::read(home).unwrap();
    assert_eq!(stored.commits(), 2);
    assert!(stored.fact::<LastBatch>().is_some());
}

#[test]
fn damage_and_a_newer_version_are_refused() {
    for (change, wanted) in [
        ("UPDATE _jsonmill_state SET position = '9' WHERE part = 'a'", "it is damaged"),
        ("DELETE FROM _jsonmill_state WHERE part = 'a'", "it is damaged"),
        ("DELETE FROM _jsonmill_state WHERE part = ''", "it is damaged"),
        (
            r#"UPDATE _jsonmill_state SET position = '{"version":99}' WHERE part = ''"#,
            "needs a newer jsonmill",
        ),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let home = home(folder.path(), "state", false);
        commit(&mut State::read(home.clone()).unwrap(), at("a", "1")).unwrap();
        tamper(&home, change);
        assert!(problem(State::read(home)).contains(wanted), "{change}");
    }
}

#[test]
fn a_reset_mends_damage_and_never_gives_a_number_out_twice() {
    let folder = tempfile::tempdir().unwrap();
    let home = home(folder.path(), "state", false);
    let mut state = State::read(home.clone()).unwrap();
    state.set_fact(&LastBatch("batch".to_owned()));
    state.set_fact(&Paths(["out.csv".to_owned()].into()));
    commit(&mut state, at("a", "1")).unwrap();
    let mut session = home.database.begin().unwrap();
    state.begin(&mut session, &Begun::default()).unwrap();
    session.commit().unwrap();
    tamper(&home, "UPDATE _jsonmill_state SET position = '9' WHERE part = 'a'");

    State::reset(home.clone()).unwrap();
    let stored = State::read(home).unwrap();
    assert!(!stored.has_positions() && !stored.is_begun());
    assert_eq!(stored.commits(), 2);
    assert!(stored.fact::<LastBatch>().is_some() && stored.fact::<Paths>().is_none());
}

#[test]
fn a_state_that_changes_its_home_leaves_word_and_no_positions() {
    let folder = tempfile::tempdir().unwrap();
    let old = home(folder.path(), "shop.sqlite", true);
    let new = home(folder.path(), "state", false);
    commit(&mut State::read(old.clone()).unwrap(), at("a", "1")).unwrap();

    State::claim(new.clone()).unwrap().take_over(old.clone()).unwrap();
    let moved = State::read(new).unwrap();
    assert_eq!(moved.positions("input").unwrap()["a"], "1");
    assert_eq!(moved.commits(), 1);
    let left = State::read(old).unwrap();
    assert!(left.is_vacant() && !left.is_worth_moving());
    assert!(problem(left.check_not_moved()).contains("has moved to state"));
}
