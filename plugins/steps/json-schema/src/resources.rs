//! The files of a schema, and what the URIs in them refer to.
//!
//! A *resource* is a file, or a subschema with an `$id`. References are resolved against the URI of the resource
//! in which they stand. One that leads to no known resource may name a file in the schema's folder: by a path
//! from the file that has it, or likewise from that file's `$id`. Nothing else is ever read.

use std::cell::OnceCell;
use std::fmt::Display;
use std::path::Component;

use foldhash::HashMap;
use jsonmill_sdk::json::{Pointer, Scanned};
use jsonmill_sdk::prelude::*;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::draft::Draft;
use crate::mismatch::pointer_to;
use crate::schema::ResourceId;

const MOST_FILES: usize = 4096;

/// Stands for the schema's folder. The real path would differ between the machines of a cluster.
const FOLDER_URI: &str = "file:///folder-of-the-schema/";

/// The keywords whose value is a schema or an array of schemas.
const HOLD_SCHEMAS: [&str; 16] = [
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "contentSchema",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];

/// The keywords whose value is an object of schemas.
const NAME_SCHEMAS: [&str; 6] =
    ["$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"];

/// A slot for each file's text. They never move, so that nodes of one file can be held while another is read.
pub struct Texts(Vec<OnceCell<Scanned>>);

impl Default for Texts {
    fn default() -> Texts {
        Texts(vec![OnceCell::new(); MOST_FILES])
    }
}

/// A value in one of the files.
#[derive(Clone, Copy)]
pub struct Located<'t> {
    file: usize,
    pub node: Node<'t>,
}

/// Tells a `Located` from all others.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Address {
    file: usize,
    offset: usize,
}

impl<'t> Located<'t> {
    pub fn address(self) -> Address {
        Address { file: self.file, offset: self.node.span().start }
    }

    pub fn member(self, name: &str) -> Option<Located<'t>> {
        Some(Located { node: self.node.get(name)?, ..self })
    }

    pub fn children(self) -> impl Iterator<Item = Located<'t>> {
        self.node.children().map(move |node| Located { node, ..self })
    }
}

pub struct Resource<'t> {
    uri: Url,
    pub draft: Draft,
    root: Located<'t>,
    anchors: HashMap<String, Located<'t>>,
    /// `$recursiveAnchor` has the empty name.
    pub dynamic_anchors: Vec<(String, Located<'t>)>,
}

struct SchemaFile {
    /// From the schema's folder.
    path: String,
    root: ResourceId,
}

pub struct Resources<'t, 'p> {
    texts: &'t Texts,
    plan: &'p mut Plan,
    /// As the job spells it, with its last separator.
    folder: String,
    files: Vec<SchemaFile>,
    pub all: Vec<Resource<'t>>,
    by_uri: HashMap<Url, ResourceId>,
    by_root: HashMap<Address, ResourceId>,
}

impl<'t, 'p> Resources<'t, 'p> {
    /// Reads the first file, and gives its root too.
    pub fn open(path: &str, texts: &'t Texts, plan: &'p mut Plan) -> Result<(Self, Located<'t>)> {
        let (folder, name) = path.split_at(path.rfind(std::path::is_separator).map_or(0, |at| at + 1));
        let mut resources = Resources {
            texts,
            plan,
            folder: folder.to_owned(),
            files: Vec::new(),
            all: Vec::new(),
            by_uri: HashMap::default(),
            by_root: HashMap::default(),
        };
        let first = resources.read_file(name, file_uri(name)?, Draft::LATEST)?;
        let root = resources.all[first].root;
        Ok((resources, root))
    }

    /// An error that names the file and the place in it.
    pub fn wrong(&self, value: Located<'_>, problem: impl Display) -> Error {
        let path = &self.files[value.file].path;
        Error::fail(format!("{}{path}#{}: {problem}", self.folder, pointer_to(value.node)))
    }

    pub fn string(&self, value: Located<'_>) -> Result<String> {
        let text = value.node.as_str().ok_or_else(|| self.wrong(value, "it must be a string"))?;
        Ok(text.into_owned())
    }

