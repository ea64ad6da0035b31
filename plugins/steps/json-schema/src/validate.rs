//! Checks one document against a compiled schema, within limits on the stack and on the work.
//!
//! Every check gives whether the value passes. One that gives `false` has left its reason in `mismatch`.
//!
//! `unevaluatedItems` and `unevaluatedProperties` need to know which children the other keywords have evaluated.
//! So checks take `evaluated`, a flag for each child of the value, which is empty if nobody above wants to know.

use foldhash::{HashMap, HashSet};
use jsonmill_sdk::json::{Decimal, Key, Scanned};
use jsonmill_sdk::prelude::*;

use crate::mismatch::{Mismatch, Reason};
use crate::number::is_whole;
use crate::schema::{
    Applicator, Assertion, Contains, Items, Members, ResourceId, Schema, Side, Subschema, SubschemaId,
    TypeName, meaning_of,
};

/// How many subschemas may be open at once: ten for each of the 1,000 levels that a document may have by default.
const MOST_DEPTH: usize = 10_000;
/// An open subschema takes up to 2 KiB of stack in a debug build, so this leaves a wide margin.
const DEEP_STACK_BYTES: usize = 64 << 20;
/// As many as fit the stack of any thread that the host may call on.
const SHALLOW_DEPTH: usize = 200;

/// Checks that any document may take, besides one for each pair of a subschema and a byte of the document.
/// Only a schema that checks the same value against the same subschema over and over gets that far.
const SPARE_CHECKS: u64 = 1_000_000;

/// The outcome of a check that took this many others is remembered. Without that, a `oneOf` whose choices all
/// go into the same children would take time exponential in the document's depth.
const WORTH_REMEMBERING: u64 = 64;

