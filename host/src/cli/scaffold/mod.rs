//! `jsonmill plugin new`: a crate that builds, passes its test and runs in a job.

use std::path::Path;

use jsonmill_json::text::quote;

use super::tell;
use crate::{Error, Result};

const FILES: [(&str, &str); 7] = [
    ("Cargo.toml", include_str!("manifest.txt")),
    ("src/lib.rs", include_str!("lib.txt")),
    ("src/examples.rs", include_str!("examples.txt")),
    ("job.toml", include_str!("job.txt")),
    ("notes.csv", "id,text\n1,to be or not\n2,\n"),
    ("expected/notes.csv", "id,text,words\n1,to be or not,4\n2,,\n"),
    (".gitignore", "/target\n/out\n"),
];

/// Names that Cargo or the template can't take as a crate's.
const RESERVED: [&str; 10] =
    ["core", "std", "alloc", "test", "self", "crate", "super", "serde", "schemars", "jsonmill-sdk"];

fn dependency(sdk: Option<&str>) -> Result<String> {
    if let Some(url) = sdk.filter(|sdk| sdk.contains("://")) {
        return Ok(format!("{{ git = {} }}", quote(url)));
    }
    // By default, the SDK that this binary was built from, if that is still on this machine.
    let folder = sdk.map_or(Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/..")), Path::new);
    let is_sdk = |folder: &Path| {
        std::fs::read_to_string(folder.join("Cargo.toml"))
            .is_ok_and(|text| text.contains("name = \"jsonmill-sdk\""))
    };
    match (
        [folder.to_owned(), folder.join("sdk")]
            .iter()
            .find(|folder| is_sdk(folder))
            .and_then(|found| found.canonicalize().ok()),
        sdk,
    ) {
        (Some(found), _) => Ok(format!("{{ path = {} }}", quote(&found.to_string_lossy()))),
        (None, Some(sdk)) => Err(Error::job(format!(
            "--sdk takes a git URL, a jsonmill checkout or its sdk folder, and {sdk} is none"
        ))),
        (None, None) => Ok("\"1\"".to_owned()),
    }
}

pub fn create(name: &str, sdk: Option<&str>) -> Result<()> {
    let is_valid = name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_'));
    if !is_valid || RESERVED.contains(&name) {
        return Err(Error::job(format!(
            "`{name}` can't name a plugin; use lower-case letters, digits and hyphens, as in `word-count`"
        )));
    } else if Path::new(name).exists() {
        return Err(Error::job(format!("{name} exists already")));
    }
    let sdk = dependency(sdk)?;
    for (path, text) in FILES {
        let (path, text) = (Path::new(name).join(path), text.replace("NAME", name).replace("SDK", &sdk));
        let written =
            path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&path, text));
        written.map_err(|error| Error::writing(path.display(), error))?;
    }
    tell(&format!(
        "Wrote {name}/, with jsonmill-sdk = {sdk}. Next:\n\n  cd {name}\n  cargo build\n  cargo test\n  jsonmill plugin check target/debug\n  jsonmill run job.toml\n"
    ));
    Ok(())
}
