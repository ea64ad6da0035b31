//! Helps with a misspelt name.

/// The most names that a message lists.
const MOST_LISTED: usize = 12;
/// Comparing takes time by the product of two lengths, and the unknown name may come from the data.
const MOST_COMPARED_CHARACTERS: usize = 100;

/// The end of a message about an unknown name: the nearest known one, or else a list of them.
///
/// ```
/// # use jsonmill_runtime::did_you_mean;
/// assert_eq!(did_you_mean("kepe", ["keep", "spec"]), "; did you mean `keep`?");
/// ```
pub fn did_you_mean<T: AsRef<str>>(unknown: &str, known: impl IntoIterator<Item = T>) -> String {
    let known = Vec::from_iter(known);
    if let Some(suggestion) = suggest_near_name(unknown, &known) {
        return suggestion;
    }
    if known.is_empty() {
        return String::new();
    }
    let listed = Vec::from_iter(known.iter().take(MOST_LISTED).map(AsRef::as_ref));
    let mut message = format!("; expected `{}`", listed.join("`, `"));
    if known.len() > MOST_LISTED {
        message += &format!(" and {} more", known.len() - MOST_LISTED);
    }
    message
}

/// As [`did_you_mean`], but `None` in place of a list, for a caller that has better advice than that.
pub fn suggest_near_name<T: AsRef<str>>(unknown: &str, known: impl IntoIterator<Item = T>) -> Option<String> {
    let wanted: String = unknown.to_lowercase().chars().take(MOST_COMPARED_CHARACTERS).collect();
    let distance = |name: &T| strsim::osa_distance(&wanted, &name.as_ref().to_lowercase());
    let nearest = known.into_iter().min_by_key(distance)?;
    // One slip in three characters is a misspelling, and more is another word.
    let most_slips = (wanted.chars().count() + 1) / 3;
    if distance(&nearest) > most_slips {
        return None;
    }
    Some(format!("; did you mean `{}`?", nearest.as_ref()))
}
