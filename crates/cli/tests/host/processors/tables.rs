//! The vendors' tables and perf's: what their events open as, which processor they are for, and how they are fetched.

use super::{on, stat, vendors};
use crate::support::{Lab, line};
use crate::{lab, lab_with};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

/// The name, the type and the configs of each event.
fn opened(lab: &Lab, machine: &str, flags: &str) -> Vec<String> {
    lab.succeed(&on(machine, &format!("oxperf stat record {flags} true")));
    let words = |line: &str| {
        let (name, fields) = line.split_once(": ").unwrap();
        let values = fields.split(", ").filter(|field| field.contains("config") || field.starts_with("type"));
        format!(
            "{name} {}",
            values.filter_map(|field| field.split(": ").nth(1)?.split(' ').next()).collect::<Vec<_>>().join(" ")
        )
    };
    lab.out("oxperf evlist -v").lines().map(words).collect()
}

/// Each event's terms that are not 0, by its PMU's family and its name.
fn encodings(listing: &str) -> BTreeMap<(String, String), BTreeMap<String, u64>> {
    let entries: Vec<serde_json::Value> = serde_json::from_str(listing).unwrap();
    let encoding = |entry: &serde_json::Value| {
        let (pmu, terms) = entry["Encoding"].as_str()?.trim_end_matches('/').split_once('/')?;
        let terms = terms.split(',').filter_map(|term| term.split_once('='));
        let numbers =
            terms.filter_map(|(name, value)| Some((name.to_owned(), oxperf_base::text::parse_number(value)?)));
        let family = pmu.trim_end_matches("_0").replace("default_core", "cpu");
        Some((
            (family, entry["EventName"].as_str()?.to_owned()),
            numbers.filter(|(name, value)| name != "period" && *value != 0).collect(),
        ))
    };
    entries.iter().filter_map(encoding).collect()
}

#[test]
fn each_kind_of_event_opens_with_the_kernels_code() {
    let Some(vendors) = vendors() else { return };
    let lab = lab();
    let cases: [(&str, &str, &[&str]); 7] = [
        ("skylake,6.12", "INST_RETIRED.ANY", &["INST_RETIRED.ANY 4 0xc0"]),
        ("skylake,6.12", "cpu_clk_unhalted.ref_tsc", &["cpu_clk_unhalted.ref_tsc 4 0x300"]),
        (
            "sapphire-rapids,6.12",
            "ocr.demand_data_rd.any_response",
            &["ocr.demand_data_rd.any_response 4 0x12a 0x10001"],
        ),
        ("alder-lake,6.12", "ld_blocks.store_forward", &["cpu_core/ld_blocks.store_forward/ 4 0x8203"]),
        ("alder-lake,6.12", "baclears.any", &["cpu_atom/baclears.any/ 10 0x1e6", "cpu_core/baclears.any/ 4 0x160"]),
        ("zen4,6.12", "ex_ret_ucode_ops", &["ex_ret_ucode_ops 4 0x1000000c2"]),
        ("neoverse-v2,6.12", "L2D_CACHE_REFILL", &["L2D_CACHE_REFILL 8 0x17"]),
    ];
    for (machine, event, expected) in cases {
        assert_eq!(opened(&lab, machine, &format!("--events-file {vendors} -e {event}")), expected);
    }
    for (machine, event) in [("sapphire-rapids,6.12", "unc_upi_clockticks"), ("zen4,6.12", "l3_lookup_state.l3_miss")] {
        assert!(stat(&lab, machine, &format!("--events-file {vendors} -e {event}")).counts[event] > 0.0);
    }
}

#[test]
fn intels_events_have_the_terms_that_perf_gives_them() {
    let Some(vendors) = vendors() else { return };
    let Some(lab) = lab_with("recent-perf") else { return };
    for (machine, model, least) in
        [("skylake,6.12", "5E", 550), ("sapphire-rapids,6.12", "8F", 680), ("alder-lake,6.12", "97", 480)]
    {
        let ours = encodings(&lab.out(&on(machine, &format!("oxperf list -j pmu --events-file {vendors}"))));
        let theirs =
            encodings(&lab.out(&on(machine, &format!("PERF_CPUID=GenuineIntel-6-{model}-3 recent-perf list -j pmu"))));
        let common: Vec<_> =
            ours.iter().filter(|(key, _)| key.1.contains(['.', '_']) && theirs.contains_key(key)).collect();
        let differing: Vec<&str> =
            common.iter().filter(|(key, terms)| theirs[key] != **terms).map(|(key, _)| &*key.1).collect();
        // Intel's own file has other masks for these.
        let known = ["unc_iio_comp_buf_occupancy.cmpd.all_parts", "unc_m2m_cms_clockticks"];
        assert!(
            common.len() > least && differing.iter().all(|name| known.contains(name)),
            "{} {differing:?}",
            common.len()
        );
    }
}

