//! Turns the keywords of any draft into a `Schema`, and refuses those whose value has the wrong form.
//!
//! Only what the root can reach is compiled. A subschema gets its number when it is first met and is compiled
//! later, so neither deep nor recursive schemas make this code recurse.

use foldhash::HashMap;
use jsonmill_sdk::did_you_mean;
use jsonmill_sdk::json::Decimal;
use jsonmill_sdk::prelude::*;

use crate::draft::Draft;
use crate::ignored::why_ignored;
use crate::number::{Divisor, is_whole};
use crate::pattern::Pattern;
use crate::resources::{Address, Located, Resources, Texts};
use crate::schema::{
    Applicator, Assertion, Choices, Contains, Items, Members, ResourceId, Schema, Side, Subschema,
    SubschemaId, TypeName, meaning_of,
};

pub fn compile(path: &str, plan: &mut Plan) -> Result<Schema> {
    let texts = Texts::default();
    let (resources, root) = Resources::open(path, &texts, plan)?;
    let mut compiler =
        SchemaCompiler { resources, met: Vec::new(), ids: HashMap::default(), schema: Schema::default() };
    compiler.id_of(root);
    while let Some(&next) = compiler.met.get(compiler.schema.subschemas.len()) {
        let subschema = compiler.subschema(next)?;
        compiler.schema.subschemas.push(subschema);
    }
    if let Some(id) = find_endless_reference(&compiler.schema.subschemas) {
        let problem = "its references lead in a circle, without ever going into the document";
        return Err(compiler.resources.wrong(compiler.met[id], problem));
    }
    Ok(compiler.schema)
}

struct SchemaCompiler<'t, 'p> {
    resources: Resources<'t, 'p>,
    /// By `SubschemaId`. Those past the end of `schema.subschemas` are yet to be compiled.
    met: Vec<Located<'t>>,
    ids: HashMap<Address, SubschemaId>,
    schema: Schema,
}

/// The object of one subschema, as its draft sees it.
#[derive(Clone, Copy)]
struct Keywords<'t> {
    object: Located<'t>,
    draft: Draft,
}

impl<'t> Keywords<'t> {
    fn get(self, name: &str) -> Option<Located<'t>> {
        let is_hidden_by_ref =
            self.draft.ref_stands_alone() && name != "$ref" && self.object.member("$ref").is_some();
        if is_hidden_by_ref || !self.draft.has(name) { None } else { self.object.member(name) }
    }
}

