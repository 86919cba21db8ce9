//! The application's modules as one script, since a file that stands alone cannot import.
//!
//! They are only put one after another. So each comes after those that it imports, and no two declare the same name.

pub const STYLE: &str = include_str!("../../web/style.css");

macro_rules! modules {
    ($($name:literal),* $(,)?) => { [$(include_str!(concat!("../../web/", $name, ".js"))),*] };
}

const MODULES: &[&str] = &modules![
    "dom", "state", "format", "names", "colours", "matcher", "tree", "backend", "choice", "saved", "context", "grid",
    "figures", "bars", "flame", "axis", "order", "table", "outline", "calls", "code", "waits", "heat", "range", "live",
    "timeline", "details", "search", "filters", "help", "header", "app",
];

pub fn script() -> String {
    let mut script = String::from("(() => {\n\"use strict\";\n");
    for line in MODULES.iter().flat_map(|module| module.lines()).filter(|line| !line.starts_with("import ")) {
        script.push_str(line.strip_prefix("export ").unwrap_or(line));
        script.push('\n');
    }
    script + "})();\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_the_code_ends_its_element() {
        assert!(["</script", "<!--", "]]>"].iter().all(|end| !script().contains(end)));
        assert!(!STYLE.contains(['<', '&']) && !STYLE.contains("]]>"));
    }

    #[test]
    fn each_import_is_one_line() {
        let mut imports = MODULES.iter().flat_map(|module| module.lines()).filter(|line| line.starts_with("import "));
        assert_eq!(imports.find(|line| !line.ends_with(".js\";")), None);
    }
}
