use super::request::{Place, ProbeRequest};
use super::{Marker, ProbedCode};
use oxperf_base::{FileOffset, Machine, Result};
use oxperf_capture::probes::ProbeDefinition;

fn lines(definitions: Result<Vec<ProbeDefinition>>) -> String {
    match definitions {
        Ok(definitions) => definitions.iter().map(ProbeDefinition::to_line).collect::<Vec<_>>().join("; "),
        Err(error) => error.diagnostic().cause.clone(),
    }
}

fn in_kernel(text: &str) -> String {
    let machine = Machine { sys: "/nowhere".into(), proc: "/nowhere".into() };
    let code =
        ProbedCode { program: None, module: None, finder: Default::default(), probes_inlined_copies: true, machine };
    lines(code.resolve(text).map(|events| events.concat()))
}

#[test]
fn a_probe_is_named_after_its_function_unless_it_has_a_name() {
    assert_eq!(in_kernel("vfs_read"), "p:probe/vfs_read vfs_read+0");
    assert_eq!(in_kernel("a.cold+0x10  size=%dx:u64"), "p:probe/a_cold a.cold+16 size=%dx:u64");
    assert_eq!(in_kernel("io:done=vfs_read%return"), "r:io/done vfs_read+0");
    assert_eq!(in_kernel("done=vfs_read"), "p:probe/done vfs_read+0");
    assert_eq!(in_kernel("vfs_read $retval"), "r:probe/vfs_read__return vfs_read+0 $retval");
}

#[test]
fn a_pattern_gives_one_event_for_each_name() {
    let proc = tempfile::tempdir().unwrap();
    let symbols = "1000 t io_open [disk]\n1010 t io_close [disk]\n1020 t io_open [disk]\n1030 t io_wait [net]\n";
    std::fs::write(proc.path().join("kallsyms"), symbols).unwrap();
    let code = ProbedCode {
        program: None,
        module: Some("disk".to_owned()),
        finder: Default::default(),
        probes_inlined_copies: true,
        machine: Machine { sys: "/nowhere".into(), proc: proc.path().into() },
    };
    let events = code.resolve("io_*").map(|events| events.concat());
    assert_eq!(lines(events), "p:probe/io_open disk:io_open+0; p:probe/io_close disk:io_close+0");
}

#[test]
fn variables_need_btf_and_lines_an_image() {
    assert!(in_kernel("f %di count").starts_with("cannot read the kernel's BTF"));
    assert!(in_kernel("f%return count").starts_with("a function's variables are gone"));
    assert_eq!(in_kernel("read_write.c:10"), "the kernel's lines are in its image");
    assert_eq!(in_kernel(" "), "the probe is empty");
}

#[test]
fn a_marker_is_probed_at_each_of_its_places() {
    let marker = |name: &str, offset, semaphore: Option<u64>| Marker {
        provider: "app".to_owned(),
        name: name.to_owned(),
        offset: FileOffset(offset),
        semaphore: semaphore.map(FileOffset),
    };
    let markers = [marker("tick", 0x10, None), marker("tock", 0x20, None), marker("tick", 0x30, Some(0x99))];
    for text in ["sdt_app:tick", "%sdt_app:tick", "%app:tick", "%tick"] {
        let request = ProbeRequest::parse(text).unwrap();
        let found = request.on_marker(request.marker_name().unwrap(), &markers, "/a");
        assert_eq!(lines(found), "p:sdt_app/tick /a:0x10; p:sdt_app/tick /a:0x30(0x99)");
    }
    assert_eq!(ProbeRequest::parse("sdt_function").unwrap().marker_name(), None);
}

#[test]
fn a_line_counts_from_its_function_or_from_the_start_of_its_file() {
    let place = |text| Place::parse(text).unwrap();
    assert_eq!(place("a::f:3"), Place { function: Some("a::f"), line: Some(3), ..Place::default() });
    assert_eq!(place("f@x.c:3"), Place { function: Some("f"), file: Some("x.c"), line: Some(3), offset: 0 });
    assert_eq!(place("fs/x.c:30"), Place { file: Some("fs/x.c"), line: Some(30), ..Place::default() });
}
