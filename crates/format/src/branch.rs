//! The entries of a branch stack.

use crate::sample::Sample;
use oxperf_base::Address;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    pub from: Address,
    pub to: Address,
    pub flags: u64,
}

impl Sample<'_> {
    /// The latest first.
    pub fn branch_stack(&self) -> impl Iterator<Item = Branch> {
        let mut words = self.branches.iter();
        std::iter::from_fn(move || {
            Some(Branch { from: Address(words.next()?), to: Address(words.next()?), flags: words.next()? })
        })
    }
}

impl Branch {
    /// `None` where the processor does not say.
    pub fn is_mispredicted(&self) -> Option<bool> {
        (self.flags & 3 != 0).then_some(self.flags & 1 != 0)
    }

    pub fn cycles(&self) -> u16 {
        (self.flags >> 4) as u16
    }

    /// As `script` shows them: prediction, transaction, abort, cycles, type and speculation.
    pub fn describe_flags(&self) -> String {
        const TYPES: [&str; 15] = [
            "",
            "COND",
            "UNCOND",
            "IND",
            "CALL",
            "IND_CALL",
            "RET",
            "SYSCALL",
            "SYSRET",
            "COND_CALL",
            "COND_RET",
            "ERET",
            "IRQ",
            "SERROR",
            "NO_TX",
        ];
        const SPECULATION: [&str; 4] = ["-", "SPEC_WRONG_PATH", "NON_SPEC_CORRECT_PATH", "SPEC_CORRECT_PATH"];
        let letter = |bit: u32, letter| if self.flags >> bit & 1 == 1 { letter } else { '-' };
        let prediction = self.is_mispredicted().map_or('-', |is_wrong| if is_wrong { 'M' } else { 'P' });
        let (kind, speculation) =
            (TYPES.get((self.flags >> 20 & 15) as usize).unwrap_or(&""), SPECULATION[(self.flags >> 24 & 3) as usize]);
        format!("{prediction}/{}/{}/{}/{kind}/{speculation}", letter(2, 'X'), letter(3, 'A'), self.cycles())
    }
}
