//! The labels that oxperf gives to rows, and those that users add.

use oxperf_base::{Error, Result};

/// The machine's name.
pub const HOST: &str = "host";
/// The name of the process's main thread.
pub const PROCESS: &str = "process";
/// The process's id.
pub const PID: &str = "pid";
/// The thread's id, which only pprof has.
pub const TID: &str = "tid";
/// The thread's name.
pub const THREAD: &str = "thread";
/// The path of the thread's cgroup.
pub const CGROUP: &str = "cgroup";
/// The id of the container that the path gives.
pub const CONTAINER: &str = "container";
/// The uid of the Kubernetes pod that it gives.
pub const POD: &str = "pod";
/// The systemd unit that it gives.
pub const UNIT: &str = "unit";
/// Where a user gives it, the service that receivers file profiles under.
pub const SERVICE: &str = "service";

/// Those that every file has a column for, in their order.
pub const OWN: [&str; 8] = [HOST, PROCESS, PID, THREAD, CGROUP, CONTAINER, POD, UNIT];
/// The columns that are no labels.
pub const OTHER_COLUMNS: [&str; 11] =
    ["time", "duration", "event", "weight", "weight_unit", "samples", "stack", "files", "lines", "libraries", "kinds"];
/// The key of the folders by day.
pub const DATE: &str = "date";
/// Later releases name their new columns so, which keeps them apart from users' labels.
const RESERVED_PREFIX: &str = "oxperf_";
const LONGEST: usize = 200;

/// Reads `KEY=VALUE`. The key is one that every engine takes as a column's name.
pub fn parse(text: &str) -> Result<(String, String)> {
    let invalid = |cause: &str, length: usize, cure: &str| Err(Error::at(cause, text, 0..length).help(cure));
    let Some((key, value)) = text.split_once('=').filter(|(key, value)| !key.is_empty() && !value.is_empty()) else {
        return invalid("invalid label", text.len(), "write KEY=VALUE, such as `service=api`");
    };
    let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '_';
    if !key.chars().all(is_plain) || !key.starts_with(|first: char| first.is_ascii_lowercase()) {
        let cure = "a key names a column, so it starts with a small letter, and has only those, digits and `_`";
        return invalid("invalid key of a label", key.len(), cure);
    }
    let is_taken = OWN.contains(&key) || OTHER_COLUMNS.contains(&key) || [DATE, TID].contains(&key);
    if is_taken && key != HOST || key.starts_with(RESERVED_PREFIX) {
        return invalid("oxperf keeps this key for a column of its own", key.len(), "choose another");
    }
    if key.len().max(value.len()) > LONGEST {
        return Err(Error::new(format!("a label's key and its value can each have {LONGEST} bytes")).help("shorten it"));
    }
    Ok((key.to_owned(), value.to_owned()))
}

/// Reads each, and refuses a key that has two values.
pub fn parse_all(texts: &[String]) -> Result<Vec<(String, String)>> {
    let mut labels: Vec<(String, String)> = Vec::new();
    for text in texts {
        let (key, value) = parse(text)?;
        if labels.iter().any(|(known, other)| *known == key && *other != value) {
            return Err(Error::new(format!("the label `{key}` has two values")).help("give it once"));
        }
        labels.push((key, value));
    }
    Ok(labels)
}

