//! One edit, applied to one document.

use foldhash::HashMap;
use jsonmill_expr::{Expression, Local, Scope};
use jsonmill_sdk::Settings;
use jsonmill_sdk::prelude::*;

use super::splice::Splice;

#[derive(Clone)]
pub enum Action {
    Set(Expression),
    /// As `Set`, on a path of these names that is made if it is missing.
    Create(Expression, Vec<String>),
    Delete,
    Rename(String),
}

#[derive(Clone)]
pub struct Change {
    /// The path as the job spells it.
    pub label: String,
    pub path: Path,
    pub action: Action,
    /// What expressions call `value`.
    pub matched: Local,
}

/// Of nested matches, the outer.
fn outermost(mut matches: Vec<Node<'_>>) -> Vec<Node<'_>> {
    let mut covered = 0;
    matches.retain(|node| {
        let is_outer = node.span().start >= covered;
        covered = covered.max(node.span().end);
        is_outer
    });
    matches
}

impl Change {
    /// Writes the changed document to `out`. If nothing matched, it gives `false` and writes nothing.
    pub fn apply<'a>(
        &'a self,
        root: Node<'_>,
        scope: &mut Scope<'a>,
        settings: &Settings,
        out: &mut String,
    ) -> Result<bool> {
        let mut splice = Splice::new(root.source(), out);
        if let Action::Create(expression, names) = &self.action {
            self.create(root, names, expression, scope, &mut splice)?;
        } else {
            let mut matches = self.path.occurrences(root);
            // A new key leaves the value, and so the matches inside it, where they are.
            if !matches!(self.action, Action::Rename(_)) {
                matches = outermost(matches);
            }
            if matches.is_empty() {
                return Ok(false);
            }
            if let Action::Rename(name) = &self.action {
                check_renaming(&matches, name)?;
            }
            for node in matches {
                match &self.action {
                    Action::Set(expression) | Action::Create(expression, _) => {
                        splice.set(node, self.compute(expression, Some(node), scope)?)
                    }
                    Action::Delete => splice.delete(node),
                    Action::Rename(name) if node.name().as_deref() == Some(name) => {}
                    Action::Rename(name) => splice.rename(node, name),
                }
                settings.check_size(splice.bytes() as u64)?;
            }
        }
        splice.finish();
        Ok(true)
    }

    /// The new value, for the old one if there is one.
    fn compute<'a>(
        &self,
        expression: &'a Expression,
        found: Option<Node<'_>>,
        scope: &mut Scope<'a>,
    ) -> Result<Value<'a>> {
        let found = found.filter(|node| node.kind() != Kind::Null);
        scope.set_input(
            self.matched,
            found.map_or(Value::Null, |node| Value::Json(JsonText::trusted(node.source()))),
        );
        scope.evaluate(expression)
    }

    /// Follows `names` from `node`, through each occurrence of a repeated key, and makes what is missing.
    fn create<'a>(
        &self,
        node: Node<'_>,
        names: &[String],
        expression: &'a Expression,
        scope: &mut Scope<'a>,
        splice: &mut Splice,
    ) -> Result<()> {
        match (names, node.kind()) {
            ([], _) => splice.set(node, self.compute(expression, Some(node), scope)?),
            (_, Kind::Null) => splice.create_over(node, names, self.compute(expression, None, scope)?),
            ([name, rest @ ..], Kind::Object) => {
                let mut members =
                    node.children().filter(|member| member.name().as_deref() == Some(name)).peekable();
                if members.peek().is_none() {
                    splice.create(node, names, self.compute(expression, None, scope)?);
                }
                members.try_for_each(|member| self.create(member, rest, expression, scope, splice))?;
            }
            (_, kind) => {
                let message =
                    format!("{} is of type {}, so no member can be made in it", node.location(), kind.name());
                return Err(Error::reject(Code::BAD_TARGET, message));
            }
        }
        Ok(())
    }
}

/// Occurrences of one repeated key may all take the name; members of different keys may not.
fn check_renaming(matches: &[Node<'_>], name: &str) -> Result<()> {
    // The old name of a renamed member, by where its object starts.
    let mut renamed = HashMap::default();
    for node in matches {
        let (Some(old), Some(object)) = (node.name(), node.parent()) else {
            return Err(Error::reject(
                Code::BAD_TARGET,
                format!("{} is no member, so it has no key", node.location()),
            ));
        };
        let clashes = match renamed.insert(object.span().start, old.clone()) {
            Some(earlier) => earlier != old,
            None => old != name && object.get(name).is_some(),
        };
        if clashes {
            return Err(Error::reject(
                Code::NAME_CLASH,
                format!("{} would have two members `{name}`", object.location()),
            ));
        }
    }
    Ok(())
}
