//! Tells in a program whether a lock is one that was asked about.

use super::naming::Place;
use crate::btf::Btf;
use crate::builder::{Builder, Label};
use crate::map::Map;
use crate::value::{Helper, Value};
use oxperf_base::Result;

/// Up to this many addresses are compared one by one, rather than looked up.
const FEW_ADDRESSES: usize = 8;

/// Recognises the locks at one [`Place`].
pub struct Selector {
    place: Place,
    many_addresses: Option<Map>,
}

impl Selector {
    /// Makes a map if there are many addresses.
    pub fn new(place: &Place) -> Result<Self> {
        let mut many_addresses = None;
        if let Place::Among(addresses) = place
            && addresses.len() > FEW_ADDRESSES
        {
            let map = many_addresses.insert(Map::hash(1, 1, addresses.len())?);
            for address in addresses {
                map.set(&[address.0], &[1])?;
            }
        }
        Ok(Self { place: place.clone(), many_addresses })
    }

    /// Jumps to `otherwise` unless `lock` is one of them.
    pub fn write_check(&self, code: &mut Builder, btf: &Btf, lock: Value, otherwise: Label) {
        code.block(|code, yes| match (&self.place, &self.many_addresses) {
            (_, Some(map)) => {
                let entry = code.lookup(map, &[lock]);
                code.jump_if(entry.is(0), otherwise);
            }
            (Place::Among(addresses), _) => {
                for address in addresses {
                    code.jump_if(lock.is(*address), yes);
                }
                code.jump(otherwise);
            }
            (Place::OfTask { pointer, offset }, _) => {
                let of_task = lock_of_task(code, *pointer, *offset);
                code.jump_if(of_task.is_not(lock), otherwise);
            }
            (Place::InCache(cache), _) => {
                let address = code.plain(lock);
                let its_cache =
                    code.call_kernel(btf.function("bpf_get_kmem_cache").map_or(0, |function| function.id), &[address]);
                let its_cache = code.plain(its_cache);
                code.jump_if(its_cache.is_not(*cache), otherwise);
            }
            (Place::Anywhere | Place::RcuTrace, _) => {}
        });
    }
}

/// The address of a lock in what a pointer of the running task leads to.
pub fn lock_of_task(code: &mut Builder, pointer: u32, offset: u32) -> Value {
    let task = code.call(Helper::Task, &[]);
    let structure = code.read(task, pointer, 8);
    code.offset(structure, offset)
}
