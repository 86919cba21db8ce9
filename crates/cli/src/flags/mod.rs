//! One pass before clap, for what perf's command lines allow: unique prefixes, `--no-` before any switch, and values
//! that are attached or start with a dash. It also refuses by name the flags of perf that we do not have.

mod inputs;
#[cfg(test)]
mod tests;

use crate::perfs_flags::{is_inert, listed_flags, reason_for};
use clap::{Arg, ArgAction, Command};
use oxperf_base::{Error, Result};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

/// perf's exit status for a wrong command line.
pub const USAGE: u8 = 129;

/// One flag of a command line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flag {
    /// Spelled out, such as `--event`.
    pub name: String,
    pub value: Option<OsString>,
}

impl Flag {
    /// In the one form that clap never misreads.
    pub fn to_word(&self) -> OsString {
        let mut word = OsString::from(&self.name);
        if let Some(value) = &self.value {
            word.push("=");
            word.push(value);
        }
        word
    }
}

/// A command line with every flag spelled out.
#[derive(Clone, Debug, Default)]
pub struct CommandLine {
    /// In the order given.
    pub flags: Vec<Flag>,
    /// The words that are no flags.
    pub operands: Vec<OsString>,
}

/// Makes an error one of usage.
pub fn usage(error: Error) -> Error {
    error.with_exit_code(USAGE)
}

struct FlagReader<'a> {
    command: &'a Command,
    refused: &'a str,
    words: std::vec::IntoIter<OsString>,
    line: CommandLine,
}

impl<'a> FlagReader<'a> {
    /// By its whole name, or by an alias.
    fn find_long(&self, name: &str) -> Option<&'a Arg> {
        self.command.get_arguments().find(|argument| {
            argument.get_long() == Some(name)
                || argument.get_all_aliases().is_some_and(|aliases| aliases.contains(&name))
        })
    }

    fn own_longs(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.command.get_arguments().filter_map(Arg::get_long)
    }

    fn refusal(&self, name: &str) -> Error {
        let command = self.command.get_name();
        let reason = reason_for(name).map_or(String::new(), |reason| format!(": {reason}"));
        Error::new(format!("`oxperf {command}` does not support perf's `--{name}`{reason}"))
            .help(format!("leave it out; `oxperf {command} -h` lists the flags that work"))
    }

    fn cure_for_unknown(&self) -> String {
        format!("`oxperf {} -h` lists the flags", self.command.get_name())
    }

    /// The flag that a name means or starts, if there is just one.
    fn complete(&self, name: &str) -> Result<Option<&'a Arg>> {
        if let Some(exact) = self.find_long(name) {
            return Ok(Some(exact));
        }
        // Those that we refuse count too, so that a prefix means what it does in perf.
        let all_longs = self.own_longs().chain(listed_flags(self.refused).map(|flag| flag.long));
        let candidates: Vec<&str> = all_longs.filter(|long| long.starts_with(name)).collect();
        if candidates.contains(&name) {
            return Err(self.refusal(name));
        }
        match candidates[..] {
            [] => Ok(None),
            [only] => self.find_long(only).map(Some).ok_or_else(|| self.refusal(only)),
            _ => Err(Error::new(format!("`--{name}` is ambiguous"))
                .help(format!("it could be --{}", candidates.join(", --")))),
        }
    }

    fn read_long(&mut self, word: &[u8]) -> Result<()> {
        let mut parts = word.splitn(2, |byte| *byte == b'=');
        let name = String::from_utf8_lossy(parts.next().unwrap_or_default());
        let value = parts.next().map(OsStr::from_bytes);
        if let Some(argument) = self.complete(&name)? {
            return self.add(argument, value);
        }
        let opposite = match name.strip_prefix("no-") {
            Some(rest) => self.complete(rest)?,
            None => self.complete(&format!("no-{name}"))?,
        };
        match opposite {
            // That one is what oxperf always does.
            Some(opposite) if is_inert(opposite) => Err(self.refusal(&name)),
            Some(opposite) if value.is_none() => {
                self.line.flags.retain(|flag| flag.name != spelling(opposite));
                Ok(())
            }
            _ => {
                let unknown = Error::new(format!("unknown flag `--{name}`"));
                Err(unknown.suggest(&name, self.own_longs(), &self.cure_for_unknown()))
            }
        }
    }

    fn find_short(&self, letter: char) -> Result<&'a Arg> {
        if let Some(argument) = self.command.get_arguments().find(|argument| argument.get_short() == Some(letter)) {
            return Ok(argument);
        }
        match listed_flags(self.refused).find(|flag| flag.short == Some(letter)) {
            Some(flag) => Err(self.refusal(flag.long)),
            None => Err(Error::new(format!("unknown flag `-{letter}`")).help(self.cure_for_unknown())),
        }
    }

    /// The first letter that takes a value has the rest of the word as that.
    fn read_shorts(&mut self, mut word: &[u8]) -> Result<()> {
        while let [letter, rest @ ..] = word {
            let argument = self.find_short(char::from(*letter))?;
            if argument.get_action().takes_values() && !rest.is_empty() {
                // Tools write `-z=3`, which perf takes where the value is optional.
                let value = rest.strip_prefix(b"=").filter(|_| argument.is_require_equals_set()).unwrap_or(rest);
                return self.add(argument, Some(OsStr::from_bytes(value)));
            }
            self.add(argument, None)?;
            word = rest;
        }
        Ok(())
    }

    fn add(&mut self, argument: &Arg, attached: Option<&OsStr>) -> Result<()> {
        let value = match attached {
            Some(value) => Some(value.to_owned()),
            None if argument.get_action().takes_values() => self.take_value(argument)?,
            None => None,
        };
        self.line.flags.push(Flag { name: spelling(argument), value });
        Ok(())
    }

    /// Takes the next word, if it is this flag's value.
    fn take_value(&mut self, argument: &Arg) -> Result<Option<OsString>> {
        let is_optional = argument.get_num_args().is_some_and(|range| range.min_values() == 0);
        let could_be_value = |next: &OsString| !is_optional || !next.as_bytes().starts_with(b"-");
        if !argument.is_require_equals_set() && self.words.as_slice().first().is_some_and(could_be_value) {
            return Ok(self.words.next());
        }
        if is_optional {
            return Ok(None);
        }
        let name = spelling(argument);
        let example = argument.get_value_names().and_then(<[_]>::first).map_or("VALUE", |name| name);
        Err(Error::new(format!("`{name}` needs a value")).help(format!("write `{name} {example}`")))
    }
}

