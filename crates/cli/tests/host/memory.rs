//! `mem report` and `c2c report`, on a recording of false sharing that is built sample by sample.

use crate::processors::on;
use crate::support::{Lab, line, number, numbers, squeezed};
use crate::{ROOT, is_there, lab, lab_with};
use oxperf_base::machine::CpuPlace;
use oxperf_format::attr::{Attr, AttrFlags, SampleType, pmu_type};
use oxperf_format::bytes::Put;
use oxperf_format::features::feature;
use oxperf_format::metadata::{Event, Metadata};
use oxperf_format::record::{self, kind, misc};
use oxperf_format::topology::MemoryNodes;
use oxperf_format::write::{Destination, Writer};
use std::os::unix::fs::MetadataExt;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/sharing.c");

const LOAD_HIT: u64 = 0x2 | 0x2 << 5;
const HITM: u64 = 0x10 << 19;
const L1_LOAD: u64 = LOAD_HIT | 0x8 << 5;
const LOCAL_HITM: u64 = LOAD_HIT | 0x40 << 5 | HITM;
const REMOTE_HITM: u64 = LOAD_HIT | 0x400 << 5 | HITM;
/// As Skylake and later say it: by number, and with no bit for the level.
const NUMBERED_REMOTE_HITM: u64 = LOAD_HIT | 11 << 33 | 1 << 37 | HITM;
const STORE_HIT: u64 = 0x4 | 0xa << 5;
const STORE_MISS: u64 = 0x4 | 0xc << 5;

const BLOCK_SIZE: u64 = 1 << 27;
const PRIVATE: u32 = 2;
const SHARED: u32 = 1;

/// Where a sample ran. CPUs 0 and 1 are on node 0, and 2 and 3 on node 1.
#[derive(Clone, Copy)]
struct Thread {
    pid: u32,
    tid: u32,
    cpu: u64,
    code: u64,
}

struct Recording<'a> {
    lab: &'a Lab,
    records: Vec<u8>,
}

impl<'a> Recording<'a> {
    fn new(lab: &'a Lab) -> Self {
        lab.succeed(&format!("gcc -O1 -g -no-pie '{SOURCE}' -o sharing"));
        Self { lab, records: Vec::new() }
    }

    fn address_of(&self, name: &str) -> u64 {
        u64::from_str_radix(&line(&self.lab.out("nm sharing"), &format!(" {name}"))[..16], 16).unwrap()
    }

    fn map(&mut self, pid: u32, [start, length, offset, inode]: [u64; 4], [protection, flags]: [u32; 2], path: &str) {
        record::append(&mut self.records, kind::MMAP2, misc::USER, |out| {
            out.put_u32(pid)
                .put_u32(pid)
                .put_words(&[start, length, offset, 1, inode, 0])
                .put_u32(protection)
                .put_u32(flags);
            out.put(path.as_bytes()).put(&[0; 8][path.len() % 8..]);
        });
    }

    /// Maps the program's code and data, as the kernel does.
    fn start(&mut self, pid: u32) {
        let path = self.lab.path("sharing");
        let (inode, path) = (path.metadata().unwrap().ino(), path.to_str().unwrap());
        record::append(&mut self.records, kind::COMM, misc::USER, |out| {
            _ = out.put_u32(pid).put_u32(pid).put(b"sharing\0")
        });
        self.map(pid, [0x40_1000, 0x1000, 0x1000, inode], [5, PRIVATE], path);
        self.map(pid, [0x40_3000, 0x2000, 0x2000, inode], [3, PRIVATE], path);
        self.map(pid, [0x40_5000, 0x20_0000, 0, 0], [3, PRIVATE], "//anon");
        // As for a guard page.
        self.map(pid, [0x40_7000, 0x1000, 0, 0], [0, PRIVATE], "//anon");
    }

