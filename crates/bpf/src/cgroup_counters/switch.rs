//! The program that runs when a CPU may have changed its cgroup.

use super::{Accounts, Divider, READING, Reading, state};
use crate::builder::Builder;
use crate::cgroups::CgroupLayout;
use crate::value::{Helper, Operation, Value};

impl Divider {
    /// Gives what has been counted to the account that the CPU was working for, and moves on to `cgroup`.
    pub(super) fn write_switch(&self, code: &mut Builder, cgroup: Value, is_flush: bool, accounts: &Accounts) {
        let id = self.layout.write_id(code, cgroup);
        let state = code.lookup(&self.state, &[0.into()]);
        code.exit_if(state.is(0), 0);
        let old_id = code.load(state, state::CGROUP);
        let old_account = code.load(state, state::ACCOUNT);
        if !is_flush {
            code.exit_if(id.is(old_id), 0);
        }
        code.store(state, state::CGROUP, id);
        write_account(code, cgroup, state, &self.layout, accounts);
        if !is_flush {
            let account = code.load(state, state::ACCOUNT);
            code.exit_if(account.is(old_account), 0);
        }
        let number = code.compute(old_account, Operation::Subtract, 1);
        let sums = code.lookup(&accounts.sums, &[number]);
        let cpu = code.call(Helper::Cpu, &[]);
        let first = code.compute(cpu, Operation::Multiply, self.event_count as u64);
        let time = if self.reading == Reading::Bare { code.call(Helper::MonotonicTime, &[]) } else { 0.into() };
        let reading = code.buffer(&[0.into(), time, time]);
        for event in 0..self.event_count {
            code.block(|code, end| {
                const NO_EVENT: u64 = -libc::ENOENT as i64 as u64;
                let index = code.offset(first, event as u32);
                let failure = self.reading.write(code, &self.events, index, reading);
                code.when(failure.is_not(0), |code| {
                    code.jump_if(failure.is_not(NO_EVENT), end);
                    for part in 0..READING {
                        let start = if part == 0 { 0.into() } else { time };
                        code.store(state, state::LAST_READINGS + READING * event + part, start);
                    }
                    code.jump(end);
                });
                for (part, word) in (READING * event..).take(READING).enumerate() {
                    let now = code.load(reading, part);
                    let last = code.load(state, state::LAST_READINGS + word);
                    code.store(state, state::LAST_READINGS + word, now);
                    code.when(sums.is_not(0), |code| {
                        let sum = code.load(sums, word);
                        code.change(sum, Operation::Add, now);
                        code.change(sum, Operation::Subtract, last);
                        code.store(sums, word, sum);
                    });
                }
            });
        }
    }
}

/// Finds the innermost monitored cgroup around `cgroup`. None is deeper than `levels`, however deep the task's own is.
fn write_account(code: &mut Builder, cgroup: Value, state: Value, layout: &CgroupLayout, accounts: &Accounts) {
    code.store(state, state::ACCOUNT, 0);
    code.block(|code, end| {
        let deepest = accounts.levels as u64 - 1;
        let innermost = layout.write_level(code, cgroup);
        code.when(innermost.exceeds(deepest), |code| code.set(innermost, deepest));
        let innermost = code.plain(innermost);
        code.repeat(accounts.levels, |code, steps| {
            code.jump_if(steps.exceeds(innermost), end);
            let level = code.compute(innermost, Operation::Subtract, steps);
            let id = layout.write_ancestor_id(code, cgroup, level);
            code.with_entry(&accounts.numbers, id, |code, number| {
                let number = code.load(number, 0);
                code.store(state, state::ACCOUNT, number);
                code.jump(end);
            });
        });
    });
}
