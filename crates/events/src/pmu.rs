//! A PMU as sysfs describes it: its type, the bit fields of its configs, and its named events.

use oxperf_base::machine::{list_folder, parse_cpus, parse_list, read_text};
use oxperf_base::text::parse_number;
use oxperf_base::{Cpu, Machine};
use oxperf_format::attr::Attr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

/// A PMU's name for a setting of its terms.
#[derive(Clone, Debug, Default)]
pub struct Alias {
    pub name: String,
    pub terms: String,
    pub unit: String,
    pub scale: Option<f64>,
    pub description: String,
    /// Whether its samples can have the exact instruction.
    pub is_precise: bool,
    /// Why it cannot be used.
    pub obstacle: Option<String>,
    /// Says that its table is for another processor.
    pub caveat: Option<Arc<str>>,
}

/// One folder of `/sys/bus/event_source/devices`.
#[derive(Clone, Debug)]
pub struct Pmu {
    /// That of its folder.
    pub name: String,
    /// What an attribute names it by.
    pub pmu_type: u32,
    /// Those that it is confined to.
    pub cpus: Option<Vec<Cpu>>,
    pub(crate) is_core: bool,
    pub(crate) is_uncore: bool,
    folder: PathBuf,
    event_names: OnceLock<Vec<String>>,
}

/// Why a value does not go into a field.
pub enum FieldError {
    Unknown,
    TooLarge { largest: u64 },
}

impl Pmu {
    /// In the order of their names.
    pub(crate) fn all(machine: &Machine) -> Vec<Self> {
        let root = machine.sys.join("bus/event_source/devices");
        let read = |name: String| {
            let folder = root.join(&name);
            let list = |file| read_text(folder.join(file)).and_then(|text| parse_cpus(&text));
            let cores = list("cpus");
            let mask = list("cpumask");
            Some(Self {
                pmu_type: read_text(folder.join("type"))?.parse().ok()?,
                is_core: name == "cpu" || cores.is_some(),
                is_uncore: cores.is_none() && mask.is_some(),
                cpus: cores.or(mask),
                event_names: OnceLock::new(),
                name,
                folder,
            })
        };
        list_folder(&root).into_iter().filter_map(read).collect()
    }

    /// `imc` and `uncore_imc` both mean `uncore_imc_0`, `uncore_imc_1` and so on.
    pub(crate) fn family_names(&self) -> impl Iterator<Item = &str> {
        let stem = self.name.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches('_');
        [&self.name, stem].into_iter().flat_map(|name| [name, name.strip_prefix("uncore_").unwrap_or(name)])
    }

    /// The terms that it has besides the common ones.
    pub(crate) fn field_names(&self) -> Vec<String> {
        list_folder(self.folder.join("format"))
    }

    /// Sets a field that is described like `config:0-7,32-35`.
    pub(crate) fn set_field(&self, name: &str, value: u64, attr: &mut Attr) -> Result<(), FieldError> {
        let format = read_text(self.folder.join("format").join(name)).ok_or(FieldError::Unknown)?;
        let (word, bits) = format.split_once(':').ok_or(FieldError::Unknown)?;
        let bits = parse_list(bits)
            .filter(|bits| (1..=64).contains(&bits.len()) && bits.iter().all(|bit| *bit < 64))
            .ok_or(FieldError::Unknown)?;
        let word = config_word(attr, word).ok_or(FieldError::Unknown)?;
        let largest = u64::MAX >> (64 - bits.len());
        if value > largest {
            return Err(FieldError::TooLarge { largest });
        }
        for (index, bit) in bits.iter().enumerate() {
            *word &= !(1 << bit);
            *word |= (value >> index & 1) << bit;
        }
        Ok(())
    }

    pub(crate) fn has_field(&self, name: &str) -> bool {
        self.folder.join("format").join(name).is_file()
    }

    /// A file of its `caps`.
    pub fn capability(&self, name: &str) -> Option<String> {
        read_text(self.folder.join("caps").join(name))
    }

    /// The operations that its core can start in a cycle, where the driver says.
    pub(crate) fn slots(&self) -> Option<u64> {
        parse_number(&self.capability("slots")?).filter(|slots| *slots > 0)
    }

    /// Whether it writes a trace to a second buffer, rather than counting or sampling.
    pub(crate) fn is_tracer(&self) -> bool {
        ["intel_pt", "intel_bts", "arm_spe", "cs_etm", "hisi_ptt"].iter().any(|name| self.name.starts_with(name))
    }

    fn event_names(&self) -> &[String] {
        self.event_names.get_or_init(|| {
            let mut names = list_folder(self.folder.join("events"));
            names.retain(|name| {
                ![".scale", ".unit", ".per-pkg", ".snapshot"].iter().any(|suffix| name.ends_with(suffix))
            });
            names
        })
    }

    /// Whether sysfs lists an event for it.
    pub(crate) fn has_event(&self, name: &str) -> bool {
        self.event_names().iter().any(|known| known == name)
    }

    fn read_alias(&self, name: &str) -> Option<Alias> {
        let read = |suffix| read_text(self.folder.join("events").join(format!("{name}{suffix}")));
        let terms = read("")?;
        let unit = read(".unit").unwrap_or_default();
        let scale = read(".scale").and_then(|text| text.parse().ok());
        Some(Alias { name: name.to_owned(), terms, unit, scale, ..Alias::default() })
    }

    /// One of the events that sysfs lists for it.
    pub(crate) fn alias(&self, name: &str) -> Option<Alias> {
        self.read_alias(self.event_names().iter().find(|known| known.eq_ignore_ascii_case(name))?)
    }

    /// All of those.
    pub(crate) fn aliases(&self) -> Vec<Alias> {
        self.event_names().iter().filter_map(|name| self.read_alias(name)).collect()
    }
}

/// One of an attribute's configs, by the name that sysfs and terms have for it.
pub fn config_word<'a>(attr: &'a mut Attr, name: &str) -> Option<&'a mut u64> {
    Some(match name {
        "config" => &mut attr.config,
        "config1" => &mut attr.config1,
        "config2" => &mut attr.config2,
        "config3" => &mut attr.config3,
        "config4" => &mut attr.config4,
        _ => return None,
    })
}