impl<'t> SchemaCompiler<'t, '_> {
    fn id_of(&mut self, subschema: Located<'t>) -> SubschemaId {
        *self.ids.entry(subschema.address()).or_insert_with(|| {
            self.met.push(subschema);
            self.met.len() - 1
        })
    }

    fn optional_id(&mut self, keywords: Keywords<'t>, name: &str) -> Option<SubschemaId> {
        keywords.get(name).map(|subschema| self.id_of(subschema))
    }

    fn ids_of(&mut self, array: Located<'t>) -> Result<Vec<SubschemaId>> {
        Ok(self.elements(array)?.map(|subschema| self.id_of(subschema)).collect())
    }

    fn subschema(&mut self, object: Located<'t>) -> Result<Subschema> {
        let resource = self.resources.resource_of(object);
        self.meet_dynamic_anchors(resource);
        if !matches!(object.node.kind(), Kind::Object | Kind::Boolean) {
            return Err(self.resources.wrong(object, "a schema must be an object, `true` or `false`"));
        }
        let keywords = Keywords { object, draft: self.resources.all[resource].draft };
        self.schema.has_formats |= keywords.get("format").is_some();
        self.note_ignored_keywords(keywords);

        let mut assertions = Vec::new();
        if object.node.as_bool() == Some(false) {
            assertions.push(Assertion::Never);
        }
        self.add_general_assertions(keywords, &mut assertions)?;
        self.add_number_assertions(keywords, &mut assertions)?;
        self.add_size_assertions(keywords, &mut assertions)?;
        let mut applicators = Vec::new();
        self.add_dependencies(keywords, &mut assertions, &mut applicators)?;
        self.add_object_applicators(keywords, &mut applicators)?;
        self.add_array_applicators(keywords, &mut applicators)?;
        self.add_references(keywords, &mut applicators)?;
        self.add_logic(keywords, &mut applicators)?;
        Ok(Subschema {
            resource,
            assertions,
            applicators,
            unevaluated_items: self.optional_id(keywords, "unevaluatedItems"),
            unevaluated_properties: self.optional_id(keywords, "unevaluatedProperties"),
        })
    }

    fn note_ignored_keywords(&mut self, keywords: Keywords<'t>) {
        let has_ref = keywords.object.member("$ref").is_some();
        for member in keywords.object.children() {
            let name = member.node.name().unwrap_or_default();
            if self.schema.ignored_keywords.contains_key(&*name) {
                continue;
            }
            let is_beside_ref = has_ref && name != "$ref";
            if let Some(mut ignored) = why_ignored(&name, keywords.draft, is_beside_ref) {
                ignored.message = self.resources.wrong(member, &ignored.message).to_string();
                self.schema.ignored_keywords.insert(name.into_owned(), ignored);
            }
        }
    }

    /// A dynamic reference may end at any of them, once a document has come through their resource.
    fn meet_dynamic_anchors(&mut self, resource: ResourceId) {
        if self.schema.dynamic_anchors.contains_key(&resource) {
            return;
        }
        for (name, subschema) in self.resources.all[resource].dynamic_anchors.clone() {
            let id = self.id_of(subschema);
            self.schema.dynamic_anchors.entry(resource).or_default().insert(name, id);
        }
    }

    fn add_general_assertions(&self, keywords: Keywords<'t>, assertions: &mut Vec<Assertion>) -> Result<()> {
        if let Some(types) = keywords.get("type") {
            let names =
                if types.node.kind() == Kind::Array { types.children().collect() } else { vec![types] };
            let types = names.into_iter().map(|name| self.type_name(name, keywords.draft));
            assertions.push(Assertion::Types(types.collect::<Result<_>>()?));
        }
        if let Some(only) = keywords.get("const") {
            assertions.push(among(&[only], Error::excerpt(&only.node.compact())));
        }
        if let Some(all) = keywords.get("enum") {
            let spelling = format!("one of {}", Error::excerpt(&all.node.compact()));
            assertions.push(among(&Vec::from_iter(self.elements(all)?), spelling));
        }
        if let Some(source) = keywords.get("pattern") {
            assertions.push(Assertion::Pattern(self.pattern(&self.resources.string(source)?, source)?));
        }
        if let Some(flag) = keywords.get("uniqueItems")
            && self.boolean(flag)?
        {
            assertions.push(Assertion::UniqueItems);
        }
        if let Some(names) = keywords.get("required") {
            self.add_required(names, None, assertions)?;
        }
        Ok(())
    }

    fn add_required(
        &self,
        names: Located<'t>,
        beside: Option<String>,
        assertions: &mut Vec<Assertion>,
    ) -> Result<()> {
        for name in self.elements(names)? {
            assertions
                .push(Assertion::Required { name: self.resources.string(name)?, beside: beside.clone() });
        }
        Ok(())
    }

    fn add_number_assertions(&self, keywords: Keywords<'t>, assertions: &mut Vec<Assertion>) -> Result<()> {
        for (side, inclusive, exclusive) in
            [(Side::Minimum, "minimum", "exclusiveMinimum"), (Side::Maximum, "maximum", "exclusiveMaximum")]
        {
            let mut is_exclusive = false;
            match keywords.get(exclusive) {
                // In draft 4 it is a flag on the other keyword, and since then a limit of its own.
                Some(flag) if keywords.draft == Draft::V4 => is_exclusive = self.boolean(flag)?,
                Some(limit) => assertions.push(self.bound(limit, side, true)?),
                None => {}
            }
            if let Some(limit) = keywords.get(inclusive) {
                assertions.push(self.bound(limit, side, is_exclusive)?);
            }
        }
        if let Some(value) = keywords.get("multipleOf") {
            let Some(divisor) = Divisor::new(self.number(value)?) else {
                let problem =
                    format!("it must be greater than 0, with at most {} digits", Divisor::MOST_DIGITS);
                return Err(self.resources.wrong(value, problem));
            };
            assertions.push(Assertion::MultipleOf { divisor, spelling: value.node.source().to_owned() });
        }
        Ok(())
    }

    fn bound(&self, limit: Located<'t>, side: Side, is_exclusive: bool) -> Result<Assertion> {
        self.number(limit)?;
        Ok(Assertion::Bound { limit: limit.node.source().to_owned(), side, is_exclusive })
    }

    fn add_size_assertions(&self, keywords: Keywords<'t>, assertions: &mut Vec<Assertion>) -> Result<()> {
        for (name, kind, side) in [
            ("minLength", Kind::String, Side::Minimum),
            ("maxLength", Kind::String, Side::Maximum),
            ("minItems", Kind::Array, Side::Minimum),
            ("maxItems", Kind::Array, Side::Maximum),
            ("minProperties", Kind::Object, Side::Minimum),
            ("maxProperties", Kind::Object, Side::Maximum),
        ] {
            if let Some(limit) = self.count(keywords, name)? {
                assertions.push(Assertion::Size { kind, limit, side });
            }
        }
        Ok(())
    }

    /// 2019-09 split `dependencies` in two. It is still obeyed, since ignoring it would pass what its author refuses.
    fn add_dependencies(
        &mut self,
        keywords: Keywords<'t>,
        assertions: &mut Vec<Assertion>,
        applicators: &mut Vec<Applicator>,
    ) -> Result<()> {
        for keyword in ["dependencies", "dependentRequired", "dependentSchemas"] {
            for (name, dependency) in self.members(keywords, keyword)? {
                let lists_names = match keyword {
                    "dependencies" => dependency.node.kind() == Kind::Array,
                    _ => keyword == "dependentRequired",
                };
                if lists_names {
                    self.add_required(dependency, Some(name), assertions)?;
                } else {
                    applicators.push(Applicator::IfMember { name, then: self.id_of(dependency) });
                }
            }
        }
        Ok(())
    }

    fn add_object_applicators(
        &mut self,
        keywords: Keywords<'t>,
        applicators: &mut Vec<Applicator>,
    ) -> Result<()> {
        let mut named = HashMap::default();
        for (name, subschema) in self.members(keywords, "properties")? {
            named.insert(name, self.id_of(subschema));
        }
        let mut patterned = Vec::new();
        for (source, subschema) in self.members(keywords, "patternProperties")? {
            patterned.push((self.pattern(&source, subschema)?, self.id_of(subschema)));
        }
        let others = self.optional_id(keywords, "additionalProperties");
        if !named.is_empty() || !patterned.is_empty() || others.is_some() {
            applicators.push(Applicator::Members(Members { named, patterned, others }));
        }
        applicators.extend(self.optional_id(keywords, "propertyNames").map(Applicator::PropertyNames));
        Ok(())
    }

    fn add_array_applicators(
        &mut self,
        keywords: Keywords<'t>,
        applicators: &mut Vec<Applicator>,
    ) -> Result<()> {
        // Before 2020-12, an array in `items` was what `prefixItems` is now.
        let lists_items = keywords.get("items").is_some_and(|items| items.node.kind() == Kind::Array);
        let [prefix_keyword, rest_keyword] = if lists_items && keywords.draft < Draft::V2020 {
            ["items", "additionalItems"]
        } else {
            ["prefixItems", "items"]
        };
        if let Some(items) = keywords.get(rest_keyword)
            && items.node.kind() == Kind::Array
        {
            let problem =
                "it must be one schema; write `prefixItems`, or name the schema's draft in `$schema`";
            return Err(self.resources.wrong(items, problem));
        }
        let prefix = match keywords.get(prefix_keyword) {
            Some(array) => self.ids_of(array)?,
            None => Vec::new(),
        };
        let rest = self.optional_id(keywords, rest_keyword);
        if !prefix.is_empty() || rest.is_some() {
            applicators.push(Applicator::Items(Items { prefix, rest }));
        }

        if let Some(wanted) = self.optional_id(keywords, "contains") {
            applicators.push(Applicator::Contains(Contains {
                wanted,
                least: self.count(keywords, "minContains")?.unwrap_or(1),
                most: self.count(keywords, "maxContains")?.unwrap_or(u64::MAX),
                evaluates: keywords.draft >= Draft::V2020,
            }));
        }
        Ok(())
    }

    fn add_references(&mut self, keywords: Keywords<'t>, applicators: &mut Vec<Applicator>) -> Result<()> {
        for keyword in ["$ref", "$dynamicRef", "$recursiveRef"] {
            let Some(reference) = keywords.get(keyword) else { continue };
            let (target, fragment) = self.resources.resolve(reference)?;
            let id = self.id_of(target);
            // A dynamic reference is a plain one unless it first arrives at a dynamic anchor.
            let anchors = &self.resources.all[self.resources.resource_of(target)].dynamic_anchors;
            if keyword != "$ref" && anchors.iter().any(|(name, _)| *name == fragment) {
                applicators.push(Applicator::DynamicRef { anchor: fragment, fallback: id });
            } else {
                applicators.push(Applicator::Also(id));
            }
        }
        Ok(())
    }

    fn add_logic(&mut self, keywords: Keywords<'t>, applicators: &mut Vec<Applicator>) -> Result<()> {
        if let Some(all) = keywords.get("allOf") {
            applicators.extend(self.ids_of(all)?.into_iter().map(Applicator::Also));
        }
        if let Some(choices) = keywords.get("anyOf") {
            applicators.push(Applicator::AnyOf(self.ids_of(choices)?));
        }
        if let Some(choices) = keywords.get("oneOf") {
            applicators.push(Applicator::OneOf(self.ids_of(choices)?));
        }
        applicators.extend(self.optional_id(keywords, "not").map(Applicator::Not));
        if let Some(condition) = self.optional_id(keywords, "if") {
            let then = self.optional_id(keywords, "then");
            let otherwise = self.optional_id(keywords, "else");
            applicators.push(Applicator::If { condition, then, otherwise });
        }
        Ok(())
    }
}