#[test]
fn uncore_events_that_differ_only_in_the_extension_of_their_mask_stay_apart() {
    let Some(vendors) = vendors() else { return };
    let listing = lab()
        .out(&on("sapphire-rapids,6.12", &format!("oxperf list -j 'unc_cha_tor_inserts.*' --events-file {vendors}")));
    let events = encodings(&listing);
    let distinct: BTreeSet<_> = events.values().collect();
    assert!(events.len() > 40 && distinct.len() * 10 > events.len() * 9, "{} of {}", distinct.len(), events.len());
}

#[test]
fn a_file_is_listed_on_any_processor_and_said_to_be_for_another() {
    let Some(vendors) = vendors() else { return };
    let lab = lab();
    let cases = [
        ("intel/SPR/metrics/sapphirerapids_metrics.json", "metric", "Frontend_Bound", "sapphire-rapids,6.12"),
        ("intel/SPR/events/sapphirerapids_uncore.json", "pmu", "unc_cha_clockticks", "sapphire-rapids,6.12"),
        ("intel/ADL/events/alderlake_gracemont_core.json", "", "baclears.any", "alder-lake,6.12"),
        ("arm/neoverse-v2.json", "metric", "l2_cache_mpki", "neoverse-v2,6.12"),
        ("amd/genoa-metrics.json", "metric", "kernel_CPI", "zen4,6.12"),
        ("amd/genoa-events.txt", "pmu", "ex_ret_ucode_ops", "zen4,6.12"),
    ];
    for (file, filter, name, own) in cases {
        for machine in [own, "bare-guest,6.12", "neoverse-n1,6.12"] {
            let ran = lab.succeed(&on(machine, &format!("oxperf list {filter} --events-file {vendors}/{file}")));
            assert!(ran.out.contains(name), "{file} on {machine}");
            assert_eq!(ran.err.contains("not for this processor"), machine != own, "{file} on {machine}: {}", ran.err);
        }
    }
    let foreign =
        format!("oxperf stat -e baclears.any --events-file {vendors}/intel/SKL/events/skylake_core.json true");
    assert!(lab.err(&on("sapphire-rapids,6.12", &foreign)).contains("may count something else"));
    let folder = lab.err(&on("zen2,6.12", &format!("oxperf list sw --events-file {vendors}")));
    assert!(folder.contains("has no tables for this processor"), "{folder}");
}

#[test]
fn a_hybrid_table_without_its_map_is_never_opened_on_both_kinds_of_core() {
    let Some(vendors) = vendors() else { return };
    let lab = lab();
    lab.succeed(&format!("cp {vendors}/intel/ADL/events/alderlake_gracemont_core.json table.json"));
    lab.refuse(
        &on("alder-lake,6.12", "oxperf stat --events-file table.json -e baclears.any true"),
        "which kind of core",
    );
    let named = opened(&lab, "alder-lake,6.12", "--events-file table.json -e cpu_atom/baclears.any/");
    assert_eq!(named, ["cpu_atom/baclears.any/ 10 0x1e6"]);
}

#[test]
fn perfs_format_has_standard_events_a_formula_for_each_core_and_constants() {
    let lab = lab();
    lab.write("arm64/common-and-microarch.json", r#"[{"EventName": "L9_MISS", "EventCode": "0x77"}]"#);
    lab.write(
        "arm64/arm/core/cache.json",
        r##"[{"ArchStdEvent": "L9_MISS"}, {"ArchStdEvent": "CPU_CYCLES"},
        {"MetricName": "width", "MetricExpr": "#slots + strcmp_cpuid_str(0x410fd4f0) + cpu_cycles - cpu_cycles"}]"##,
    );
    let file = "--events-file arm64/arm/core/cache.json";
    assert_eq!(
        opened(&lab, "neoverse-v2,6.12", &format!("{file} -e l9_miss,cpu_cycles")),
        ["l9_miss 8 0x77", "cpu_cycles 8 0x11"]
    );
    stat(&lab, "neoverse-v2,6.12", &format!("{file} -M width")).assert_metric("width", 9.0);
    let metrics = serde_json::json!([
        {"MetricName": "mine", "MetricExpr": "cycles / #system_tsc_freq", "Unit": "cpu_atom"},
        {"MetricName": "mine", "MetricExpr": "instructions / cycles", "Unit": "cpu_core"},
    ]);
    lab.write("hybrid.json", metrics.to_string());
    let figures = stat(&lab, "alder-lake,6.12", "--events-file hybrid.json -M mine");
    figures.assert_metric("mine [cpu_atom]", 0.25);
    figures.assert_metric("mine [cpu_core]", 2.0);
}

