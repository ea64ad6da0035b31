//! A walk through an API's pages. It ends only at a good page that names no next one; any other fails it.

mod first_number;
mod items;
pub mod next;
pub mod path;
mod total;

use std::collections::HashSet;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use first_number::{Guess, Verdict};
pub use items::Items;
use jsonmill_sdk::json::Kind;
use jsonmill_sdk::{Code, Error, Result, Settings};
use next::Next;
use path::PagePath;
use ureq::http::StatusCode;

use crate::client::{Answer, Client};
use crate::condition::Condition;
use crate::request::{Request, shown};

/// It stops a job whose API gives new tokens for ever.
const DEFAULT_MAX_PAGES: u64 = 100_000;
/// Records without an id may be alike on a few pages in a row. On so many, the API is giving one page over and over.
const MOST_EQUAL_PAGES: u32 = 10;

// The options that the input and the step share. A doc comment here would replace theirs.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Options {
    /// The path of the records' array, such as `$.data`. Each element is a row, in place of the page.
    items: Option<String>,
    /// A condition over `json` and `status` that a good page meets. Default: it has the records' array.
    ok: Option<String>,
    /// How to find the next page. Default: there is one page.
    next: Option<next::Options>,
    /// More pages than this fail the job. Default: 100,000.
    max_pages: Option<u64>,
}

/// How an API's pages are made.
#[derive(Clone)]
pub struct Paging {
    /// Each of these is a row. Without it, the page is.
    pub items: Option<Items>,
    pub next: Option<Next>,
    /// The path of a cursor, which may lead through the records' array and so tell where that is.
    pub cursor_path: Option<PagePath>,
    pub purpose: Purpose,
    /// Stands in for the check that a page has its records.
    ok: Option<Condition>,
    max_pages: u64,
    /// A walk has shown that the API's pages start at 1, so the step's other rows need not ask for page 0.
    starts_at_one: Arc<AtomicBool>,
    settings: Settings,
}

/// What the pages are asked for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// They are the job's input.
    List,
    /// They are about one row, of which the server may know nothing.
    Details,
    /// As `Details`, but the request has effects, and so may well have no answer.
    Action,
}

impl Paging {
    pub fn plan(options: Options, purpose: Purpose, settings: &Settings) -> Result<Paging> {
        let items = options.items.as_deref().map(Items::plan).transpose()?;
        let next = options.next.map(|next| Next::plan(next, items.as_ref())).transpose()?;
        Ok(Paging {
            items,
            next,
            cursor_path: None,
            purpose,
            ok: options.ok.map(|ok| Condition::plan(&ok, settings)).transpose()?,
            max_pages: options.max_pages.unwrap_or(DEFAULT_MAX_PAGES).max(1),
            starts_at_one: Arc::default(),
            settings: settings.clone(),
        })
    }

    /// Whether the job looks for records in a page. If not, the answer is just one value.
    fn has_records(&self) -> bool {
        self.items.is_some() || self.next.is_some() || self.cursor_path.is_some()
    }

    /// The arrays that the job names, and that each page must therefore have.
    fn named_arrays(&self) -> Vec<Items> {
        let counted = self.next.as_ref().and_then(Next::counted_items);
        self.items.iter().chain(counted).cloned().collect()
    }
}

/// A good page.
pub struct Page {
    /// Its address, for messages.
    pub name: String,
    /// From 1.
    pub number: u64,
    pub answer: Answer,
}

impl Page {
    /// Says in which page an error has arisen. It is about the page and no row, so it is no reject.
    pub fn locate(&self, error: Error) -> Error {
        let failure = if error.code().is_some() { Error::fail(error) } else { error };
        failure.context(format!("{}, page {}", self.name, self.number))
    }
}

/// A reason to think that a walk has ended without all records.
#[derive(Clone, PartialEq)]
pub enum Doubt {
    UnfollowedLink,
    UnseenNext(String),
    UnseenItems(String),
    Shortfall(String),
    /// With the advice.
    UnknownFirstPage(String),
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Doubt::UnfollowedLink => {
                f.write_str("the answer links to a next page; to read them all, set `next = { link = true }`")
            }
            Doubt::UnseenNext(signpost) => {
                write!(f, "no page has `{signpost}`, so only one was read; see whether `next` is right")
            }
            Doubt::Shortfall(shortfall) => {
                write!(f, "{shortfall}; see whether paging starts at the API's first number, which may be 0")
            }
            Doubt::UnknownFirstPage(advice) => write!(f, "a request for page 0 has got no answer; {advice}"),
            Doubt::UnseenItems(path) => {
                write!(f, "no page has an array at `{path}`; see whether `items` is right")
            }
        }
    }
}

pub struct Walk {
    paging: Paging,
    /// `None` after the last page.
    request: Option<Request>,
    pages: u64,
    /// It is tested with the first page.
    guess: Option<Guess>,
    /// What each page must have. `None` while that is left to the first.
    required: Option<Vec<Items>>,
    has_found_items: bool,
    /// Hashes of the requests so far.
    visited: HashSet<u64>,
    hasher: RandomState,
    last_body_hash: Option<u64>,
    /// The text of the last page's records, and how many pages in a row have had it.
    last_records: String,
    equal_pages: u32,
    doubts: Vec<Doubt>,
}

