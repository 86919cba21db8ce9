//! The kernel's types, and its functions' parameters.
#![no_main]

use oxperf_bpf::btf::Btf;
use oxperf_fuzz::follow_type;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(btf) = Btf::parse(data.to_vec()) else { return };
    _ = (btf.member("a.b.c"), btf.size_of("a"), btf.function("b"), btf.enumerator("c", "a"));
    (0..16).for_each(|id| _ = (btf.names(id), btf.size(id)));
    for parameter in btf.parameters("b").into_iter().flatten().take(16) {
        follow_type(&btf, parameter.of, 4);
    }
});
