//! Compiles the library. It is C, since it must load beside any C library, or none.

use std::env;
use std::path::Path;
use std::process::Command;

const SOURCE: &str = "library/voidstar.c";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let out = env::var_os("OUT_DIR").expect("cargo sets it");
    let status = Command::new("gcc")
        .args([SOURCE, "-O2", "-Wall", "-Wextra", "-Werror", "-s"])
        .args(["-shared", "-fPIC", "-nostdlib", "-ffreestanding"])
        .args(["-fno-stack-protector", "-Wl,-soname,libvoidstar.so", "-o"])
        .arg(Path::new(&out).join("libvoidstar.so"))
        .status()
        .expect("cannot start gcc");
    assert!(status.success(), "cannot compile {SOURCE}");
}
