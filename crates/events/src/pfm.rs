//! Vendor event names from libpfm4, which is loaded at run time if it is installed.

use libloading::Library;
use oxperf_format::attr::{Attr, FILE_ATTR_SIZE};
use oxperf_format::bytes::Cursor;
use std::ffi::{CStr, CString, c_char, c_int};

/// `pfm_perf_encode_arg_t`
#[repr(C)]
struct EncodeArguments {
    attr: *mut u64,
    full_name: *mut *mut c_char,
    size: usize,
    index: c_int,
    cpu: c_int,
    flags: c_int,
    padding: c_int,
}

/// `pfm_pmu_info_t`
#[repr(C)]
struct PmuInfo {
    name: *const c_char,
    description: *const c_char,
    size: usize,
    pmu: c_int,
    pmu_type: c_int,
    events: c_int,
    first_event: c_int,
    longest_encoding: c_int,
    counters: c_int,
    fixed_counters: c_int,
    flags: u32,
}

/// `pfm_event_info_t`
#[repr(C)]
struct EventInfo {
    name: *const c_char,
    description: *const c_char,
    equivalent: *const c_char,
    size: usize,
    code: u64,
    pmu: c_int,
    data_type: c_int,
    index: c_int,
    attributes: c_int,
    reserved: c_int,
    flags: u32,
}

const PERF_EVENT_INTERFACE: c_int = 1;

/// One event of the processor, as libpfm4 lists it.
pub struct PfmEvent {
    pub pmu: String,
    pub name: String,
    pub description: String,
}

/// The library, initialised.
pub struct Pfm(Library);

impl Pfm {
    /// `None` if it is not installed.
    pub fn load() -> Option<Self> {
        // A static program has no loader to speak of.
        if cfg!(target_feature = "crt-static") {
            return None;
        }
        // SAFETY: libpfm4 runs no code when it is loaded, and `pfm_initialize` has this signature.
        unsafe {
            let library = Library::new("libpfm.so.4").ok()?;
            let status = library.get::<unsafe extern "C" fn() -> c_int>("pfm_initialize").ok()?();
            (status == 0).then_some(Self(library))
        }
    }

    /// Encodes a name like `INST_RETIRED:ANY_P` or `skl::L2_RQSTS.MISS`.
    pub fn encode(&self, name: &str) -> Option<Attr> {
        type Encode = unsafe extern "C" fn(*const c_char, c_int, c_int, *mut EncodeArguments) -> c_int;
        const KERNEL_USER_AND_HYPERVISOR: c_int = 0x19;
        let name = CString::new(name).ok()?;
        let mut attr = [0u64; 64];
        let mut arguments = EncodeArguments {
            attr: attr.as_mut_ptr(),
            full_name: std::ptr::null_mut(),
            size: size_of::<EncodeArguments>(),
            index: 0,
            cpu: 0,
            flags: 0,
            padding: 0,
        };
        // SAFETY: the signature and the structure are those of libpfm4's stable interface, and `attr` is larger than
        // any `perf_event_attr`.
        let status = unsafe {
            self.0.get::<Encode>("pfm_get_os_event_encoding").ok()?(
                name.as_ptr(),
                KERNEL_USER_AND_HYPERVISOR,
                PERF_EVENT_INTERFACE,
                &raw mut arguments,
            )
        };
        if status != 0 {
            return None;
        }
        let bytes = attr.map(u64::to_ne_bytes);
        Attr::parse(Cursor::new(&bytes.as_flattened()[..FILE_ATTR_SIZE]))
    }

    /// The events of this machine's processor.
    pub fn events(&self) -> Option<Vec<PfmEvent>> {
        const MOST_PMUS: c_int = 2048;
        const IS_PRESENT: u32 = 1;
        const GENERIC_PMU_TYPE: c_int = 3;
        let mut events = Vec::new();
        // SAFETY: the signatures and structures are those of libpfm4's stable interface, and zeroed structures are
        // valid. The strings that it gives are static and end in a NUL.
        unsafe {
            let pmu_info = self.0.get::<unsafe extern "C" fn(c_int, *mut PmuInfo) -> c_int>("pfm_get_pmu_info").ok()?;
            let event_info =
                self.0.get::<unsafe extern "C" fn(c_int, c_int, *mut EventInfo) -> c_int>("pfm_get_event_info").ok()?;
            let next_event = self.0.get::<unsafe extern "C" fn(c_int) -> c_int>("pfm_get_event_next").ok()?;
            let text = |text: *const c_char| {
                if text.is_null() { String::new() } else { CStr::from_ptr(text).to_string_lossy().into_owned() }
            };
            for number in 0..MOST_PMUS {
                let mut pmu = PmuInfo { size: size_of::<PmuInfo>(), ..std::mem::zeroed() };
                if pmu_info(number, &raw mut pmu) != 0
                    || pmu.flags & IS_PRESENT == 0
                    || pmu.pmu_type == GENERIC_PMU_TYPE
                {
                    continue;
                }
                let mut index = pmu.first_event;
                while index != -1 {
                    let mut event = EventInfo { size: size_of::<EventInfo>(), ..std::mem::zeroed() };
                    if event_info(index, PERF_EVENT_INTERFACE, &raw mut event) == 0 {
                        events.push(PfmEvent {
                            pmu: text(pmu.name),
                            name: text(event.name),
                            description: text(event.description),
                        });
                    }
                    index = next_event(index);
                }
            }
        }
        Some(events)
    }
}
