//! A PMU as sysfs describes it: its type, the bit fields of its configs, and its named events.

use oxperf_base::Machine;
use oxperf_base::machine::{list_folder, parse_list, read_text};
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

#[derive(Clone, Debug)]
pub struct Pmu {
    pub name: String,
    pub pmu_type: u32,
    pub cpus: Option<Vec<u32>>,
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
    pub fn all(machine: &Machine) -> Vec<Self> {
        let root = machine.sys.join("bus/event_source/devices");
        let read = |name: String| {
            let folder = root.join(&name);
            let list = |file| read_text(folder.join(file)).and_then(|text| parse_list(&text));
            let (own_cpus, mask) = (list("cpus"), list("cpumask"));
            Some(Self {
                pmu_type: read_text(folder.join("type"))?.parse().ok()?,
                is_core: name == "cpu" || own_cpus.is_some(),
                is_uncore: own_cpus.is_none() && mask.is_some(),
                cpus: own_cpus.or(mask),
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
        let (word, largest) = (config_word(attr, word).ok_or(FieldError::Unknown)?, u64::MAX >> (64 - bits.len()));
        if value > largest {
            return Err(FieldError::TooLarge { largest });
        }
        bits.iter().enumerate().for_each(|(index, bit)| *word = *word & !(1 << bit) | (value >> index & 1) << bit);
        Ok(())
    }

    fn alias_names(&self) -> Vec<String> {
        let mut names = list_folder(self.folder.join("events"));
        names.retain(|name| ![".scale", ".unit", ".per-pkg", ".snapshot"].iter().any(|suffix| name.ends_with(suffix)));
        names
    }

    fn read_alias(&self, name: String) -> Option<Alias> {
        let read = |suffix| read_text(self.folder.join("events").join(format!("{name}{suffix}")));
        let (terms, unit, scale) =
            (read("")?, read(".unit").unwrap_or_default(), read(".scale").and_then(|text| text.parse().ok()));
        Some(Alias { name, terms, unit, scale, description: String::new() })
    }

    pub fn alias(&self, name: &str) -> Option<Alias> {
        let from_vendor = self.vendor_aliases.iter().find(|alias| alias.name.eq_ignore_ascii_case(name)).cloned();
        from_vendor
            .or_else(|| self.read_alias(self.alias_names().into_iter().find(|own| own.eq_ignore_ascii_case(name))?))
    }

    pub fn aliases(&self) -> Vec<Alias> {
        self.alias_names()
            .into_iter()
            .filter_map(|name| self.read_alias(name))
            .chain(self.vendor_aliases.clone())
            .collect()
    }
}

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
