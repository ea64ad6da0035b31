//! Reads a connection string as libpq does, connects, and tells passing faults from others.

use std::collections::HashMap;
use std::error::Error as _;
use std::time::Duration;

use jsonmill_sdk::{Error, Result};
use postgres::config::Host;
use postgres::error::SqlState;
use postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::tls;

/// Values then come as text that reads back the same, and no statement waits for a lock for ever.
const SESSION: &str = "SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET extra_float_digits = 3;
    SELECT set_config('lock_timeout', '60s', false) WHERE current_setting('lock_timeout') = '0'";

#[derive(Clone)]
pub struct Server {
    config: Config,
    tls: MakeRustlsConnect,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Takes out the settings for TLS, most of which the `postgres` crate refuses.
fn split_off_tls(url: &str) -> (String, HashMap<String, String>) {
    let (base, settings, separator) = match url.contains("://") {
        true => url.split_once('?').map_or((url, "", "&"), |(base, query)| (base, query, "&")),
        false => ("", url, " "),
    };
    let (mut kept, mut taken) = (Vec::new(), HashMap::new());
    for setting in settings.split(separator) {
        match setting.split_once('=').filter(|(key, _)| tls::SETTINGS.contains(key)) {
            Some((key, value)) => {
                let value =
                    percent_encoding::percent_decode_str(value.trim_matches('\'')).decode_utf8_lossy();
                taken.insert(key.to_owned(), value.into_owned());
            }
            None => kept.push(setting),
        }
    }
    for key in tls::SETTINGS {
        if let Some(value) = variable(&format!("PG{}", key.to_uppercase())) {
            taken.entry(key.to_owned()).or_insert(value);
        }
    }
    let kept = kept.join(separator);
    (if base.is_empty() { kept } else { format!("{}?{kept}", with_port(base)) }, taken)
}

/// The crate would give a host without a port the default one, in spite of `PGPORT`.
fn with_port(base: &str) -> String {
    let start = base.find("://").map_or(0, |at| at + 3);
    let end = base[start..].find('/').map_or(base.len(), |at| start + at);
    let host = base[start..end].rsplit('@').next().unwrap_or_default();
    match variable("PGPORT") {
        Some(port) if !host.is_empty() && (!host.contains(':') || host.ends_with(']')) => {
            format!("{}:{port}{}", &base[..end], &base[end..])
        }
        _ => base.to_owned(),
    }
}

fn fill_in(config: &mut Config) -> Result<()> {
    if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
        config.host(&variable("PGHOST").unwrap_or("localhost".to_owned()));
    }
    if let (Some(port), []) = (variable("PGPORT"), config.get_ports()) {
        config.port(port.parse().map_err(|_| Error::fail("PGPORT is no port number"))?);
    }
    if let (Some(user), None) = (variable("PGUSER"), config.get_user()) {
        config.user(&user);
    }
    if let (Some(password), None) = (variable("PGPASSWORD"), config.get_password()) {
        config.password(password);
    }
    if let (Some(name), None) = (variable("PGDATABASE"), config.get_dbname()) {
        config.dbname(&name);
    }
    if let (Some(options), None) = (variable("PGOPTIONS"), config.get_options()) {
        config.options(&options);
    }
    if config.get_application_name().is_none() {
        config.application_name("jsonmill");
    }
    if config.get_connect_timeout().is_none() {
        let seconds = variable("PGCONNECT_TIMEOUT").and_then(|seconds| seconds.parse().ok());
        config.connect_timeout(Duration::from_secs(seconds.unwrap_or(10)));
    }
    // A server that vanishes without a word is then given up after a minute.
    config
        .keepalives_idle(Duration::from_secs(15))
        .keepalives_interval(Duration::from_secs(5))
        .keepalives_retries(9);
    if config.get_tcp_user_timeout().is_none() {
        config.tcp_user_timeout(Duration::from_secs(120));
    }
    Ok(())
}