impl Walk {
    /// If `next` doesn't fit the first request, the error is a reject.
    pub fn new(paging: Paging, mut first: Request) -> Result<Walk> {
        let mut guess = None;
        if let Some(next) = &paging.next {
            guess = next.guess_for(&first)?;
            next.start(&mut first)?;
        }
        if let Some(guess) = &guess
            && paging.purpose == Purpose::Action
        {
            let advice = first_number::advice(&guess.target);
            return Err(Error::fail(format!("a request with effects can't be tried out, so {advice}")));
        }
        let named = paging.named_arrays();
        let mut walk = Walk {
            paging,
            request: None,
            pages: 0,
            guess,
            required: if named.is_empty() { None } else { Some(named) },
            has_found_items: false,
            visited: HashSet::new(),
            hasher: RandomState::new(),
            last_body_hash: None,
            last_records: String::new(),
            equal_pages: 0,
            doubts: Vec::new(),
        };
        walk.go_to(Some(first))?;
        Ok(walk)
    }

    pub fn paging(&self) -> &Paging {
        &self.paging
    }

    /// How many it has given.
    pub fn pages(&self) -> u64 {
        self.pages
    }

    /// Most come with the last page.
    pub fn take_doubts(&mut self) -> Vec<Doubt> {
        std::mem::take(&mut self.doubts)
    }

    /// `None` after the last. After a transient error it asks for the same page again.
    ///
    /// The only reject is `no_match`: the server knows nothing of the row that the first page is about.
    pub fn next_page(&mut self, client: &Client) -> Result<Option<Page>> {
        let Some(request) = &mut self.request else { return Ok(None) };
        let name = shown(&request.url);
        let number = self.pages + 1;
        if number > self.paging.max_pages {
            return Err(Error::fail(format!("{name} has more than {} pages; raise `max_pages`", self.pages)));
        }
        let answer = client.send(request).map_err(|error| error.context(format!("{name}, page {number}")))?;
        let asked = request.clone();
        let mut page = Page { name, number, answer };

        let is_missing = [StatusCode::NOT_FOUND, StatusCode::GONE].contains(&page.answer.status);
        // A later page that is missing would leave the row with a part of its records.
        if is_missing && number == 1 && self.paging.purpose != Purpose::List {
            return Err(Error::reject(Code::NO_MATCH, format!("{}: {}", page.name, page.answer.describe())));
        }
        self.check(&mut page.answer).map_err(|error| page.locate(error))?;
        self.test_guess(&page.answer, client).map_err(|error| page.locate(error))?;
        self.move_on(&asked, &page.answer).map_err(|error| page.locate(error))?;
        self.pages = number;
        Ok(Some(page))
    }

    fn test_guess(&mut self, page_one: &Answer, client: &Client) -> Result<()> {
        if let Some(guess) = &self.guess
            && !self.paging.starts_at_one.load(Ordering::Relaxed)
        {
            match guess.test(page_one, client, &self.paging.settings)? {
                Verdict::StartsAtOne => self.paging.starts_at_one.store(true, Ordering::Relaxed),
                Verdict::NoRecords => {}
                Verdict::Unanswered => {
                    self.doubts.push(Doubt::UnknownFirstPage(first_number::advice(&guess.target)));
                }
            }
        }
        self.guess = None;
        Ok(())
    }

    fn go_to(&mut self, request: Option<Request>) -> Result<()> {
        self.request = match request {
            Some(request) if self.paging.purpose == Purpose::Action => Some(request.with_new_key()?),
            other => other,
        };
        Ok(())
    }

    /// Parses the answer if the job looks into it, and fails unless it is a good page.
    fn check(&mut self, answer: &mut Answer) -> Result<()> {
        if !answer.status.is_success() {
            return Err(Error::fail(answer.describe()));
        }
        let paging = &mut self.paging;
        // An input that only passes a small page on leaves its text to the steps, as a file would.
        let is_passed_on = paging.purpose == Purpose::List && !paging.has_records() && paging.ok.is_none();
        if is_passed_on && !answer.is_large() {
            answer.check_encoding()?;
        } else {
            answer.parse(&paging.settings)?;
        }
        match &mut paging.ok {
            Some(ok) => ok.check(answer)?,
            None => {
                self.check_is_final(answer)?;
                self.check_arrays(answer)?;
            }
        }
        if let Some([items, ..]) = self.required.as_deref()
            && let Some(root) = answer.root()
        {
            self.has_found_items |= items.is_in(root)?;
        }
        Ok(())
    }

