//! A walk through an API's pages. It ends only at a good page that names no next one; any other fails it.

mod items;
pub mod next;

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

pub use items::Items;
use jsonmill_sdk::json::{Node, Scanned, Scanner};
use jsonmill_sdk::{Error, Result, Settings};
use next::Next;
use ureq::http::StatusCode;
use url::Url;

use crate::client::{Answer, Body, Client, Condition, shown};

/// How an API's pages are made.
#[derive(Clone)]
pub struct Layout {
    /// Each of these is a row. Without it, the page is.
    pub items: Option<Items>,
    pub next: Option<Next>,
    /// Stands in for the check that a page has its records.
    pub ok: Option<Condition>,
    pub max_pages: u64,
    /// The path of a cursor, which may lead through the records' array and so tell where that is.
    pub cursor_path: Option<Items>,
}

/// A good page.
pub struct Page {
    /// Its address, for messages.
    pub name: String,
    /// From 1.
    pub number: u64,
    pub answer: Answer,
    /// Unless the body is empty, or nothing looks into it.
    json: Option<Scanned>,
}

impl Page {
    pub fn root(&self) -> Option<Node<'_>> {
        self.json.as_ref().map(Scanned::root)
    }

    pub fn is_empty(&self) -> bool {
        self.answer.body.trim().is_empty()
    }

    /// Says in which page an error has arisen.
    pub fn locate(&self, error: Error) -> Error {
        error.context(format!("{}, page {}", self.name, self.number))
    }
}

pub struct Walk {
    layout: Layout,
    /// `None` after the last page.
    url: Option<Url>,
    body: Option<Body>,
    scanner: Scanner,
    pages: u64,
    /// What each page must have. `None` while that is left to the first.
    required: Option<Vec<Items>>,
    has_found_items: bool,
    /// Hashes of the addresses so far.
    visited: HashSet<u64>,
    last_body: u64,
    hasher: RandomState,
    /// Reasons to think that the walk has ended without all records.
    doubts: Vec<String>,
}

impl Walk {
    pub fn new(layout: Layout, first: Url, body: Option<Body>, settings: &Settings) -> Walk {
        let mut named = Vec::from_iter(layout.items.clone());
        if let Some(Next::Counted { items, .. }) = &layout.next {
            named.push(items.clone());
        }
        Walk {
            layout,
            url: Some(first),
            body,
            scanner: Scanner::new().with_depth(settings.depth),
            pages: 0,
            required: if named.is_empty() { None } else { Some(named) },
            has_found_items: false,
            visited: HashSet::new(),
            last_body: 0,
            hasher: RandomState::new(),
            doubts: Vec::new(),
        }
    }

    /// `None` after the last. After a transient error it asks for the same page again.
    pub fn next_page(&mut self, client: &Client) -> Result<Option<Page>> {
        let Some(url) = self.url.clone() else { return Ok(None) };
        let name = shown(&url);
        let number = self.pages + 1;
        if number > self.layout.max_pages {
            return Err(Error::fail(format!("{name} has more than {} pages; raise `max_pages`", self.pages)));
        }
        let answer = client.send(&url, self.body.as_ref()).and_then(Answer::successful);
        let answer = answer.map_err(|error| error.context(format!("{name}, page {number}")))?;
        let mut page = Page { name, number, answer, json: None };
        self.url = self.examine(&url, &mut page).map_err(|error| page.locate(error))?;
        self.pages = number;
        if self.url.is_none() {
            self.warn_of_unseen_paths();
        }
        Ok(Some(page))
    }