fn is_hexadecimal(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Runtimes name a cgroup `ID`, `RUNTIME-ID.scope` or `SLICE:RUNTIME:ID`. LXC has the container's name instead.
fn container_in(name: &str) -> Option<&str> {
    let plain = name.strip_suffix(".scope").unwrap_or(name);
    let (runtime, id) = plain.rsplit_once(['-', ':']).unwrap_or(("", plain));
    // That is the monitor beside the container.
    let is_container = is_hexadecimal(id, 64) && !runtime.ends_with("conmon");
    if is_container { Some(id) } else { name.strip_prefix("lxc.payload.") }
}

/// The kubelet names a cgroup `podUID`, or under systemd `kubepods-CLASS-podUID.slice` with `_` for each `-`.
fn pod_in(name: &str) -> Option<String> {
    let uid = match name.split_once(".slice") {
        Some((slice, _)) => slice.rsplit_once("-pod")?.1.replace('_', "-"),
        None => name.strip_prefix("pod")?.to_owned(),
    };
    is_hexadecimal(&uid.replace('-', ""), 32).then_some(uid)
}

fn unit_in(name: &str) -> Option<&str> {
    [".service", ".scope", ".socket", ".mount", ".swap"].iter().any(|ending| name.ends_with(ending)).then_some(name)
}

/// The container, pod and unit that the path of a cgroup gives: of each, the innermost.
pub fn of_cgroup(path: &str) -> Vec<(&'static str, String)> {
    let names = || path.rsplit('/');
    let found = [
        (CONTAINER, names().find_map(container_in).map(str::to_owned)),
        (POD, names().find_map(pod_in)),
        (UNIT, names().find_map(unit_in).map(str::to_owned)),
    ];
    found.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

/// What receivers file a row under: its label for that, or else its systemd service, or else its process.
pub(crate) fn service<'a>(labels: &[(&str, &'a str)]) -> &'a str {
    let value = |key: &str| labels.iter().find(|(known, _)| *known == key).map(|(_, value)| *value);
    let unit = || value(UNIT).filter(|_| value(CONTAINER).is_none())?.strip_suffix(".service")?.split('@').next();
    // The kernel's threads have their CPU after a slash.
    let process = || value(PROCESS)?.split('/').next();
    value(SERVICE).or_else(|| value("service_name")).or_else(unit).or_else(process).unwrap_or("unknown")
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
    const UID: &str = "2c48913c-b29f-11e7-9350-020968147796";

    #[test]
    fn the_paths_of_runtimes_give_their_containers_pods_and_units() {
        let cases = [
            ("/", ""),
            ("/system.slice/nginx.service", "unit=nginx.service"),
            ("/system.slice/systemd-udevd.service/udev", "unit=systemd-udevd.service"),
            ("/user.slice/user-1000.slice/user@1000.service/app.slice/mail.service", "unit=mail.service"),
            ("/docker/ID", "container=ID"),
            ("/system.slice/docker-ID.scope", "container=ID unit=docker-ID.scope"),
            ("/machine.slice/libpod-ID.scope/container", "container=ID unit=libpod-ID.scope"),
            ("/machine.slice/libpod-conmon-ID.scope", "unit=libpod-conmon-ID.scope"),
            ("/lxc.payload.web/system.slice/cron.service", "container=web unit=cron.service"),
            ("/kubepods/burstable/podDASHED/ID", "container=ID pod=DASHED"),
            (
                "/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-podLINED.slice/cri-containerd-ID.scope",
                "container=ID pod=DASHED unit=cri-containerd-ID.scope",
            ),
            ("/kubepods-podLINED.slice:cri-containerd:ID", "container=ID pod=DASHED"),
            ("/podcasts/abc123", ""),
        ];
        let filled =
            |text: &str| text.replace("ID", ID).replace("DASHED", UID).replace("LINED", &UID.replace('-', "_"));
        for (path, expected) in cases {
            let found: Vec<_> = of_cgroup(&filled(path)).iter().map(|(key, value)| format!("{key}={value}")).collect();
            assert_eq!(found.join(" "), filled(expected), "{path}");
        }
    }

    #[test]
    fn a_label_has_a_plain_key_that_is_not_ours_and_any_value() {
        assert_eq!(parse("zone_2=a=b c'").unwrap(), ("zone_2".to_owned(), "a=b c'".to_owned()));
        assert!(parse("host=other").is_ok());
        for text in ["zone", "=a", "zone=", "Zone=a", "2a=b", "a.b=c", "stack=a", "pod=a", "date=1", "oxperf_a=b"] {
            assert!(parse(text).is_err(), "{text}");
        }
        assert!(parse_all(&["a=1".to_owned(), "a=2".to_owned()]).is_err());
    }

    #[test]
    fn a_service_is_what_the_user_says_or_else_the_unit_or_the_process() {
        let (process, unit) = ((PROCESS, "kworker/0:1"), (UNIT, "getty@tty1.service"));
        assert_eq!(service(&[process, unit, (SERVICE, "api")]), "api");
        assert_eq!(service(&[process, unit]), "getty");
        assert_eq!(service(&[process, unit, (CONTAINER, ID)]), "kworker");
        assert_eq!(service(&[process, (UNIT, "session-3.scope")]), "kworker");
    }
}
