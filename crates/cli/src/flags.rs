//! One pass before clap, for what perf's command lines allow: unique prefixes, `--no-` before any switch, and values
//! that are attached or start with a dash. It also refuses by name the flags of perf that we do not have.

use clap::{Arg, ArgAction, Command};
use oxperf_base::{Error, Result};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

/// perf's exit status for a wrong command line.
const USAGE: u8 = 129;

/// A command line with every flag spelled out.
#[derive(Clone, Debug, Default)]
pub struct Line {
    /// Such as `--event`, with its value, in the order given.
    pub flags: Vec<(String, Option<OsString>)>,
    operands: Vec<OsString>,
}

pub fn usage(error: Error) -> Error {
    error.with_exit_code(USAGE)
}

/// The short and long name of each flag in a list like `a|all-cpus kcore`.
pub fn names(list: &str) -> impl Iterator<Item = (Option<char>, &str)> {
    list.split_whitespace()
        .map(|entry| entry.split_once('|').map_or((None, entry), |(short, long)| (short.chars().next(), long)))
}

struct Reader<'a> {
    command: &'a Command,
    refused: &'a str,
    words: std::vec::IntoIter<OsString>,
    line: Line,
}

impl<'a> Reader<'a> {
    fn long(&self, name: &str) -> Option<&'a Arg> {
        self.command.get_arguments().find(|argument| {
            argument.get_long() == Some(name)
                || argument.get_all_aliases().is_some_and(|aliases| aliases.contains(&name))
        })
    }

    fn refusal(&self, name: &str) -> Error {
        let command = self.command.get_name();
        Error::new(format!("`oxperf {command}` does not support perf's `--{name}`"))
            .help(format!("leave it out; `oxperf {command} -h` lists the flags that work"))
    }

    fn all_longs(&self) -> impl Iterator<Item = &'a str> {
        self.command
            .get_arguments()
            .filter_map(Arg::get_long)
            .chain(names(self.refused).map(|(_, long)| long).collect::<Vec<_>>())
    }

    /// The flag that a name means or starts, if there is just one.
    fn complete(&self, name: &str) -> Result<Option<&'a Arg>> {
        let candidates: Vec<&str> = match self.all_longs().find(|long| *long == name) {
            None if self.long(name).is_some() => return Ok(self.long(name)),
            None => self.all_longs().filter(|long| long.starts_with(name)).collect(),
            Some(exact) => vec![exact],
        };
        match candidates[..] {
            [] => Ok(None),
            [only] => self.long(only).map(Some).ok_or_else(|| self.refusal(only)),
            _ => Err(Error::new(format!("`--{name}` is ambiguous"))
                .help(format!("it could be --{}", candidates.join(", --")))),
        }
    }

    fn read_long(&mut self, word: &[u8]) -> Result<()> {
        let mut parts = word.splitn(2, |byte| *byte == b'=');
        let (name, value) =
            (String::from_utf8_lossy(parts.next().unwrap_or_default()), parts.next().map(OsStr::from_bytes));
        if let Some(argument) = self.complete(&name)? {
            return self.add(argument, value);
        }
        let opposite = match name.strip_prefix("no-") {
            Some(rest) => self.complete(rest)?,
            None => self.complete(&format!("no-{name}"))?,
        };
        let Some(opposite) = opposite.filter(|_| value.is_none()).map(spelling) else {
            let cure = format!("`oxperf {} -h` lists the flags", self.command.get_name());
            return Err(Error::new(format!("unknown flag `--{name}`")).suggest(
                &name,
                self.command.get_arguments().filter_map(Arg::get_long),
                &cure,
            ));
        };
        self.line.flags.retain(|(own, _)| *own != opposite);
        Ok(())
    }

    fn read_shorts(&mut self, word: &[u8]) -> Result<()> {
        for (index, letter) in word.iter().map(|byte| char::from(*byte)).enumerate() {
            let Some(argument) = self.command.get_arguments().find(|argument| argument.get_short() == Some(letter))
            else {
                let unknown = || {
                    Error::new(format!("unknown flag `-{letter}`"))
                        .help(format!("`oxperf {} -h` lists the flags", self.command.get_name()))
                };
                return Err(names(self.refused)
                    .find(|(short, _)| *short == Some(letter))
                    .map_or_else(unknown, |(_, long)| self.refusal(long)));
            };
            if argument.get_action().takes_values() {
                return self.add(
                    argument,
                    Some(OsStr::from_bytes(&word[index + 1..])).filter(|attached| !attached.is_empty()),
                );
            }
            self.add(argument, None)?;
        }
        Ok(())
    }

    fn add(&mut self, argument: &Arg, attached: Option<&OsStr>) -> Result<()> {
        let is_optional = argument.get_num_args().is_some_and(|range| range.min_values() == 0);
        let next_is_value =
            self.words.as_slice().first().is_some_and(|next| !is_optional || !next.as_bytes().starts_with(b"-"));
        let takes_next = argument.get_action().takes_values() && !argument.is_require_equals_set() && next_is_value;
        let value = attached.map(OsStr::to_owned).or_else(|| takes_next.then(|| self.words.next())?);
        if value.is_none() && argument.get_action().takes_values() && !is_optional {
            let example = argument.get_value_names().and_then(<[_]>::first).map_or("VALUE", |name| name);
            return Err(Error::new(format!("`{}` needs a value", spelling(argument)))
                .help(format!("write `{} {example}`", spelling(argument))));
        }
        self.line.flags.push((spelling(argument), value));
        Ok(())
    }
}

fn spelling(argument: &Arg) -> String {
    argument.get_long().map_or_else(|| format!("-{}", argument.get_short().unwrap_or('?')), |long| format!("--{long}"))
}

impl Line {
    /// `refused` lists perf's flags that the command does not have, as [`names`] reads them.
    pub fn read(command: &Command, refused: &str, words: Vec<OsString>) -> Result<Self> {
        // Everything from a workload's name on is the workload's.
        let has_workload = command.get_positionals().any(Arg::is_trailing_var_arg_set);
        let mut reader = Reader { command, refused, words: words.into_iter(), line: Self::default() };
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

    /// `None` if help was asked for, and has been printed.
    pub fn matches(&self, command: &mut Command) -> Result<Option<clap::ArgMatches>> {
        let flags = self.flags.iter().map(|(name, value)| {
            [OsStr::new(name)].into_iter().chain(value.as_deref()).collect::<Vec<_>>().join(OsStr::new("="))
        });
        let words = ["oxperf".into()].into_iter().chain(flags).chain(["--".into()]).chain(self.operands.clone());
        match command.try_get_matches_from_mut(words) {
            Ok(matches) => Ok(Some(matches)),
            Err(help) if !help.use_stderr() => Ok(help.print().map(|()| None)?),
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
