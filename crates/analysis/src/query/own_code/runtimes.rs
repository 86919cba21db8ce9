//! The files and functions of languages' runtimes and standard libraries.

use oxperf_base::Language;
use oxperf_symbols::without_clones;

/// Names of files, without `.so` and without a version.
#[rustfmt::skip]
const FILES: &[&str] = &[
    "ld", "libc++abi", "libdl", "libgcc_s", "libgfortran", "libgomp", "libm", "libomp", "libresolv", "librt", "libunwind",
    "libjemalloc", "libmimalloc", "libtcmalloc", "libtcmalloc_minimal", "libasan", "libtsan",
    "java", "libjava", "libjimage", "libjli", "libjvm", "libnet", "libnio", "libverify",
    "node", "nodejs", "libnode", "libuv", "python", "libpython", "ruby", "libruby",
    "dotnet", "libclrjit", "libcoreclr", "libhostfxr", "libhostpolicy", "libSystem", "System",
];

/// Of C++, Rust, and the runtimes that are written in them.
const NAMESPACES: &[&str] = &["std::", "core::", "alloc::", "hashbrown::", "__gnu_cxx::", "v8::", "node::"];

/// The first parts of the paths of Go's standard packages.
#[rustfmt::skip]
const GO_PACKAGES: &[&str] = &[
    "bufio", "bytes", "compress", "container", "context", "crypto", "database", "encoding", "errors", "fmt", "hash", "internal",
    "io", "log", "maps", "math", "net", "os", "reflect", "regexp", "runtime", "slices", "sort", "strconv", "strings", "sync",
    "syscall", "time", "unicode", "vendor",
];

const JAVA_PACKAGES: &[&str] = &["java.", "javax.", "jdk.", "sun.", "com.sun.", "kotlin.", "scala."];

fn starts_with_any(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix))
}

/// Whether a program or a library is part of a runtime.
pub(super) fn has_file(name: &str, path: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name);
    FILES.contains(&stem.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '-'))
        || name.starts_with("libstd-")
        || path.contains("/lib-dynload/")
}

/// Whether compiled code is from a standard library's source, as its templates and inlined functions are.
pub(super) fn has_native_source(path: &str) -> bool {
    starts_with_any(path, &["/rustc/", "/rust/deps/"])
        || ["/include/c++/", "/rustlib/src/rust/"].iter().any(|folder| path.contains(folder))
}

/// Whether a function that has been linked into a program is one of the library of C++, Rust or Go.
pub(super) fn has_native_function(name: &str) -> bool {
    // In Rust's `<Type as Trait>::method`, the type tells whose it is.
    let path = name.trim_start_matches(['<', '&']).trim_start_matches("mut ");
    starts_with_any(path, NAMESPACES) || starts_with_any(name, &["operator new", "operator delete"]) || is_of_go(name)
}

fn is_of_go(name: &str) -> bool {
    let Some((package, _function)) = without_clones(name).split_once('.') else { return false };
    package.split('/').next().is_some_and(|root| GO_PACKAGES.contains(&root))
}

/// Whether a function that the recorder has read from a runtime comes with that runtime.
pub(super) fn has_source(language: Language, path: &str, name: &str) -> bool {
    // A function without a file is built in, and its module has the language's name.
    let is_built_in = path.starts_with('[');
    match language {
        Language::Python => {
            let is_installed = path.contains("/site-packages/") || path.contains("/dist-packages/");
            let is_standard = path.contains("/lib/python3") || path.contains("/lib64/python3");
            is_built_in || path.starts_with("<frozen ") || (is_standard && !is_installed)
        }
        Language::Ruby => {
            is_built_in || path.starts_with("<internal:") || (path.contains("/lib/ruby/") && !path.contains("/gems/"))
        }
        // A class that was compiled without debug information has no file either.
        Language::Java => starts_with_any(name, JAVA_PACKAGES) || (is_built_in && !name.contains('.')),
        // Node has such names for the scripts of `-e` and of its input too.
        Language::JavaScript => is_built_in && !matches!(path, "[eval]" | "[stdin]") || path.starts_with("node:"),
    }
}

/// Whether a function of a JIT compiler's map comes with its runtime.
pub(super) fn has_compiled_function(name: &str) -> bool {
    const OTHERS: &[&str] = &["System.", "Microsoft.", "Interpreter", "StubRoutines", "Builtin:", "BytecodeHandler:"];
    starts_with_any(name, JAVA_PACKAGES) || starts_with_any(name, OTHERS) || name.contains("[System.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runtimes_files_are_known_whatever_their_version() {
        for name in ["python3.11", "libpython3.12.so.1.0", "libjvm.so", "libm-2.31.so", "node", "libstd-8f2a.so"] {
            assert!(has_file(name, "/usr/lib/x"), "{name}");
        }
        for name in ["app", "libmine.so", "node_exporter", "pythonic", "libnetwork.so"] {
            assert!(!has_file(name, "/usr/lib/x"), "{name}");
        }
    }

    #[test]
    fn a_standard_library_is_known_by_its_namespace_or_package() {
        let file = "<&std::fs::File as std::io::Read>::read";
        for name in ["std::this_thread::sleep_for<long>", file, "runtime.futex", "net/http.(*conn).serve"] {
            assert!(has_native_function(name), "{name}");
        }
        let row = "<app::Row as core::fmt::Debug>::fmt";
        for name in ["app::std::run", row, "main.nap", "github.com/me/sync.Do", "sort.part.0", "hash"] {
            assert!(!has_native_function(name), "{name}");
        }
    }

    #[test]
    fn a_languages_own_sources_are_not_the_users() {
        for (language, path, name, is_runtimes) in [
            (Language::Python, "/usr/lib/python3.11/threading.py", "Thread.join", true),
            (Language::Python, "<frozen importlib._bootstrap>", "_load", true),
            (Language::Python, "/venv/lib/python3.11/site-packages/app/db.py", "query", false),
            (Language::Python, "<string>", "<module>", false),
            (Language::Ruby, "/usr/lib/ruby/3.1.0/timeout.rb", "timeout", true),
            (Language::Ruby, "app.rb", "nap", false),
            (Language::Java, "java/lang/Thread.java", "java.lang.Thread.sleep", true),
            (Language::Java, "[java]", "call_stub", true),
            (Language::Java, "[java]", "App.nap", false),
            (Language::JavaScript, "node:internal/timers", "listOnTimeout", true),
            (Language::JavaScript, "[eval]", "nap", false),
            (Language::JavaScript, "/srv/app.js", "nap", false),
        ] {
            assert_eq!(has_source(language, path, name), is_runtimes, "{path} {name}");
        }
    }
}
