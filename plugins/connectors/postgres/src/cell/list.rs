//! The text of an array, such as `{1.5,"2"}`, or of a range, such as `[1,2)`.

#[derive(Clone, Copy)]
pub struct Syntax {
    /// What stands round and between the elements.
    signs: &'static [char],
    /// The word that is no element, unless it is quoted.
    keyword: &'static str,
}

pub const ARRAY: Syntax = Syntax { signs: &['{', '}', ','], keyword: "null" };
pub const RANGE: Syntax = Syntax { signs: &['{', '}', ',', '[', ']', '(', ')'], keyword: "empty" };

/// Gives the list with each element as `fit` leaves it, or `None` once that says `false`.
///
/// It doesn't check the list's form, which the server does.
pub fn fit_elements(text: &str, syntax: Syntax, mut fit: impl FnMut(&mut String) -> bool) -> Option<String> {
    let Syntax { signs, keyword } = syntax;
    // An array may start with its bounds, as in `[0:1]={1,2}`.
    let start = text.find(signs).unwrap_or(0);
    let mut fitted = text[..start].to_owned();
    let mut rest = &text[start..];
    while let Some(first) = rest.chars().next() {
        if signs.contains(&first) || first.is_ascii_whitespace() {
            fitted.push(first);
            rest = &rest[1..];
            continue;
        }
        let (mut element, after) = take_element(rest, signs);
        let spelled = rest[..rest.len() - after.len()].trim_ascii_end();
        rest = after;
        if spelled.eq_ignore_ascii_case(keyword) {
            fitted += spelled;
            continue;
        }
        if !fit(&mut element) {
            return None;
        }
        fitted.push('"');
        fitted += &element.replace('\\', "\\\\").replace('"', "\\\"");
        fitted.push('"');
    }
    Some(fitted)
}

/// The first element without its quotes, backslashes and trailing spaces, and the text after it.
fn take_element<'a>(text: &'a str, signs: &[char]) -> (String, &'a str) {
    let mut element = String::new();
    let mut without_spaces = 0;
    let mut is_quoted = false;
    let mut rest = "";
    let mut letters = text.char_indices();
    while let Some((at, letter)) = letters.next() {
        match letter {
            '"' => is_quoted = !is_quoted,
            '\\' => element.extend(letters.next().map(|(_, escaped)| escaped)),
            _ if !is_quoted && signs.contains(&letter) => {
                rest = &text[at..];
                break;
            }
            _ => element.push(letter),
        }
        if is_quoted || !letter.is_ascii_whitespace() {
            without_spaces = element.len();
        }
    }
    element.truncate(without_spaces);
    (element, rest)
}
