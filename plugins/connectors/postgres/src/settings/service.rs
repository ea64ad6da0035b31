//! The connection service file, whose sections are named sets of settings.

use std::path::{Path, PathBuf};

use super::{home_file, is_keyword, variable};

/// Where the common builds of libpq look for the system's file.
const SYSTEM_FOLDERS: [&str; 3] = ["/etc/postgresql-common", "/etc/sysconfig/pgsql", "/etc"];

/// The settings of a service. An error goes on from the name of the setting that asked for it.
pub fn find(name: &str) -> Result<Vec<(String, String)>, String> {
    let own = variable("PGSERVICEFILE").map(PathBuf::from).or_else(|| home_file(".pg_service.conf"));
    let folders = match variable("PGSYSCONFDIR") {
        Some(folder) => vec![PathBuf::from(folder)],
        None => SYSTEM_FOLDERS.map(PathBuf::from).to_vec(),
    };
    let system = folders.iter().map(|folder| folder.join("pg_service.conf")).find(|file| file.exists());
    for file in own.iter().chain(&system) {
        if let Some(settings) = find_in(file, name)? {
            return Ok(settings);
        }
    }
    Err(format!("names the service `{name}`, which no service file defines"))
}

fn find_in(file: &Path, name: &str) -> Result<Option<Vec<(String, String)>>, String> {
    let text = std::fs::read_to_string(file)
        .map_err(|error| format!("needs {}, which can't be read: {error}", file.display()))?;
    let heading = format!("[{name}]");
    let mut lines = (1..).zip(text.lines().map(str::trim_ascii));
    if !lines.any(|(_, line)| line.starts_with(&heading)) {
        return Ok(None);
    }
    let mut settings = Vec::new();
    for (number, line) in lines {
        if line.starts_with('[') {
            break;
        } else if line.is_empty() || line.starts_with('#') {
            continue;
        }
        match line.split_once('=') {
            Some((keyword, value)) if is_keyword(keyword) && keyword != "service" => {
                settings.push((keyword.to_owned(), value.to_owned()));
            }
            _ => {
                return Err(format!(
                    "leads to line {number} of {}, which is not `keyword=value` with a keyword of libpq",
                    file.display()
                ));
            }
        }
    }
    Ok(Some(settings))
}
