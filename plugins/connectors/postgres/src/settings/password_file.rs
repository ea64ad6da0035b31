//! The password file, `~/.pgpass`, whose lines are `host:port:database:user:password`.

use std::path::Path;

/// The password of the first line that matches the host, port, database and user. An error says why the file
/// is of no use.
pub fn look_up(file: &Path, login: [&str; 4]) -> Result<Option<String>, String> {
    let unreadable = |error| format!("the password file {} can't be read: {error}", file.display());
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        if file.metadata().map_err(unreadable)?.permissions().mode() & 0o077 != 0 {
            return Err(format!(
                "{} is ignored, since others have access to it; `chmod 600` it",
                file.display()
            ));
        }
    }
    let text = std::fs::read_to_string(file).map_err(unreadable)?;
    Ok(text.lines().find_map(|line| password_in(line, login)))
}

fn password_in(line: &str, login: [&str; 4]) -> Option<String> {
    if line.starts_with('#') {
        return None;
    }
    let mut rest = line;
    for wanted in login {
        if let Some(after) = rest.strip_prefix("*:") {
            rest = after;
            continue;
        }
        let (field, after) = take_field(rest);
        if field != wanted {
            return None;
        }
        rest = after?;
    }
    Some(take_field(rest).0)
}

/// The first field without its backslashes, and what follows its colon if it has one.
fn take_field(text: &str) -> (String, Option<&str>) {
    let mut field = String::new();
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        match letter {
            ':' => return (field, Some(letters.as_str())),
            '\\' => field.push(letters.next().unwrap_or('\\')),
            _ => field.push(letter),
        }
    }
    (field, None)
}

#[test]
fn a_line_matches_by_field_with_stars_and_escapes() {
    let password = |line| password_in(line, ["::1", "5432", "shop", "me"]);
    assert_eq!(password(r"\:\:1:5432:*:me:a\:b\\:comment").as_deref(), Some(r"a:b\"));
    for line in ["#*:*:*:*:a", "*:543:*:*:a", r"*:*:\*:*:a", "*:*:*:me"] {
        assert_eq!(password(line), None, "{line}");
    }
}
