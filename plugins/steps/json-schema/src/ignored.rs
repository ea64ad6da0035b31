//! Keywords that check nothing, though their author may think so.
//!
//! The standard has a validator ignore what it doesn't know. A misspelt `required` then passes every document, so
//! the run says what was ignored.

use jsonmill_sdk::suggest_near_name;

use crate::draft::Draft;

/// The keywords that can refuse a document, in any draft.
const CHECKING: &str = "$dynamicRef $recursiveRef $ref additionalItems additionalProperties allOf anyOf const \
    contains dependencies dependentRequired dependentSchemas else enum exclusiveMaximum exclusiveMinimum if items \
    maxContains maxItems maxLength maxProperties maximum minContains minItems minLength minProperties minimum \
    multipleOf not oneOf pattern patternProperties prefixItems properties propertyNames required then type \
    unevaluatedItems unevaluatedProperties uniqueItems";

/// The other keywords of any draft.
const DESCRIBING: &str = "$anchor $comment $defs $dynamicAnchor $id $recursiveAnchor $schema $vocabulary \
    contentEncoding contentMediaType contentSchema default definitions deprecated description examples format id \
    readOnly title writeOnly";

pub struct IgnoredKeyword {
    pub message: String,
    /// It looks like a check. Any other is probably meant for another tool.
    pub is_likely_mistake: bool,
}

/// `None` if the keyword does what it says.
pub fn why_ignored(keyword: &str, draft: Draft, is_beside_ref: bool) -> Option<IgnoredKeyword> {
    let is_among = |keywords: &str| keywords.split(' ').any(|known| known == keyword);
    let mistake = |message: String| Some(IgnoredKeyword { message, is_likely_mistake: true });
    // By custom, `x-` starts the keywords of other tools.
    if is_among(DESCRIBING) || keyword.starts_with("x-") {
        return None;
    }
    if !is_among(CHECKING) {
        let message = format!("the unknown keyword `{keyword}` checks nothing");
        return match suggest_near_name(keyword, CHECKING.split(' ')) {
            Some(suggestion) => mistake(message + &suggestion),
            None => Some(IgnoredKeyword { message, is_likely_mistake: false }),
        };
    }
    if !draft.has(keyword) {
        return mistake(format!(
            "`{keyword}` checks nothing in this schema's draft; name another in `$schema`"
        ));
    }
    if is_beside_ref && draft.ref_stands_alone() {
        return mistake(format!(
            "`{keyword}` checks nothing beside `$ref` before draft 2019-09; put both in an `allOf`"
        ));
    }
    None
}
