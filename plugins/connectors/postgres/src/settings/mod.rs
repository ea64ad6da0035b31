//! libpq's settings. Each comes from the first of these that has it: the connection string, the service, its variable.
//!
//! No message here shows a value, since a string that is quoted wrongly can put a password anywhere.

pub mod password_file;
mod service;
mod string;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;

use jsonmill_sdk::{Error, Result};

/// What the connector does about one of libpq's keywords.
#[derive(Clone, Copy)]
enum Support {
    Full,
    /// It can keep only to these values.
    Only(&'static [&'static str]),
}

use Support::{Full, Only};

const NONE: Support = Only(&[]);

/// The keywords of libpq 18, each with its variable if it has one.
const KEYWORDS: &[(&str, Option<&str>, Support)] = &[
    ("application_name", Some("PGAPPNAME"), Full),
    ("channel_binding", Some("PGCHANNELBINDING"), Full),
    ("client_encoding", Some("PGCLIENTENCODING"), Only(&["UTF8", "UTF-8", "UNICODE", "auto"])),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT"), Full),
    ("dbname", Some("PGDATABASE"), Full),
    ("fallback_application_name", None, Full),
    ("gssdelegation", Some("PGGSSDELEGATION"), Only(&["0"])),
    ("gssencmode", Some("PGGSSENCMODE"), Only(&["disable", "prefer"])),
    ("gsslib", Some("PGGSSLIB"), NONE),
    ("host", Some("PGHOST"), Full),
    ("hostaddr", Some("PGHOSTADDR"), Full),
    ("keepalives", None, Full),
    ("keepalives_count", None, Full),
    ("keepalives_idle", None, Full),
    ("keepalives_interval", None, Full),
    ("krbsrvname", Some("PGKRBSRVNAME"), NONE),
    ("load_balance_hosts", Some("PGLOADBALANCEHOSTS"), Full),
    ("max_protocol_version", Some("PGMAXPROTOCOLVERSION"), Only(&["3.0", "3.2", "latest"])),
    ("min_protocol_version", Some("PGMINPROTOCOLVERSION"), Only(&["3.0"])),
    ("oauth_client_id", None, NONE),
    ("oauth_client_secret", None, NONE),
    ("oauth_issuer", None, NONE),
    ("oauth_scope", None, NONE),
    ("options", Some("PGOPTIONS"), Full),
    ("passfile", Some("PGPASSFILE"), Full),
    ("password", Some("PGPASSWORD"), Full),
    ("port", Some("PGPORT"), Full),
    ("replication", None, Only(&["0", "false", "off", "no"])),
    ("require_auth", Some("PGREQUIREAUTH"), NONE),
    ("requirepeer", Some("PGREQUIREPEER"), NONE),
    ("requiressl", Some("PGREQUIRESSL"), NONE),
    ("scram_client_key", None, NONE),
    ("scram_server_key", None, NONE),
    ("service", Some("PGSERVICE"), Full),
    ("ssl_max_protocol_version", Some("PGSSLMAXPROTOCOLVERSION"), Full),
    ("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION"), Full),
    ("sslcert", Some("PGSSLCERT"), Full),
    ("sslcertmode", Some("PGSSLCERTMODE"), Only(&["allow", "disable"])),
    ("sslcompression", Some("PGSSLCOMPRESSION"), Only(&["0"])),
    ("sslcrl", Some("PGSSLCRL"), Full),
    ("sslcrldir", Some("PGSSLCRLDIR"), Full),
    ("sslkey", Some("PGSSLKEY"), Full),
    ("sslkeylogfile", None, NONE),
    ("sslmode", Some("PGSSLMODE"), Full),
    ("sslnegotiation", Some("PGSSLNEGOTIATION"), Only(&["postgres"])),
    ("sslpassword", None, Full),
    ("sslrootcert", Some("PGSSLROOTCERT"), Full),
    ("sslsni", Some("PGSSLSNI"), Full),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS"), Full),
    ("tcp_user_timeout", None, Full),
    ("user", Some("PGUSER"), Full),
];

fn is_keyword(word: &str) -> bool {
    KEYWORDS.iter().any(|(keyword, ..)| *keyword == word)
}

