//! Lists the Python worker's files, so that all of them are embedded and none can be forgotten.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let folder = env::current_dir()?.join("python/fathomer_worker");
    println!("cargo::rerun-if-changed=python/fathomer_worker");
    let mut entries = Vec::new();
    for file in fs::read_dir(folder)? {
        let name = file?.file_name().to_string_lossy().into_owned();
        if name.ends_with(".py") && !name.starts_with('.') {
            let path = format!("/python/fathomer_worker/{name}");
            let text = format!("include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {path:?}))");
            entries.push(format!("({name:?}, {text})"));
        }
    }
    entries.sort();
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    fs::write(out.join("worker_files.rs"), format!("&[{}]", entries.join(",")))
}
