//! Programs in other languages than C.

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

#[test]
fn python_has_whole_stacks() {
    let Some(lab) = lab_with("python3-dbg") else { return };
    lab.succeed(
        "oxperf record --call-graph auto python3-dbg -c 'f = lambda n: n < 2 or sum(map(f, (n - 1, n - 2))); f(26)'",
    );
    assert!(lab.share(";Py_BytesMain;") > 0.97 && lab.share("_PyEval_EvalFrameDefault") > 0.8);
}

#[test]
fn javascript_is_named_from_maps_and_dumps_that_are_gone() {
    let Some(lab) = lab_with("node") else { return };
    lab.write("app.js", "function busy(n) { return n < 2 ? n : busy(n - 1) + busy(n - 2); }\nbusy(39); console.log('pid', process.pid);");
    for command in ["profile node", "record --call-graph auto node --perf-prof"] {
        lab.succeed(&format!(
            "pid=$(oxperf {command} app.js | sed -n 's/^pid //p'); rm -f /tmp/perf-$pid.map jit-*.dump"
        ));
        assert!(lab.share("busy") > 0.5 && lab.share("node::Start") > 0.5, "{command}");
    }
    lab.succeed("oxperf record node app.js; oxperf report -s srcline");
    assert!(lab.err("oxperf report").contains("--perf-prof"));
}

#[test]
fn java_is_named_without_being_told_how() {
    let Some(lab) = lab_with("javac") else { return };
    lab.write(
        "App.java",
        "class App { static int busy(int n) { return n < 2 ? n : busy(n - 1) + busy(n - 2); }
           public static void main(String[] words) { System.out.println(\"pid \" + ProcessHandle.current().pid() + \" \" + busy(42)); } }",
    );
    lab.succeed("javac App.java; rm /tmp/perf-$(oxperf profile java App | sed -n 's/^pid \\([0-9]*\\).*/\\1/p').map");
    assert!(lab.share("App.busy") > 0.5);
}
