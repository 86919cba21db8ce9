use super::*;

fn read(line: &str) -> Result<CommandLine> {
    let switch = |name| Arg::new(name).long(name).action(ArgAction::SetTrue);
    let command = Command::new("test")
        .arg(switch("all-cpus").short('a'))
        .arg(switch("no-inherit"))
        .arg(switch("children"))
        .arg(Arg::new("delay").long("delay").short('D').value_name("MS"))
        .arg(Arg::new("event").long("event").alias("pfm-events").short('e'))
        .arg(Arg::new("graph").short('g').num_args(0..=1))
        .arg(Arg::new("level").short('z').num_args(0..=1).require_equals(true))
        .arg(Arg::new("command").num_args(0..).trailing_var_arg(true));
    CommandLine::read(&command, "r|realtime all all-kernel", line.split(' ').map(OsString::from).collect())
}

fn spelled_out(line: &str) -> String {
    let line = read(line).unwrap();
    let words = line.flags.iter().map(Flag::to_word).chain([OsString::from("|")]).chain(line.operands);
    words.map(|word| word.into_string().unwrap()).collect::<Vec<_>>().join(" ")
}

fn refusal(line: &str) -> String {
    let error = read(line).unwrap_err();
    assert_eq!(error.exit_code(), USAGE);
    error.to_string()
}

#[test]
fn letters_run_together_and_values_may_be_attached_or_start_with_a_dash() {
    assert_eq!(spelled_out("-aecs -D -1 --event=a=b"), "--all-cpus --event=cs --delay=-1 --event=a=b |");
}

#[test]
fn a_prefix_or_an_alias_stands_for_its_flag() {
    assert_eq!(spelled_out("--all-c --ev cs --pfm-events x"), "--all-cpus --event=cs --event=x |");
    assert!(refusal("--all-").contains("could be --all-cpus, --all-kernel"));
}

#[test]
fn the_opposite_of_a_switch_takes_back_the_earlier_ones() {
    assert_eq!(spelled_out("--children --no-inherit -a --no-children --inherit"), "--all-cpus |");
    assert_eq!(spelled_out("--no-children --children"), "--children |");
    assert!(refusal("--no-children=1").starts_with("unknown flag `--no-children`"));
}

#[test]
fn an_optional_value_is_no_flag_and_no_command() {
    assert_eq!(spelled_out("-g -a -g flat -z3 -z=4 -z true"), "-g --all-cpus -g=flat -z=3 -z=4 -z | true");
    assert!(refusal("-a -D").contains("write `--delay MS`"));
}

#[test]
fn everything_from_the_command_on_is_the_commands() {
    assert_eq!(spelled_out("-a ls -a -- -r"), "--all-cpus | ls -a -- -r");
    assert_eq!(spelled_out("-- -a"), "| -a");
}

#[test]
fn perfs_other_flags_are_refused_by_name_and_typos_get_a_suggestion() {
    for (line, name) in [("-ar", "realtime"), ("--real", "realtime"), ("--all", "all"), ("--no-realtime", "realtime")] {
        assert!(refusal(line).contains(&format!("does not support perf's `--{name}`")), "{line}");
    }
    assert!(refusal("--chidren").contains("children"));
    assert!(refusal("-x").starts_with("unknown flag `-x`"));
}
