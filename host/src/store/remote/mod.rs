//! A store plugin, for the paths that start with its name and `://`.

mod download;
mod folder;
mod link;
mod upload;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use download::content;
use folder::RemoteFolder;
use jsonmill_runtime::connector::calls::{Call, Connect, StoreLayout};
use jsonmill_runtime::driver::Plugin;
use jsonmill_sdk::connector::{Folder, Listing, Object};
use link::Link;
pub use link::Patience;

use super::names::{GLOB_OPTIONS, compare_names, is_unfinished, scheme};
use super::{Address, Content, Draft, Listed, Opener, Revision, Showing, Stamp, Storage};
use crate::connector::retry::DEFAULT_RETRIES;
use crate::connector::{Connector, Secrets};
use crate::optional_plugins::OptionalPlugin;
use crate::parallel::lock;
use crate::{Error, Result};

/// Libraries stay loaded for the life of the process, and so do the schemes that they bring.
static OFFERED: Mutex<BTreeMap<String, Arc<Offered>>> = Mutex::new(BTreeMap::new());

/// The error says why the scheme can't be used.
pub fn offer(scheme: &str, plugin: Result<Plugin, String>) {
    lock(&OFFERED).insert(scheme.to_owned(), Offered::new(scheme, plugin));
}

/// The storage of a scheme. If no plugin has it, each use gives an error that says what to do.
pub fn named(scheme: &str, patience: Patience) -> Remote {
    let problem = match scheme {
        "http" | "https" => "a path can't be a web address; read an API with `use = \"http\"`".to_owned(),
        "postgres" | "postgresql" => {
            "a path can't be a database; write `use = \"postgres\"` and `url`".to_owned()
        }
        _ if let Some(ours) = OptionalPlugin::named(scheme) => ours.how_to_install(),
        _ => format!("no plugin holds the paths that start with {scheme}://"),
    };
    let offered = lock(&OFFERED).get(scheme).cloned().unwrap_or_else(|| Offered::new(scheme, Err(problem)));
    Remote { offered, patience, link: Arc::default(), uploads: Arc::default() }
}

pub fn check_scheme(spelled: &str) -> Result<(), String> {
    let Some(scheme) = scheme(spelled) else { return Ok(()) };
    named(scheme, Patience::default()).offered.plugin.clone().map(drop)
}

/// A scheme's plugin. It connects at its first use, so that a job which names no such path needs no credentials.
struct Offered {
    scheme: String,
    plugin: Result<Plugin, String>,
    link: OnceLock<Result<Link>>,
}

impl Offered {
    fn new(scheme: &str, plugin: Result<Plugin, String>) -> Arc<Offered> {
        Arc::new(Offered { scheme: scheme.to_owned(), plugin, link: OnceLock::new() })
    }

    fn connect(&self) -> Result<Link> {
        let connector = Connector {
            plugin: self.plugin.clone().map_err(Error::job)?,
            options: serde_json::json!({}),
            secrets: Secrets::default(),
            retries: DEFAULT_RETRIES,
            outputs: Default::default(),
            control: Arc::default(),
        };
        let answer = connector.connect(Connect::default(), |failure| Error::job(failure.message))?;
        let layout = answer.json::<Option<StoreLayout>>().map_err(Error::run)?.unwrap_or_default();
        Ok(Link { peer: Arc::new(answer.into_peer().map_err(Error::run)?), connector, layout })
    }
}

/// A store as one input or output uses it.
#[derive(Clone)]
pub struct Remote {
    offered: Arc<Offered>,
    patience: Patience,
    link: Arc<OnceLock<Arc<Link>>>,
    uploads: Arc<upload::Uploads>,
}

impl Remote {
    fn link(&self) -> Result<Arc<Link>> {
        let shared =
            self.offered.link.get_or_init(|| self.offered.connect()).as_ref().map_err(Error::clone)?;
        Ok(self.link.get_or_init(|| Arc::new(shared.with_patience(&self.patience))).clone())
    }

    pub fn folder(&self, location: &str) -> Result<Folder> {
        let access = RemoteFolder::new(self.link()?, location, self.inner(location))?;
        Ok(Folder::new(location.to_owned(), Arc::new(access)))
    }

    fn inner<'a>(&self, name: &'a str) -> &'a str {
        name.split_once("://").map_or(name, |(_, inner)| inner)
    }

    fn find(&self, name: &str) -> Result<Option<Object>> {
        let call = Call::Find { name: self.inner(name).to_owned() };
        self.link()?.ask(&call).map_err(|error| Error::reading(name, error))
    }

    fn entry(&self, object: Object) -> Result<Listed> {
        let revision = Revision::Version(crate::digits::hash(&object.version));
        let stamp = Some(Stamp { inode: None, bytes: object.bytes, revision });
        let link = self.link()?;
        let name = format!("{}://{}", self.offered.scheme, object.name);
        let opener: Opener = Arc::new(move || content(link.clone(), object.clone()));
        Ok(Listed {
            address: Address {
                name,
                path: None,
                must_be_new: false,
                store: Arc::new(self.clone()),
                opener: Some(opener),
            },
            stamp,
        })
    }
}

impl Storage for Remote {
    fn local_path(&self, _name: &str, _folder: &Path) -> Option<PathBuf> {
        None
    }

    fn list(&self, pattern: &str, _folder: &Path) -> Result<Vec<Listed>> {
        let link = self.link()?;
        let inner = self.inner(pattern);
        let Some(wild) = inner.find(['*', '?', '[']) else {
            let object =
                self.find(pattern)?.ok_or_else(|| Error::reading(pattern, "there is no such file"))?;
            return Ok(vec![self.entry(object)?]);
        };
        let glob =
            glob::Pattern::new(inner).map_err(|error| Error::job(format!("invalid glob: {}", error.msg)))?;
        let mut objects = Vec::new();
        let mut page = None;
        loop {
            let call = Call::List { prefix: inner[..wild].to_owned(), page };
            let listing: Listing = link.ask(&call).map_err(|error| Error::reading(pattern, error))?;
            let is_match = |object: &Object| {
                object.name == inner
                    || (glob.matches_with(&object.name, GLOB_OPTIONS) && !is_unfinished(&object.name, inner))
            };
            objects.extend(listing.objects.into_iter().filter(is_match));
            page = listing.next_page;
            if page.is_none() {
                objects.sort_by(|left, right| compare_names(&left.name, &right.name));
                return objects.into_iter().map(|object| self.entry(object)).collect();
            }
        }
    }

    fn has(&self, address: &Address) -> Result<bool> {
        Ok(self.find(&address.name)?.is_some())
    }

    fn remove(&self, address: &Address) -> Result<()> {
        self.link()?.ask(&Call::Remove { name: self.inner(&address.name).to_owned() })
    }

    fn open(&self, address: &Address) -> io::Result<Content> {
        let object = self.find(&address.name).map_err(io::Error::other)?.ok_or(io::ErrorKind::NotFound)?;
        content(self.link().map_err(io::Error::other)?, object)
    }

    fn put(&self, address: &Address, showing: Showing) -> Result<Draft> {
        if showing != Showing::AtCommit {
            return Err(Error::writing(
                &address.name,
                "a file there appears only whole, so it can't be written as the job runs",
            ));
        }
        upload::draft(self.link()?, self.uploads.clone(), address, self.inner(&address.name))
    }
}
