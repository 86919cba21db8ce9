//! The files by which a machine describes itself.

use crate::model::{Identity, Machine, Topology};
use std::path::Path;

/// The files of `/proc` that are the machine's own. They are kept in its sysfs, under the same path.
pub const OWN_PROC_FILES: [&str; 2] = ["/proc/cpuinfo", "/proc/sys/kernel/nmi_watchdog"];

fn cpuinfo(machine: &Machine, cpu: usize) -> String {
    match machine.identity {
        Identity::X86 { vendor, family, model } => format!(
            "processor\t: {cpu}\nvendor_id\t: {vendor}\ncpu family\t: {family}\nmodel\t\t: {model}\n\
             model name\t: Simulated processor\nstepping\t: 3\nflags\t\t: fpu tsc constant_tsc\nbogomips\t: 4000.00\n\n"
        ),
        Identity::Arm(registers) => format!(
            "processor\t: {cpu}\nBogoMIPS\t: 50.00\nCPU implementer\t: {:#x}\nCPU part\t: {:#x}\n\n",
            registers[cpu] >> 24,
            registers[cpu] >> 4 & 0xfff
        ),
    }
}

pub fn write(machine: &Machine, root: &Path) {
    let write = |path: &str, contents: &dyn std::fmt::Display| {
        let path = root.join(path.trim_start_matches('/'));
        std::fs::create_dir_all(path.parent().expect("it is below the root")).expect("SYSFS_PATH can be written");
        std::fs::write(path, format!("{contents}\n")).expect("SYSFS_PATH can be written");
    };
    let [cpuinfo_path, watchdog_path] = OWN_PROC_FILES;
    write(cpuinfo_path, &(cpuinfo(machine, 0) + &cpuinfo(machine, 1)));
    write(watchdog_path, &u8::from(machine.has_watchdog()));
    for list in ["online", "present", "possible"] {
        write(&format!("devices/system/cpu/{list}"), &"0-1");
    }
    let is_smt_on = machine.topology == Topology::Threads;
    write("devices/system/cpu/smt/active", &u8::from(is_smt_on));
    for cpu in 0..2 {
        let folder = format!("devices/system/cpu/cpu{cpu}");
        let socket = if machine.topology == Topology::Sockets { cpu } else { 0 };
        let siblings = |are_both: bool| if are_both { "0-1".to_owned() } else { cpu.to_string() };
        write(&format!("{folder}/topology/physical_package_id"), &socket);
        write(&format!("{folder}/topology/core_id"), &if machine.topology == Topology::Cores { cpu } else { 0 });
        write(&format!("{folder}/topology/core_cpus_list"), &siblings(is_smt_on));
        write(&format!("{folder}/topology/package_cpus_list"), &siblings(machine.topology != Topology::Sockets));
        write(&format!("{folder}/node{socket}/cpulist"), &siblings(machine.topology != Topology::Sockets));
        if let Identity::Arm(registers) = machine.identity {
            write(&format!("{folder}/regs/identification/midr_el1"), &format_args!("{:#018x}", registers[cpu]));
        }
    }
    for (name, pmu_type) in [("software", 1), ("tracepoint", 2), ("breakpoint", 5)] {
        write(&format!("bus/event_source/devices/{name}/type"), &pmu_type);
    }
    for pmu in &machine.pmus {
        let folder = format!("bus/event_source/devices/{}", pmu.name);
        write(&format!("{folder}/type"), &pmu.pmu_type);
        if let Some(cpu) = pmu.only_cpu {
            write(&format!("{folder}/cpus"), &cpu);
        }
        for (path, contents) in pmu.files.split_whitespace().filter_map(|file| file.split_once('=')) {
            write(&format!("{folder}/{path}"), &contents);
        }
    }
}
