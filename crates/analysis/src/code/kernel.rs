//! Finds the names of the recorded kernel and of its modules, wherever they are loaded now.

use super::contents::Contents;
use super::sources::NameSources;
use oxperf_base::Address;
use oxperf_base::proc::LoadedModule;
use oxperf_symbols::kernel::build_id_in_notes;
use oxperf_symbols::{Binary, Missing};
use std::path::Path;

/// `anchor` is a symbol that was at `recorded`, which is 0 where the kernel hid its addresses.
pub(super) fn load_image(
    anchor: &str,
    recorded: Address,
    build_id: Option<&[u8]>,
    sources: &NameSources,
) -> Result<Contents, Missing> {
    let finder = &sources.finder;
    let slide_to =
        |now: Option<Address>| now.filter(|_| recorded != Address(0)).map_or(0, |now| now.bytes_from(recorded));
    match finder.kernel_image(build_id, &sources.release) {
        Ok(elf) if finder.kallsyms.is_none() => {
            let binary = Box::new(Binary::new(elf, finder.clone()));
            let slide = slide_to(binary.symbols().named(anchor).next().map(|symbol| symbol.start));
            log::debug!("the kernel: names from the image {}, moved by {slide:#x}", binary.elf.path.display());
            Ok(Contents::KernelImage { binary, slide })
        }
        Err(missing) if finder.vmlinux.is_some() => Err(missing),
        _ => {
            let slide = slide_to(sources.kallsyms()?.address_of(anchor));
            log::debug!("the kernel: names from kallsyms, moved by {slide:#x}");
            Ok(Contents::Kallsyms { slide })
        }
    }
}

/// `name` is like `[ext4]`, and `recorded` is where it was loaded.
pub(super) fn load_module(
    name: &str,
    recorded: Address,
    build_id: Option<&[u8]>,
    sources: &NameSources,
) -> Result<Contents, Missing> {
    sources.kallsyms()?;
    let is_recorded_list = sources.finder.kallsyms.is_some();
    let address =
        if is_recorded_list { recorded } else { loaded_address(name.trim_matches(['[', ']']), build_id, sources)? };
    Ok(Contents::Kallsyms { slide: address.0 })
}

/// Where a kernel module is now, which after a reboot is not where it was.
fn loaded_address(name: &str, build_id: Option<&[u8]>, sources: &NameSources) -> Result<Address, Missing> {
    let loaded = LoadedModule::read_all(Path::new("/proc/modules")).into_iter().find(|module| module.name == name);
    let loaded = loaded.filter(|_| sources.is_running_kernel()).ok_or(Missing::Unreadable("not loaded".to_owned()))?;
    let notes = format!("/sys/module/{name}/notes/.note.gnu.build-id");
    match build_id.zip(build_id_in_notes(Path::new(&notes))) {
        Some((recorded, running)) if !recorded.starts_with(&running) => Err(Missing::Changed),
        _ => Ok(loaded.address),
    }
}