impl Server {
    pub fn parse(url: Option<&str>) -> Result<Server> {
        let (url, settings) = split_off_tls(url.unwrap_or_default());
        // The crate's message could quote a part of the password.
        let invalid = |_| {
            Error::option(
                "url",
                "`url` is not as in postgresql://user:password@host:5432/database?sslmode=require",
            )
        };
        let mut config: Config = url.parse().map_err(invalid)?;
        fill_in(&mut config)?;
        let is_local = |host: &Host| match host {
            Host::Tcp(name) => {
                name == "localhost"
                    || name.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
            }
            #[cfg(unix)]
            Host::Unix(_) => true,
        };
        let is_local = config.get_hostaddrs().is_empty() && config.get_hosts().iter().all(is_local);
        let (mode, tls) =
            tls::connector(&settings, is_local).map_err(|problem| Error::option("url", problem))?;
        config.ssl_mode(mode);
        Ok(Server { config, tls })
    }

    /// Without user and password.
    pub fn name(&self) -> String {
        let host = match (self.config.get_hosts().first(), self.config.get_hostaddrs().first()) {
            (Some(Host::Tcp(name)), _) => name.clone(),
            #[cfg(unix)]
            (Some(Host::Unix(folder)), _) => folder.display().to_string(),
            (None, address) => address.map(ToString::to_string).unwrap_or_default(),
        };
        let database = self.config.get_dbname().or(self.config.get_user()).unwrap_or_default();
        format!("postgresql://{host}:{}/{database}", self.config.get_ports().first().unwrap_or(&5432))
    }

    pub fn connect(&self) -> Result<Client> {
        let (server, (sender, receiver)) = (self.clone(), std::sync::mpsc::channel());
        // The crate's time limit covers only the socket, and not a server that accepts and then stays silent.
        std::thread::Builder::new().spawn(move || {
            let connected = server.config.connect(server.tls);
            let _ =
                sender.send(connected.and_then(|mut client| client.batch_execute(SESSION).map(|()| client)));
        })?;
        let patience = self.config.get_connect_timeout().copied().unwrap_or_default();
        let hosts = self.config.get_hosts().len().max(1) as u32;
        receiver
            .recv_timeout(patience * hosts)
            .map_err(|_| Error::transient("the server doesn't answer"))?
            .map_err(failed)
    }
}

pub fn failed(error: postgres::Error) -> Error {
    if let Some(said) = error.as_db_error() {
        let details = said
            .detail()
            .into_iter()
            .chain(said.where_().and_then(|place| place.split_once(", column ")).map(|(_, cell)| cell));
        let message = details.fold(said.message().to_owned(), |text, detail| {
            format!("{text}; {}", detail.replace('\n', ", "))
        });
        let passing = [
            SqlState::TOO_MANY_CONNECTIONS,
            SqlState::T_R_SERIALIZATION_FAILURE,
            SqlState::T_R_DEADLOCK_DETECTED,
        ];
        return match said.code() {
            code if *code == SqlState::DEPENDENT_OBJECTS_STILL_EXIST => {
                Error::fail(format!("{message}\n  `if_exists = \"truncate\"` keeps the table"))
            }
            // Connection exceptions, and a server that stops or starts.
            code if code.code().starts_with("08")
                || code.code().starts_with("57P0")
                || passing.contains(code) =>
            {
                Error::transient(message)
            }
            _ => Error::fail(message),
        };
    }
    let message = error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"));
    let cause = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>());
    let is_refused_by_tls =
        cause.and_then(|cause| cause.get_ref()).is_some_and(|inner| inner.is::<rustls::Error>());
    if is_refused_by_tls || cause.is_none() && message.contains("TLS") {
        Error::fail(format!("{message}; see to `sslrootcert`, or set `sslmode`"))
    } else if cause.is_some() || error.is_closed() {
        Error::transient(message)
    } else {
        Error::fail(message)
    }
}