/// The error rejects the row, as `no_match` or `limit`.
pub fn validate(schema: &Schema, document: Node<'_>) -> Result<()> {
    let mut shallow = Validator::new(schema, document, SHALLOW_DEPTH);
    let verdict = shallow.judge(document);
    if !shallow.is_too_deep() {
        return verdict;
    }
    // Few documents are this deep. They are checked again, on a stack whose size is known.
    std::thread::scope(|scope| {
        let deep = || Validator::new(schema, document, MOST_DEPTH).judge(document);
        let thread = std::thread::Builder::new().stack_size(DEEP_STACK_BYTES).spawn_scoped(scope, deep)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

struct Validator<'a> {
    schema: &'a Schema,
    /// How many subschemas are open. After an error it stays as it was then.
    depth: usize,
    most_depth: usize,
    checks_left: u64,
    /// The resources on the way to the subschema at hand that have dynamic anchors, each once, the outermost first.
    dynamic_scope: Vec<ResourceId>,
    /// `None` is a pass.
    remembered: HashMap<PastCheck, Option<Mismatch<'a>>>,
    mismatch: Option<Mismatch<'a>>,
}

/// All that the outcome of a check depends on.
#[derive(PartialEq, Eq, Hash)]
struct PastCheck {
    subschema: SubschemaId,
    /// Where the value starts in the document.
    offset: usize,
    dynamic_scope: Vec<ResourceId>,
}

impl<'a> Validator<'a> {
    fn new(schema: &'a Schema, document: Node<'_>, most_depth: usize) -> Self {
        let pairs = (schema.subschemas.len() as u64).saturating_mul(document.span().len() as u64);
        Validator {
            schema,
            depth: 0,
            most_depth,
            checks_left: pairs.saturating_add(SPARE_CHECKS),
            dynamic_scope: Vec::new(),
            remembered: HashMap::default(),
            mismatch: None,
        }
    }

    fn judge(&mut self, document: Node<'a>) -> Result<()> {
        const ROOT: SubschemaId = 0;
        if self.check(ROOT, document, &mut [])? {
            return Ok(());
        }
        Err(match self.mismatch {
            Some(mismatch) => mismatch.rejection(),
            None => Error::reject(Code::NO_MATCH, "the document doesn't meet the schema"),
        })
    }

    fn is_too_deep(&self) -> bool {
        self.depth >= self.most_depth
    }

    /// If the value passes, it sets the flags of the children that were evaluated.
    fn check(&mut self, id: SubschemaId, value: Node<'a>, evaluated: &mut [bool]) -> Result<bool> {
        self.count_check()?;
        let subschema = &self.schema.subschemas[id];
        if !self.check_assertions(subschema, value) {
            return Ok(false);
        }
        // What is remembered doesn't say which children were evaluated.
        if evaluated.is_empty()
            && let Some(passes) = self.recall(id, value)
        {
            return Ok(passes);
        }

        let checks_before = self.checks_left;
        let scope_before = self.dynamic_scope.len();
        if self.schema.dynamic_anchors.contains_key(&subschema.resource)
            && !self.dynamic_scope.contains(&subschema.resource)
        {
            self.dynamic_scope.push(subschema.resource);
        }
        self.depth += 1;
        let passes = self.check_applicators(subschema, value, evaluated)?;
        self.depth -= 1;
        self.dynamic_scope.truncate(scope_before);
        if checks_before - self.checks_left >= WORTH_REMEMBERING {
            self.remember(id, value, passes);
        }
        Ok(passes)
    }

    fn count_check(&mut self) -> Result<()> {
        if self.is_too_deep() {
            let problem =
                format!("checking the document would nest more than {} subschemas", self.most_depth);
            return Err(Error::reject(Code::LIMIT, problem));
        }
        if self.checks_left == 0 {
            return Err(Error::reject(
                Code::LIMIT,
                "the schema checks the document's values too many times over",
            ));
        }
        self.checks_left -= 1;
        Ok(())
    }

    fn past_check(&self, subschema: SubschemaId, value: Node<'_>) -> PastCheck {
        PastCheck { subschema, offset: value.span().start, dynamic_scope: self.dynamic_scope.clone() }
    }

    fn recall(&mut self, id: SubschemaId, value: Node<'_>) -> Option<bool> {
        if self.remembered.is_empty() {
            return None;
        }
        self.mismatch = *self.remembered.get(&self.past_check(id, value))?;
        Some(self.mismatch.is_none())
    }

    fn remember(&mut self, id: SubschemaId, value: Node<'_>, passes: bool) {
        self.remembered.insert(self.past_check(id, value), if passes { None } else { self.mismatch });
    }

    /// Notes why the value fails, and gives `false`.
    fn fail(&mut self, value: Node<'a>, reason: Reason<'a>) -> bool {
        self.mismatch = Some(Mismatch { value, reason, among: None });
        false
    }

    fn check_assertions(&mut self, subschema: &'a Subschema, value: Node<'a>) -> bool {
        match subschema.assertions.iter().find(|assertion| !holds(assertion, value)) {
            Some(broken) => self.fail(value, Reason::Assertion(broken)),
            None => true,
        }
    }

    fn check_applicators(
        &mut self,
        subschema: &'a Subschema,
        value: Node<'a>,
        evaluated: &mut [bool],
    ) -> Result<bool> {
        let for_unevaluated = match value.kind() {
            Kind::Array => subschema.unevaluated_items,
            Kind::Object => subschema.unevaluated_properties,
            _ => None,
        };
        // They are its own, since it must not see what its siblings evaluated, nor leave flags if it fails.
        let is_tracked = for_unevaluated.is_some() || !evaluated.is_empty();
        let mut own = vec![false; if is_tracked { value.children().len() } else { 0 }];
        for applicator in &subschema.applicators {
            if !self.apply(applicator, value, &mut own)? {
                return Ok(false);
            }
        }
        if let Some(id) = for_unevaluated
            && !self.check_unevaluated(id, value, &mut own)?
        {
            return Ok(false);
        }
        add_flags(evaluated, &own);
        Ok(true)
    }

    fn apply(&mut self, applicator: &'a Applicator, value: Node<'a>, evaluated: &mut [bool]) -> Result<bool> {
        let is_array = value.kind() == Kind::Array;
        let is_object = value.kind() == Kind::Object;
        match applicator {
            Applicator::Also(id) => self.check(*id, value, evaluated),
            Applicator::DynamicRef { anchor, fallback } => {
                self.check(self.outermost_anchor(anchor).unwrap_or(*fallback), value, evaluated)
            }
            Applicator::AnyOf(choices) => self.check_choices("anyOf", choices, value, evaluated),
            Applicator::OneOf(choices) => self.check_choices("oneOf", choices, value, evaluated),
            Applicator::Not(id) => {
                let meets = self.check(*id, value, &mut [])?;
                Ok(if meets { self.fail(value, Reason::Not) } else { true })
            }
            Applicator::If { condition, then, otherwise } => {
                let branch = if self.check(*condition, value, evaluated)? { then } else { otherwise };
                match branch {
                    Some(id) => self.check(*id, value, evaluated),
                    None => Ok(true),
                }
            }
            Applicator::IfMember { name, then } if value.get(name).is_some() => {
                self.check(*then, value, evaluated)
            }
            Applicator::Items(items) if is_array => self.check_items(items, value, evaluated),
            Applicator::Contains(contains) if is_array => self.check_contains(contains, value, evaluated),
            Applicator::Members(members) if is_object => self.check_members(members, value, evaluated),
            Applicator::PropertyNames(id) if is_object => self.check_names(*id, value),
            _ => Ok(true),
        }
    }

    fn outermost_anchor(&self, name: &str) -> Option<SubschemaId> {
        self.dynamic_scope
            .iter()
            .find_map(|resource| self.schema.dynamic_anchors.get(resource)?.get(name).copied())
    }

    fn check_choices(
        &mut self,
        keyword: &'static str,
        choices: &[SubschemaId],
        value: Node<'a>,
        evaluated: &mut [bool],
    ) -> Result<bool> {
        let wants_one = keyword == "oneOf";
        let mut is_met = false;
        // The choice that got furthest into the value is most likely the one that was meant.
        let mut furthest = Mismatch { value, reason: Reason::NoChoice(keyword), among: None };
        for &choice in choices {
            if self.check(choice, value, evaluated)? {
                if wants_one && is_met {
                    return Ok(self.fail(value, Reason::SeveralChoices));
                }
                is_met = true;
                // A later choice of `anyOf` can only add to the children that count as evaluated.
                if !wants_one && evaluated.is_empty() {
                    break;
                }
            } else if let Some(mismatch) = &self.mismatch
                && mismatch.value.span().start > furthest.value.span().start
            {
                furthest = Mismatch { among: Some(keyword), ..*mismatch };
            }
        }
        self.mismatch = Some(furthest);
        Ok(is_met)
    }

    fn check_items(&mut self, items: &Items, array: Node<'a>, evaluated: &mut [bool]) -> Result<bool> {
        for (index, element) in array.children().enumerate() {
            let Some(id) = items.prefix.get(index).copied().or(items.rest) else { break };
            if !self.check(id, element, &mut [])? {
                return Ok(false);
            }
            set_flag(evaluated, index);
        }
        Ok(true)
    }

    fn check_contains(
        &mut self,
        contains: &'a Contains,
        array: Node<'a>,
        evaluated: &mut [bool],
    ) -> Result<bool> {
        let mut found = 0;
        for (index, element) in array.children().enumerate() {
            if self.check(contains.wanted, element, &mut [])? {
                found += 1;
                if contains.evaluates {
                    set_flag(evaluated, index);
                }
            }
        }
        if found < contains.least || found > contains.most {
            return Ok(self.fail(array, Reason::Contains { keyword: contains, found }));
        }
        Ok(true)
    }

    /// Each value of a repeated key must pass, since the document's next reader may take any of them.
    fn check_members(&mut self, members: &Members, object: Node<'a>, evaluated: &mut [bool]) -> Result<bool> {
        for (index, member) in object.children().enumerate() {
            let name = member.name().unwrap_or_default();
            let mut is_covered = false;
            if let Some(&id) = members.named.get(&*name) {
                is_covered = true;
                if !self.check(id, member, &mut [])? {
                    return Ok(false);
                }
            }
            for (pattern, id) in &members.patterned {
                if pattern.matches(&name) {
                    is_covered = true;
                    if !self.check(*id, member, &mut [])? {
                        return Ok(false);
                    }
                }
            }
            if !is_covered {
                let Some(id) = members.others else { continue };
                if !self.check(id, member, &mut [])? {
                    return Ok(false);
                }
            }
            set_flag(evaluated, index);
        }
        Ok(true)
    }

    fn check_unevaluated(
        &mut self,
        id: SubschemaId,
        container: Node<'a>,
        evaluated: &mut [bool],
    ) -> Result<bool> {
        for (child, is_evaluated) in container.children().zip(evaluated) {
            if !*is_evaluated && !self.check(id, child, &mut [])? {
                return Ok(false);
            }
            *is_evaluated = true;
        }
        Ok(true)
    }

    /// A name is no value of the document, so each is scanned as one, and checked by a validator of its own.
    fn check_names(&mut self, id: SubschemaId, object: Node<'a>) -> Result<bool> {
        for member in object.children() {
            let Some(Key::Name(quoted)) = member.key() else { continue };
            let name = Scanned::parse(quoted).map_err(Error::fail)?;
            let mut inner = Validator {
                schema: self.schema,
                depth: self.depth,
                most_depth: self.most_depth,
                checks_left: self.checks_left,
                dynamic_scope: self.dynamic_scope.clone(),
                remembered: HashMap::default(),
                mismatch: None,
            };
            let outcome = inner.check(id, name.root(), &mut []);
            self.depth = inner.depth;
            self.checks_left = inner.checks_left;
            if !outcome? {
                return Ok(self.fail(member, Reason::PropertyName));
            }
        }
        Ok(true)
    }
}

fn set_flag(evaluated: &mut [bool], index: usize) {
    if let Some(flag) = evaluated.get_mut(index) {
        *flag = true;
    }
}

fn add_flags(evaluated: &mut [bool], more: &[bool]) {
    for (flag, other) in evaluated.iter_mut().zip(more) {
        *flag |= other;
    }
}

fn holds(assertion: &Assertion, value: Node<'_>) -> bool {
    match assertion {
        Assertion::Never => false,
        Assertion::Types(types) => types.iter().any(|&type_name| has_type(value, type_name)),
        Assertion::Among(choices) if value.kind().is_container() && !choices.has_containers => false,
        Assertion::Among(choices) => choices.meanings.contains(&meaning_of(value)),
        Assertion::Bound { limit, side, is_exclusive } => {
            let Some(number) = value.as_decimal() else { return true };
            let order = Some(number).cmp(&Decimal::parse(limit));
            is_within(order, *side) && !(*is_exclusive && order.is_eq())
        }
        Assertion::MultipleOf { divisor, .. } => {
            value.as_decimal().is_none_or(|number| divisor.divides(number))
        }
        Assertion::Size { kind, limit, side } => {
            value.kind() != *kind || is_within(size(value).cmp(limit), *side)
        }
        Assertion::Pattern(pattern) => value.as_str().is_none_or(|text| pattern.matches(&text)),
        Assertion::UniqueItems => {
            let mut seen = HashSet::default();
            value.kind() != Kind::Array || value.children().all(|element| seen.insert(meaning_of(element)))
        }
        Assertion::Required { name, beside } => {
            let applies = value.kind() == Kind::Object
                && beside.as_ref().is_none_or(|other| value.get(other).is_some());
            !applies || value.get(name).is_some()
        }
    }
}

/// `order` is that of a value to its limit.
fn is_within(order: std::cmp::Ordering, side: Side) -> bool {
    match side {
        Side::Minimum => order.is_ge(),
        Side::Maximum => order.is_le(),
    }
}

fn has_type(value: Node<'_>, type_name: TypeName) -> bool {
    match type_name {
        TypeName::Kind(kind) => value.kind() == kind,
        TypeName::Integer => value.as_decimal().is_some_and(is_whole),
        TypeName::PlainInteger => value.kind() == Kind::Number && !value.source().contains(['.', 'e', 'E']),
    }
}

/// Its characters, elements or members. A repeated key counts once.
fn size(value: Node<'_>) -> u64 {
    let size = if value.repeats_key() { value.sorted_members().len() } else { value.length().unwrap_or(0) };
    size as u64
}