/// Refuses the job, and points at `url`.
pub fn invalid(problem: impl Display) -> Error {
    Error::option("url", problem)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// One of the user's own files, by its path from the home folder on Unix, if it is there.
pub fn home_file(name: &str) -> Option<PathBuf> {
    let file = if cfg!(windows) {
        // There libpq keeps them all in one folder.
        let name = if name == ".pgpass" { "pgpass.conf" } else { name.trim_start_matches(".postgresql/") };
        PathBuf::from(variable("APPDATA")?).join("postgresql").join(name)
    } else {
        std::env::home_dir()?.join(name)
    };
    Some(file).filter(|file| file.exists())
}

struct Setting {
    value: String,
    /// What messages call it, which also says where it was set.
    label: String,
}

pub struct Settings(BTreeMap<String, Setting>);

impl Settings {
    pub fn read(connection_string: &str) -> Result<Settings> {
        let mut settings = Settings(BTreeMap::new());
        // In a string, the last of a repeated keyword counts. In a service, the first does.
        for (keyword, value) in string::parse(connection_string)?.into_iter().rev() {
            settings.fill_in(&keyword, value, format!("`{keyword}`"));
        }
        settings.fill_in_variable("service", "PGSERVICE");
        if let Some(name) = settings.get("service").map(str::to_owned) {
            let service = service::find(&name).map_err(|problem| settings.refuse("service", problem))?;
            for (keyword, value) in service {
                settings.fill_in(&keyword, value, format!("`{keyword}` of the service"));
            }
        }
        for &(keyword, variable, support) in KEYWORDS {
            if let Some(variable) = variable {
                settings.fill_in_variable(keyword, variable);
            }
            settings.check_support(keyword, support)?;
        }
        Ok(settings)
    }

    fn fill_in(&mut self, keyword: &str, value: String, label: String) {
        self.0.entry(keyword.to_owned()).or_insert(Setting { value, label });
    }

    fn fill_in_variable(&mut self, keyword: &str, name: &str) {
        if let Some(value) = variable(name) {
            self.fill_in(keyword, value, name.to_owned());
        }
    }

    fn check_support(&self, keyword: &str, support: Support) -> Result<()> {
        let Only(values) = support else { return Ok(()) };
        let Some(value) = self.get(keyword) else { return Ok(()) };
        if values.iter().any(|known| known.eq_ignore_ascii_case(value)) {
            Ok(())
        } else if values.is_empty() {
            Err(self.refuse(keyword, "is not supported; take it out"))
        } else {
            Err(self.refuse(keyword, format_args!("is supported only as {}", values.join(" or "))))
        }
    }

    /// An empty value stands for the default, though it keeps the service and the variable from filling in.
    pub fn get(&self, keyword: &str) -> Option<&str> {
        debug_assert!(is_keyword(keyword));
        self.0.get(keyword).map(|setting| setting.value.as_str()).filter(|value| !value.is_empty())
    }

    /// The items between its commas, which may be empty.
    pub fn list(&self, keyword: &str) -> Vec<&str> {
        self.get(keyword).map_or_else(Vec::new, |value| value.split(',').collect())
    }

    /// What goes with its value among the choices.
    pub fn choice<T: Copy>(&self, keyword: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.get(keyword) else { return Ok(None) };
        match choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value)) {
            Some(&(_, meaning)) => Ok(Some(meaning)),
            None => {
                let names = Vec::from_iter(choices.iter().map(|(name, _)| *name));
                Err(self.refuse(keyword, format_args!("must be one of {}", names.join(", "))))
            }
        }
    }

    /// A negative number counts as 0.
    pub fn number(&self, keyword: &str) -> Result<Option<u32>> {
        let Some(value) = self.get(keyword) else { return Ok(None) };
        let number: i32 = value.trim().parse().map_err(|_| self.refuse(keyword, "must be a whole number"))?;
        Ok(Some(number.max(0).unsigned_abs()))
    }

    /// An error that goes on from the setting's name with `problem`.
    pub fn refuse(&self, keyword: &str, problem: impl Display) -> Error {
        match self.0.get(keyword) {
            Some(setting) => invalid(format_args!("{} {problem}", setting.label)),
            None => invalid(format_args!("`{keyword}` {problem}")),
        }
    }
}
