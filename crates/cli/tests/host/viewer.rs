//! The viewer's server by `curl`, and its pages in browsers.

use crate::support::{Lab, number};
use crate::{ROOT, lab_with};
use serde_json::Value;

/// Starts a viewer, and runs `script` with its `$address`, its `$port` and its `$server`. `status ARGUMENTS` is
/// `curl`'s.
pub fn serving(command: &str, script: &str) -> String {
    format!(
        "rm -f address; {command} >address & server=$!; trap 'kill $server 2>/dev/null || true' EXIT
         await 'grep -qs / address || ! kill -0 $server'; address=$(head -1 address); port=${{address##*:}}; port=${{port%%/*}}
         status() {{ curl -s --noproxy '*' --path-as-is -o reply -w '%{{http_code}} ' \"$@\"; }}
         ask() {{ curl -s --noproxy '*' --data-binary \"$2\" \"${{address}}ask/$1\"; echo; }}
         {script}"
    )
}

fn recorded() -> Option<Lab> {
    let lab = lab_with("curl")?;
    lab.succeed("oxperf record -q -N --call-graph auto workload spin 60");
    Some(lab)
}

#[test]
fn nothing_is_served_without_the_token_or_to_another_host() {
    let Some(lab) = recorded() else { return };
    let printed = lab.out(&serving(
        "oxperf view --no-open",
        r#"echo $address; root=http://127.0.0.1:$port
           status $address; status -H 'Host: localhost:9' $address; status -d '' ${address}ask/table; echo
           for path in / /ask/overview ${address#$root}x /0${address#$root/} "${address#$root}../../etc/passwd"; do status $root$path; status -d '' $root$path; done; echo
           status -H 'Host: example.org' $address; status -H "Host: 127.0.0.1.example.org:$port" -d '' ${address}save; status -H Host: $address; echo
           grep ":$(printf %04X $port) 00000000:0000 0A" /proc/net/tcp | awk '{ print $2 }' | cut -d: -f1"#,
    ));
    let lines: Vec<&str> = printed.lines().map(str::trim).collect();
    assert!(regex_lite::Regex::new("^http://127.0.0.1:[0-9]+/[0-9a-f]{32}/$").unwrap().is_match(lines[0]), "{printed}");
    assert_eq!(lines[1..], ["200 200 200", &["404"; 10].join(" "), "403 403 403", "0100007F"]);
}

#[test]
fn a_bad_address_is_told_and_the_server_goes_on() {
    let Some(lab) = recorded() else { return };
    let printed = lab.out(&serving(
        "oxperf view --no-open",
        "ask table range=9,1; ask code function=zz; ask flame event=none; ask waits ''; ask search 'search=(&match=pattern'
         head -c 2000000 /dev/zero >long; ask table @long
         for question in flame tree table calls code order timeline heat; do ask $question 'range=900,901&columns=0&first=99&zoom=1.2'; done >empty
         ask table ''",
    ));
    let answers: Vec<Value> = printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let causes =
        ["range=9,1", "does not have", "no samples of `none`", "has no waits", "no regular expression", "more than"];
    for (answer, cause) in answers.iter().zip(causes) {
        assert!(answer["error"].as_str().unwrap().contains(cause), "{answer}");
    }
    assert_eq!(lab.out("grep -c '^{' empty"), "8\n");
    assert_eq!(answers[causes.len()]["scope"]["samples"], lab.samples("perf.data"));
}

#[test]
fn either_signal_ends_it_and_a_taken_port_is_refused() {
    let Some(lab) = recorded() else { return };
    for signal in ["INT", "TERM"] {
        lab.succeed(&serving("oxperf view --no-open", &format!("kill -{signal} $server; wait $server")));
    }
    lab.refuse(&serving("oxperf view --no-open", "oxperf view --no-open --port $port"), "cannot listen on 127.0.0.1:");
    lab.refuse("oxperf view --no-open -e cycles", "no samples of `cycles`");
    lab.refuse("oxperf view --no-open --diff absent.data", "absent.data");
    lab.refuse("oxperf profile --no-open true", "are for the viewer");
}

#[test]
fn profile_opens_the_browser_and_a_pipe_is_read() {
    let Some(lab) = lab_with("curl") else { return };
    lab.write("browser", "echo $1 >opened");
    let opened = "await test -s opened; cmp opened address; ask table ''";
    let printed = lab.out(&serving("BROWSER='sh browser' oxperf profile --view workload spin 60", opened));
    assert!(printed.contains("hot_leaf"), "{printed}");
    let said = lab.out(&serving(
        "oxperf record -q -o - workload spin 60 | tee piped.data | BROWSER=false oxperf view -i - 2>said",
        "await grep -q ssh said; ask table ''",
    ));
    let table: Value = serde_json::from_str(&said).unwrap();
    assert_eq!(
        table["scope"]["samples"],
        number(&lab.out("oxperf report --stats -i piped.data"), "SAMPLE events") as u64
    );
}

/// Runs the tests in `tests/browser`.
fn test_pages_in(browser: &str) {
    let modules = format!("{ROOT}/target/tools/lint/node_modules");
    let Some(lab) = lab_with(&format!("node {browser} {modules}/puppeteer-core")) else { return };
    let tests = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser/pages.mjs");
    crate::heap_views::server::write(&lab, "heap.data", 1, 64 << 10);
    // A browser takes every CPU, and other tests measure meanwhile.
    let printed = lab.out(&format!("NODE_PATH='{modules}' nice node '{tests}' {browser}"));
    assert!(number(&printed, "# pass") > 0.0, "{printed}");
}

#[test]
fn the_pages_work_in_chromium() {
    test_pages_in("chromium");
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn the_pages_work_in_firefox() {
    test_pages_in("firefox-esr");
}