    /// The innermost one that holds the value.
    pub fn resource_of(&self, mut value: Located<'_>) -> ResourceId {
        while let Some(parent) = value.node.parent() {
            if let Some(&resource) = self.by_root.get(&value.address()) {
                return resource;
            }
            value.node = parent;
        }
        self.files[value.file].root
    }

    /// Finds what a reference such as the value of `$ref` points at, and gives the URI's fragment too.
    pub fn resolve(&mut self, reference: Located<'t>) -> Result<(Located<'t>, String)> {
        let from = self.resource_of(reference);
        let (uri, fragment) = self.absolute_uri(reference, from)?;
        let resource = match self.by_uri.get(&uri) {
            Some(&known) => known,
            None => self.find_file(uri, reference, self.all[from].draft)?,
        };
        let Resource { root, anchors, .. } = &self.all[resource];
        let target = if fragment.is_empty() || fragment.starts_with('/') {
            let pointer = Pointer::parse(&fragment).map_err(|problem| self.wrong(reference, problem))?;
            pointer.find(root.node).map(|node| Located { node, ..*root })
        } else {
            anchors.get(&fragment).copied()
        };
        match target {
            Some(target) => Ok((target, fragment)),
            None => Err(self.wrong(reference, format!("{} leads nowhere", reference.node.source()))),
        }
    }

    /// The URI in a string, without its fragment, and that fragment decoded.
    fn absolute_uri(&self, value: Located<'_>, base: ResourceId) -> Result<(Url, String)> {
        let text = self.string(value)?;
        let (address, fragment) = text.split_once('#').unwrap_or((&text, ""));
        let mut uri = self.all[base].uri.clone();
        // Joining nothing would fail on a base such as `urn:example:a`.
        if !address.is_empty() {
            uri = uri.join(address).map_err(|error| self.wrong(value, format!("it is no URI: {error}")))?;
        }
        Ok((uri, percent_decode_str(fragment).decode_utf8_lossy().into_owned()))
    }

    fn find_file(&mut self, uri: Url, reference: Located<'_>, draft: Draft) -> Result<ResourceId> {
        let Some(path) = self.path_of(&uri, reference.file) else {
            let problem = "is no file in the schema's folder, and nothing else is read; save a copy there, and refer to that";
            return Err(self.wrong(reference, format!("{} {problem}", reference.node.source())));
        };
        let resource = match self.files.iter().find(|file| file.path == path) {
            Some(file) => file.root,
            None => {
                self.read_file(&path, uri.clone(), draft).map_err(|error| self.wrong(reference, error))?
            }
        };
        self.by_uri.insert(uri, resource);
        Ok(resource)
    }

    /// The path from the schema's folder that a URI in one of the files stands for, if it stays in that folder.
    fn path_of(&self, uri: &Url, file: usize) -> Option<String> {
        let SchemaFile { path, root } = &self.files[file];
        let mut local = uri.clone();
        if uri.scheme() != "file" {
            // The files lie to each other as their `$id`s do.
            let relative = self.all[*root].uri.make_relative(uri)?;
            local = file_uri(path).ok()?.join(&relative).ok()?;
        }
        let path = percent_decode_str(local.as_str().strip_prefix(FOLDER_URI)?).decode_utf8().ok()?;
        // An encoded slash may have hidden a `..` from the URI's own rules.
        let stays_inside =
            std::path::Path::new(&*path).components().all(|part| matches!(part, Component::Normal(_)));
        if stays_inside { Some(path.into_owned()) } else { None }
    }

