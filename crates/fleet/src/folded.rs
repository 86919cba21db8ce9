//! Reads folded stacks: `root;...;leaf WEIGHT` on each line.

use crate::Contents;
use crate::table::{Amount, DEEPEST_STACK, Event, Frame, Kind, RowKey, Weight};
use oxperf_base::{Error, Result};

/// Those that say something, with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let all = text.split('\n').flat_map(|line| line.trim_end_matches('\r').split('\r')).map(str::trim);
    // A name can start with that sign, but hardly with a blank after it.
    let is_comment = |line: &str| line.starts_with("# ") || line.starts_with('#') && parse_line(line).is_none();
    (1..).zip(all).filter(move |(_, line)| !line.is_empty() && !is_comment(line))
}

fn parse_line(line: &str) -> Option<(&str, Weight)> {
    let (stack, number) = line.rsplit_once(char::is_whitespace).unwrap_or(("", line));
    let weight = number.parse::<u64>().ok().map(Weight::from).or_else(|| Weight::from_real(number.parse().ok()?))?;
    Some((stack.trim_end(), weight))
}

/// Whether most of the first lines of a text are folded stacks.
pub fn is_folded(text: &str) -> bool {
    let is_stack = |line: &str| parse_line(line).is_some_and(|(stack, _)| !stack.is_empty() && !stack.contains('\0'));
    let (stacks, others): (Vec<_>, Vec<_>) = lines(text).take(20).partition(|(_, line)| is_stack(line));
    !stacks.is_empty() && stacks.len() >= others.len()
}

/// As FlameGraph's `difffolded.pl` writes them. One name can end in a number, but hardly those of all stacks.
fn has_two_weights(text: &str) -> bool {
    let has_two = |(_, line)| {
        parse_line(line).and_then(|(stack, _)| parse_line(stack)).is_some_and(|(stack, _)| stack.contains(';'))
    };
    lines(text).nth(1).is_some() && lines(text).all(has_two)
}

/// FlameGraph's scripts tell a frame's kind by an ending.
fn name_and_kind(name: &str) -> (&str, Option<Kind>) {
    let endings = [("_[k]", Kind::Kernel), ("_[j]", Kind::Jit), ("_[i]", Kind::Inlined)];
    let split = |(ending, kind)| Some((name.strip_suffix(ending)?, Some(kind)));
    endings.into_iter().find_map(split).unwrap_or((name, None))
}

/// Also gives what is wrong with the lines that it has skipped, if it has skipped any.
pub fn read(text: &str) -> Result<(Contents, Option<String>)> {
    if has_two_weights(text) {
        return Err(Error::new("each line has two weights, so it holds a difference")
            .help("give the two profiles to `diff` or `flame --diff`"));
    }
    let mut contents = Contents::default();
    let table = &mut contents.table;
    table.lacks_samples = true;
    let event = table.events.add(Event::called(Event::UNNAMED));
    let origin = table.origin(None, []);
    let mut frames = Vec::new();
    let mut skipped = Vec::new();
    for (number, line) in lines(text) {
        let Some((stack, weight)) = parse_line(line) else {
            skipped.push(number);
            continue;
        };
        frames.clear();
        for name in stack.split(';').filter(|name| !name.is_empty()).take(DEEPEST_STACK + 1) {
            let (name, kind) = name_and_kind(name);
            let frame = Frame { kind, ..Frame::of(table.intern(name)) };
            frames.push(table.frames.add(frame));
        }
        if frames.len() > DEEPEST_STACK {
            return Err(Error::new(format!("line {number} has more than {DEEPEST_STACK} frames")).help("shorten it"));
        }
        let stack = table.stack(&frames);
        table.add(RowKey { event, origin, stack }, Amount { weight, samples: 0 });
    }
    let damage = skipped.split_first().map(|(first, others)| {
        let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        format!("skipped line {first}{more}: a line must end in a blank and a weight that is not negative")
    });
    Ok((contents, damage))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::rows;

    #[test]
    fn blanks_comments_and_line_ends_change_nothing() {
        let expected = ["weight - main 1 0", "weight - main;operator new(int) 2 7 0"];
        for text in [
            "main;operator new(int) 2 3\nmain 1\nmain;operator new(int) 2 4",
            "# made by hand 2027\r\n\r\n  main;operator new(int) 2\t7  \r\nmain;   1\r\n",
            "main 1\rmain;operator new(int) 2\u{a0}7.0\r",
        ] {
            let (contents, damage) = read(text).unwrap();
            assert!(is_folded(text) && damage.is_none(), "{text}");
            assert_eq!(rows(&contents.table), expected);
        }
    }

    #[test]
    fn lines_without_a_weight_are_named_and_skipped() {
        let (contents, damage) = read("a 1\n\nb\nc -2\nd nan\n 5\n").unwrap();
        assert_eq!(rows(&contents.table), ["weight - [no stack]/marker 5 0", "weight - a 1 0"]);
        assert!(damage.unwrap().starts_with("skipped line 3 and 2 more"));
    }

    #[test]
    fn flamegraphs_endings_are_kinds_and_its_differences_are_refused() {
        assert_eq!(rows(&read("a_[j];b_[i];c_[k] 1").unwrap().0.table), ["weight - a/jit;b/inlined;c/kernel 1 0"]);
        assert!(read("a;b 10 20\na;c 0 5").unwrap_err().to_string().contains("two weights"));
    }

    #[test]
    fn other_text_is_not_taken_for_stacks() {
        for text in ["", "12\n13\n", "Chapter 1\nIt was dark.\nIt rained.\n", "{\"a\": 1}", "a\0b 1"] {
            assert!(!is_folded(text), "{text}");
        }
    }
}
