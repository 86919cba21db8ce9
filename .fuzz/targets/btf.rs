//! The kernel's types.
#![no_main]

use oxperf_bpf::btf::Btf;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(btf) = Btf::parse(data.to_vec()) else { return };
    _ = (btf.member("a.b.c"), btf.size_of("a"), btf.function("b"), btf.enumerator("c", "a"));
    (0..16).for_each(|id| _ = (btf.names(id), btf.size(id)));
});
