//! DuckDB's `json -> key`, which gives JSON, and `json ->> key`, which gives text.

use jsonmill_sdk::json::{Ending, Path, Segment};
use jsonmill_sdk::{Result, Type, parse_path};

use super::Compilation;
use crate::functions::{ArrowKey, member_by_arrow};
use crate::syntax::{Form, Syntax};
use crate::tree::{Expression, Node};

impl Compilation<'_> {
    /// Unlike `json.name`, it tells a member that is `null` from one that is missing.
    pub(super) fn arrow_to_json(&mut self, base: &Syntax, key: &Syntax) -> Result<Expression> {
        if let Some(path) = self.constant_path(key)? {
            let mut found = self.follow(base, path)?;
            found.node.keep_json_null();
            return Ok(found);
        }
        let operands = vec![self.json(base)?, self.computed_key(key)?];
        Ok(Expression::new(Node::Strict(member_by_arrow, operands), Some(Type::Json)))
    }

    pub(super) fn arrow_to_text(&mut self, base: &Syntax, key: &Syntax) -> Result<Expression> {
        let found = match self.constant_path(key)? {
            Some(path) => self.follow(base, path)?,
            None => self.arrow_to_json(base, key)?,
        };
        Ok(Expression::new(self.convert(found, Some(Type::String)), Some(Type::String)))
    }

    /// The key as a path, if it is written out. Such paths are all found in one visit of the document.
    fn constant_path(&self, key: &Syntax) -> Result<Option<Path>> {
        let Form::Text(text) = &key.form else {
            return Ok(key.as_segment().map(|index| Path::new(vec![index], Ending::Value)));
        };
        match ArrowKey::of(text) {
            ArrowKey::Name => Ok(Some(Path::new(vec![Segment::name(text)], Ending::Value))),
            ArrowKey::Path => parse_path(text).map(Some).map_err(|error| self.wrong(&key.span, error)),
            // Whether `/0` is a name or a position depends on the document, which no path can say.
            ArrowKey::Pointer => Ok(None),
        }
    }
}