fn spelling(argument: &Arg) -> String {
    match argument.get_long() {
        Some(long) => format!("--{long}"),
        None => format!("-{}", argument.get_short().unwrap_or('?')),
    }
}

impl CommandLine {
    /// `refused` lists perf's flags that the command does not have, as [`listed_flags`] reads them.
    pub fn read(command: &Command, refused: &str, words: Vec<OsString>) -> Result<Self> {
        // Everything from a workload's name on is the workload's.
        let has_workload = command.get_positionals().any(Arg::is_trailing_var_arg_set);
        let mut reader = FlagReader { command, refused, words: words.into_iter(), line: Self::default() };
        while let Some(word) = reader.words.next() {
            match word.as_bytes() {
                b"--" => break,
                [b'-', b'-', name @ ..] => reader.read_long(name).map_err(usage)?,
                [b'-', letters @ ..] if !letters.is_empty() => reader.read_shorts(letters).map_err(usage)?,
                _ => {
                    reader.line.operands.push(word);
                    if has_workload {
                        break;
                    }
                }
            }
        }
        reader.line.operands.extend(reader.words);
        Ok(reader.line)
    }

    /// Whether a flag was given, by a name such as `--quiet`.
    pub fn has(&self, name: &str) -> bool {
        self.flags.iter().any(|flag| flag.name == name)
    }

    /// Those of some flags that were given, each as one word.
    pub fn words_of(&self, names: &[&str]) -> Vec<String> {
        let word = |Flag { name, value }: &Flag| match value {
            Some(value) => format!("{name}={}", value.to_string_lossy()),
            None => name.clone(),
        };
        self.flags.iter().filter(|flag| names.contains(&flag.name.as_str())).map(word).collect()
    }

    /// `None` if help was asked for, and has been printed.
    pub fn matches(&self, command: &mut Command) -> Result<Option<clap::ArgMatches>> {
        let mut words = vec![OsString::from("oxperf")];
        words.extend(self.flags.iter().map(Flag::to_word));
        words.push("--".into());
        words.extend_from_slice(&self.operands);
        match command.try_get_matches_from_mut(words) {
            Ok(matches) => Ok(Some(matches)),
            Err(help) if !help.use_stderr() => {
                help.print()?;
                Ok(None)
            }
            Err(error) => {
                let text = error.to_string();
                let cause = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
                Err(usage(Error::new(cause).help(format!("`oxperf {} -h` describes the flags", command.get_name()))))
            }
        }
    }
}

/// Sets up a command as perf's behave: the last of a repeated flag wins.
pub fn prepare(command: Command, name: &'static str) -> Command {
    let help = Arg::new("help").short('h').long("help").action(ArgAction::HelpShort).help("Show this help");
    command.name(name).bin_name(format!("oxperf {name}")).args_override_self(true).disable_help_flag(true).arg(help)
}