#[test]
fn an_installed_perf_lends_its_events_and_metrics() {
    let Some(lab) = lab_with("perf recent-perf") else { return };
    lab.succeed("mkdir new self; ln -s $(command -v recent-perf) new/perf; ln -s $(command -v oxperf) self/perf");
    let with = |folder: &str, flags: &str| {
        let setting = format!("env -u OXPERF_NO_PERF_EVENTS PERF_CPUID=GenuineIntel-6-8F-3 PATH=$PWD/{folder}:$PATH");
        on("sapphire-rapids,6.12", &format!("{setting} oxperf stat {flags} true"))
    };
    for folder in ["new", "old"] {
        let text = lab.err(&with(folder, "-e mem_load_retired.l3_miss,cpu/event=0xd1,umask=0x20/ -x,"));
        assert_eq!(crate::support::number(&text, "l3_miss"), crate::support::number(&text, "0xd1"));
    }
    assert!(line(&lab.err(&with("new", "--td-level 3")), "tma_dram_bound").contains('%'));
    lab.refuse(&with("old", "-e mem_load_retired.l3_mis"), "did you mean `mem_load_retired.l3_miss`");
    lab.refuse(&with("self", "-e mem_load_retired.l3_miss"), "oxperf list --fetch");
}

#[test]
fn tables_past_the_limits_are_refused() {
    let lab = lab();
    let metric = |index: usize, terms| serde_json::json!({"MetricName": format!("m{index}"), "MetricExpr": format!("m{}{}", index + 1, " + cs".repeat(terms))});
    lab.write("deep.json", serde_json::Value::from_iter((0..30).map(|index| metric(index, 900))).to_string());
    lab.refuse("oxperf stat --events-file deep.json -M m0 true", "in a chain");
    lab.write("long.json", serde_json::Value::from_iter((0..20_001).map(|index| metric(index, 0))).to_string());
    lab.refuse("oxperf list --events-file long.json", "limit of 20000 entries");
}

/// Serves a folder on the loopback address. Gives its address, and the paths that it is asked for.
fn serve(folder: String) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let (sender, requests) = channel();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head: Vec<String> =
                BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let path = head[0].split(' ').nth(1).unwrap().to_owned();
            let (status, body) =
                std::fs::read(format!("{folder}{path}")).map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
            _ = sender.send(path);
            _ = write!(client, "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n", body.len())
                .and_then(|()| client.write_all(&body));
        }
    });
    (address, requests)
}

#[test]
fn tables_are_fetched_once_and_only_when_asked() {
    let Some(vendors) = vendors() else { return };
    let (address, requests) = serve(vendors);
    let lab = lab();
    let cases = [
        ("alder-lake,6.12", "baclears.any"),
        ("zen4,6.12", "ex_ret_ucode_ops"),
        ("neoverse-v2,6.12", "l2d_cache_refill"),
    ];
    for (machine, event) in cases {
        let run = |command: &str| on(machine, &format!("OXPERF_EVENTS_URL={address} oxperf {command}"));
        lab.refuse(&run(&format!("stat -e {event} true")), "oxperf list --fetch");
        assert_eq!(requests.try_iter().count(), 0);
        assert!(lab.err(&run("list --fetch")).contains("Fetched"));
        assert!(requests.try_iter().all(|path| !path.contains("SPR")));
        assert!(lab.err(&run("list --fetch")).contains("remove that"));
        assert!(!stat(&lab, machine, &format!("-e {event}")).counts.is_empty());
        assert_eq!(requests.try_iter().count(), 0);
    }
    assert!(lab.err(&on("alder-lake,6.12", "oxperf stat --td-level 3 true")).contains("DRAM_Bound"));
}

#[test]
fn a_fetch_that_fails_leaves_nothing() {
    let lab = lab();
    lab.write("mirror/arm/neoverse-v2.json", "<html>Please log in</html>");
    let (address, _requests) = serve(lab.path("mirror").display().to_string());
    let fetch = |machine| on(machine, &format!("oxperf list --fetch --url {address}"));
    lab.refuse(&fetch("neoverse-v2,6.12"), "is no table");
    lab.refuse(&fetch("skylake,6.12"), "mapfile.csv is not there");
    lab.refuse(&fetch("apple-m1,6.12"), "no published tables");
    assert_eq!(lab.out("ls -A .cache/oxperf/event-tables"), "");
}