    fn add(&mut self, times: usize, Thread { pid, tid, cpu, code }: Thread, address: u64, source: u64, cycles: u64) {
        for _ in 0..times {
            let time = self.records.len() as u64;
            record::append(&mut self.records, kind::SAMPLE, misc::USER, |out| {
                out.put_u64(code).put_u32(pid).put_u32(tid).put_words(&[
                    time,
                    address,
                    cpu,
                    1,
                    cycles,
                    source,
                    BLOCK_SIZE + address % 4096,
                ]);
            });
        }
    }

    fn save(self) {
        let of_sample = SampleType::IP | SampleType::TID | SampleType::TIME | SampleType::CPU | SampleType::PERIOD;
        let of_access = SampleType::ADDR | SampleType::WEIGHT | SampleType::DATA_SRC | SampleType::PHYS_ADDR;
        let flags = AttrFlags::MMAP | AttrFlags::MMAP2 | AttrFlags::MMAP_DATA;
        let attr = Attr { sample_type: of_sample | of_access, flags, ..Attr::new(pmu_type::RAW, 0x1cd) };
        let mut metadata = Metadata::default();
        metadata.add_event(Event { name: "cpu/mem-loads/".to_owned(), attr, ids: vec![1] });
        metadata.features.replace(feature::ARCH).put_string("x86_64");
        metadata.features.replace(feature::NRCPUS).put_u32(4).put_u32(4);
        metadata.features.set_topology(&[0, 1, 2, 3].map(|core| CpuPlace {
            core,
            node: core / 2,
            ..CpuPlace::default()
        }));
        metadata.features.set_memory_nodes(&MemoryNodes::new(BLOCK_SIZE, [(0, 0), (1, 1)]));
        let file = std::fs::File::create(self.lab.path("perf.data")).unwrap();
        let mut writer = Writer::create(Destination::File(file), &metadata, None).unwrap();
        writer.write(&self.records).unwrap();
        writer.finish().unwrap();
    }
}

/// Two threads on two nodes, each with its own half of `counters`.
fn record_false_sharing(lab: &Lab, remote_hitm: u64) {
    let mut recording = Recording::new(lab);
    let [counters, zeros] = ["counters", "zeros"].map(|name| recording.address_of(name));
    let left = Thread { pid: 7, tid: 7, cpu: 0, code: recording.address_of("bump_left") };
    let right = Thread { pid: 7, tid: 8, cpu: 2, code: recording.address_of("bump_right") };
    recording.start(7);
    recording.add(30, left, counters, LOCAL_HITM, 100);
    recording.add(10, Thread { cpu: 1, ..left }, counters, LOCAL_HITM, 140);
    recording.add(4, left, counters, L1_LOAD, 31);
    recording.add(10, left, counters, STORE_HIT, 0);
    recording.add(20, right, counters + 8, remote_hitm, 300);
    recording.add(12, right, counters + 8, STORE_MISS, 0);
    recording.add(15, left, zeros + 0x8_0010, LOCAL_HITM, 80);
    recording.add(50, right, zeros, L1_LOAD, 30);
    recording.save();
}

#[test]
fn false_sharing_is_shown_with_its_offsets_readers_writers_and_nodes() {
    let lab = lab();
    for remote_hitm in [REMOTE_HITM, NUMBERED_REMOTE_HITM] {
        record_false_sharing(&lab, remote_hitm);
        let report = lab.out("oxperf c2c report -c tid,iaddr -NN");
        let sums =
            ["Total records", "Load Local HITM", "Load Remote HITM", "Load Remote DRAM", "Total Shared Cache Lines"];
        assert_eq!(sums.map(|label| number(&report, label)), [151.0, 55.0, 20.0, 0.0, 2.0]);
        assert_eq!(
            numbers(line(&report, "  counters"))[..10],
            [0.0, 1.0, 2.0, 80.0, 60.0, 40.0, 20.0, 86.0, 64.0, 22.0]
        );
        let row = |variable| squeezed(line(&report, variable)).concat();
        assert!(row("counters+0x0").starts_with("0.00% 100.00% 100.00% 0.00% 0.00% 0x0 1 1 7:sharing 0x"), "{report}");
        assert!(
            row("counters+0x0").ends_with(" 0 110 31 54 2 [.] bump_left sharing sharing.c:11 0{0-1} counters+0x0"),
            "{report}"
        );
        assert!(row("counters+0x8").starts_with("100.00% 0.00% 0.00% 100.00% 0.00% 0x8 1 1 8:"), "{report}");
        assert!(
            row("counters+0x8").ends_with(" 300 0 0 32 1 [.] bump_right sharing sharing.c:12 1{2} counters+0x8"),
            "{report}"
        );
        assert!(report.contains("zeros+0x80010") && !report.contains("zeros+0x0"));
    }
    assert!(!lab.out("oxperf c2c report -d rmt").contains("zeros"));
}

