//! Lists the files of `libraries/`, so that a new library is one file and nothing else.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=libraries");
    let mut names =
        fs::read_dir("libraries")?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| Path::new(name).extension().is_some_and(|extension| extension == "toml"));
    names.sort();
    let include =
        |name| format!(r#"include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/libraries/", {name:?})),"#);
    let list = format!("&[{}]", names.iter().map(include).collect::<String>());
    fs::write(Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join("libraries.rs"), list)
}
