//! What the end-to-end tests share: the built binary and libraries, and a folder to run them in.

mod delta_reader;
mod dice;
mod servers;
mod warehouse;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::OnceLock;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};

pub use dice::Dice;
pub use servers::server_setting;
pub use warehouse::Warehouse;

pub fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The public data, which is not part of the project.
pub fn shared() -> PathBuf {
    std::env::var_os("JSONMILL_SHARED").expect("JSONMILL_SHARED names the folder with data/").into()
}

pub fn cargo(folder: &Path) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(folder);
    // What cargo tells a test about its package would make it rebuild the dependencies that watch it.
    let is_about_package =
        |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    std::env::vars().map(|pair| pair.0).filter(is_about_package).for_each(|name| _ = cargo.env_remove(name));
    cargo
}

/// The folder with the binary and the plugin libraries. `cargo test` builds no library, so this does.
pub fn built() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
        let mut build = cargo(project());
        build.args(["build", "--lib", "--bins", "--examples"]);
        // With the packages and the profile of the running tests, Cargo reuses all that it has built for those.
        if cfg!(feature = "whole-workspace") {
            build.arg("--workspace");
        }
        if folder.ends_with("release") {
            build.arg("--release");
        }
        Outcome::of(&mut build).succeeds();
        folder
    })
}

pub struct CrateBuild {
    pub outcome: Outcome,
    /// Where its library is.
    pub folder: PathBuf,
}

/// Runs a Cargo command on a crate outside the workspace. All such builds share one target folder.
pub fn build_crate(folder: &Path, command: &str) -> CrateBuild {
    // With the workspace's versions, they also share their dependencies.
    let lock_file = folder.join("Cargo.lock");
    if !lock_file.exists() {
        fs::copy(project().join("Cargo.lock"), lock_file).unwrap();
    }
    let target = built().with_file_name("tmp").join("plugins");
    let outcome = Outcome::of(cargo(folder).arg(command).env("CARGO_TARGET_DIR", &target)).succeeds();
    CrateBuild { outcome, folder: target.join("debug") }
}

/// `JSONMILL_BINARY` tests another host, such as a release build, with these libraries.
pub fn binary() -> PathBuf {
    std::env::var_os("JSONMILL_BINARY").map_or_else(|| built().join("jsonmill"), PathBuf::from)
}

pub fn library(folder: &Path, name: &str) -> String {
    format!("{}/{}{name}{}", folder.display(), std::env::consts::DLL_PREFIX, std::env::consts::DLL_SUFFIX)
}

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Outcome {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Outcome { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Outcome {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn succeeds(self) -> Outcome {
        assert_eq!(self.status, Some(0), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn fails(self, status: i32, saying: &str) -> Outcome {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        assert!(self.stderr.contains(saying), "`{saying}` is not in: {}", self.stderr);
        self
    }
}

pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn with(files: &[(&str, &str)]) -> Sandbox {
        let sandbox = Sandbox(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| sandbox.write(name, text));
        sandbox
    }

    pub fn with_connectors(names: &[&str]) -> Sandbox {
        let sandbox = Sandbox::with(&[]);
        names.iter().for_each(|name| sandbox.install(name));
        sandbox
    }

    /// Links one of our connectors into the folder of installed plugins.
    pub fn install(&self, name: &str) {
        // A library from an earlier build might be there, and be stale.
        let is_built = cfg!(feature = "whole-workspace") || !["postgres", "kafka", "delta"].contains(&name);
        assert!(is_built, "only `cargo test --workspace` builds the connector `{name}`");
        let folder = self.path("data/jsonmill/plugins");
        let name = format!("jsonmill_{name}");
        fs::create_dir_all(&folder).unwrap();
        std::os::unix::fs::symlink(library(built(), &name), library(&folder, &name)).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    #[track_caller]
    pub fn rows(&self, name: &str) -> Vec<serde_json::Value> {
        self.read(name).lines().map(|line| line.parse().unwrap()).collect()
    }

    /// Runs a script on a SQLite file, which it creates if need be.
    #[track_caller]
    pub fn execute(&self, database: &str, script: &str) {
        Connection::open(self.path(database)).unwrap().execute_batch(script).unwrap();
    }

    /// Each row with `|` between its cells. It reads only, so a hot journal fails it.
    #[track_caller]
    pub fn query(&self, database: &str, query: &str) -> Vec<String> {
        let connection =
            Connection::open_with_flags(self.path(database), OpenFlags::SQLITE_OPEN_READ_ONLY).unwrap();
        let mut statement = connection.prepare(query).unwrap();
        let width = statement.column_count();
        let show = |cell: ValueRef| match cell {
            ValueRef::Null => "NULL".to_owned(),
            ValueRef::Integer(integer) => integer.to_string(),
            ValueRef::Real(real) => format!("{real:?}"),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        };
        let rows = statement.query_map([], |row| {
            Ok(Vec::from_iter((0..width).map(|at| show(row.get_ref_unwrap(at)))).join("|"))
        });
        rows.unwrap().map(Result::unwrap).collect()
    }

    /// The names in a folder, hidden ones too, in order.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let names = fs::read_dir(self.path(folder))
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    pub fn prepare(&self, mut command: Command) -> Command {
        // Of the user's settings for AWS only those that tests/servers replaces stay.
        let replaced = ["AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
        for (name, _) in std::env::vars_os() {
            if name.to_str().is_some_and(|name| name.starts_with("AWS_") && !replaced.contains(&name)) {
                command.env_remove(name);
            }
        }
        command
            .current_dir(self.0.path())
            .env("XDG_DATA_HOME", self.path("data"))
            .env("AWS_CONFIG_FILE", self.path(".aws/config"))
            .env("AWS_SHARED_CREDENTIALS_FILE", self.path(".aws/credentials"))
            .env_remove("JSONMILL_PLUGIN_PATH")
            .env_remove("RUST_BACKTRACE")
            .env_remove("JSONMILL_S3_INSTANCE_CREDENTIALS")
            .env("NO_PROXY", "*");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.prepare(Command::new(binary()));
        command.args(arguments);
        command
    }

    pub fn jsonmill(&self, arguments: &[&str]) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }

    /// `jsonmill run job.toml`
    pub fn run(&self, flags: &[&str]) -> Outcome {
        self.jsonmill(&[&["run", "job.toml"], flags].concat())
    }

    /// The peak resident memory of a command that succeeds.
    #[track_caller]
    pub fn peak_mebibytes(&self, arguments: &str) -> u64 {
        let watch = "while peak=$(grep -s VmHWM /proc/$!/status); do last=$peak; sleep 0.01; done";
        let outcome = self
            .shell(&format!("$JSONMILL {arguments} > /dev/null & {watch}; echo $last; wait $!"))
            .succeeds();
        outcome.stdout.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10
    }

    /// A shell script in which `$JSONMILL` is the binary.
    pub fn shell(&self, script: &str) -> Outcome {
        Outcome::of(self.prepare(Command::new("bash")).args(["-c", script]).env("JSONMILL", binary()))
    }
}

pub fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// The files in a folder with this extension, in order.
pub fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        fs::read_dir(project().join(folder)).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|own| own == extension));
    assert!(!files.is_empty(), "{folder} has no .{extension} file");
    files.sort();
    files
}