#[test]
fn contended_lines_are_perfs() {
    let Some(lab) = lab_with("recent-perf") else { return };
    record_false_sharing(&lab, REMOTE_HITM);
    // perf has no columns of variables, and rules of its own widths.
    let figures = |command: String| {
        let text = lab.out(&format!(
            "{command} | sed -E 's/ +(counters|zeros|Variables?)(\\+0x[0-9a-f]+)?$//' | grep -v '^# \\.' | tr -s -"
        ));
        squeezed(&text)
    };
    for flags in ["", "--stats", "-d lcl -c pid,dso -N", "-d rmt -NN --no-source --double-cl"] {
        assert_eq!(
            figures(format!("oxperf c2c report {flags}")),
            figures(format!("recent-perf c2c report --stdio {flags}")),
            "{flags}"
        );
    }
}

#[test]
fn processes_contend_for_shared_memory_at_any_address_and_never_for_their_own() {
    let lab = lab();
    let mut recording = Recording::new(&lab);
    let (counters, code) = (recording.address_of("counters"), recording.address_of("bump_left"));
    for (pid, segment) in [(7, 0x7000_0000), (9, 0x9000_0000)] {
        let thread = Thread { pid, tid: pid, cpu: 0, code };
        recording.start(pid);
        recording.map(pid, [segment, 0x1000, 0, 77], [3, SHARED], "/SYSV00000000 (deleted)");
        recording.add(5, thread, segment + 0x48, LOCAL_HITM, 100);
        recording.add(3, thread, counters, LOCAL_HITM, 100);
    }
    recording.save();
    let report = lab.out("oxperf c2c report");
    assert_eq!(number(&report, "Total Shared Cache Lines"), 3.0);
    assert_eq!(numbers(line(&report, "0x70000040"))[3..5], [62.5, 10.0]);
    let samples = |key| numbers(&lab.out(&format!("oxperf mem report -q -F sample,{key} | grep counters")));
    assert_eq!((samples("dcacheline"), samples("symbol_daddr")), (vec![3.0, 3.0], vec![6.0]));
}

#[test]
fn accesses_are_summed_by_variable_line_and_kind() {
    let lab = lab();
    record_false_sharing(&lab, REMOTE_HITM);
    let rows = |flags: &str| squeezed(&lab.out(&format!("oxperf mem report -q {flags}")));
    let by_variable = [
        "6012 [.] counters+0x8 sharing",
        "4534 [.] counters+0x0 sharing",
        "1500 [.] zeros+0x0 sharing",
        "1200 [.] zeros+0x80010 sharing",
    ];
    assert_eq!(rows("-F period,symbol_daddr,dso_daddr"), by_variable);
    assert_eq!(rows("-F sample,dcacheline")[0], "86 [.] counters+0x0");
    assert_eq!(rows("-t store -F sample,mem -s sym").len(), 2);
    assert_eq!(rows("-t store -s mem"), ["54.55% 12 L1 miss", "45.45% 10 L1 hit"]);
    assert_eq!(rows("-t load -F snoop"), ["87.7% 12.3%"]);
    assert_eq!(rows("-s local_weight,weight")[0], "45.30% 20 300 6000");
    assert_eq!(rows("-t load -F weight1,sym"), ["107.1 [.] bump_right", "97.0 [.] bump_left"]);
    assert!(rows("-s mem -p")[0].contains("hit [.] 0x00000000080"));
    assert_eq!(rows("-D -t store -x, -C 2").len(), 1 + 12);
    lab.refuse("oxperf record -e cpu-clock true; oxperf c2c report", "oxperf c2c record");
    lab.refuse("oxperf mem report", "oxperf mem record");
}

