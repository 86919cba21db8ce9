use super::*;
use oxperf_format::extension::{NOTED_BUILD_ID, NOTED_FINGERPRINT};

const HIGH: u64 = 1 << 40;

fn file<'a>(path: &'a str, identity: FileIdentity<'a>) -> Mmap<'a> {
    Mmap { identity, ..mapping(1, HIGH, 0x1000, path) }
}

fn inode(inode: u64) -> FileIdentity<'static> {
    FileIdentity::Inode { major: 8, minor: 1, inode, generation: 0 }
}

fn list(fixture: &mut Fixture, path: &str, byte: u8, is_kernel: bool) {
    fixture.metadata.features.add_build_id(&BuildIdEntry { is_kernel, id: vec![byte; 20], path: path.into() });
}

/// The byte that a build id consists of.
fn build_of(mapping: &Mapping) -> Option<u8> {
    mapping.module.wanted.build_id.as_ref().map(|id| id[0])
}

#[test]
fn a_file_is_one_module_for_all_processes_until_it_is_replaced() {
    let mut fixture = Fixture::new();
    let first = fixture.map(file("/app", inode(1))).module;
    assert_eq!(fixture.map(Mmap { pid: Pid(2), tid: Tid(2), ..file("/app", inode(1)) }).module.id, first.id);
    for identity in [inode(2), FileIdentity::BuildId(&[1; 20]), FileIdentity::BuildId(&[2; 20])] {
        fixture.map(file("/app", identity));
    }
    let ids: Vec<usize> = fixture.timeline.modules().iter().map(|module| module.id.index()).collect();
    assert_eq!(ids, [3, 4, 5, 6]);
}

#[test]
fn its_path_says_what_kind_of_module_it_is() {
    let kind =
        |path| Fixture::new().map(Mmap { protection: PROT_READ, ..file(path, FileIdentity::None) }).module.kind.clone();
    assert_eq!(["/app", "[vdso]"].map(kind), [ModuleKind::File, ModuleKind::Vdso]);
    for path in ["[vvar]", "//anon", "/dev/zero", ""] {
        assert_eq!(kind(path), ModuleKind::Nameless, "{path}");
    }
    assert!(is_anonymous(b"") && !is_anonymous(b"[vvar]"));
}

#[test]
fn a_deleted_file_is_looked_for_where_it_was() {
    let module = Fixture::new().map(file("/bin/app (deleted)", inode(7))).module;
    assert_eq!((module.wanted.path.to_str(), module.wanted.inode), (Some("/bin/app"), Some(7)));
    assert_eq!(module.name, "app (deleted)");
    assert_eq!(Fixture::new().map(file("/app", inode(0))).module.wanted.inode, None);
}

#[test]
fn the_header_gives_a_build_id_only_where_it_has_one_for_the_path() {
    let mut fixture = Fixture::new();
    assert_eq!(build_of(&fixture.map(file("/one", inode(1)))), None);
    for (path, byte) in [("/one", 1), ("/one", 1), ("/two", 2), ("/two", 3), ("/zero", 0)] {
        list(&mut fixture, path, byte, false);
    }
    assert_eq!(
        ["/one", "/two", "/zero"].map(|path| build_of(&fixture.map(file(path, inode(1))))),
        [Some(1), None, None]
    );
    assert_eq!(build_of(&fixture.map(file("/one", FileIdentity::BuildId(&[9; 20])))), Some(9));
    assert_eq!(build_of(&fixture.map(file("/one", FileIdentity::BuildId(&[])))), None);
    list(&mut fixture, "/later", 4, false);
    assert_eq!(build_of(&fixture.map(file("/later", inode(1)))), Some(4));
}

#[test]
fn what_the_recorder_noted_of_a_file_identifies_it() {
    let (built, plain) = (file("/built", inode(1)), file("/plain", inode(2)));
    let mut recording = Recording::empty();
    let notes = vec![(built.file_key(), vec![NOTED_BUILD_ID, 5]), (plain.file_key(), vec![NOTED_FINGERPRINT, 6])];
    recording.metadata.features.set_pairs(feature::FINGERPRINTS, &notes).unwrap();
    let mut fixture = Fixture::of(&recording);
    assert_eq!(build_of(&fixture.map(built)), Some(5));
    assert_eq!(fixture.map(plain).module.wanted.fingerprint, Some(vec![6]));
}

#[test]
fn a_32_bit_process_has_a_vdso_of_its_own() {
    let vdso = |start| mapping(1, start, 0x1000, "[vdso]");
    let mut fixture = Fixture::new();
    assert_eq!(fixture.map(vdso(1 << 32)).module.kind, ModuleKind::Vdso);
    let unlisted = fixture.map(vdso(0xf000_0000)).module;
    assert!(unlisted.binary_at(ModuleOffset::START).is_none(), "our own must not stand in for it");
    list(&mut fixture, "[vdso]", 64, false);
    list(&mut fixture, "[vdso32]", 32, false);
    let (wide, narrow) = (fixture.map(vdso(HIGH)), fixture.map(vdso(0xf000_0000)));
    assert_eq!((build_of(&wide), build_of(&narrow), &narrow.module.kind), (Some(64), Some(32), &ModuleKind::Vdso));
}

#[test]
fn the_kernels_build_id_may_be_listed_under_its_image() {
    let mut fixture = Fixture::new();
    list(&mut fixture, "/home/vmlinux", 1, false);
    list(&mut fixture, "/lib/ext4.ko", 2, true);
    list(&mut fixture, "/boot/vmlinux-6.1", 3, true);
    let image = fixture
        .map_kernel(Mmap { offset: FileOffset(0x1008), ..mapping(0, 0x1000, 0x1000, "[kernel.kallsyms]_stext") });
    assert_eq!(build_of(&image), Some(3));
    assert_eq!(image.module.kind, ModuleKind::Kernel { anchor: "_stext".into(), anchor_address: Address(0x1008) });
    assert_eq!(fixture.map_kernel(mapping(0, 0x3000, 0x1000, "/lib/ext4.ko")).module.path, "/lib/ext4.ko");
    assert_eq!(fixture.map_kernel(mapping(0, 0x4000, 0x1000, "/lib/xfs.ko")).module.path, "[xfs]");
}
