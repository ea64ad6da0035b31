//! The option `next`: from one page to the one after it.

use jsonmill_sdk::{Code, Document, Error, Result};
use ureq::http::HeaderName;

use super::first_number::Guess;
use super::items::Items;
use super::path::PagePath;
use super::total::{Total, Unit};
use crate::client::Answer;
use crate::request::{Request, Scalar, Target};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[schemars(rename = "Next")]
pub struct Options {
    /// Follow the `Link` header.
    link: Option<bool>,
    /// The path of the next page's address.
    url: Option<String>,
    /// The path of a token, to send as `param` or in `body`.
    token: Option<String>,
    /// The header that holds the token, in place of `token`.
    header: Option<String>,
    /// The parameter for the token.
    param: Option<String>,
    /// Where the token goes in the request's body, as a JSON Pointer, in place of `param`.
    body: Option<String>,
    /// The parameter that counts pages, from what the request has, or else from 1 unless the API has a page 0. With a leading `/` it is a JSON Pointer into the body.
    page: Option<String>,
    /// As `page`, but it counts items, from 0.
    offset: Option<String>,
    /// For `page` and `offset`: the path of a page's items. Paging ends where there are none. Default: the option `items`.
    items: Option<String>,
    /// For `page` and `offset`: the path of the count of all items. Paging ends when as many have come.
    total_items: Option<String>,
    /// As `total_items`, for a count of pages.
    total_pages: Option<String>,
    /// The path of a boolean. Paging ends when it is false, and only then.
    r#while: Option<String>,
}

#[derive(Clone)]
pub struct Next {
    style: Style,
    /// The option `while`.
    has_more: Option<PagePath>,
    /// A page has had the path or header that names the next one, so it is not mistyped.
    is_proven: bool,
}

#[derive(Clone)]
enum Style {
    Link,
    Address(PagePath),
    Token { path: PagePath, target: Target },
    HeaderToken { header: HeaderName, target: Target },
    Counted(Counter),
}

#[derive(Clone)]
struct Counter {
    target: Target,
    items: Items,
    unit: Unit,
    total: Option<Total>,
}

fn wrong_form() -> Error {
    let forms = "`next` takes `link = true`, `url`, `token` or `header` with `param` or `body`, \
                 or `page` or `offset` with `items` and at most one of `total_items`, `total_pages` and `while`";
    Error::option("next", forms)
}

impl Options {
    /// Whether it names one style, and no key that belongs to another.
    fn is_consistent(&self) -> bool {
        let styles = [&self.url, &self.token, &self.header, &self.page, &self.offset];
        let count = styles.into_iter().flatten().count() + usize::from(self.link.is_some());
        let has_token = self.token.is_some() || self.header.is_some();
        let has_target = self.param.is_some() || self.body.is_some();
        let is_counted = self.page.is_some() || self.offset.is_some();
        let totals = usize::from(self.total_items.is_some()) + usize::from(self.total_pages.is_some());
        let most_totals = usize::from(is_counted && self.r#while.is_none());
        count == 1
            && totals <= most_totals
            && self.link != Some(false)
            && has_token == has_target
            && (is_counted || self.items.is_none())
    }
}

impl Style {
    fn plan(options: Options, rows: Option<&Items>) -> Result<Style> {
        if !options.is_consistent() {
            return Err(wrong_form());
        }
        if let Some(path) = options.url {
            return Ok(Style::Address(PagePath::plan(&path)?));
        }
        if let Some(path) = options.token {
            let target = Target::plan("next", options.param, options.body)?;
            return Ok(Style::Token { path: PagePath::plan(&path)?, target });
        }
        if let Some(name) = options.header {
            let header = name.parse().map_err(|_| Error::fail("this is no name of a header").about(&name))?;
            return Ok(Style::HeaderToken {
                header,
                target: Target::plan("next", options.param, options.body)?,
            });
        }
        let unit = if options.page.is_some() { Unit::Pages } else { Unit::Items };
        let Some(name) = options.page.or(options.offset) else { return Ok(Style::Link) };
        let target = if name.starts_with('/') { Target::in_body(name)? } else { Target::Parameter(name) };
        let items = match options.items {
            Some(path) => Items::plan(&path)?,
            None => rows.cloned().ok_or_else(wrong_form)?,
        };
        let total = if let Some(path) = options.total_items {
            Some(Total::plan(&path, Unit::Items)?)
        } else if let Some(path) = options.total_pages {
            Some(Total::plan(&path, Unit::Pages)?)
        } else {
            None
        };
        Ok(Style::Counted(Counter { target, items, unit, total }))
    }
}

impl Counter {
    /// The number that a request asks for, or else the first.
    fn number_in(&self, request: &Request) -> Result<u64> {
        let Some(given) = self.target.get(request)? else {
            return Ok(match self.unit {
                Unit::Pages => 1,
                Unit::Items => 0,
            });
        };
        let name = self.target.name();
        given.parse().map_err(|_| {
            Error::reject(Code::BAD_VALUE, format!("`{name}` must start at a whole number")).about(name)
        })
    }

    /// `None` after a page without items, unless `while` has said that more follow, and once the total is reached.
    fn following(
        &mut self,
        asked: &Request,
        root: Option<Document>,
        has_more: bool,
    ) -> Result<Option<Scalar>> {
        let count = match root {
            Some(root) => self.items.count(root)?,
            None => 0,
        };
        if let Some(total) = &mut self.total
            && let Some(root) = root
        {
            total.observe(root, count)?;
            if total.is_reached() {
                return Ok(None);
            }
        }
        let step = match self.unit {
            Unit::Pages if count > 0 || has_more => 1,
            _ => count,
        };
        if step == 0 {
            return Ok(None);
        }
        Ok(Some(Scalar::number(self.number_in(asked)?.saturating_add(step))))
    }
}

impl Next {
    /// `rows` is the option `items` beside it.
    pub fn plan(options: Options, rows: Option<&Items>) -> Result<Next> {
        let has_more = options.r#while.as_deref().map(PagePath::plan).transpose()?;
        Ok(Next { style: Style::plan(options, rows)?, has_more, is_proven: false })
    }

