//! Takes apart the names that runtimes give to their code, so that all forms of a function can be one row.

use crate::source::SourceLine;
use oxperf_base::Tier;

/// What the name of a piece of code says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JitName {
    /// That of the function, which stays the same when it is compiled again, or when lines are added before it.
    pub name: String,
    /// With its parameters, in a language that overloads names.
    pub signature: Option<String>,
    /// Where it starts. Line 0 if only the file is known.
    pub source: Option<SourceLine>,
    /// What made this code.
    pub tier: Tier,
}

impl JitName {
    /// A name of a form that is not known is the function's.
    pub fn parse(text: &str) -> Self {
        let plain = || Self { name: text.to_owned(), signature: None, source: None, tier: Tier::Compiled };
        of_v8(text).or_else(|| of_python(text)).or_else(|| of_dotnet(text)).unwrap_or_else(plain)
    }
}

/// `JS:*name /file.js:LINE:COLUMN`
fn of_v8(text: &str) -> Option<JitName> {
    let (kind, rest) = text.split_once(':')?;
    if !["JS", "Function", "LazyCompile", "InterpretedFunction", "Script", "Eval"].contains(&kind) {
        return None;
    }
    let tier = match rest.as_bytes().first()? {
        b'~' => Tier::Interpreted,
        b'^' => Tier::Baseline,
        b'+' | b'*' => Tier::Optimized,
        _ => Tier::Compiled,
    };
    let rest = rest.trim_start_matches(['~', '^', '+', '*', '\'']);
    // Both names and paths may have blanks.
    let blank = [" /", " file://", " node:"].iter().filter_map(|start| rest.find(start)).min().or(rest.rfind(' '))?;
    let (name, place) = (&rest[..blank], &rest[blank + 1..]);
    let mut parts = place.rsplitn(3, ':');
    let (_column, line, path) = (parts.next()?, parts.next()?.parse().ok()?, parts.next()?);
    Some(JitName {
        name: if name.is_empty() { "(anonymous)" } else { name }.to_owned(),
        signature: None,
        source: Some(SourceLine { path: path.trim_start_matches("file://").into(), line }),
        tier,
    })
}

/// `py::name:/file.py`, for a trampoline.
fn of_python(text: &str) -> Option<JitName> {
    let (name, path) = text.strip_prefix("py::")?.split_once(':')?;
    let source = Some(SourceLine { path: path.into(), line: 0 });
    Some(JitName { name: name.to_owned(), signature: None, source, tier: Tier::Interpreted })
}

/// `instance void [Assembly] Type::Method(int32)[OptimizedTier1]`
fn of_dotnet(text: &str) -> Option<JitName> {
    let (_returned, rest) = text.split_once(" [")?;
    let (_assembly, rest) = rest.split_once("] ")?;
    let (signature, tier) = rest.split_at(rest.rfind(')')? + 1);
    let method_at = signature.find("::")?;
    let name = &signature[..method_at + signature[method_at..].find('(')?];
    let tier = if tier.contains("Optimized") {
        Tier::Optimized
    } else if ["[QuickJitted]", "[Tier0]", "[MinOptJitted]", "[InstrumentedTier]"].contains(&tier) {
        Tier::Baseline
    } else {
        Tier::Compiled
    };
    Some(JitName { name: name.to_owned(), signature: Some(signature.to_owned()), source: None, tier })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> String {
        let JitName { name, signature, source, tier } = JitName::parse(text);
        let source = source.map(|source| format!("{}:{}", source.path, source.line));
        format!("{name}|{}|{}|{}", signature.unwrap_or_default(), source.unwrap_or_default(), tier.name())
    }

    #[test]
    fn tiers_and_places_are_taken_out_of_names() {
        assert_eq!(parsed("JS:~busy /t/a.js:1:14"), "busy||/t/a.js:1|interpreted");
        assert_eq!(parsed("JS:*'get size file:///my app/a.mjs:20:3"), "get size||/my app/a.mjs:20|optimized");
        assert_eq!(parsed("LazyCompile:^ node:fs:7:1"), "(anonymous)||node:fs:7|baseline");
        assert_eq!(parsed("py::A.run:/t/a.py"), "A.run||/t/a.py:0|interpreted");
        assert_eq!(
            parsed("instance !0[] [Core] List`1[System.Int32]::To(int32[])[QuickJitted]"),
            "List`1[System.Int32]::To|List`1[System.Int32]::To(int32[])||baseline"
        );
        assert_eq!(parsed("int64 [r] A::B()[OptimizedTier1OSR]"), "A::B|A::B()||optimized");
    }

    #[test]
    fn other_names_stay_whole() {
        for name in ["Builtin:ArraySort", "JS:", "int a.B.c(int[])", "stub<110> Generate", "f [x] y(z)", ""] {
            assert_eq!(parsed(name), format!("{name}|||compiled"));
        }
    }
}
