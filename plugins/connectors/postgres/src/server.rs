//! Finds a server that suits the settings, and starts a transaction there.
//!
//! A pooler such as PgBouncer may give each transaction another connection. So this crate sets nothing for the
//! session, and makes no lock, cursor, statement or temporary table that outlives a transaction.

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use jsonmill_sdk::{Error, Result};
use postgres::config::{ChannelBinding, LoadBalanceHosts, SslMode};
use postgres::{Client, Config};

use crate::endpoint::Endpoint;
use crate::errors::{describe, failed_whole, may_pass};
use crate::settings::{Settings, home_file, invalid, password_file};
use crate::tls::{Handshake, Tls};

/// Whatever the server's default, a statement then sees what others have committed while this one waited for a lock.
pub const READ_COMMITTED: &str = "ISOLATION LEVEL READ COMMITTED";

/// Values then come as text that reads back the same, and no statement waits for a lock for ever.
const TRANSACTION_SETTINGS: &str = "SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO';
    SET LOCAL extra_float_digits = 3;
    SELECT set_config('lock_timeout', '60s', true) WHERE current_setting('lock_timeout') = '0'";

/// The conditions for `target_session_attrs`.
const IS_STANDBY: &str = "pg_is_in_recovery()";
const WANTED_SERVERS: [(&str, WantedServer); 6] = [
    ("any", WantedServer::Any),
    ("read-write", WantedServer::Only("current_setting('transaction_read_only') = 'off'")),
    ("read-only", WantedServer::Only("current_setting('transaction_read_only') = 'on'")),
    ("primary", WantedServer::Only("NOT pg_is_in_recovery()")),
    ("standby", WantedServer::Only(IS_STANDBY)),
    ("prefer-standby", WantedServer::Rather(IS_STANDBY)),
];

