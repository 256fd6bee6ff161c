//! Keeps the manual's list of calls equal to the table.

use std::collections::{BTreeMap, BTreeSet};

use hipleak_recording::kind::Kind;
use strum::IntoEnumIterator;

use super::table::ROWS;
use super::unknown_calls::{is_suspect, plain_name};

/// The kind that an effect's first argument names.
fn kind_in(arguments: &str) -> Kind {
    let name = arguments.split(',').next().unwrap();
    Kind::iter().find(|kind| format!("{kind:?}") == name).unwrap_or_else(|| panic!("no kind in {arguments}"))
}

fn quoted(calls: &BTreeSet<&str>) -> String {
    calls.iter().map(|call| format!("`{call}`")).collect::<Vec<_>>().join(" ")
}

fn list_of_calls() -> String {
    let mut kinds = BTreeMap::<Kind, [BTreeSet<&str>; 2]>::new();
    let (mut checked, mut others) = (BTreeSet::new(), BTreeSet::new());
    for row in ROWS {
        let name = plain_name(row.name);
        let mut is_listed = false;
        for &(verb, arguments) in row.effects {
            let list = match verb {
                "acquires" | "acquires_each" | "retains" => {
                    &mut kinds.entry(kind_in(arguments)).or_default()[0]
                }
                "acquires_view" => &mut kinds.entry(Kind::View).or_default()[0],
                "releases" | "releases_each" => &mut kinds.entry(kind_in(arguments)).or_default()[1],
                "unmaps" => &mut kinds.entry(Kind::VmmMapping).or_default()[1],
                "uses" | "uses_each" | "uses_image" => &mut checked,
                _ => continue,
            };
            list.insert(name);
            is_listed = true;
        }
        if !is_listed {
            others.insert(name);
        }
    }
    // These share their handles' values with another kind, and so its releasing calls.
    for (kind, like) in [(Kind::Managed, Kind::Device), (Kind::View, Kind::Array)] {
        kinds.get_mut(&kind).unwrap()[1] = kinds[&like][1].clone();
    }
    let rows = kinds
        .iter()
        .map(|(kind, [made, ended])| format!("| `{kind}` | {} | {} |\n", quoted(made), quoted(ended)));
    format!(
        "| Kind | Made by | Released by |\n|---|---|---|\n{}\n**Checked for a use after release:** {}\n\n\
         **Followed for pools, graphs, resets, borrowed handles, or as a sign that HIP is in use:** {}\n",
        rows.collect::<String>(),
        quoted(&checked),
        quoted(&others)
    )
}

#[test]
fn the_manual_lists_the_table() {
    const MARK: &str = "<!-- The rest derives from interposer/src/runtimes/hip/table.rs: UPDATE_DOCS=1 scripts/test the_manual -->\n\n";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/tracked.md");
    let manual = std::fs::read_to_string(path).unwrap();
    let expected = format!("{}{MARK}{}", manual.split_once(MARK).unwrap().0, list_of_calls());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &expected).unwrap();
    }
    assert!(
        manual == expected,
        "docs/tracked.md was out of date; run: UPDATE_DOCS=1 scripts/test the_manual"
    );
}

#[test]
fn only_names_that_create_or_release_are_suspect() {
    for name in ["hipWidgetCreate", "hipMallocWidget", "hipWidgetDestroy_spt", "_Z13hipFreeWidgetPv"] {
        assert!(is_suspect(name), "{name}");
    }
    for name in ["hipGetMappedWidget", "hipCreateChannelDesc", "hsa_queue_create", "_Z999hipFree", "_Z"] {
        assert!(!is_suspect(name), "{name}");
    }
}