    /// Fails for an answer that is only a receipt, where the job wants data.
    fn check_is_final(&self, answer: &Answer) -> Result<()> {
        let is_one_value = !self.paging.has_records();
        let may_be_receipt = match self.paging.purpose {
            Purpose::List => is_one_value && !answer.is_empty(),
            Purpose::Details => is_one_value && answer.status == StatusCode::NO_CONTENT,
            Purpose::Action => is_one_value,
        };
        if may_be_receipt {
            Ok(())
        } else if answer.is_empty() {
            Err(bad_page("the page has no body", answer, ""))
        } else if answer.status == StatusCode::ACCEPTED {
            Err(bad_page("the server has only accepted the request, and not yet carried it out", answer, ""))
        } else {
            Ok(())
        }
    }

    fn check_arrays(&mut self, answer: &Answer) -> Result<()> {
        let Some(root) = answer.root() else { return Ok(()) };
        if self.required.is_none() && self.paging.has_records() {
            let mut arrays = Items::outermost_arrays(root)?;
            if let Some(on_cursor_path) = self.paging.cursor_path.clone().map(Items::at)
                && on_cursor_path.is_in(root)?
            {
                arrays.push(on_cursor_path);
            }
            self.required = Some(arrays);
        }
        for items in self.required.iter().flatten() {
            if items.is_in(root)? {
                continue;
            }
            let advice = if self.paging.named_arrays().is_empty() {
                "name the records' array with `items`, or "
            } else if items.holder_kind(root)? == Some(Kind::Object) {
                "end the path in `.*` to take the members of that object, or "
            } else {
                ""
            };
            return Err(bad_page(&format!("the page has no array at `{}`", items.spelled), answer, advice));
        }
        Ok(())
    }

    /// Finds the request that follows a good page.
    fn move_on(&mut self, asked: &Request, answer: &Answer) -> Result<()> {
        let mut following = match &mut self.paging.next {
            Some(next) => next.follow(asked, answer)?,
            None => None,
        };
        if let Some(request) = &following
            && request.question() == asked.question()
            && self.is_drained(answer)?
        {
            following = None;
        }
        match &following {
            Some(following) => self.check_progress(asked, answer, following)?,
            None => self.note_doubts(answer),
        }
        self.go_to(following)
    }

    /// Whether a page that names itself as the next is the end. Feeds and logs answer so when they have no more.
    fn is_drained(&self, answer: &Answer) -> Result<bool> {
        let Some(items) = &self.paging.items else { return Ok(false) };
        let Some(root) = answer.root() else { return Ok(false) };
        let is_promised_more = self.paging.next.as_ref().is_some_and(Next::has_while);
        Ok(!is_promised_more && items.is_empty_in(root)?)
    }

    /// Counts the pages in a row that have the same records. The rest of a page may differ, by a time or a new token.
    fn count_equal_pages(&mut self, answer: &Answer) -> Result<()> {
        let counted = self.paging.next.as_ref().and_then(Next::counted_items);
        let Some(items) = self.paging.items.as_ref().or(counted) else { return Ok(()) };
        let Some(root) = answer.root() else { return Ok(()) };
        let holder = root.follow(items.path_to_holder())?.and_then(|holder| holder.in_memory());
        let Some(holder) = holder else { return Ok(()) };
        // A scan with a filter may well give many empty pages.
        if holder.children().next().is_none() {
            return Ok(());
        }
        if holder.source() != self.last_records {
            holder.source().clone_into(&mut self.last_records);
            self.equal_pages = 0;
        }
        self.equal_pages += 1;
        Ok(())
    }

    fn check_progress(&mut self, asked: &Request, answer: &Answer, following: &Request) -> Result<()> {
        self.visited.insert(self.hasher.hash_one(asked.question()));
        let is_visited = self.visited.contains(&self.hasher.hash_one(following.question()));
        // A counter always gives a new request, so only the body shows that the API ignores it.
        let is_counted = self.paging.next.as_ref().and_then(Next::counted_items).is_some();
        let is_ignored = is_counted && self.last_body_hash == Some(answer.body_hash());
        self.last_body_hash = Some(answer.body_hash());
        self.count_equal_pages(answer)?;
        if is_visited || is_ignored || self.equal_pages >= MOST_EQUAL_PAGES {
            return Err(Error::fail("a page comes round again; see whether `next` fits this API"));
        }
        Ok(())
    }

    /// A mistyped path looks like the last page, or under `ok` like one without records.
    fn note_doubts(&mut self, last: &Answer) {
        if self.paging.next.is_none() && matches!(last.next_link(), Ok(Some(_))) {
            self.doubts.push(Doubt::UnfollowedLink);
        }
        if let Some(shortfall) = self.paging.next.as_ref().and_then(Next::shortfall) {
            self.doubts.push(Doubt::Shortfall(shortfall));
        }
        if let Some(signpost) = self.paging.next.as_ref().and_then(Next::unseen_signpost) {
            self.doubts.push(Doubt::UnseenNext(signpost.to_owned()));
        }
        if let Some([items, ..]) = self.required.as_deref()
            && !self.has_found_items
        {
            self.doubts.push(Doubt::UnseenItems(items.spelled.clone()));
        }
    }
}

fn bad_page(problem: &str, answer: &Answer, advice: &str) -> Error {
    let answer = answer.describe();
    Error::fail(format!("{problem} ({answer}); {advice}if such a page is in order, say so with `ok`"))
}
