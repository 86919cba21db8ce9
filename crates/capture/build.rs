//! Builds the library that `record --heap` loads into programs, so that the binary can carry it.

use std::path::PathBuf;

const SOURCES: [&str; 8] =
    ["allocating", "connection", "mapping", "messages", "objects", "sampling", "snapshot", "start"];

/// It is linked to no C library, so that it loads beside any. The unwinder starts in its frames, and needs their
/// tables.
const FLAGS: &str = "-std=gnu11 -D_GNU_SOURCE -O2 -Wall -Wextra -shared -fPIC -nostdlib -ffreestanding -fno-lto \
                     -fno-stack-protector -U_FORTIFY_SOURCE -fno-plt -fvisibility=hidden -ftls-model=initial-exec \
                     -fasynchronous-unwind-tables -Wl,--eh-frame-hdr,--build-id,-z,now,-z,relro,-z,noexecstack";

fn main() {
    println!("cargo::rerun-if-changed=preload");
    let variable = |name| std::env::var(name).expect("Cargo sets it");
    let library = PathBuf::from(variable("OUT_DIR")).join("preload.so");
    let flags_of_architecture = match &*variable("CARGO_CFG_TARGET_ARCH") {
        "x86_64" => "",
        "aarch64" => "-mno-outline-atomics",
        // `record --heap` says that there is none.
        _ => return std::fs::write(library, "").expect("Cargo's folder can be written"),
    };
    let mut compiler = cc::Build::new().no_default_flags(true).get_compiler().to_command();
    compiler.args(FLAGS.split_whitespace()).args(flags_of_architecture.split_whitespace());
    compiler.args(SOURCES.map(|name| format!("preload/{name}.c"))).arg("-o").arg(library);
    let status = compiler.status().unwrap_or_else(|error| panic!("cannot run {:?}: {error}", compiler.get_program()));
    assert!(status.success(), "{compiler:?} failed");
}
