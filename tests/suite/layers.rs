//! The host's modules import each other only as docs/design.md says. tests/imports.py checks single files.

use std::collections::BTreeSet;
use std::path::Path;

use jsonmill_tests::project;

/// The modules that a row of the table in docs/design.md names in its first cell, for each row from the top.
fn layers() -> Vec<Vec<String>> {
    let design = std::fs::read_to_string(project().join("docs/design.md")).unwrap();
    let (_, table) = design.split_once("| In `host/src` | Does |").unwrap();
    let mut layers = Vec::new();
    for row in table.lines().skip(2).take_while(|line| line.starts_with('|')) {
        let first_cell = row.split('|').nth(1).unwrap();
        layers.push(first_cell.split(',').map(|name| name.trim().trim_matches('`').to_owned()).collect());
    }
    layers
}

/// What follows `crate::` anywhere in a file or folder, apart from comments.
fn imports(path: &Path) -> BTreeSet<String> {
    if let Ok(entries) = std::fs::read_dir(path) {
        return entries.flat_map(|entry| imports(&entry.unwrap().path())).collect();
    }
    let text = std::fs::read_to_string(path).unwrap();
    let code = String::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("//")));
    let first_word = |path: &str| {
        let mut words = path.trim().split(|c: char| !c.is_ascii_lowercase() && c != '_');
        words.next().unwrap().to_owned()
    };
    let mut names = BTreeSet::new();
    for rest in code.split("crate::").skip(1) {
        match rest.strip_prefix('{') {
            Some(list) => names.extend(list.split('}').next().unwrap().split(',').map(first_word)),
            None => _ = names.insert(first_word(rest)),
        }
    }
    names
}

#[test]
fn a_module_is_in_the_design_and_imports_none_above_it() {
    let layers = layers();
    let layer_of = |name: &str| layers.iter().position(|layer| layer.iter().any(|listed| listed == name));
    for entry in std::fs::read_dir(project().join("host/src")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        if name == "lib" || name == "main" {
            continue;
        }
        let own = layer_of(name).unwrap_or_else(|| panic!("docs/design.md doesn't list `{name}`"));
        for imported in imports(&path) {
            assert!(layer_of(&imported).is_none_or(|other| other >= own), "`{name}` imports `{imported}`");
        }
    }
}
