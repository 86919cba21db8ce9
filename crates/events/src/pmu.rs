//! A PMU as sysfs describes it: its type, the bit fields of its configs, and its named events.

use oxperf_base::machine::{list_folder, parse_cpus, parse_list, read_text};
use oxperf_base::{Cpu, Machine};
use oxperf_format::attr::Attr;
use std::path::PathBuf;

/// A PMU's name for a setting of its terms.
#[derive(Clone, Debug, Default)]
pub struct Alias {
    pub name: String,
    pub terms: String,
    pub unit: String,
    pub scale: Option<f64>,
    pub description: String,
}

/// One folder of `/sys/bus/event_source/devices`.
#[derive(Clone, Debug)]
pub struct Pmu {
    pub name: String,
    pub pmu_type: u32,
    pub cpus: Option<Vec<Cpu>>,
    pub is_core: bool,
    pub is_uncore: bool,
    /// From the user's JSON files.
    pub vendor_aliases: Vec<Alias>,
    folder: PathBuf,
}

/// Why a value does not go into a field.
pub enum FieldError {
    Unknown,
    TooLarge { largest: u64 },
}

impl Pmu {
    /// In the order of their names.
    pub fn all(machine: &Machine) -> Vec<Self> {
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
                vendor_aliases: Vec::new(),
                name,
                folder,
            })
        };
        list_folder(&root).into_iter().filter_map(read).collect()
    }

    /// `imc` and `uncore_imc` both mean `uncore_imc_0`, `uncore_imc_1` and so on.
    pub fn family_names(&self) -> impl Iterator<Item = &str> {
        let stem = self.name.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches('_');
        [&self.name, stem].into_iter().flat_map(|name| [name, name.strip_prefix("uncore_").unwrap_or(name)])
    }

    /// The terms that it has besides the common ones.
    pub fn field_names(&self) -> Vec<String> {
        list_folder(self.folder.join("format"))
    }

    /// Sets a field that is described like `config:0-7,32-35`.
    pub fn set_field(&self, name: &str, value: u64, attr: &mut Attr) -> Result<(), FieldError> {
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

    fn alias_names(&self) -> Vec<String> {
        let mut names = list_folder(self.folder.join("events"));
        names.retain(|name| ![".scale", ".unit", ".per-pkg", ".snapshot"].iter().any(|suffix| name.ends_with(suffix)));
        names
    }

    fn read_alias(&self, name: String) -> Option<Alias> {
        let read = |suffix| read_text(self.folder.join("events").join(format!("{name}{suffix}")));
        let terms = read("")?;
        let unit = read(".unit").unwrap_or_default();
        let scale = read(".scale").and_then(|text| text.parse().ok());
        Some(Alias { name, terms, unit, scale, description: String::new() })
    }

    /// One of its events. The user's files come before sysfs.
    pub fn alias(&self, name: &str) -> Option<Alias> {
        let from_vendor = self.vendor_aliases.iter().find(|alias| alias.name.eq_ignore_ascii_case(name)).cloned();
        from_vendor
            .or_else(|| self.read_alias(self.alias_names().into_iter().find(|known| known.eq_ignore_ascii_case(name))?))
    }

    /// All its events.
    pub fn aliases(&self) -> Vec<Alias> {
        self.alias_names()
            .into_iter()
            .filter_map(|name| self.read_alias(name))
            .chain(self.vendor_aliases.clone())
            .collect()
    }
}

/// The config of a generic event on one kind of core, where there are several.
pub fn on_core_pmu(config: u64, pmu: &Pmu) -> u64 {
    config | u64::from(pmu.pmu_type) << 32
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
