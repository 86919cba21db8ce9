//! The tables of the processed format that describe code. A table is an object of columns.

use super::category;
use crate::export::code::Code;
use crate::labels::Labels;
use foldhash::HashMap;
use oxperf_analysis::code::Module;
use oxperf_analysis::profile::FrameKind;
use serde_json::{Value, json};

const LIBRARY_RESOURCE: u8 = 1;

/// Breakpad reads the first 16 bytes of a build id as a little-endian GUID, and adds an age of 0.
fn breakpad_id(build_id: &[u8]) -> String {
    let mut guid = build_id.to_vec();
    guid.resize(16, 0);
    for field in [0..4, 4..6, 6..8] {
        guid[field].reverse();
    }
    hex::encode_upper(guid) + "0"
}

fn library(module: &Module) -> Value {
    let build_id = module.wanted.build_id.as_deref();
    json!({
        "name": module.name, "path": module.path, "debugName": module.name, "debugPath": module.path, "arch": null,
        "breakpadId": build_id.map(breakpad_id).unwrap_or_default(), "codeId": build_id.map(hex::encode),
    })
}

/// A table from its rows.
fn table<const WIDTH: usize>(columns: [&str; WIDTH], rows: impl Iterator<Item = [Value; WIDTH]>) -> Value {
    let mut cells = columns.map(|_| Vec::new());
    for row in rows {
        for (column, cell) in cells.iter_mut().zip(row) {
            column.push(cell);
        }
    }
    let length = ("length", cells[0].len().into());
    columns.into_iter().zip(cells.map(Value::from)).chain([length]).collect()
}

/// The libraries, and the tables that describe code, by their names.
pub fn code_tables(code: &Code) -> (Value, [(&'static str, Value); 6]) {
    let mut strings = Labels::default();
    let mut files = Labels::default();
    let mut modules = Vec::new();
    let mut module_numbers = HashMap::default();
    for module in code.functions.iter().filter_map(|function| function.module) {
        module_numbers.entry(module.id).or_insert_with(|| {
            modules.push(module);
            modules.len() - 1
        });
    }
    let library_of = |function: u32| code.functions[function as usize].module.map(|module| module_numbers[&module.id]);

    // The profiler marks a frame as inlined only if it knows into which symbol.
    let mut hosts: Vec<u32> =
        code.places.iter().filter(|place| place.inline_depth > 0).map(|place| place.host).collect();
    hosts.sort_unstable();
    hosts.dedup();
    let symbols = hosts.iter().map(|host| {
        let name = strings.number(&code.functions[*host as usize].name);
        [name.into(), library_of(*host).into(), 0.into(), Value::Null]
    });
    let symbols = table(["name", "libIndex", "address", "functionSize"], symbols);

    // Its filter for JavaScript then shows the frames of any language's runtime.
    let mut is_managed = vec![false; code.functions.len()];
    for place in &code.places {
        is_managed[place.function as usize] |= matches!(place.kind, FrameKind::Interpreted | FrameKind::Jit);
    }
    let functions = code.functions.iter().zip(is_managed).zip(0..).map(|((function, is_managed), index)| {
        let name = strings.number(&function.name);
        let resource = library_of(index).map_or(json!(-1), Value::from);
        let source = function.file.map(|file| files.number(file));
        [name.into(), is_managed.into(), false.into(), resource, source.into(), Value::Null, Value::Null]
    });
    let functions =
        table(["name", "isJS", "relevantForJS", "resource", "source", "lineNumber", "columnNumber"], functions);

    let count = code.places.len();
    let frames = json!({
        "length": count,
        "func": Value::from_iter(code.places.iter().map(|place| place.function)),
        "line": Value::from_iter(code.places.iter().map(|place| place.line)),
        "inlineDepth": Value::from_iter(code.places.iter().map(|place| place.inline_depth)),
        "nativeSymbol": Value::from_iter(code.places.iter().map(|place| hosts.binary_search(&place.host).ok())),
        "category": Value::from_iter(code.places.iter().map(|place| category(place.kind))),
        "subcategory": vec![0; count], "innerWindowID": vec![0; count],
        "address": vec![-1; count], "column": vec![(); count],
    });
    let resources = modules.iter().enumerate();
    let resources = resources.map(|(index, module)| {
        [strings.number(&module.name).into(), index.into(), LIBRARY_RESOURCE.into(), Value::Null]
    });
    let resources = table(["name", "lib", "type", "host"], resources);
    let sources =
        files.texts.iter().map(|file| [strings.number(file).into(), Value::Null, 1.into(), 1.into(), Value::Null]);
    let sources = table(["filename", "id", "startLine", "startColumn", "sourceMapURL"], sources);
    let tables = [
        ("frameTable", frames),
        ("funcTable", functions),
        ("nativeSymbols", symbols),
        ("resourceTable", resources),
        ("sources", sources),
        ("stringArray", strings.texts.into()),
    ];
    (modules.into_iter().map(library).collect(), tables)
}
