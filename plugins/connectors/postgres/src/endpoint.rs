//! The places where a server may be, from `host`, `hostaddr` and `port`.

use std::net::IpAddr;
use std::path::Path;

use jsonmill_sdk::Result;

use crate::settings::Settings;

/// Where the common builds of PostgreSQL put their sockets.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

#[derive(Clone)]
pub struct Endpoint {
    /// A name, an address, or the folder of a Unix socket.
    pub host: String,
    /// Where to connect, in place of looking up the host.
    pub address: Option<IpAddr>,
    pub port: u16,
}

impl Endpoint {
    pub fn all(settings: &Settings) -> Result<Vec<Endpoint>> {
        let hosts = settings.list("host");
        let addresses = settings.list("hostaddr");
        let ports = settings.list("port");
        let count = hosts.len().max(addresses.len()).max(1);
        if !hosts.is_empty() && !addresses.is_empty() && hosts.len() != addresses.len() {
            return Err(settings.refuse("hostaddr", "must have one address for each host"));
        } else if ports.len() > 1 && ports.len() != count {
            return Err(settings.refuse("port", "must be one port, or one for each host"));
        }

        let mut endpoints = Vec::new();
        for place in 0..count {
            let port = match ports.get(place).or(ports.first()) {
                None | Some(&"") => 5432,
                Some(port) => {
                    port.trim().parse().map_err(|_| settings.refuse("port", "is no port number"))?
                }
            };
            let address: Option<IpAddr> = match addresses.get(place) {
                None | Some(&"") => None,
                Some(text) => {
                    Some(text.parse().map_err(|_| settings.refuse("hostaddr", "is no IP address"))?)
                }
            };
            let host = match (hosts.get(place), address) {
                (None | Some(&""), None) => default_host(port).to_owned(),
                (None | Some(&""), Some(address)) => address.to_string(),
                (Some(host), _) if host.starts_with('@') => {
                    return Err(settings.refuse("host", "names an abstract socket, which is not supported"));
                }
                (Some(host), None) if cfg!(windows) && host.starts_with('/') => {
                    return Err(
                        settings.refuse("host", "names a Unix socket, which is not supported on Windows")
                    );
                }
                (Some(host), _) => (*host).to_owned(),
            };
            endpoints.push(Endpoint { host, address, port });
        }
        Ok(endpoints)
    }

    pub fn is_socket(&self) -> bool {
        self.address.is_none() && self.host.starts_with('/')
    }

    pub fn is_loopback(&self) -> bool {
        match self.address.or_else(|| self.host.parse().ok()) {
            Some(address) => address.is_loopback(),
            None => self.host == "localhost",
        }
    }

    /// As the password file names it.
    pub fn login_host(&self) -> &str {
        if SOCKET_FOLDERS.contains(&self.host.as_str()) { "localhost" } else { &self.host }
    }

    /// With the port, as in a URL. It tells one server from another, so an address counts before a name.
    pub fn name(&self) -> String {
        match self.address.or_else(|| self.host.parse().ok()) {
            Some(address) => std::net::SocketAddr::new(address, self.port).to_string(),
            None => format!("{}:{}", self.login_host(), self.port),
        }
    }
}

/// libpq has one folder built in. Without a socket there, the server may be in a container that publishes its port.
fn default_host(port: u16) -> &'static str {
    let has_socket = |folder: &&str| Path::new(folder).join(format!(".s.PGSQL.{port}")).exists();
    SOCKET_FOLDERS.into_iter().find(has_socket).unwrap_or("localhost")
}