    /// `None` unless it counts pages, and the job's request doesn't say from which number.
    pub fn guess_for(&self, request: &Request) -> Result<Option<Guess>> {
        match &self.style {
            Style::Counted(Counter { unit: Unit::Pages, target, items, .. })
                if target.get(request)?.is_none() =>
            {
                Ok(Some(Guess { unnumbered: request.clone(), target: target.clone(), items: items.clone() }))
            }
            _ => Ok(None),
        }
    }

    /// Makes a request the one for the first page. If it can't be paged so, the error is a reject.
    pub fn start(&self, first: &mut Request) -> Result<()> {
        match &self.style {
            Style::Counted(counter) => counter.target.set(first, &Scalar::number(counter.number_in(first)?)),
            _ => self.target().map_or(Ok(()), |target| target.check(first)),
        }
    }

    /// Where it puts its token or count.
    pub fn target(&self) -> Option<&Target> {
        match &self.style {
            Style::Link | Style::Address(_) => None,
            Style::Token { target, .. } | Style::HeaderToken { target, .. } => Some(target),
            Style::Counted(counter) => Some(&counter.target),
        }
    }

    /// The items that it counts, if it does.
    pub fn counted_items(&self) -> Option<&Items> {
        match &self.style {
            Style::Counted(counter) => Some(&counter.items),
            _ => None,
        }
    }

    /// After the last page: by how much the walk has missed the API's total.
    pub fn shortfall(&self) -> Option<String> {
        match &self.style {
            Style::Counted(counter) => counter.total.as_ref()?.shortfall(),
            _ => None,
        }
    }

    pub fn has_while(&self) -> bool {
        self.has_more.is_some()
    }

    /// The request for the page after this answer, or `None` if it is the last.
    pub fn follow(&mut self, asked: &Request, answer: &Answer) -> Result<Option<Request>> {
        let has_more = self.read_while(answer)?;
        if has_more == Some(false) {
            // The API itself says that nothing is missed, so there is no cause to doubt the token's path.
            self.is_proven = true;
            return Ok(None);
        }
        let following = self.following(asked, answer, has_more.is_some())?;
        if following.is_none() && has_more.is_some() {
            let problem = "`while` says that more pages follow, but `next` finds none";
            return Err(Error::fail(format!("{problem} ({})", answer.describe())));
        }
        Ok(following)
    }

    /// `None` without that option, and for an empty page, which only `ok` lets pass.
    fn read_while(&self, answer: &Answer) -> Result<Option<bool>> {
        let Some(path) = &self.has_more else { return Ok(None) };
        let Some(root) = answer.root() else { return Ok(None) };
        let found = path.last(root, |found| Ok(found.in_memory().and_then(|node| node.as_bool())))?;
        match found.flatten() {
            Some(has_more) => Ok(Some(has_more)),
            // Taken for false, a mistyped path or a broken page would end the paging.
            None => Err(Error::fail(format!(
                "the page has no true or false at `{}` ({})",
                path.spelled,
                answer.describe()
            ))),
        }
    }

    fn following(&mut self, asked: &Request, answer: &Answer, has_more: bool) -> Result<Option<Request>> {
        let value = match &mut self.style {
            Style::Link => return Ok(answer.next_link()?.map(|url| Request::new(url, asked.body.clone()))),
            Style::Address(path) | Style::Token { path, .. } => read_path(path, answer, &mut self.is_proven)?,
            Style::HeaderToken { header, .. } => {
                let token = answer.header(header)?;
                self.is_proven |= token.is_some();
                token.filter(|token| !token.is_empty()).map(|token| Scalar::string(token.to_owned()))
            }
            Style::Counted(counter) => counter.following(asked, answer.root(), has_more)?,
        };
        let Some(value) = value else { return Ok(None) };
        let mut following = Request::new(asked.url.clone(), asked.body.clone());
        match self.target() {
            Some(target) => target.set(&mut following, &value)?,
            None => {
                let joined = answer.url.join(&value.text);
                following.url = joined.map_err(|_| Error::fail("the next page has no valid address"))?;
            }
        }
        Ok(Some(following))
    }

    /// The path or header that names the next page. If it is mistyped, the first page looks like the last.
    fn signpost(&self) -> Option<&str> {
        match &self.style {
            Style::Address(path) | Style::Token { path, .. } => Some(&path.spelled),
            Style::HeaderToken { header, .. } => Some(header.as_str()),
            Style::Link | Style::Counted(_) => None,
        }
    }

    /// Says that a page of an earlier run has had this path or header. Many APIs leave it out of their last page.
    pub fn trust(&mut self, signpost: &str) {
        self.is_proven |= self.signpost() == Some(signpost);
    }

    /// Its path or header, if a page has had it.
    pub fn proven_signpost(&self) -> Option<&str> {
        if self.is_proven { self.signpost() } else { None }
    }

    /// Its path or header, if no page so far has had it, not even as null.
    pub fn unseen_signpost(&self) -> Option<&str> {
        if self.is_proven { None } else { self.signpost() }
    }
}

fn read_path(path: &PagePath, answer: &Answer, is_proven: &mut bool) -> Result<Option<Scalar>> {
    let Some(root) = answer.root() else { return Ok(None) };
    let found = path.last(root, Scalar::of)?;
    *is_proven = *is_proven || found.is_some() || path.leads_into_nothing(root)?;
    Ok(found.flatten())
}