#[test]
fn the_kernels_variables_are_named_past_its_code_and_never_by_the_start_of_a_section() {
    const TEXT: u64 = 0xffff_ffff_8100_0000;
    let lab = lab();
    let symbols = [
        (0, "T _text"),
        (0, "T work"),
        (0x1000, "T _etext"),
        (0x2000, "D jiffies"),
        (0x2008, "B __bss_start"),
        (0x3000, "B _end"),
    ];
    lab.write("kallsyms", symbols.map(|(offset, name)| format!("{:x} {name}\n", TEXT + offset)).concat());
    let mut recording = Recording::new(&lab);
    record::append(&mut recording.records, kind::MMAP, misc::KERNEL, |out| {
        out.put_u32(u32::MAX).put_u32(0).put_words(&[TEXT, 0x1000, TEXT]).put(b"[kernel.kallsyms]_text\0\0");
    });
    for offset in [0x2004, 0x2100] {
        recording.add(1, Thread { pid: 7, tid: 7, cpu: 0, code: 0 }, TEXT + offset, L1_LOAD, 5);
    }
    recording.save();
    let rows = squeezed(&lab.out("oxperf mem report -q --kallsyms kallsyms -F symbol_daddr"));
    assert_eq!(rows, ["[k] 0xffffffff81002100", "[k] jiffies+0x4"]);
}

#[test]
fn variables_have_their_names_however_the_program_is_linked() {
    let Some(lab) = lab_with("ld.lld") else { return };
    for linking in ["-no-pie", "-pie -fuse-ld=lld", "-static"] {
        lab.succeed(&format!("gcc -O1 {linking} '{SOURCE}' -o sharing"));
        // The simulator's accesses are page faults.
        lab.succeed(&on("skylake,6.12", "oxperf mem record -U -t store ./sharing"));
        let report = lab.out("oxperf mem report -s symbol_daddr,dso_daddr,sym -S main");
        assert!(line(&report, "zeros+0x80010").contains("sharing"), "{report}");
    }
}

#[test]
fn the_corpus_is_reported_as_perf_reports_it() {
    let corpus = std::env::var("OXPERF_CORPUS").unwrap_or_else(|_| format!("{ROOT}/../shared/corpus"));
    let path = format!("{corpus}/mem-weight-struct-5.17.data");
    let Some(lab) = lab_with("recent-perf").filter(|_| is_there(&path, std::path::Path::new(&path).exists())) else {
        return;
    };
    let lines = |program: &str, flags: &str| {
        let mut lines =
            squeezed(&lab.out(&format!("{program} {flags} -i {path} | grep -v '^#$\\|^# \\.\\|Tip:\\|LLC Misses to'")));
        lines.sort();
        lines
    };
    // perf takes the names of that kernel from this one, and looks for what a kernel accesses only in its own memory.
    let views = [
        "mem report --stdio -s local_weight,mem,dso,snoop,tlb,locked,blocked,local_ins_lat,local_p_stage_cyc",
        "mem report --stdio -F overhead,sample,op,cache,mem,snoop,dtlb,dso",
        "c2c report --stats",
    ];
    for flags in views {
        assert_eq!(lines("oxperf", flags), lines("recent-perf", flags), "{flags}");
    }
    let [ours, theirs] =
        ["oxperf", "recent-perf"].map(|program| lines(program, "mem report --stdio --kallsyms /dev/null"));
    assert_eq!(ours.iter().filter(|row| row.contains("% 1 ")).count(), 14);
    let differing: Vec<_> = ours.iter().filter(|row| !theirs.contains(row)).collect();
    assert!(matches!(differing[..], [only] if only.contains("0x000055ffba5cda08 islandserver")), "{differing:?}");
}
