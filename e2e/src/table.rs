//! The `expected.tsv` files of `test-apps`.

use std::collections::HashMap;
use std::fs;

use crate::paths::repository;

/// A row's cells by their column's heading.
pub type Row = HashMap<String, String>;

/// The rows of `test-apps/FOLDER/expected.tsv`.
pub fn table(folder: &str) -> Vec<Row> {
    let path = repository().join(format!("test-apps/{folder}/expected.tsv"));
    let text = fs::read_to_string(path).expect("the table of cases");
    let mut lines = text.lines().map(|line| line.split('\t').map(String::from));
    let headings = lines.next().expect("a line of headings");
    lines.map(|cells| headings.clone().zip(cells).collect()).collect()
}
