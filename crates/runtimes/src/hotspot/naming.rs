//! From the names in class files to those that programmers write.

use oxperf_base::{Language, LanguageFunction};

/// Classes that the JDK generates and numbers in the order in which they were needed.
const NUMBERED: [&str; 6] = [
    "$Proxy",
    "jdk/proxy",
    "jdk/MHProxy",
    "GeneratedMethodAccessor",
    "GeneratedConstructorAccessor",
    "GeneratedSerializationConstructorAccessor",
];

/// `class` is like `java/util/HashMap`, `descriptor` like `(IJ)V`, and `source` like `HashMap.java` or empty.
pub fn method(class: &str, name: &str, descriptor: &str, source: &str, first_line: u32) -> LanguageFunction {
    let class = stable_class_name(class);
    let file = match class.rsplit_once('/') {
        Some((package, _)) if !source.is_empty() => format!("{package}/{source}"),
        _ => source.to_owned(),
    };
    let name = format!("{}.{name}", class.replace('/', "."));
    let signature = parameters(descriptor).map(|parameters| format!("{name}({})", parameters.join(", ")));
    LanguageFunction { language: Language::Java, name, signature, file, first_line }
}

/// Generated code that belongs to no method.
pub fn stub(name: &str) -> LanguageFunction {
    let name = name.to_owned();
    LanguageFunction { language: Language::Java, name, signature: None, file: String::new(), first_line: 0 }
}

/// Without what differs from run to run.
fn stable_class_name(class: &str) -> String {
    // A hidden class has its address after its name.
    let mut class = class.split_once("+0x").map_or(class, |(name, _)| name).to_owned();
    remove_number_after(&mut class, "$$Lambda$");
    if class.ends_with("$$Lambda$") {
        class.pop();
    }
    for prefix in NUMBERED {
        remove_number_after(&mut class, prefix);
    }
    class
}

fn remove_number_after(class: &mut String, prefix: &str) {
    let Some((before, after)) = class.split_once(prefix) else { return };
    let rest = after.trim_start_matches(|letter: char| letter.is_ascii_digit());
    if rest.is_empty() || rest.starts_with('/') {
        *class = format!("{before}{prefix}{rest}");
    }
}

/// Their types, without packages.
fn parameters(descriptor: &str) -> Option<Vec<String>> {
    let mut rest = descriptor.strip_prefix('(')?;
    let mut parameters = Vec::new();
    while !rest.starts_with(')') {
        let element = rest.trim_start_matches('[');
        let dimensions = rest.len() - element.len();
        let (code, after) = element.split_at_checked(1)?;
        rest = after;
        let name = match code {
            "B" => "byte",
            "C" => "char",
            "D" => "double",
            "F" => "float",
            "I" => "int",
            "J" => "long",
            "S" => "short",
            "Z" => "boolean",
            "L" => {
                let (class, after) = rest.split_once(';')?;
                rest = after;
                class.rsplit('/').next()?
            }
            _ => return None,
        };
        parameters.push(format!("{name}{}", "[]".repeat(dimensions)));
    }
    Some(parameters)
}
