//! A PgBouncer of one test's own in front of the server, for settings that the shared servers don't have.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use jsonmill_tests::Sandbox;

use crate::connectors::eventually;

pub struct Front {
    process: Child,
    pub port: u16,
}

impl Front {
    /// It has its socket in the sandbox, and no TLS unless `settings` says so.
    pub fn start(sandbox: &Sandbox, settings: &str) -> Front {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        // PgBouncer refuses to stay root, and its account then needs the sandbox and the keys in it.
        let account = sandbox.shell("[ $(id -u) = 0 ] && echo postgres || id -un").succeeds().stdout;
        sandbox.write("front.users", "\"tester\" \"dummy-secret\"\n");
        let configuration = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir = {}\nuser = {account}auth_type = scram-sha-256\nauth_file = front.users\n\
             pool_mode = transaction\n{settings}\n",
            super::server_port(),
            sandbox.path("").display(),
        );
        sandbox.write("front.ini", configuration);
        sandbox.shell("chmod 777 . && find . -name 'server*.key' -exec chmod 644 {} +").succeeds();
        let path = std::env::var("PATH").unwrap() + ":/usr/sbin";
        let mut command = sandbox.prepare(Command::new("pgbouncer"));
        let process = command.env("PATH", path).arg("front.ini").stderr(Stdio::null()).spawn().unwrap();
        let mut front = Front { process, port };
        eventually(|| {
            assert_eq!(front.process.try_wait().unwrap(), None, "PgBouncer has not started");
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        front
    }
}

impl Drop for Front {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