    /// The elements of `items`, or `None` if the page as a whole is the row.
    pub fn items_of<'p>(&self, page: &'p Page) -> Option<Vec<Node<'p>>> {
        let items = self.layout.items.as_ref()?;
        Some(page.root().and_then(|root| items.find(root)).unwrap_or_default())
    }

    /// Warnings that records may have been missed. They come with the last page.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.doubts)
    }

    /// The path in `next`, if a page has had it.
    pub fn proven_next(&self) -> Option<&str> {
        self.layout.next.as_ref().and_then(Next::proven_path)
    }

    /// Gives the address of the page after it.
    fn examine(&mut self, asked: &Url, page: &mut Page) -> Result<Option<Url>> {
        let Layout { items, next, ok, cursor_path, .. } = &self.layout;
        let needs_json = cursor_path.is_some() || items.is_some() || next.is_some() || ok.is_some();
        if needs_json && !page.is_empty() {
            let answer = &page.answer;
            let scanned = self.scanner.scan_owned(answer.body.clone()).map_err(|error| {
                Error::fail(format!("{} ({})", Error::invalid_json(error, &answer.body), answer.describe()))
            })?;
            page.json = Some(scanned);
        }
        match &mut self.layout.ok {
            Some(ok) => ok.check(&page.answer, page.root())?,
            None => self.check_records(page, needs_json)?,
        }
        if let (Some(required), Some(root)) = (&self.required, page.root()) {
            self.has_found_items =
                self.has_found_items || required.iter().all(|items| items.find(root).is_some());
        }
        let Some(next) = &mut self.layout.next else {
            if let Ok(Some(_)) = page.answer.next_link() {
                let warning =
                    "the answer links to a next page; to read them all, set `next = { link = true }`";
                self.doubts.push(warning.to_owned());
            }
            return Ok(None);
        };
        let following = next.follow(asked, &page.answer, page.root())?;
        self.check_progress(asked, page, following.as_ref())?;
        Ok(following)
    }

    fn check_records(&mut self, page: &Page, needs_json: bool) -> Result<()> {
        let refuse = |problem: &str, advice: &str| {
            let answer = page.answer.describe();
            Err(Error::fail(format!(
                "{problem} ({answer}); {advice}if such a page is in order, say so with `ok`"
            )))
        };
        if page.is_empty() {
            return refuse("the page has no body", "");
        }
        if needs_json && page.answer.status == StatusCode::ACCEPTED {
            return refuse("the server has only accepted the request, and not yet carried it out", "");
        }
        let Some(root) = page.root() else { return Ok(()) };
        let is_named = self.layout.items.is_some() || matches!(self.layout.next, Some(Next::Counted { .. }));
        let required = self.required.get_or_insert_with(|| {
            let mut arrays = Items::outermost_arrays(root);
            arrays.extend(self.layout.cursor_path.clone().filter(|path| path.find(root).is_some()));
            arrays
        });
        for items in required {
            if items.find(root).is_some() {
                continue;
            }
            let advice = if !is_named {
                "name the records' array with `items`, or "
            } else if items.is_object_in(root) {
                "end the path in `.*` to take the members of that object, or "
            } else {
                ""
            };
            return refuse(&format!("the page has no array at `{}`", items.spelled), advice);
        }
        Ok(())
    }

    fn check_progress(&mut self, asked: &Url, page: &Page, following: Option<&Url>) -> Result<()> {
        self.visited.insert(self.hasher.hash_one(asked));
        let earlier_body = std::mem::replace(&mut self.last_body, self.hasher.hash_one(&page.answer.body));
        let Some(following) = following else { return Ok(()) };
        // A counter always gives a new address, so only the body shows that the API ignores it.
        let is_ignored =
            matches!(self.layout.next, Some(Next::Counted { .. })) && earlier_body == self.last_body;
        if is_ignored || self.visited.contains(&self.hasher.hash_one(following)) {
            return Err(Error::fail("a page comes round again; see whether `next` fits this API"));
        }
        Ok(())
    }

    /// A mistyped path looks like the last page, or under `ok` like one without records.
    fn warn_of_unseen_paths(&mut self) {
        if let Some(path) = self.layout.next.as_ref().and_then(Next::unseen_path) {
            self.doubts
                .push(format!("no page has `{path}`, so only one was read; see whether `next` is right"));
        }
        if let Some([items, ..]) = self.required.as_deref()
            && !self.has_found_items
        {
            self.doubts
                .push(format!("no page has an array at `{}`; see whether `items` is right", items.spelled));
        }
    }
}
