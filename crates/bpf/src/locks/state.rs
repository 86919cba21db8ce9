//! What a lock's own memory says about who holds it.

use super::family::{Family, Hold};
use crate::btf::Btf;
use crate::builder::{Builder, Label};
use crate::kernel::Kernel;
use crate::kernel::Start;
use crate::value::{Helper, Operation, Value};
use oxperf_base::Address;

/// The offset of the field that names the exclusive holder.
pub fn owner_field(family: Family, btf: &Btf) -> Option<u32> {
    let paths: &[&str] = match family {
        Family::Mutex => &["mutex.owner", "mutex.rtmutex.owner", "mutex.lock.owner"],
        Family::RtMutex => &["rt_mutex.rtmutex.owner", "rt_mutex.owner"],
        Family::Rwsem => &["rw_semaphore.owner", "rw_semaphore.rwbase.rtmutex.owner", "rw_semaphore.rtmutex.owner"],
        Family::RtSpinlock => &["spinlock.lock.owner"],
        Family::RtRwlock => &["rwbase_rt.rtmutex.owner", "rt_rw_lock.rtmutex.owner"],
        _ => &[],
    };
    paths.iter().find_map(|path| btf.member(path)).map(|member| member.offset)
}

/// The task that the lock names as its exclusive holder, or 0.
pub fn write_owner(code: &mut Builder, btf: &Btf, family: Family, lock: Value) -> Value {
    const READER_OWNED: u64 = 1;
    const BEING_HANDED_OVER: u64 = 4;
    const FLAGS: u64 = 7;
    let Some(field) = owner_field(family, btf) else { return 0.into() };
    let owner = code.read(lock, field, 8);
    let disproof = match family {
        Family::Rwsem if btf.member("rw_semaphore.owner").is_some() => Some(READER_OWNED),
        Family::Mutex => Some(BEING_HANDED_OVER),
        _ => None,
    };
    if let Some(bit) = disproof {
        code.when(owner.has(bit), |code| code.set(owner, 0));
    }
    code.change(owner, Operation::And, !FLAGS);
    owner
}

/// Jumps to `otherwise` if the lock shows that the running task does not hold it in this way. Where the lock has an
/// owner field and the hold is exclusive, not jumping is proof that it does.
pub fn confirm(code: &mut Builder, btf: &Btf, hold: Hold, lock: Value, otherwise: Label) {
    /// With PREEMPT_RT. A writer owns the inner rt-mutex already while it waits for the readers to leave.
    const WRITER_BIAS: u64 = 1 << 30;
    let mut require = |paths: &[&str], bits: u64| {
        if let Some(member) = paths.iter().find_map(|path| btf.member(path)) {
            let word = code.member(lock, member);
            code.jump_unless(word.has(bits), otherwise);
        }
    };
    let in_real_time = if hold.is_shared { WRITER_BIAS - 1 } else { WRITER_BIAS };
    match (hold.family, hold.is_shared) {
        (Family::Spinlock, _) => require(&["raw_spinlock.raw_lock.val"], 0xff),
        (Family::Rwlock, true) => require(&["qrwlock.cnts"], 0xffff_fe00),
        (Family::Rwlock, false) => require(&["qrwlock.cnts"], 0xff),
        (Family::RtRwlock, _) => require(&["rwbase_rt.readers", "rt_rw_lock.readers"], in_real_time),
        (Family::Rwsem, is_shared) => {
            require(&["rw_semaphore.count"], if is_shared { 0x7fff_ffff_ffff_ff00 } else { 1 });
            require(&["rw_semaphore.rwbase.readers", "rw_semaphore.readers"], in_real_time);
        }
        (Family::PercpuRwsem, _) => require(&["percpu_rw_semaphore.block"], 1),
        _ => {}
    }
    if !hold.is_shared && owner_field(hold.family, btf).is_some() {
        let owner = write_owner(code, btf, hold.family, lock);
        let task = code.call(Helper::Task, &[]);
        code.jump_if(owner.is_not(task), otherwise);
    }
}

/// Whether the memory at an address has a list of waiters where a mutex or an rwsem has. Taken to be so in a kernel
/// whose locks have no such list.
pub fn may_be_mutex_or_rwsem(kernel: &Kernel, address: Address) -> bool {
    const PREVIOUS: u32 = 8;
    ["mutex.wait_list", "rw_semaphore.wait_list"].into_iter().any(|path| {
        let Some(list) = kernel.offset(path) else { return true };
        kernel.memory.follow(Start::Address(address), &[list, PREVIOUS]) == Some(address.plus(list.into()))
    })
}
