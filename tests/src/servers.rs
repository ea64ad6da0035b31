//! How to reach the servers that tests/servers has started.

/// A variable from the `env` file of tests/servers.
pub fn server_setting(name: &str) -> String {
    let hint = "start tests/servers, and `source` its env file";
    std::env::var("JSONMILL_SERVERS").and_then(|_| std::env::var(name)).expect(hint)
}