/// The values of keywords, each refused with its place if it has another form.
impl<'t> SchemaCompiler<'t, '_> {
    fn elements(&self, array: Located<'t>) -> Result<std::vec::IntoIter<Located<'t>>> {
        if array.node.kind() != Kind::Array {
            return Err(self.resources.wrong(array, "it must be an array"));
        }
        Ok(Vec::from_iter(array.children()).into_iter())
    }

    /// None if the keyword is absent.
    fn members(&self, keywords: Keywords<'t>, name: &str) -> Result<Vec<(String, Located<'t>)>> {
        let Some(object) = keywords.get(name) else { return Ok(Vec::new()) };
        if object.node.kind() != Kind::Object {
            return Err(self.resources.wrong(object, "it must be an object"));
        }
        Ok(object
            .children()
            .map(|member| (member.node.name().unwrap_or_default().into_owned(), member))
            .collect())
    }

    fn boolean(&self, value: Located<'t>) -> Result<bool> {
        value.node.as_bool().ok_or_else(|| self.resources.wrong(value, "it must be `true` or `false`"))
    }

    fn number(&self, value: Located<'t>) -> Result<Decimal<'t>> {
        value.node.as_decimal().ok_or_else(|| self.resources.wrong(value, "it must be a number"))
    }

    fn count(&self, keywords: Keywords<'t>, name: &str) -> Result<Option<u64>> {
        let Some(value) = keywords.get(name) else { return Ok(None) };
        let number = self.number(value)?;
        if number.signum() < 0 || !is_whole(number) {
            return Err(self.resources.wrong(value, "it must be a whole number of 0 or more"));
        }
        // No value is as large as a count that doesn't fit.
        Ok(Some(number.to_i64().map_or(u64::MAX, i64::unsigned_abs)))
    }

    fn pattern(&self, source: &str, place: Located<'t>) -> Result<Pattern> {
        Pattern::new(source).map_err(|cause| {
            self.resources.wrong(place, format!("can't use the pattern {}: {cause}", Error::excerpt(source)))
        })
    }

    fn type_name(&self, value: Located<'t>, draft: Draft) -> Result<TypeName> {
        const KINDS: [Kind; 6] =
            [Kind::Null, Kind::Boolean, Kind::Number, Kind::String, Kind::Array, Kind::Object];
        let name = self.resources.string(value)?;
        if name == "integer" {
            return Ok(if draft == Draft::V4 { TypeName::PlainInteger } else { TypeName::Integer });
        }
        KINDS.into_iter().find(|kind| kind.name() == name).map(TypeName::Kind).ok_or_else(|| {
            let near = did_you_mean(&name, KINDS.map(Kind::name).into_iter().chain(["integer"]));
            self.resources.wrong(value, format!("unknown type `{name}`{near}"))
        })
    }
}

fn among(values: &[Located<'_>], spelling: String) -> Assertion {
    Assertion::Among(Choices {
        meanings: values.iter().map(|value| meaning_of(value.node)).collect(),
        has_containers: values.iter().any(|value| value.node.kind().is_container()),
        spelling,
    })
}

/// A subschema from which `$ref` and `allOf` alone lead into a circle, so that no check of it would end.
///
/// It strikes out each subschema whose targets are all struck out. A circle behind a condition is left to the
/// limit on depth, since a document may never enter it.
fn find_endless_reference(subschemas: &[Subschema]) -> Option<SubschemaId> {
    let mut targets_left = vec![0usize; subschemas.len()];
    let mut referrers = vec![Vec::new(); subschemas.len()];
    for (id, subschema) in subschemas.iter().enumerate() {
        for applicator in &subschema.applicators {
            if let Applicator::Also(target) = applicator {
                targets_left[id] += 1;
                referrers[*target].push(id);
            }
        }
    }
    let mut struck = Vec::from_iter((0..subschemas.len()).filter(|&id| targets_left[id] == 0));
    while let Some(id) = struck.pop() {
        for &referrer in &referrers[id] {
            targets_left[referrer] -= 1;
            if targets_left[referrer] == 0 {
                struck.push(referrer);
            }
        }
    }
    targets_left.iter().position(|&left| left > 0)
}
