//! The versions of JSON Schema.

/// In the order of their release, so that `draft >= Draft::V6` asks whether a keyword of draft 6 counts.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Draft {
    V4,
    V6,
    V7,
    V2019,
    V2020,
}

impl Draft {
    pub const LATEST: Draft = Draft::V2020;

    /// The draft that a value of `$schema` names. People write it with either scheme, and with or without a `#`.
    pub fn named(uri: &str) -> Option<Draft> {
        let address = uri.strip_prefix("https://").or(uri.strip_prefix("http://"))?;
        match address.trim_end_matches('#').strip_prefix("json-schema.org/")? {
            "draft-04/schema" => Some(Draft::V4),
            "draft-06/schema" => Some(Draft::V6),
            "draft-07/schema" => Some(Draft::V7),
            "draft/2019-09/schema" => Some(Draft::V2019),
            "draft/2020-12/schema" => Some(Draft::V2020),
            "schema" => Some(Draft::LATEST),
            _ => None,
        }
    }

    /// The keyword that gives a schema its URI.
    pub fn id_keyword(self) -> &'static str {
        if self == Draft::V4 { "id" } else { "$id" }
    }

    /// Whether all other keywords of a schema with `$ref` are ignored.
    pub fn ref_stands_alone(self) -> bool {
        self <= Draft::V7
    }

    /// Whether a keyword means anything in this draft. It says yes to a word that no draft has.
    pub fn has(self, keyword: &str) -> bool {
        match keyword {
            "const" | "contains" | "propertyNames" => self >= Draft::V6,
            "if" | "then" | "else" => self >= Draft::V7,
            "$anchor"
            | "dependentRequired"
            | "dependentSchemas"
            | "maxContains"
            | "minContains"
            | "unevaluatedItems"
            | "unevaluatedProperties" => self >= Draft::V2019,
            "$recursiveAnchor" | "$recursiveRef" => self == Draft::V2019,
            "$dynamicAnchor" | "$dynamicRef" | "prefixItems" => self >= Draft::V2020,
            "additionalItems" => self < Draft::V2020,
            _ => true,
        }
    }
}
