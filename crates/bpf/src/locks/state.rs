//! What a lock's own memory says about who holds it.

use super::family::{Family, Hold};
use crate::btf::Btf;
use crate::builder::{Builder, Helper, Label, Operation, Value};

/// The offset of the field that names the exclusive holder.
pub fn owner_field(family: Family, btf: &Btf) -> Option<u32> {
    let paths: &[&str] = match family {
        Family::Mutex => &["mutex.owner", "mutex.rtmutex.owner"],
        Family::RtMutex => &["rt_mutex.rtmutex.owner", "rt_mutex.owner"],
        Family::Rwsem => &["rw_semaphore.owner"],
        _ => &[],
    };
    paths.iter().find_map(|path| btf.member(path)).map(|member| member.offset)
}

/// The low bits of an owner field are flags.
pub const OWNER_MASK: u64 = !7;

/// Jumps to `otherwise` if the lock shows that the running task does not hold it in this way. Where the lock has an
/// owner field and the hold is exclusive, not jumping is proof that it does.
pub fn confirm(code: &mut Builder, btf: &Btf, hold: Hold, lock: Value, otherwise: Label) {
    const READER_OWNED: u64 = 1;
    const BEING_HANDED_OVER: u64 = 4;
    let mut require = |path: &str, size: u32, bits: u64| {
        if let Some(member) = btf.member(path) {
            let word = code.read(lock, member.offset, size);
            code.jump_unless(word.has(bits), otherwise);
        }
    };
    match (hold.family, hold.is_shared) {
        (Family::Spinlock, _) => require("raw_spinlock.raw_lock.val", 4, 0xff),
        (Family::Rwlock, true) => require("qrwlock.cnts", 4, 0xffff_fe00),
        (Family::Rwlock, false) => require("qrwlock.cnts", 4, 0xff),
        (Family::Rwsem, true) => require("rw_semaphore.count", 8, 0x7fff_ffff_ffff_ff00),
        (Family::Rwsem, false) => require("rw_semaphore.count", 8, 1),
        (Family::PercpuRwsem, _) => require("percpu_rw_semaphore.block", 4, 1),
        _ => {}
    }
    if let Some(field) = owner_field(hold.family, btf).filter(|_| !hold.is_shared) {
        let (owner, task) = (code.read(lock, field, 8), code.call(Helper::Task, &[]));
        match hold.family {
            Family::Rwsem => code.jump_if(owner.has(READER_OWNED), otherwise),
            Family::Mutex => code.jump_if(owner.has(BEING_HANDED_OVER), otherwise),
            _ => {}
        }
        code.change(owner, Operation::And, OWNER_MASK);
        code.jump_if(owner.is_not(task), otherwise);
    }
}
