//! Connection settings, with `psql` as the reference for what libpq does.

use std::process::Command;

use jsonmill_tests::{Outcome, Sandbox, Warehouse};

use super::front::Front;
use super::{append_job, database_name, server_port};

type Variables<'a> = &'a [(&'a str, &'a str)];

/// With the sandbox for a home, and no variable of libpq but these.
fn isolated(sandbox: &Sandbox, mut command: Command, variables: Variables) -> Outcome {
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("PG")) {
        command.env_remove(name);
    }
    Outcome::of(command.env("HOME", sandbox.path("")).envs(variables.iter().copied()))
}

fn ask(sandbox: &Sandbox, url: &str, variables: Variables, query: &str) -> Outcome {
    let input = format!("[[input]]\nuse = 'postgres'\nretries = 0\nurl = {url:?}\nquery = {query:?}");
    sandbox.write("job.toml", format!("{input}\n[[output]]\npath = '-'\nformat = 'csv'"));
    isolated(sandbox, sandbox.command(&["run", "job.toml"]), variables)
}

fn ask_libpq(sandbox: &Sandbox, url: &str, variables: Variables, query: &str) -> Outcome {
    let mut psql = sandbox.prepare(Command::new("psql"));
    psql.args(["-X", "--no-password", "--csv", "-c", query, "-d", url]);
    isolated(sandbox, psql, variables)
}

#[track_caller]
fn both_connect(sandbox: &Sandbox, url: &str, variables: Variables) {
    let query = "SELECT current_user::text AS who, current_database()::text AS db, current_setting('work_mem') AS mem";
    let reference = ask_libpq(sandbox, url, variables, query).succeeds().stdout;
    assert_eq!(ask(sandbox, url, variables, query).succeeds().stdout, reference);
}

#[track_caller]
fn both_refuse(sandbox: &Sandbox, url: &str, variables: Variables, saying: &str) {
    assert_ne!(ask_libpq(sandbox, url, variables, "SELECT 1").status, Some(0));
    let outcome = ask(sandbox, url, variables, "SELECT 1");
    assert!(outcome.status != Some(0) && outcome.stderr.contains(saying), "{}", outcome.stderr);
    assert!(!outcome.stderr.contains("dummy-secret"), "{}", outcome.stderr);
}

fn login(port: u16) -> String {
    format!("host=localhost hostaddr=127.0.0.1 port={port} user=tester password=dummy-secret dbname=postgres")
}

#[test]
#[ignore = "needs tests/servers"]
fn the_string_comes_before_the_service_and_that_before_the_variables() {
    let warehouse = Warehouse::postgres();
    let sandbox = &warehouse.sandbox;
    let port = server_port().to_string();
    let service =
        format!("[shop]\ndbname={}\noptions=-c work_mem=77kB\n[other]\nport=1", database_name(&warehouse));
    sandbox.write(".pg_service.conf", service);
    sandbox.write("services", "# A comment\n[shop]\n  dbname=template1\ndbname=other\n");
    let variables = [
        ("PGHOST", "127.0.0.1"),
        ("PGPORT", &port),
        ("PGUSER", "tester"),
        ("PGPASSWORD", "dummy-secret"),
        ("PGSSLMODE", "require"),
        ("PGDATABASE", "postgres"),
    ];
    let and = |name, value| [&variables[..], &[(name, value)]].concat();
    both_connect(sandbox, "postgresql://", &variables);
    both_connect(sandbox, "postgresql://127.0.0.1?options=-c%20work_mem%3D99kB", &variables);
    both_connect(sandbox, "postgresql://", &and("PGSERVICE", "shop"));
    both_connect(sandbox, "service = shop dbname=none dbname = 'postgres'", &and("PGSERVICE", "other"));
    both_connect(sandbox, "service=shop", &and("PGSERVICEFILE", "services"));
    both_connect(sandbox, "channel_binding=require target_session_attrs=primary", &variables);
    both_refuse(sandbox, "postgresql://", &and("PGSERVICE", "shpo"), "PGSERVICE names the service `shpo`");
    both_refuse(sandbox, "target_session_attrs=standby", &variables, "`target_session_attrs`");
    both_refuse(sandbox, "channel_binding=require sslmode=disable", &variables, "channel binding");
}

