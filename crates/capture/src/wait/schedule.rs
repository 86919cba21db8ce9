//! When events count, as `-D` gives it.

use oxperf_base::{Error, Result};
use std::time::Duration;

/// The default has them on from start to end.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schedule {
    /// Whether they wait for the first switch, or for a controller.
    pub starts_disabled: bool,
    /// From the start of the run: the events go on at the first moment, off at the second, and so on.
    pub switches: Vec<Duration>,
}

impl Schedule {
    /// Reads milliseconds, `-1`, or ranges such as `10-20,30-40`.
    pub fn parse(text: &str) -> Result<Self> {
        if text == "0" {
            return Ok(Self::default());
        }
        let moments = parse_moments(text).filter(|moments| moments.is_sorted_by(|earlier, later| earlier < later));
        let moments = moments.ok_or_else(|| {
            Error::at("invalid delay", text, 0..text.len())
                .help("give milliseconds, `-1` to wait for `enable`, or rising ranges such as `10-20,30-40`")
        })?;
        let switches = moments.into_iter().map(|moment| Duration::from_millis(moment.into())).collect();
        Ok(Self { starts_disabled: true, switches })
    }
}

fn parse_moments(text: &str) -> Option<Vec<u32>> {
    if text == "-1" {
        return Some(Vec::new());
    }
    if !text.contains('-') {
        return Some(vec![text.parse().ok()?]);
    }
    let mut moments = Vec::new();
    for range in text.split(',') {
        let (start, end) = range.split_once('-')?;
        moments.push(start.parse().ok()?);
        moments.push(end.parse().ok()?);
    }
    Some(moments)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delay_is_a_list_of_moments_to_switch_at() {
        let moments =
            |text| Schedule::parse(text).unwrap().switches.iter().map(Duration::as_millis).collect::<Vec<_>>();
        assert_eq!(moments("25"), [25]);
        assert_eq!(moments("10-20,30-40"), [10, 20, 30, 40]);
        assert_eq!(Schedule::parse("-1").unwrap(), Schedule { starts_disabled: true, switches: Vec::new() });
        assert_eq!(Schedule::parse("0").unwrap(), Schedule::default());
    }

    #[test]
    fn ranges_must_rise() {
        for text in ["20-10", "10-20,20-30", "10-", "-2", "soon", ""] {
            assert!(Schedule::parse(text).is_err(), "{text}");
        }
    }
}
