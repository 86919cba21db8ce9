//! The letters after an event's colon.

use crate::grammar::Word;
use crate::spec::EventSpec;
use oxperf_base::Result;
use oxperf_format::attr::AttrFlags;

const LETTERS: &str = "ukhIGHpPSDWebRX";

/// Whether a text could be modifiers, as an empty one could.
pub fn are_all_modifiers(text: &str) -> bool {
    text.chars().all(|letter| LETTERS.contains(letter))
}

impl EventSpec {
    /// Adds modifier letters to the name, as perf does when it falls back.
    pub fn add_to_name(&mut self, letters: &str) {
        let has_modifiers = self.name.rsplit_once([':', '/']).is_some_and(|(_, tail)| are_all_modifiers(tail));
        if !has_modifiers {
            self.name.push(':');
        }
        self.name.push_str(letters);
    }
}

/// Those of a group add to those of each member.
pub fn apply(modifiers: Word, event: &mut EventSpec, is_leader: bool) -> Result<()> {
    const LEVELS: AttrFlags = AttrFlags::EXCLUDE_USER.union(AttrFlags::USER_ONLY);
    const MACHINES: AttrFlags = AttrFlags::EXCLUDE_GUEST.union(AttrFlags::EXCLUDE_HOST);
    let mut has_machine = event.attr.has(MACHINES);
    for (offset, letter) in modifiers.text().char_indices() {
        let attr = &mut event.attr;
        let place = modifiers.from(offset).until(letter.len_utf8());
        // Naming one of a set excludes the others.
        let mut include = |set: AttrFlags, is_chosen: &mut bool, member: AttrFlags| {
            if !*is_chosen {
                *is_chosen = true;
                attr.set(set, true);
            }
            attr.set(member, false);
        };
        match letter {
            'u' => include(LEVELS, &mut event.has_levels, AttrFlags::EXCLUDE_USER),
            'k' => include(LEVELS, &mut event.has_levels, AttrFlags::EXCLUDE_KERNEL),
            'h' => include(LEVELS, &mut event.has_levels, AttrFlags::EXCLUDE_HV),
            'G' => include(MACHINES, &mut has_machine, AttrFlags::EXCLUDE_GUEST),
            'H' => include(MACHINES, &mut has_machine, AttrFlags::EXCLUDE_HOST),
            'I' => attr.set(AttrFlags::EXCLUDE_IDLE, true),
            'p' if attr.precise_ip() == 3 => {
                return Err(place
                    .error("an event cannot be more precise than `ppp`")
                    .help("use `P` for the most that the PMU offers"));
            }
            'p' => attr.set_precise_ip(attr.precise_ip() + 1),
            'P' => event.wants_precision = true,
            'S' => event.samples_group = true,
            'W' => event.is_weak = true,
            'D' => attr.set(AttrFlags::PINNED, is_leader),
            'e' => attr.set(AttrFlags::EXCLUSIVE, is_leader),
            // We regroup only what the kernel would refuse, so there is nothing to turn off.
            'X' => {}
            'b' => {
                return Err(place
                    .error("oxperf does not support the modifier `b`, which shares a counter between runs")
                    .help("leave it out; `--bpf-counters` shares counters between cgroups"));
            }
            'R' => {
                return Err(place
                    .error("oxperf does not support the modifier `R`, which samples retirement latency")
                    .help("leave it out"));
            }
            _ => {
                return Err(place
                    .error(format_args!("unknown modifier `{}`", letter.escape_debug()))
                    .help("the modifiers are u k h I G H p P S D W e X"));
            }
        }
    }
    Ok(())
}
