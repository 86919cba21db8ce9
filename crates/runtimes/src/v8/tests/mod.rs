mod built;
mod objects;
#[cfg(target_arch = "x86_64")]
mod stacks;
