//! Events and metrics from JSON files in perf's format.

use crate::metric_definitions::Metric;
use crate::pmu::{Alias, Pmu};
use oxperf_base::text::{decode_text, parse_number, printable};
use oxperf_base::{Error, Result};
use serde_json::{Map, Value};
use std::path::Path;

const LARGEST_FILE: u64 = 64 << 20;

/// The term for each key that holds a number.
const TERMS: [(&str, &str); 10] = [
    ("EventCode", "event"),
    ("ConfigCode", "config"),
    ("UMask", "umask"),
    ("CounterMask", "cmask"),
    ("Invert", "inv"),
    ("EdgeDetect", "edge"),
    ("AnyThread", "any"),
    ("PortMask", "ch_mask"),
    ("FCMask", "fc_mask"),
    ("RdWrMask", "rdwrmask"),
];

/// An event that a file defines.
pub struct VendorEvent {
    /// The name of its PMU, or `None` for the cores'.
    unit: Option<String>,
    pub alias: Alias,
}

impl VendorEvent {
    /// Whether this is its PMU, or one of its family.
    pub fn is_counted_by(&self, pmu: &Pmu) -> bool {
        match &self.unit {
            Some(unit) => pmu.family_names().any(|name| name.eq_ignore_ascii_case(unit)),
            None => pmu.is_core,
        }
    }
}

/// All that the files have defined so far.
#[derive(Default)]
pub struct Definitions {
    pub events: Vec<VendorEvent>,
    pub metrics: Vec<Metric>,
}

/// The definition of one event or metric.
struct JsonObject<'a>(&'a Map<String, Value>);

impl JsonObject<'_> {
    fn text(&self, key: &str) -> Option<String> {
        match self.0.get(key)? {
            Value::String(text) => Some(printable(&text.split_whitespace().collect::<Vec<_>>().join(" ")).into_owned())
                .filter(|text| !text.is_empty()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        }
    }

    /// Of a list of alternatives, the first.
    fn number(&self, key: &str) -> Result<Option<u64>, String> {
        let parse = |text: String| {
            parse_number(text.split(',').next().unwrap_or_default().trim())
                .ok_or(format!("its {key}, `{text}`, is not a number"))
        };
        self.text(key).map(parse).transpose()
    }

    /// Splits a `ScaleUnit` such as `6.1e-5MiB` or `100%`.
    fn scale_and_unit(&self) -> Result<(Option<f64>, String), String> {
        let Some(text) = self.text("ScaleUnit") else { return Ok((None, String::new())) };
        let split = (1..=text.len())
            .rev()
            .find_map(|length| Some((text.get(..length)?.parse::<f64>().ok()?, text[length..].trim())));
        match split.filter(|(scale, unit)| scale.is_finite() && !unit.starts_with(',')) {
            Some((scale, unit)) => Ok((Some(scale), unit.to_owned())),
            None => Err(format!("its ScaleUnit, `{text}`, does not start with a number such as `1.5`")),
        }
    }

    fn event(&self, name: String) -> Result<VendorEvent, String> {
        let mut terms = Vec::new();
        for (key, term) in TERMS {
            if let Some(value) = self.number(key)?
                && (value != 0 || key.ends_with("Code"))
            {
                terms.push(format!("{term}={value:#x}"));
            }
        }
        let register = match self.number("MSRIndex")? {
            Some(0x1a6 | 0x1a7) => Some("offcore_rsp"),
            Some(0x3f6) => Some("ldlat"),
            Some(0x3f7) => Some("frontend"),
            _ => None,
        };
        if let Some(value) = self.number("MSRValue")?
            && let Some(term) = register
        {
            terms.push(format!("{term}={value:#x}"));
        }
        terms.extend(self.text("Filter").filter(|filter| filter.contains('=')));
        if terms.is_empty() {
            return Err("it has neither an EventCode nor a UMask".to_owned());
        }
        let (scale, unit) = self.scale_and_unit()?;
        let description = self.text("BriefDescription").unwrap_or_default();
        let pmu = self
            .text("Unit")
            .map(|unit| unit.to_lowercase().replace("cbo", "cbox").replace("cboxx", "cbox"))
            .filter(|unit| unit != "cpu");
        let alias = Alias { name: name.to_lowercase(), terms: terms.join(","), unit, scale, description };
        Ok(VendorEvent { unit: pmu, alias })
    }

    fn metric(&self, name: String) -> Result<Metric, String> {
        let (scale, unit) = self.scale_and_unit()?;
        Ok(Metric {
            name,
            expression: self.text("MetricExpr").ok_or("it has no MetricExpr")?,
            groups: self
                .text("MetricGroup")
                .unwrap_or_default()
                .split(';')
                .map(|group| group.trim().to_owned())
                .filter(|group| !group.is_empty())
                .collect(),
            scale: scale.unwrap_or(1.0),
            unit,
            description: self.text("BriefDescription").unwrap_or_default(),
        })
    }
}

impl Definitions {
    /// Reads a file, or every `.json` file in a folder.
    pub fn read(&mut self, path: &Path) -> Result<()> {
        if !path.is_dir() {
            return self.read_file(path);
        }
        for name in oxperf_base::machine::list_folder(path) {
            // These two describe something else, in the folders that perf has.
            if name.ends_with(".json") && name != "metricgroups.json" && name != "counter.json" {
                self.read_file(&path.join(name))?;
            }
        }
        Ok(())
    }

    fn read_file(&mut self, path: &Path) -> Result<()> {
        use std::io::Read;
        let name = printable(&path.to_string_lossy()).into_owned();
        let invalid = |why: String| {
            Error::new(format!("{name}: {why}")).help("it should be a JSON list of objects, each with an EventName and EventCode, or a MetricName and MetricExpr")
        };
        let mut bytes = Vec::new();
        let read = std::fs::File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
        read.map_err(|error| {
            Error::io(format_args!("cannot read {name}"), error)
                .help("name a JSON file of events or metrics, or a folder of them")
        })?;
        if bytes.len() as u64 > LARGEST_FILE {
            return Err(invalid(format!("it is larger than the limit of {} MiB", LARGEST_FILE >> 20)));
        }
        let document: Value = serde_json::from_str(&decode_text(&bytes)).map_err(|error| invalid(error.to_string()))?;
        // Intel's own files wrap the list in an object.
        let list = document
            .as_array()
            .or_else(|| document.get("Events")?.as_array())
            .map_or(std::slice::from_ref(&document), Vec::as_slice);
        for (position, value) in list.iter().enumerate() {
            let entry = JsonObject(
                value.as_object().ok_or_else(|| invalid(format!("entry {} is not an object", position + 1)))?,
            );
            let in_entry = |why| invalid(format!("entry {}: {why}", position + 1));
            match (entry.text("MetricName"), entry.text("EventName")) {
                (Some(name), _) => self.metrics.push(entry.metric(name).map_err(in_entry)?),
                (None, Some(name)) => self.events.push(entry.event(name).map_err(in_entry)?),
                (None, None) => return Err(in_entry("it has neither an EventName nor a MetricName".to_owned())),
            }
        }
        Ok(())
    }
}
