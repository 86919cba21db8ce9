//! The running kernel without its image: kallsyms names its functions, and BTF their parameters.

use super::fetch::Surroundings;
use super::found::{Found, Visitor, Wants};
use oxperf_base::{Error, Machine, Result};
use oxperf_bpf::btf::Btf;
use oxperf_symbols::elf::InstructionSet;
use oxperf_symbols::kernel::Kallsyms;
use std::cell::OnceCell;

/// The kernel or one of its modules, as far as it describes itself.
pub(super) struct BareKernel<'a> {
    machine: &'a Machine,
    module: Option<&'a str>,
    /// Empty if they are hidden. A name may come several times.
    pub functions: Vec<String>,
    btf: OnceCell<Result<Btf>>,
}

fn list_functions(machine: &Machine, module: Option<&str>) -> Vec<String> {
    let path = machine.proc.join("kallsyms");
    let Some(module) = module else {
        let table = Kallsyms::open(&path).map(Kallsyms::into_table).unwrap_or_default();
        return table.iter().map(|symbol| symbol.name).collect();
    };
    let mark = format!("[{module}]");
    let own_function = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, "t" | "T", name, owner] if owner == mark => Some(name.to_owned()),
        _ => None,
    };
    std::fs::read_to_string(path).unwrap_or_default().lines().filter_map(own_function).collect()
}

impl<'a> BareKernel<'a> {
    /// Reads all of kallsyms.
    pub fn new(machine: &'a Machine, module: Option<&'a str>) -> Self {
        Self { machine, module, functions: list_functions(machine, module), btf: OnceCell::new() }
    }

    fn btf(&self) -> Result<&Btf> {
        let read = || {
            let btf = Btf::of_kernel(&self.machine.sys)?;
            match self.module {
                Some(module) => btf.with_module(&self.machine.sys, module),
                None => Ok(btf),
            }
        };
        self.btf.get_or_init(read).as_ref().map_err(Error::clone)
    }

    fn check_function(&self, function: &str) -> Result<()> {
        let cause = match self.module {
            _ if self.functions.iter().any(|name| name == function) => return Ok(()),
            None if self.functions.is_empty() => {
                log::debug!("the kernel hides its symbols, so `{function}` is not checked");
                return Ok(());
            }
            None => format!("the kernel has no function `{function}`"),
            Some(module) => format!("no loaded module `{module}` has a function `{function}`"),
        };
        let cure = "`oxperf probe -F` lists them; a program's function needs `-x FILE`";
        Err(Error::new(cause).suggest(function, self.functions.iter().map(String::as_str), cure))
    }

    /// Visits the one instruction that is `offset` bytes into a function. Its only variables are the parameters.
    pub fn visit(&self, function: &str, offset: u64, wants: Wants, visit: Visitor) -> Result<()> {
        self.check_function(function)?;
        let module = self.module.map_or(String::new(), |module| format!("{module}:"));
        let place = format!("{module}{function}+{offset}");
        let found = Found { function, function_offset: offset, place, surroundings: None };
        if !wants.variables {
            return visit(found);
        }
        let btf = self.btf()?;
        let variables = &btf.parameters(function).filter(|_| offset == 0).ok_or_else(|| {
            let cure = "it has only a function's parameters; name the kernel's image with `--vmlinux FILE`, \
                or a module with `-m`";
            Error::new(format!("BTF does not describe the variables at `{}`", found.place)).help(cure)
        })?;
        let instruction_set =
            if cfg!(target_arch = "aarch64") { InstructionSet::Arm64 } else { InstructionSet::X86_64 };
        let surroundings = Surroundings { variables, types: btf, instruction_set, at_static: &|_| None };
        visit(Found { surroundings: Some(surroundings), ..found })
    }
}
