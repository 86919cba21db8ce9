//! What the meaning of an address depends on.

use crate::data::is_in_kernel;
use crate::timeline::Task;
use oxperf_base::Address;
use oxperf_format::record::misc;

/// Whose maps an address is looked up in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Those of its process.
    User,
    /// The kernel's.
    Kernel,
    /// A guest or a hypervisor, whose maps we do not have.
    Foreign,
}

impl Mode {
    /// For the sampled instruction, by the flags in its record's header.
    #[inline]
    pub fn of(record_misc: u16) -> Self {
        match record_misc & misc::MODE_MASK {
            misc::KERNEL => Self::Kernel,
            misc::USER => Self::User,
            _ => Self::Foreign,
        }
    }

    pub(super) fn of_address(address: Address, task: &Task) -> Self {
        let is_kernel =
            task.user.find(address).is_none() && (is_in_kernel(address) || task.kernel.find(address).is_some());
        if is_kernel { Self::Kernel } else { Self::User }
    }
}

/// The bit of a tag that says that its address is one to return to.
pub(super) const RETURN_TAG: u32 = 1;

/// All that a site depends on besides its address.
#[inline(always)]
pub(super) fn tag_of(task: &Task, mode: Mode, is_return: bool) -> u32 {
    let version = if mode == Mode::Kernel { task.kernel.version } else { task.user.version };
    version << 3 | (mode as u32 + 1) << 1 | if is_return { RETURN_TAG } else { 0 }
}
