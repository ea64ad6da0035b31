//! A commit whose answer is lost.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;

use jsonmill_tests::{Outcome, Warehouse};

use super::{append_job, new_user, server_port};

/// Both ends of a connection whose client has sent rows and then `COMMIT`, which the server hasn't got.
struct HeldCommit {
    client: TcpStream,
    server: TcpStream,
    message: Vec<u8>,
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

/// Passes on what the client sends, up to such a commit if it gets to hold one.
fn forward(mut client: TcpStream, mut server: TcpStream, held: Option<mpsc::Sender<HeldCommit>>) {
    let mut buffer = vec![0; 1 << 16];
    let mut has_rows = false;
    while let Ok(count @ 1..) = client.read(&mut buffer) {
        let message = &buffer[..count];
        has_rows |= contains(message, b"third-row");
        if let Some(held) = &held
            && has_rows
            && contains(message, b"COMMIT\0")
        {
            let commit = HeldCommit { client, server, message: message.to_vec() };
            // Once the test has had its commit, later ones pass.
            if let Err(mpsc::SendError(mut later)) = held.send(commit) {
                later.server.write_all(&later.message).unwrap();
                forward(later.client, later.server, None);
            }
            return;
        }
        if server.write_all(message).is_err() {
            break;
        }
    }
    let _ = server.shutdown(Shutdown::Both);
}

/// Loads three rows through a relay, which gives their first commit to `interfere` and then hangs up.
fn load_through_relay(warehouse: &Warehouse, url: &str, interfere: impl FnOnce(&mut HeldCommit)) -> Outcome {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let port = server_port();
    let (sender, commits) = mpsc::channel();
    std::thread::spawn(move || {
        for client in listener.incoming().map(Result::unwrap) {
            let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else { continue };
            let mut from_server = server.try_clone().unwrap();
            let mut to_client = client.try_clone().unwrap();
            std::thread::spawn(move || {
                let _ = std::io::copy(&mut from_server, &mut to_client);
            });
            let sender = sender.clone();
            std::thread::spawn(move || forward(client, server, Some(sender)));
        }
    });

    let url =
        url.replace(&format!("127.0.0.1:{port}"), &address.to_string()).replace("verify-full", "disable");
    warehouse.sandbox.write("job.toml", append_job(&url));
    warehouse.sandbox.write("in.csv", "id\nfirst-row\nsecond-row\nthird-row\n");
    let run = warehouse.sandbox.command(&["run", "job.toml"]).spawn().unwrap();
    let mut commit = commits.recv_timeout(std::time::Duration::from_secs(60)).expect("no commit has come");
    drop(commits);
    interfere(&mut commit);
    let _ = commit.client.shutdown(Shutdown::Both);
    let _ = commit.server.shutdown(Shutdown::Write);
    run.wait_with_output().unwrap().into()
}

fn lose_the_answer(commit: &mut HeldCommit) {
    commit.client.shutdown(Shutdown::Both).unwrap();
    commit.server.write_all(&commit.message).unwrap();
}

#[test]
#[ignore = "needs tests/servers"]
fn the_rows_land_once_whether_the_commit_or_its_answer_is_lost() {
    let warehouse = Warehouse::postgres();
    load_through_relay(&warehouse, &warehouse.destination(), |_| {}).succeeds();
    assert_eq!(warehouse.rows("SELECT count(*) FROM t"), ["3"]);
    load_through_relay(&warehouse, &warehouse.destination(), lose_the_answer).succeeds();
    assert_eq!(warehouse.rows("SELECT count(*) FROM t"), ["6"]);
    assert_eq!(warehouse.rows("SELECT count(*) FROM _jsonmill_commits"), ["0"]);
}

#[test]
#[ignore = "needs tests/servers"]
fn another_transaction_with_the_same_id_is_not_taken_for_ours() {
    let warehouse = Warehouse::postgres_to_restart();
    warehouse.rows("CREATE TABLE t (id text); CREATE TABLE other (n integer)");
    // The crash must lose all trace of the transaction, so the server may not write its log meanwhile.
    let pause_log = "ALTER SYSTEM SET wal_writer_delay = '10s'";
    for statement in [pause_log, "SELECT pg_reload_conf()", "CHECKPOINT"] {
        warehouse.rows(statement);
    }
    let outcome = load_through_relay(&warehouse, &warehouse.destination(), |commit| {
        // This ends the relaying of answers, so the client hears of the crash only when the ids are given out again.
        commit.server.shutdown(Shutdown::Read).unwrap();
        warehouse.restart();
        warehouse.rows("DO 'BEGIN FOR n IN 1..20 LOOP INSERT INTO other VALUES (n); COMMIT; END LOOP; END'");
    });
    warehouse.rows("ALTER SYSTEM RESET wal_writer_delay");
    warehouse.rows("SELECT pg_reload_conf()");
    outcome.succeeds();
    assert_eq!(warehouse.rows("SELECT count(*) FROM t"), ["3"]);
}

#[test]
#[ignore = "needs tests/servers"]
fn without_a_receipt_the_job_says_that_the_outcome_is_unknown() {
    let warehouse = Warehouse::postgres();
    let (user, url) = new_user(&warehouse, "loader");
    warehouse.rows(&format!(
        "CREATE TABLE t (id text); GRANT INSERT ON t TO {user}; REVOKE CREATE ON SCHEMA public FROM PUBLIC"
    ));
    load_through_relay(&warehouse, &url, |_| {}).succeeds();
    load_through_relay(&warehouse, &url, lose_the_answer).fails(1, "not known whether the rows were stored");
    assert_eq!(warehouse.rows("SELECT count(*) FROM t"), ["6"]);
}
