//! A schema once it is compiled: a flat list of subschemas, in which the drafts no longer differ.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use jsonmill_sdk::prelude::*;

use crate::ignored::IgnoredKeyword;
use crate::number::Divisor;
use crate::pattern::Pattern;

/// A place in `Schema::subschemas`.
pub type SubschemaId = usize;
/// The number of a *resource*: a file, or a subschema with an `$id` of its own.
pub type ResourceId = usize;

#[derive(Default)]
pub struct Schema {
    /// The root comes first.
    pub subschemas: Vec<Subschema>,
    /// What `$dynamicAnchor` names in each resource. `$recursiveAnchor` has the empty name.
    pub dynamic_anchors: HashMap<ResourceId, HashMap<String, SubschemaId>>,
    /// Whether `format` occurs, which is not checked.
    pub has_formats: bool,
    /// By name, each at the first place where it was ignored.
    pub ignored_keywords: BTreeMap<String, IgnoredKeyword>,
}

pub struct Subschema {
    pub resource: ResourceId,
    /// They look at the value alone, which is cheap, so they go first.
    pub assertions: Vec<Assertion>,
    pub applicators: Vec<Applicator>,
    /// For the elements of an array that no applicator has evaluated.
    pub unevaluated_items: Option<SubschemaId>,
    /// The same for the members of an object.
    pub unevaluated_properties: Option<SubschemaId>,
}

/// A keyword that judges a value by itself. A value of a kind that it doesn't speak of passes.
pub enum Assertion {
    /// The schema `false`.
    Never,
    Types(Vec<TypeName>),
    /// `enum` and `const`.
    Among(Choices),
    Bound {
        /// A JSON number.
        limit: String,
        side: Side,
        is_exclusive: bool,
    },
    MultipleOf {
        divisor: Divisor,
        spelling: String,
    },
    /// How many characters, elements or members a value of this kind has.
    Size {
        kind: Kind,
        limit: u64,
        side: Side,
    },
    Pattern(Pattern),
    UniqueItems,
    /// A member that an object must have, or must have if it has `beside`.
    Required {
        name: String,
        beside: Option<String>,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Minimum,
    Maximum,
}

#[derive(Clone, Copy)]
pub enum TypeName {
    Kind(Kind),
    /// A number without a fraction, however it is spelled.
    Integer,
    /// Draft 4's integer, which has neither a point nor an exponent.
    PlainInteger,
}

pub struct Choices {
    /// By `meaning_of`.
    pub meanings: HashSet<Vec<u8>>,
    /// Without any, an array or object is refused unread.
    pub has_containers: bool,
    /// For messages.
    pub spelling: String,
}

/// A keyword that applies subschemas, to the value itself or to its children.
pub enum Applicator {
    /// `$ref`, or one entry of `allOf`.
    Also(SubschemaId),
    /// `$dynamicRef` or `$recursiveRef`: the outermost resource on the way here that has the anchor decides.
    DynamicRef {
        anchor: String,
        fallback: SubschemaId,
    },
    AnyOf(Vec<SubschemaId>),
    OneOf(Vec<SubschemaId>),
    Not(SubschemaId),
    If {
        condition: SubschemaId,
        then: Option<SubschemaId>,
        otherwise: Option<SubschemaId>,
    },
    /// One entry of `dependentSchemas`.
    IfMember {
        name: String,
        then: SubschemaId,
    },
    Items(Items),
    Contains(Contains),
    Members(Members),
    PropertyNames(SubschemaId),
}

pub struct Items {
    /// One for each of the first elements.
    pub prefix: Vec<SubschemaId>,
    pub rest: Option<SubschemaId>,
}

pub struct Contains {
    pub wanted: SubschemaId,
    pub least: u64,
    pub most: u64,
    /// Since 2020-12, the elements that it finds count as evaluated.
    pub evaluates: bool,
}

/// `properties`, `patternProperties` and `additionalProperties`, which share one pass over the members.
pub struct Members {
    pub named: HashMap<String, SubschemaId>,
    pub patterned: Vec<(Pattern, SubschemaId)>,
    pub others: Option<SubschemaId>,
}

/// Bytes that are equal for values that mean the same, such as `1.0` and `1`, or objects in another order.
pub fn meaning_of(value: Node<'_>) -> Vec<u8> {
    let mut meaning = Vec::new();
    Value::Json(JsonText::trusted(&value.compact())).write_key(&mut meaning);
    meaning
}
