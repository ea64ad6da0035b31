//! `jsonmill plugin new`: a crate or a Python file that passes its checks and runs in a job.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::Path;

use jsonmill_json::text::quote;

use super::tell;
use crate::{Error, Result};

/// Paths and texts.
type Files = &'static [(&'static str, &'static str)];

const CRATE: Files = &[("Cargo.toml", include_str!("manifest.txt")), (".gitignore", "/target\n/out\n")];
const NOTES: (&str, &str) = ("notes.csv", "id,text\n1,to be or not\n2,\n");
const COUNTED: (&str, &str) = ("expected/notes.csv", "id,text,words\n1,to be or not,4\n2,,\n");

const STEP: Files = &[
    ("src/lib.rs", include_str!("lib.txt")),
    ("src/examples.rs", include_str!("examples.txt")),
    ("job.toml", include_str!("job.txt")),
    NOTES,
    COUNTED,
];

/// The plugin's own file comes first in each.
const PYTHON_STEP: Files =
    &[("steps.py", include_str!("python.txt")), ("job.toml", include_str!("python_job.txt")), NOTES, COUNTED];
const PYTHON_SOURCE: Files =
    &[("source.py", include_str!("python_source.txt")), ("job.toml", include_str!("python_source_job.txt"))];
const PYTHON_SINK: Files =
    &[("sink.py", include_str!("python_sink.txt")), ("job.toml", include_str!("python_sink_job.txt")), NOTES];

const SOURCE: Files = &[
    ("src/lib.rs", include_str!("source.txt")),
    (
        "job.toml",
        "plugins = [LIBRARY]\n\n[[input]]\nuse = \"NAME\"\nlast = 3\n\n[[output]]\npath = \"out/numbers.csv\"\n",
    ),
    ("expected/numbers.csv", "number\n1\n2\n3\n"),
];
const SINK: Files = &[
    ("src/lib.rs", include_str!("sink.txt")),
    (
        "job.toml",
        "plugins = [LIBRARY]\n\n[[input]]\npath = \"notes.csv\"\n\n[[output]]\nuse = \"NAME\"\nfile = \"notes.log\"\n",
    ),
    NOTES,
];
const FORMAT: Files = &[
    ("src/lib.rs", include_str!("format.txt")),
    (
        "job.toml",
        "plugins = [LIBRARY]\n\n[[input]]\npath = \"stock.NAME\"\n\n[[output]]\npath = \"out/stock.jsonl\"\nvalue = \"json\"\n",
    ),
    ("stock.NAME", "sku=nail size=4\nsku=glue\n"),
    ("expected/stock.jsonl", "{\"sku\":\"nail\",\"size\":\"4\"}\n{\"sku\":\"glue\"}\n"),
];

/// Names that Cargo or the template can't take as a crate's.
const RESERVED: [&str; 10] =
    ["core", "std", "alloc", "test", "self", "crate", "super", "serde", "schemars", "jsonmill-sdk"];

/// What a Python function can't be named: keywords, and what the templates call.
const KEYWORDS: &str = "and as assert async await break class continue def del elif else enumerate except finally for from global \
if import in is jsonmill lambda len nonlocal not or pass print raise range return try while with yield";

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
            .map(|found| crate::store::identity(found)),
        sdk,
    ) {
        (Some(found), _) => Ok(format!("{{ path = {} }}", quote(&found.to_string_lossy()))),
        (None, Some(sdk)) => Err(Error::job(format!(
            "--sdk takes a git URL, a jsonmill checkout or its sdk folder, and {sdk} is none"
        ))),
        (None, None) => Ok("\"1\"".to_owned()),
    }
}

fn check_name(name: &str, is_reserved: bool) -> Result<()> {
    let is_valid = name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_'));
    if !is_valid || is_reserved {
        return Err(Error::job(format!(
            "`{name}` can't name a plugin; use lower-case letters, digits and hyphens, as in `word-count`"
        )));
    } else if Path::new(name).exists() {
        return Err(Error::job(format!("{name} exists already")));
    }
    Ok(())
}

fn write_files(folder: &str, files: Files, fill: impl Fn(&str) -> String) -> Result<()> {
    for (path, text) in files {
        let path = Path::new(folder).join(fill(path));
        let written = path
            .parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .and_then(|()| std::fs::write(&path, fill(text)));
        written.map_err(|error| Error::writing(path.display(), error))?;
    }
    Ok(())
}

pub fn create_python(name: &str, kind: &str) -> Result<()> {
    check_name(name, KEYWORDS.split_whitespace().any(|word| word == name))?;
    let files = match kind {
        "step" => PYTHON_STEP,
        "source" => PYTHON_SOURCE,
        "sink" => PYTHON_SINK,
        _ => return Err(Error::job(format!("a {kind} can't be written in Python; leave out --python"))),
    };
    write_files(name, files, |text| {
        text.replace("NAME", &name.replace('_', "-")).replace("FUNCTION", &name.replace('-', "_"))
    })?;
    let (file, _) = files[0];
    tell(&format!(
        "Wrote {name}/, with the {kind} in {file}. Next:\n\n  cd {name}\n  jsonmill run job.toml\n  jsonmill plugin check {file}\n"
    ));
    Ok(())
}

pub fn create(name: &str, kind: &str, sdk: Option<&str>) -> Result<()> {
    check_name(name, RESERVED.contains(&name))?;
    let sdk = dependency(sdk)?;
    let own = match kind {
        "source" => SOURCE,
        "sink" => SINK,
        "format" => FORMAT,
        _ => STEP,
    };
    // A folder that crates share holds other plugins too.
    let library = match std::env::var("CARGO_TARGET_DIR") {
        Ok(shared) => format!("{shared}/debug/{DLL_PREFIX}{}{DLL_SUFFIX}", name.replace('-', "_")),
        Err(_) => "target/debug".to_owned(),
    };
    for files in [CRATE, own] {
        write_files(name, files, |text| {
            text.replace("NAME", name).replace("SDK", &sdk).replace("LIBRARY", &quote(&library))
        })?;
    }
    tell(&format!(
        "Wrote {name}/, with jsonmill-sdk = {sdk}. Next:\n\n  cd {name}\n  cargo build\n  cargo test\n  jsonmill plugin check {library}\n  jsonmill run job.toml\n"
    ));
    Ok(())
}
