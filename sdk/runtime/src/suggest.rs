/// The end of a message about an unknown name: the nearest known one, or else a list of them.
///
/// ```
/// # use jsonmill_runtime::did_you_mean;
/// assert_eq!(did_you_mean("kepe", ["keep", "spec"]), "; did you mean `keep`?");
/// ```
pub fn did_you_mean<T: AsRef<str>>(unknown: &str, known: impl IntoIterator<Item = T>) -> String {
    const LISTED: usize = 12;
    let known: Vec<String> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
    let wanted: String = unknown.to_lowercase().chars().take(100).collect();
    let distances = known.iter().map(|name| (strsim::osa_distance(&wanted, &name.to_lowercase()), name));
    match distances.min_by_key(|pair| pair.0) {
        None => String::new(),
        Some((distance, name)) if distance <= (wanted.chars().count() + 1) / 3 => {
            format!("; did you mean `{name}`?")
        }
        Some(_) => {
            let more = if known.len() > LISTED {
                format!(" and {} more", known.len() - LISTED)
            } else {
                String::new()
            };
            format!("; expected `{}`{more}", known[..known.len().min(LISTED)].join("`, `"))
        }
    }
}
