//! The options `total_items` and `total_pages` of `next`, for APIs that have no empty page after their last.

use jsonmill_sdk::{Document, Error, Result};

use super::path::PagePath;
use crate::request::Scalar;

#[derive(Clone, Copy)]
pub enum Unit {
    Pages,
    Items,
}

/// Compares what a walk has read with what the API says that there is. It goes by what has come, and not by the
/// number in the request, so that a wrong first number shows as a shortfall.
#[derive(Clone)]
pub struct Total {
    path: PagePath,
    unit: Unit,
    read: u64,
    /// By the latest page, since the list may change while it is read.
    announced: u64,
}

impl Total {
    pub fn plan(path: &str, unit: Unit) -> Result<Total> {
        Ok(Total { path: PagePath::plan(path)?, unit, read: 0, announced: 0 })
    }

    /// Takes note of a page with so many items.
    pub fn observe(&mut self, root: Document, items: u64) -> Result<()> {
        let found = self.path.last(root, Scalar::of)?.flatten();
        match found.and_then(|scalar| scalar.text.parse().ok()) {
            Some(announced) => self.announced = announced,
            // An empty page may have no total, or null.
            None if items == 0 => {}
            None => return Err(Error::fail(format!("the page has no count at `{}`", self.path.spelled))),
        }
        self.read += match self.unit {
            Unit::Items => items,
            Unit::Pages if items > 0 => 1,
            // An empty list may be said to have one page.
            Unit::Pages => u64::from(self.announced == 1),
        };
        Ok(())
    }

    /// A total below what has come is wrong, so it ends nothing. Some APIs count only for their first page.
    pub fn is_reached(&self) -> bool {
        self.read == self.announced
    }

    /// Says how much is missing, if anything is.
    pub fn shortfall(&self) -> Option<String> {
        if self.read >= self.announced {
            return None;
        }
        Some(format!("`{}` is {}, but only {} came", self.path.spelled, self.announced, self.read))
    }
}
