//! Rust and C++.

use crate::lab_with;

#[test]
fn rust_is_demangled_and_unwound_with_any_linker() {
    let Some(lab) = lab_with("rustc ld.lld") else { return };
    lab.write(
        "app.rs",
        "#[inline(never)] fn work<T: Default>() -> T { for turn in 0..400_000_000u64 { std::hint::black_box(turn); } T::default() }
         fn main() { std::hint::black_box(work::<u8>()); }",
    );
    let rustup = std::env::var("RUSTUP_HOME")
        .unwrap_or_else(|_| format!("{}/.rustup", std::env::var("HOME").unwrap_or_default()));
    for (options, name) in [
        ("-C link-arg=-fuse-ld=lld -C symbol-mangling-version=v0", "app::main;app::work::<u8>"),
        ("-C link-arg=-fuse-ld=bfd -C relocation-model=static", "app::main;app::work"),
    ] {
        lab.succeed(&format!(
            "RUSTUP_HOME='{rustup}' rustc -O -g {options} app.rs; oxperf record --call-graph auto ./app"
        ));
        assert!(lab.share(name) > 0.9 && lab.share("app;_start;") > 0.9, "{}", lab.out("oxperf export"));
    }
}

#[test]
fn cpp_is_demangled() {
    let Some(lab) = lab_with("g++") else { return };
    lab.write("app.cc", "namespace a { template <class T> struct B { __attribute__((noinline)) void run() { for (volatile T n = 0; n < 200000000; n = n + 1); } }; }\nint main() { a::B<long>().run(); }");
    lab.succeed("g++ -O1 -g app.cc -o app; oxperf record --call-graph auto ./app");
    assert!(lab.share("main;a::B<long>::run") > 0.9);
}