#[test]
#[ignore = "needs tests/servers"]
fn the_password_file_is_read_if_it_is_private() {
    let warehouse = Warehouse::postgres();
    let sandbox = &warehouse.sandbox;
    let port = server_port();
    let url = format!("postgresql://tester@127.0.0.1:{port}/postgres?sslmode=require");
    sandbox.write(".pgpass", format!("127.0.0.1:1:*:*:wrong\n127.0.0.1:{port}:*:tester:dummy\\-secret\n"));
    sandbox.shell("chmod 644 .pgpass").succeeds();
    both_refuse(sandbox, &url, &[], "`chmod 600` it");
    sandbox.shell("chmod 600 .pgpass").succeeds();
    both_connect(sandbox, &url, &[]);
    both_refuse(sandbox, &url, &[("PGPASSWORD", "wrong")], "password authentication failed");
    sandbox.shell("mv .pgpass passwords").succeeds();
    both_connect(sandbox, &url, &[("PGPASSFILE", "passwords")]);
}

#[test]
#[ignore = "needs tests/servers"]
fn a_server_without_tls_gets_nothing_where_tls_is_required() {
    let warehouse = Warehouse::postgres();
    let sandbox = &warehouse.sandbox;
    let front = Front::start(sandbox, "");
    let login = login(front.port);
    both_refuse(sandbox, &format!("{login} sslmode = require"), &[], "offers no TLS");
    both_refuse(sandbox, &login, &[("PGSSLMODE", "require")], "offers no TLS");
    both_connect(sandbox, &login, &[]);
    both_connect(sandbox, &format!("{login} sslmode=prefer"), &[]);
    let socket = format!("{login} hostaddr='' host={} sslmode=require", sandbox.path("").display());
    both_connect(sandbox, &socket, &[]);
    let two_hosts =
        format!("{login} host='' hostaddr=127.0.0.1,127.0.0.1 port={},{}", front.port, server_port());
    both_refuse(sandbox, &format!("{two_hosts} sslmode=require"), &[], "offers no TLS");
    drop(front);
    both_connect(sandbox, &format!("{two_hosts} sslmode=require"), &[]);
}

