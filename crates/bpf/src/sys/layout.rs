//! The structures of the `bpf` system call, with the fields of `<linux/bpf.h>` as far as we use them. The kernel takes
//! those that follow for zero. Each pointer is a `u64`.

use zerocopy::{FromBytes, IntoBytes};

/// `BPF_MAP_CREATE`
#[repr(C)]
#[derive(FromBytes, IntoBytes)]
pub struct MapCreate {
    pub map_type: u32,
    pub key_size: u32,
    pub value_size: u32,
    pub max_entries: u32,
}

/// The commands on one element of a map.
#[repr(C)]
#[derive(Default, FromBytes, IntoBytes)]
pub struct MapElement {
    pub map_fd: u32,
    pub padding: u32,
    pub key: u64,
    /// Or the next key.
    pub value: u64,
}

/// `BPF_PROG_LOAD`
#[repr(C)]
#[derive(Default, FromBytes, IntoBytes)]
pub struct ProgramLoad {
    pub prog_type: u32,
    pub insn_cnt: u32,
    pub insns: u64,
    pub license: u64,
    pub log_level: u32,
    pub log_size: u32,
    pub log_buf: u64,
    pub kern_version: u32,
    pub prog_flags: u32,
    pub prog_name: [u8; 16],
    pub prog_ifindex: u32,
    pub expected_attach_type: u32,
    pub prog_btf_fd: u32,
    pub func_info_rec_size: u32,
    pub func_info: u64,
    pub func_info_cnt: u32,
    pub line_info_rec_size: u32,
    pub line_info: u64,
    pub line_info_cnt: u32,
    pub attach_btf_id: u32,
}

/// `BPF_OBJ_PIN` and `BPF_OBJ_GET`
#[repr(C)]
#[derive(Default, FromBytes, IntoBytes)]
pub struct PinnedObject {
    pub pathname: u64,
    pub bpf_fd: u32,
    pub file_flags: u32,
}

/// `BPF_PROG_TEST_RUN`
#[repr(C)]
#[derive(Default, FromBytes, IntoBytes)]
pub struct ProgramRun {
    pub prog_fd: u32,
    pub retval: u32,
    pub data_size_in: u32,
    pub data_size_out: u32,
    pub data_in: u64,
    pub data_out: u64,
    pub repeat: u32,
    pub duration: u32,
    pub ctx_size_in: u32,
    pub ctx_size_out: u32,
    pub ctx_in: u64,
    pub ctx_out: u64,
    pub flags: u32,
    pub cpu: u32,
}

/// `BPF_PROG_GET_NEXT_ID` and `BPF_PROG_GET_FD_BY_ID`
#[repr(C)]
#[derive(Default, FromBytes, IntoBytes)]
pub struct ProgramId {
    pub id: u32,
    pub next_id: u32,
}

/// `BPF_OBJ_GET_INFO_BY_FD`
#[repr(C)]
#[derive(FromBytes, IntoBytes)]
pub struct InfoRequest {
    pub bpf_fd: u32,
    pub info_len: u32,
    pub info: u64,
}

/// `BPF_RAW_TRACEPOINT_OPEN`
#[repr(C)]
#[derive(Default, FromBytes, IntoBytes)]
pub struct RawTracepointOpen {
    pub name: u64,
    pub prog_fd: u32,
    pub padding: u32,
}

/// `struct bpf_map_info`
#[repr(C)]
#[derive(Default, FromBytes, IntoBytes)]
pub struct MapInfo {
    pub map_type: u32,
    pub id: u32,
    pub key_size: u32,
    pub value_size: u32,
}

/// `struct bpf_prog_info`. Before each array that the kernel can fill in, a count says how much room that has.
#[repr(C)]
#[derive(Default, FromBytes, IntoBytes)]
pub struct ProgramInfo {
    pub prog_type: u32,
    pub id: u32,
    pub tag: [u8; 8],
    pub jited_prog_len: u32,
    pub xlated_prog_len: u32,
    pub jited_prog_insns: u64,
    pub xlated_prog_insns: u64,
    pub load_time: u64,
    pub created_by_uid: u32,
    pub nr_map_ids: u32,
    pub map_ids: u64,
    pub name: [u8; 16],
    pub ifindex: u32,
    pub gpl_compatible: u32,
    pub netns_dev: u64,
    pub netns_ino: u64,
    pub nr_jited_ksyms: u32,
    pub nr_jited_func_lens: u32,
    pub jited_ksyms: u64,
    pub jited_func_lens: u64,
    pub btf_id: u32,
    pub func_info_rec_size: u32,
    pub func_info: u64,
    pub nr_func_info: u32,
    pub nr_line_info: u32,
    pub line_info: u64,
    pub jited_line_info: u64,
    pub nr_jited_line_info: u32,
    pub line_info_rec_size: u32,
    pub jited_line_info_rec_size: u32,
    pub nr_prog_tags: u32,
    pub prog_tags: u64,
    pub run_time_ns: u64,
    pub run_cnt: u64,
    pub recursion_misses: u64,
}

// A field that is missing above would move the last one that we use.
const _: () = {
    use std::mem::offset_of;
    assert!(offset_of!(ProgramLoad, attach_btf_id) == 108);
    assert!(offset_of!(ProgramRun, cpu) == 68);
    assert!(offset_of!(ProgramInfo, jited_func_lens) == 120);
    assert!(offset_of!(ProgramInfo, recursion_misses) == 208);
};
