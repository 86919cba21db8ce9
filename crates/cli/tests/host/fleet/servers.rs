//! What servers are sent, and what an agent does when they fail.

use super::{lab, query, receiver, total};
use crate::support::{Lab, line, number, weight};

/// Runs a script while a receiver gives these answers. Its address is `$server`.
fn with_receiver(lab: &Lab, answers: &str, script: &str) -> String {
    lab.err(&format!(
        "{} serve {answers} & trap \"kill $!\" EXIT; await test -e port; server=http://127.0.0.1:$(cat port); unset http_proxy HTTP_PROXY all_proxy ALL_PROXY
         {script}",
        receiver()
    ))
}

const AGENT: &str = "oxperf agent -F 199 --interval 200ms --dir fleet --label service=api";

#[test]
fn otlp_has_every_sample_once_although_the_receiver_was_busy() {
    let Some(lab) = lab() else { return };
    lab.write("headers", "\u{feff}# for the receiver\r\nAuthorization: Bearer secret\r\n");
    let said =
        with_receiver(&lab, "503", &format!("{AGENT} --otlp $server --otlp-header @headers -- workload spin 600"));
    assert!(said.contains("503") && said.contains("arrive again") && !said.contains("secret"), "{said}");
    assert!(lab.out("cat requests").lines().all(|request| request.ends_with(" /v1development/profiles Bearer secret")));
    let taken = lab.out("cat taken.folded");
    assert_eq!(weight(&taken, ""), total(&lab, "-i fleet"));
    let spinning = line(&taken, ";main@native;spin@native");
    for part in
        ["service.name='api'", "process.executable.name='workload'", "thread.name='workload'", ";cpu/nanoseconds;"]
    {
        assert!(spinning.contains(part), "{spinning}");
    }
}

#[test]
fn what_a_receiver_refuses_is_reported_and_not_sent_again() {
    let Some(lab) = lab() else { return };
    let said = with_receiver(&lab, "401 partial", &format!("{AGENT} --otlp $server -- workload spin 700"));
    for part in ["401 Unauthorized", "--otlp-header", "too old", "2 requests to http://127.0.0.1"] {
        assert!(said.contains(part), "{said}");
    }
    assert_eq!(
        lab.out("cat requests").lines().count().to_string(),
        query(&lab, "select count(distinct time) from fleet")
    );
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn a_server_that_never_answers_holds_up_neither_files_nor_the_end() {
    let Some(lab) = lab() else { return };
    let job = "sh -c 'workload spin 1000; find fleet -type f >written'";
    let said = with_receiver(&lab, "hang", &format!("{AGENT} --otlp $server -- {job}"));
    assert!(said.contains("no answer in time") && said.contains(" 0 lost"), "{said}");
    assert!(lab.out("cat written").lines().count() >= 3);
    assert_eq!(lab.out("cat requests").lines().count(), 1);
}

#[test]
fn pyroscope_is_sent_what_pprof_reads() {
    let Some(lab) = lab() else { return };
    with_receiver(&lab, "", &format!("{AGENT} --pyroscope http://user:word@${{server#*//}} -- workload spin 500"));
    let requests = lab.out("cat requests");
    assert!(requests.starts_with("200 /ingest?name=api&from=") && requests.contains("&format=pprof"), "{requests}");
    assert!(requests.contains("Basic dXNlcjp3b3Jk"), "{requests}");
    let top = lab.out(
        "go tool pprof -top -unit ns -tagfocus thread=workload -nodefraction 0 taken.*.pb.gz | sed 's/ns[ ,]/ /g'",
    );
    assert_eq!(number(&top, "Showing nodes"), total(&lab, "-i fleet --where thread=workload"), "{top}");
    assert!(top.contains("Type: cpu") && top.contains(" spin"), "{top}");
}

#[test]
fn any_recording_is_exported_as_otlp() {
    let Some(lab) = lab() else { return };
    lab.succeed("oxperf record --wall workload wait; oxperf export -o out.otlp --label zone=a");
    let decoded = lab.out(&format!("{} decode out.otlp", receiver()));
    assert_eq!(weight(&decoded, "zone='a'"), total(&lab, ""));
    assert_eq!(weight(&decoded, ";off_cpu/nanoseconds;"), total(&lab, "-e offcpu-time"));
}
