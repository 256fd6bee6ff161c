//! Keeps the manual's lists of calls equal to the tables.

use std::collections::{BTreeMap, BTreeSet};

use hipleak_recording::kind::Kind;
use strum::IntoEnumIterator;

use super::{TABLES, cuda, hip, hsa};
use crate::intercept::Table;

/// The kind that an effect's first argument names.
fn kind_in(arguments: &str) -> Kind {
    let name = arguments.split(',').next().unwrap();
    Kind::iter().find(|kind| format!("{kind:?}") == name).unwrap_or_else(|| panic!("no kind in {arguments}"))
}

fn quoted(calls: &BTreeSet<&str>) -> String {
    calls.iter().map(|call| format!("`{call}`")).collect::<Vec<_>>().join(" ")
}

fn list_of_calls(tables: &[&Table]) -> String {
    let mut kinds = BTreeMap::<Kind, [BTreeSet<&str>; 2]>::new();
    let (mut checked, mut others) = (BTreeSet::new(), BTreeSet::new());
    for (table, row) in tables.iter().flat_map(|table| table.rows.all.iter().map(move |row| (table, row))) {
        let name = (table.plain_name)(row.name());
        let mut is_listed = false;
        for &(verb, arguments) in row.effects {
            let list = match verb {
                "acquires" | "acquires_each" | "retains" => {
                    &mut kinds.entry(kind_in(arguments)).or_default()[0]
                }
                "acquires_view" | "lends_view" => &mut kinds.entry(Kind::View).or_default()[0],
                "releases" | "releases_each" | "releases_unless_view" => {
                    &mut kinds.entry(kind_in(arguments)).or_default()[1]
                }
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
    let views = (!tables[0].api().views_are_borrowed).then_some((Kind::View, Kind::Array));
    for (kind, like) in [(Kind::Managed, Kind::Device), (Kind::Pinned, Kind::Device)].into_iter().chain(views)
    {
        let releasers = kinds.get(&like).map(|[_, ended]| ended.clone()).unwrap_or_default();
        kinds
            .get_mut(&kind)
            .filter(|[_, ended]| ended.is_empty())
            .into_iter()
            .for_each(|[_, ended]| *ended = releasers.clone());
    }
    let rows = kinds
        .iter()
        .map(|(kind, [made, ended])| format!("| `{kind}` | {} | {} |\n", quoted(made), quoted(ended)));
    let checked = (!checked.is_empty())
        .then(|| format!("**Checked for a use after release:** {}\n\n", quoted(&checked)));
    format!(
        "| Kind | Made by | Released by |\n|---|---|---|\n{}\n{}\
         **Followed for growth, pools, graphs, devices, profilers, borrowed handles, or as a sign of use:** {}\n",
        rows.collect::<String>(),
        checked.unwrap_or_default(),
        quoted(&others)
    )
}

#[test]
fn the_manual_lists_the_table() {
    const MARK: &str = "<!-- The rest derives from the tables in interposer/src/runtimes: UPDATE_DOCS=1 scripts/test the_manual -->\n\n";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/tracked.md");
    let manual = std::fs::read_to_string(path).unwrap();
    let expected = format!(
        "{}{MARK}{}\n## The calls of NVIDIA's driver\n\nEach stands for all its versions and per-thread forms.\n\n{}\n\
         ## The calls of HSA\n\n{}",
        manual.split_once(MARK).unwrap().0,
        list_of_calls(&[&hip::TABLE, &hip::rtc::TABLE]),
        list_of_calls(&[&cuda::TABLE]),
        list_of_calls(&[&hsa::TABLE])
    );
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &expected).unwrap();
    }
    assert!(
        manual == expected,
        "docs/tracked.md was out of date; run: UPDATE_DOCS=1 scripts/test the_manual"
    );
}

#[test]
fn whatever_a_table_makes_it_names_a_row_that_releases_it() {
    for table in TABLES {
        let (api, rows) = (table.api(), table.rows.all);
        for row in rows {
            let name = (table.plain_name)(row.name());
            for (_, arguments) in row.effects.iter().filter(|(verb, _)| *verb == "acquires") {
                let releaser = api.releaser(kind_in(arguments), Some(name));
                assert!(
                    rows.iter().any(|row| Some((table.plain_name)(row.name())) == releaser),
                    "{name}: {releaser:?}"
                );
            }
        }
    }
}
