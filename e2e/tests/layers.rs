//! Cargo keeps the crates in order. This does the same for the modules at the top of each crate.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use hipleak_e2e::repository;

/// What each module names of its siblings.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().map(|entry| entry.expect("an entry").path()).collect()
}

/// The first name of each path that starts with `root`, as in `crate::a` or `crate::{a, b::c}`.
fn names_after(root: &str, source: &str) -> Vec<String> {
    let name =
        |text: &str| text.trim_start().chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect();
    let mut names = Vec::new();
    for rest in source.split(root).skip(1) {
        names.push(name(rest));
        let mut depth = 0;
        for (at, character) in rest.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (0, _) => break,
                (1, '{' | ',') => names.push(name(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    names
}

/// What the code at `path` names through `root`, or through as many `super::` as lead to its folder's parent.
fn imports(path: &Path, root: &str, depth: usize) -> Vec<String> {
    if path.is_dir() {
        return entries(path).iter().flat_map(|inner| imports(inner, root, depth + 1)).collect();
    }
    let source = fs::read_to_string(path).unwrap_or_default();
    let code: Vec<_> = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let code = code.join("\n");
    let code = code.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
    let supers = "super::".repeat(depth + usize::from(!path.ends_with("mod.rs")));
    [names_after(root, code), names_after(&supers, code)].concat()
}

fn folder_imports(source: &Path, root: &str) -> Imports {
    let folders = entries(source).into_iter().filter(|path| path.is_dir());
    let name = |path: &Path| path.file_name().expect("a name").to_string_lossy().into_owned();
    let mut all: Imports =
        folders.map(|path| (name(&path), imports(&path, root, 0).into_iter().collect())).collect();
    let folders: BTreeSet<_> = all.keys().cloned().collect();
    for (folder, imported) in &mut all {
        imported.retain(|other| other != folder && folders.contains(other));
    }
    all
}

/// The folders that are in a circle, or import one.
fn in_circles(mut imports: Imports) -> Imports {
    loop {
        let left: BTreeSet<_> = imports.keys().cloned().collect();
        imports.retain(|_, imported| !imported.is_disjoint(&left));
        if imports.len() == left.len() {
            return imports;
        }
    }
}

#[test]
fn no_folders_of_a_crate_import_each_other_in_a_circle() {
    let crates = [entries(&repository().join("crates")), entries(repository())].concat();
    for source in crates.iter().map(|folder| folder.join("src")) {
        assert_eq!(in_circles(folder_imports(&source, "crate::")), Imports::new(), "in {}", source.display());
    }
}

#[test]
fn a_circle_would_be_found() {
    let mut imports = folder_imports(&repository().join("interposer/src"), "crate::");
    imports.get_mut("session").expect("the folder").insert("runtimes".to_owned());
    assert!(in_circles(imports).contains_key("intercept"));
}

#[test]
fn no_runtime_knows_another() {
    let imports = folder_imports(&repository().join("interposer/src/runtimes"), "crate::runtimes::");
    assert!(imports.len() > 1 && imports.values().all(BTreeSet::is_empty), "{imports:?}");
}
