//! Files that a package manager put outside the folders where libraries usually are.

use std::fs;
use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};

/// For each folder that was looked into, the entries that pip installed there.
#[derive(Default)]
pub struct Installed(FxHashMap<PathBuf, FxHashSet<PathBuf>>);

impl Installed {
    /// A distribution's program, an environment's command, or a file of `pip install --target`.
    pub fn has(&mut self, file: &Path) -> bool {
        let Some(folder) = file.parent().filter(|_| file.is_absolute()) else { return false };
        let is_command = folder.ends_with("bin") && folder.with_file_name("pyvenv.cfg").is_file();
        let is_recorded = |folder: &Path| {
            let entries = self.0.entry(folder.to_owned()).or_insert_with(|| installed_by_pip(folder));
            file.ancestors()
                .find(|entry| entry.parent() == Some(folder))
                .is_some_and(|entry| entries.contains(entry))
        };
        is_command || folder == Path::new("/usr/bin") || folder.ancestors().any(is_recorded)
    }
}

/// The folder may hold the user's own files too, so the packages' records decide.
fn installed_by_pip(folder: &Path) -> FxHashSet<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let packages = entries.filter(|path| path.extension().is_some_and(|extension| extension == "dist-info"));
    let mut installed = FxHashSet::default();
    for record in packages.map(|package| package.join("RECORD")).filter(|record| record.is_file()) {
        let record = fs::read_to_string(record).unwrap_or_default();
        installed.extend(
            record.lines().filter_map(|line| line.split(['/', ',']).next()).map(|name| folder.join(name)),
        );
    }
    installed
}

#[test]
fn only_what_a_record_lists_is_installed() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("pool-1.0.dist-info")).unwrap();
    fs::write(folder.path().join("pool-1.0.dist-info/RECORD"), "pool/core.py,sha256=x,1\r\nsix.py,,\r\n")
        .unwrap();
    let has = |file: &str| Installed::default().has(&folder.path().join(file));
    assert_eq!(["pool/lib/a.so", "six.py", "train.py", "pools/core.py"].map(has), [true, true, false, false]);
}