/// As in PostgreSQL's manual, `server-plain` has no extensions and `server-self` is its own root.
const CERTIFICATES: &str = "set -e
    request() { openssl req -new -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout $1.key -subj /CN=$2 \"${@:3}\"; }
    sign() { request $1 $2 | openssl x509 -req -days 9 -CA root.crt -CAkey root.key -CAcreateserial -out $1.crt \"${@:3}\"; }
    request root root -x509 -out root.crt
    request server-self localhost -x509 -out server-self.crt
    sign server-plain localhost
    sign server-address 127.0.0.1
    echo 'subjectAltName = DNS:db.test' > extensions
    sign server-named localhost -extfile extensions
    sign client tester
    openssl pkey -in client.key -aes128 -passout pass:phrase -out locked.key
    chmod 600 client.key locked.key
    cp root.crt 'our root.crt'
    printf '[ca]\ndefault_ca = own\n[own]\ndatabase = index\ndefault_md = sha256\ndefault_crl_days = 9\n' > ca.cnf
    touch index
    ca() { openssl ca -config ca.cnf -cert root.crt -keyfile root.key \"$@\"; }
    ca -gencrl -out empty.crl
    ca -revoke server-plain.crt
    mkdir lists
    ca -gencrl -out lists/root.crl
    openssl rehash lists";

fn front_with(sandbox: &Sandbox, certificate: &str, mode: &str) -> Front {
    let settings = format!(
        "client_tls_sslmode = {mode}\nclient_tls_ca_file = root.crt\n\
         client_tls_cert_file = {certificate}.crt\nclient_tls_key_file = {certificate}.key"
    );
    Front::start(sandbox, &settings)
}

#[test]
#[ignore = "needs tests/servers"]
fn certificates_are_judged_as_by_libpq() {
    let warehouse = Warehouse::postgres();
    let sandbox = &warehouse.sandbox;
    sandbox.shell(CERTIFICATES).succeeds();
    let verified = |front: &Front, more: &str| {
        format!("{} sslmode=verify-full sslrootcert=root.crt {more}", login(front.port))
    };

    let front = front_with(sandbox, "server-self", "require");
    both_connect(sandbox, &verified(&front, "sslrootcert=server-self.crt"), &[]);
    both_refuse(sandbox, &verified(&front, ""), &[], "not trusted");
    both_refuse(sandbox, &verified(&front, "sslmode=require"), &[], "not trusted");
    // Unlike libpq's default, ours checks.
    ask(sandbox, &login(front.port), &[], "SELECT 1").fails(1, "not trusted");

    let front = front_with(sandbox, "server-address", "require");
    both_connect(sandbox, &verified(&front, "host=127.0.0.1"), &[]);
    both_refuse(sandbox, &verified(&front, ""), &[], "not for the host localhost");

    let front = front_with(sandbox, "server-named", "require");
    both_connect(sandbox, &verified(&front, "host=db.test"), &[]);
    both_connect(sandbox, &verified(&front, "sslmode=verify-ca"), &[]);
    both_refuse(sandbox, &verified(&front, ""), &[], "not for the host localhost");

    let front = front_with(sandbox, "server-plain", "require");
    both_connect(sandbox, &format!("{} sslmode=require", login(front.port)), &[]);
    both_connect(sandbox, &verified(&front, "sslrootcert='our root.crt' sslcrl=empty.crl"), &[]);
    both_refuse(sandbox, &verified(&front, ""), &[("PGSSLCRL", "lists/root.crl")], "revoked");
    both_refuse(sandbox, &verified(&front, "sslcrldir=lists"), &[], "revoked");
    let by_default_files = format!("{} sslmode=verify-full", login(front.port));
    sandbox.shell("mkdir .postgresql && cp root.crt .postgresql").succeeds();
    both_connect(sandbox, &by_default_files, &[]);
    sandbox.shell("cp lists/root.crl .postgresql").succeeds();
    both_refuse(sandbox, &by_default_files, &[], "revoked");
    sandbox.shell("rm -r .postgresql").succeeds();

    let front = front_with(sandbox, "server-plain", "verify-full");
    both_connect(sandbox, &verified(&front, "sslcert=client.crt sslkey=client.key"), &[]);
    both_connect(sandbox, &verified(&front, "sslcert=client.crt sslkey=locked.key sslpassword=phrase"), &[]);
    both_refuse(
        sandbox,
        &verified(&front, "sslcert=client.crt sslkey=locked.key sslpassword=no"),
        &[],
        "`sslpassword`",
    );
    both_refuse(sandbox, &verified(&front, ""), &[], "can't connect");
}

#[test]
#[cfg_attr(not(feature = "whole-workspace"), ignore = "needs --workspace")]
fn a_setting_that_is_not_honoured_is_refused_by_name() {
    let sandbox = Sandbox::with_connectors(&["postgres"]);
    sandbox.write("in.csv", "id\n1\n");
    sandbox.write("root.crl", "");
    let check = |settings: &str, variables: Variables| {
        sandbox.write("job.toml", append_job(&format!("host=127.0.0.1 port=1 {settings}")));
        isolated(&sandbox, sandbox.command(&["check", "job.toml"]), variables)
    };
    check("gssencmode=disable sslcompression=0", &[("PGCLIENTENCODING", "utf8")]).succeeds();
    check("", &[("PGGSSENCMODE", "require")]).fails(2, "PGGSSENCMODE is supported only as");
    check("", &[("PGCONNECT_TIMEOUT", "soon")]).fails(2, "PGCONNECT_TIMEOUT must be a whole number");
    for (settings, saying) in [
        ("require_auth=scram-sha-256", "`require_auth` is not supported"),
        ("sslmod=require", "did you mean `sslmode`?"),
        ("sslcrl=missing.crl", "`sslcrl` names a file that can't be read"),
        ("sslmode=require sslcrl=root.crl", "`sslcrl` needs `sslrootcert`"),
        ("sslmode=verify-ca", "needs `sslrootcert`"),
        ("sslmode=require sslrootcert=system", "only with `sslmode=verify-full`"),
        ("port=1,2", "`port` must be one port"),
    ] {
        check(settings, &[]).fails(2, saying);
    }
}