/// Which servers will do, by a condition in SQL.
#[derive(Clone, Copy)]
enum WantedServer {
    Any,
    Only(&'static str),
    Rather(&'static str),
}

#[derive(Clone)]
pub struct Server {
    endpoints: Vec<Endpoint>,
    /// All but the endpoint, the TLS mode and a password from the file.
    config: Config,
    user: String,
    database: String,
    password_file: Option<PathBuf>,
    /// For each attempt, up to the end of the login.
    patience: Duration,
    wanted: WantedServer,
    tls: Tls,
}

/// Why no connection was made.
struct LoginFailure {
    reason: String,
    may_pass: bool,
}

impl From<postgres::Error> for LoginFailure {
    fn from(error: postgres::Error) -> LoginFailure {
        LoginFailure { reason: describe(&error), may_pass: may_pass(&error) }
    }
}

fn configure_socket(config: &mut Config, settings: &Settings) -> Result<()> {
    // With these defaults, a server that vanishes without a word is given up after a minute or two.
    config.keepalives(settings.number("keepalives")? != Some(0));
    let seconds = |keyword, default| -> Result<Option<Duration>> {
        // 0 stands for the system's default.
        let seconds = settings.number(keyword)?.unwrap_or(default);
        Ok(Some(Duration::from_secs(seconds.into())).filter(|time| !time.is_zero()))
    };
    if let Some(idle) = seconds("keepalives_idle", 15)? {
        config.keepalives_idle(idle);
    }
    if let Some(interval) = seconds("keepalives_interval", 5)? {
        config.keepalives_interval(interval);
    }
    if let count @ 1.. = settings.number("keepalives_count")?.unwrap_or(9) {
        config.keepalives_retries(count);
    }
    if let milliseconds @ 1.. = settings.number("tcp_user_timeout")?.unwrap_or(120_000) {
        config.tcp_user_timeout(Duration::from_millis(milliseconds.into()));
    }
    Ok(())
}

fn configure(settings: &Settings) -> Result<Config> {
    let mut config = Config::new();
    configure_socket(&mut config, settings)?;
    if let Some(password) = settings.get("password") {
        config.password(password);
    }
    if let Some(options) = settings.get("options") {
        config.options(options);
    }
    let application = settings.get("application_name").or(settings.get("fallback_application_name"));
    config.application_name(application.unwrap_or("jsonmill"));
    let bindings = [
        ("disable", ChannelBinding::Disable),
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
    ];
    if let Some(binding) = settings.choice("channel_binding", &bindings)? {
        config.channel_binding(binding);
    }
    let orders = [("disable", LoadBalanceHosts::Disable), ("random", LoadBalanceHosts::Random)];
    if let Some(order) = settings.choice("load_balance_hosts", &orders)? {
        config.load_balance_hosts(order);
    }
    Ok(config)
}

impl Server {
    pub fn parse(url: Option<&str>) -> Result<Server> {
        let settings = Settings::read(url.unwrap_or_default())?;
        let user = match settings.get("user") {
            Some(user) => user.to_owned(),
            None => {
                whoami::username().map_err(|_| invalid("this account has no name, so `url` needs a user"))?
            }
        };
        let database = settings.get("dbname").unwrap_or(&user).to_owned();
        let mut config = configure(&settings)?;
        config.user(&user).dbname(&database);
        // libpq would wait for ever by default.
        let patience = match settings.number("connect_timeout")?.unwrap_or(10) {
            0 => Duration::MAX,
            seconds => Duration::from_secs(seconds.into()),
        };
        Ok(Server {
            endpoints: Endpoint::all(&settings)?,
            config,
            user,
            database,
            password_file: settings.get("passfile").map(PathBuf::from).or_else(|| home_file(".pgpass")),
            patience,
            wanted: settings.choice("target_session_attrs", &WANTED_SERVERS)?.unwrap_or(WantedServer::Any),
            tls: Tls::read(&settings)?,
        })
    }

    /// Without user and password.
    pub fn name(&self) -> String {
        format!("postgresql://{}/{}", self.endpoints[0].name(), self.database)
    }

    /// A hash of how it logs in and protects the connection. Its key is this process's, so it gives no password away.
    pub fn login(&self) -> String {
        static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let config = &self.config;
        let protection = format!("{:?} {:?}", self.tls, config.get_channel_binding());
        format!(
            "{:016x}",
            KEY.hash_one((&self.user, config.get_password(), config.get_options(), protection))
        )
    }

    /// Connects, and starts a transaction with these modes of `BEGIN`.
    ///
    /// Dropping the client within the transaction closes the connection, which a pooler then discards.
    pub fn begin(&self, modes: &str) -> Result<Client> {
        let mut client = self.connect()?;
        client.batch_execute(&format!("BEGIN {modes}; {TRANSACTION_SETTINGS}")).map_err(failed_whole)?;
        Ok(client)
    }

    fn connect(&self) -> Result<Client> {
        let mut endpoints = self.endpoints.clone();
        if self.config.get_load_balance_hosts() == LoadBalanceHosts::Random {
            let dice = RandomState::new();
            endpoints.sort_by_key(|endpoint| dice.hash_one(endpoint.name()));
        }
        let mut second_best = None;
        let mut failures = Vec::new();
        for endpoint in &endpoints {
            let mut failure = match self.log_in(endpoint).and_then(|client| self.examine(client)) {
                Ok((client, true)) => return Ok(client),
                Ok((client, false)) if matches!(self.wanted, WantedServer::Rather(_)) => {
                    second_best.get_or_insert(client);
                    continue;
                }
                // A standby may be about to take over.
                Ok(_) => LoginFailure {
                    reason: "the server is not as `target_session_attrs` asks".to_owned(),
                    may_pass: true,
                },
                Err(failure) => failure,
            };
            if endpoints.len() > 1 {
                failure.reason = format!("{}: {}", endpoint.name(), failure.reason);
            }
            // As in libpq, a server that refuses the login ends the search.
            let is_final = !failure.may_pass;
            failures.push(failure);
            if is_final {
                break;
            }
        }
        if let Some(client) = second_best {
            return Ok(client);
        }
        let reasons = Vec::from_iter(failures.iter().map(|failure| failure.reason.as_str())).join("; ");
        if failures.iter().any(|failure| failure.may_pass) {
            Err(Error::transient(reasons))
        } else {
            Err(Error::fail(reasons))
        }
    }

    /// Also says whether the server is of the kind that is wanted.
    fn examine(&self, mut client: Client) -> Result<(Client, bool), LoginFailure> {
        let (WantedServer::Only(condition) | WantedServer::Rather(condition)) = self.wanted else {
            return Ok((client, true));
        };
        let suits = client.query_typed_one(&format!("SELECT {condition}"), &[])?.try_get(0)?;
        Ok((client, suits))
    }

    fn log_in(&self, endpoint: &Endpoint) -> Result<Client, LoginFailure> {
        let mut config = self.config.clone();
        config.host(&endpoint.host).port(endpoint.port);
        if let Some(address) = endpoint.address {
            config.hostaddr(address);
        }
        // The file is read for each connection, so that a long run follows a change of password.
        let mut file_problem = None;
        if config.get_password().is_none()
            && let Some(file) = &self.password_file
        {
            let port = endpoint.port.to_string();
            match password_file::look_up(file, [endpoint.login_host(), &port, &self.database, &self.user]) {
                Ok(Some(password)) => {
                    config.password(password);
                }
                Ok(None) => {}
                Err(problem) => file_problem = Some(problem),
            }
        }

        let mut reasons = Vec::new();
        for &mode in self.tls.attempts(endpoint) {
            config.ssl_mode(mode);
            match self.attempt(config.clone()) {
                Ok(client) => return Ok(client),
                Err(failure) if failure.may_pass => return Err(failure),
                Err(failure) => reasons.push(failure.reason),
            }
        }
        reasons.dedup();
        reasons.extend(file_problem);
        Err(LoginFailure { reason: reasons.join("; "), may_pass: false })
    }

    fn attempt(&self, mut config: Config) -> Result<Client, LoginFailure> {
        let passing = |reason: &str| LoginFailure { reason: reason.to_owned(), may_pass: true };
        if self.patience != Duration::MAX {
            config.connect_timeout(self.patience);
        }
        let needs_tls = config.get_ssl_mode() == SslMode::Require;
        let handshake = Handshake::new(self.tls.clone());
        let (sender, receiver) = mpsc::channel();
        // The crate's time limit covers only the socket, and not a server that accepts and then stays silent.
        let for_thread = handshake.clone();
        std::thread::Builder::new()
            .spawn(move || _ = sender.send(config.connect(for_thread)))
            .map_err(|error| passing(&error.to_string()))?;
        match receiver.recv_timeout(self.patience) {
            Ok(Ok(client)) => Ok(client),
            Ok(Err(error)) if needs_tls && !handshake.has_begun() && !may_pass(&error) => Err(LoginFailure {
                reason: "the server offers no TLS; set `sslmode=disable` if that is safe".to_owned(),
                may_pass: false,
            }),
            Ok(Err(error)) => Err(error.into()),
            Err(_) => Err(passing("the server doesn't answer")),
        }
    }
}
