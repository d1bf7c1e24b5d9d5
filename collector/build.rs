//! Builds `libheaptrace.so`, always optimised, for the binary to carry inside it.

use std::env;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;
use std::process::Command;

fn main() {
    let variable = |name: &str| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let (out, target) = (PathBuf::from(variable("OUT_DIR")), variable("TARGET"));
    // OUT_DIR is TARGET_DIR/PROFILE/build/PACKAGE/out. All profiles share one build of the library.
    // Two checkouts must not: cargo would take one's library for the other's.
    let checkout =
        BuildHasherDefault::<DefaultHasher>::new().hash_one(variable("CARGO_MANIFEST_DIR"));
    let build = out.ancestors().nth(4).unwrap_or(&out).join(format!("library/{checkout:x}"));
    let status = Command::new(variable("CARGO"))
        .args(["build", "--quiet", "--profile", "preload", "--package", "heaptrace-preload"])
        .args(["--target", &target, "--target-dir"])
        .arg(&build)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_BUILD_BUILD_DIR")
        .status()
        .expect("cargo can be run");
    assert!(status.success(), "libheaptrace.so could not be built");
    std::fs::copy(build.join(target).join("preload/libheaptrace.so"), out.join("libheaptrace.so"))
        .expect("the library has been built");
    for input in ["preload", "shared", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed=../{input}");
    }
}