    /// A file without `$schema` is read by `draft`, which is that of the file that refers to it.
    fn read_file(&mut self, path: &str, uri: Url, draft: Draft) -> Result<ResourceId> {
        let file = self.files.len();
        let Some(slot) = self.texts.0.get(file) else {
            return Err(Error::fail(format!("the schema has more than {MOST_FILES} files")));
        };
        let full_path = format!("{}{path}", self.folder);
        let text = self.plan.read_file(&full_path)?;
        let scanned = Scanned::parse(&text).map_err(|error| {
            let (line, column) = error.position(text.as_bytes());
            Error::fail(format!("{full_path}: invalid JSON at line {line}, column {column}: {}", error.fault))
        })?;
        let root = Located { file, node: slot.get_or_init(|| scanned).root() };

        self.files.push(SchemaFile { path: path.to_owned(), root: self.all.len() });
        let resource = self.add_resource(root, uri, self.declared_draft(root)?.unwrap_or(draft));
        let mut pending = vec![root];
        while let Some(schema) = pending.pop() {
            self.note_identifiers(schema)?;
            for keyword in schema.children() {
                let name = keyword.node.name().unwrap_or_default();
                let holds_schemas = HOLD_SCHEMAS.contains(&&*name);
                if holds_schemas && keyword.node.kind() == Kind::Object {
                    pending.push(keyword);
                } else if holds_schemas || NAME_SCHEMAS.contains(&&*name) {
                    pending.extend(keyword.children());
                }
            }
        }
        Ok(resource)
    }

    fn declared_draft(&self, schema: Located<'_>) -> Result<Option<Draft>> {
        let Some(declared) = schema.member("$schema") else { return Ok(None) };
        let uri = self.string(declared)?;
        match Draft::named(&uri) {
            Some(draft) => Ok(Some(draft)),
            None => {
                Err(self
                    .wrong(declared, format!("`{uri}` is none of the drafts 4, 6, 7, 2019-09 and 2020-12")))
            }
        }
    }

    fn add_resource(&mut self, root: Located<'t>, uri: Url, draft: Draft) -> ResourceId {
        let resource = self.all.len();
        self.by_uri.entry(uri.clone()).or_insert(resource);
        self.by_root.insert(root.address(), resource);
        self.all.push(Resource {
            uri,
            draft,
            root,
            anchors: HashMap::default(),
            dynamic_anchors: Vec::new(),
        });
        resource
    }

    /// Notes the `$id` and the anchors of one subschema. Those of the subschemas around it must be known.
    fn note_identifiers(&mut self, schema: Located<'t>) -> Result<()> {
        let mut resource = self.resource_of(schema);
        let outer_draft = self.all[resource].draft;
        if outer_draft.ref_stands_alone() && schema.member("$ref").is_some() {
            return Ok(());
        }
        if let Some(id) = schema.member(outer_draft.id_keyword()) {
            let (uri, fragment) = self.absolute_uri(id, resource)?;
            if schema.node.parent().is_none() {
                // A file stays known by its path too.
                self.by_uri.entry(uri.clone()).or_insert(resource);
                self.all[resource].uri = uri;
            } else if uri != self.all[resource].uri {
                resource =
                    self.add_resource(schema, uri, self.declared_draft(schema)?.unwrap_or(outer_draft));
            }
            // That is how drafts 4 to 7 write an anchor.
            if !fragment.is_empty() {
                self.all[resource].anchors.insert(fragment, schema);
            }
        }

        let draft = self.all[resource].draft;
        let keyword = |name| if draft.has(name) { schema.member(name) } else { None };
        if let Some(anchor) = keyword("$anchor") {
            let name = self.string(anchor)?;
            self.all[resource].anchors.insert(name, schema);
        }
        if let Some(anchor) = keyword("$dynamicAnchor") {
            let name = self.string(anchor)?;
            self.all[resource].anchors.insert(name.clone(), schema);
            self.all[resource].dynamic_anchors.push((name, schema));
        }
        let is_recursive = keyword("$recursiveAnchor").and_then(|flag| flag.node.as_bool()) == Some(true);
        if is_recursive && schema.address() == self.all[resource].root.address() {
            self.all[resource].dynamic_anchors.push((String::new(), schema));
        }
        Ok(())
    }
}

/// The URI of a path from the schema's folder.
fn file_uri(path: &str) -> Result<Url> {
    let mut uri = Url::parse(FOLDER_URI).map_err(Error::fail)?;
    if let Ok(mut segments) = uri.path_segments_mut() {
        segments.pop_if_empty().extend(path.split('/'));
    }
    Ok(uri)
}
