//! The text that a `time` column holds as it is. The server would also take a date or a zone, and drop it.

/// How many of the digits at the start of a fraction matter.
pub fn decimals(fraction: &str) -> usize {
    let end = fraction.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(fraction.len());
    fraction[..end].trim_end_matches('0').len()
}

/// Whether the text is as `16:05`, `4:05:06.7 PM` or, with a zone, `16:05+02:00`.
pub fn fits(text: &str, places: u32, has_zone: bool) -> bool {
    let end = text.find(|letter| !matches!(letter, '0'..='9' | ':' | '.')).unwrap_or(text.len());
    let (clock, suffix) = text.split_at(end);
    let (whole, fraction) = clock.split_once('.').unwrap_or((clock, ""));
    // The server takes `05:06.7` for minutes and seconds, and a 60th second for the next minute.
    let is_clock = match Vec::from_iter(whole.split(':'))[..] {
        [_, _] => whole == clock,
        [_, _, seconds] => seconds != "60",
        _ => false,
    };

    let suffix = suffix.trim_ascii().to_ascii_uppercase();
    let zone = suffix.trim_start_matches("AM").trim_start_matches("PM").trim_ascii();
    let is_offset = zone
        .strip_prefix(['+', '-'])
        .is_some_and(|offset| offset.chars().all(|letter| letter.is_ascii_digit() || letter == ':'));
    let keeps_zone = zone.is_empty() || has_zone && (is_offset || zone == "Z" || zone == "UTC");
    is_clock && keeps_zone && decimals(fraction) <= places as usize
}
