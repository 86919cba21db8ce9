use super::*;
use crate::testing::BuiltMemory;
use std::sync::Arc;

const VERSION: u64 = 0x1_0000;
const CODE_TYPE: u64 = 0x1_0100;
const STATE: u64 = 0x2_0000;
const FRAME: u64 = 0x3_0000;
const SHIM: u64 = 0x9_0000;
const CODE: u64 = 0x4_0000;
const NAME: u64 = 0x5_0000;

fn image(symbols: &[&str]) -> Image {
    let at = |name: &str, address| (name.as_bytes().into(), Address(address)..Address(address + 8));
    let others = symbols.iter().map(|name| at(name, VERSION));
    Image { symbols: Arc::new(others.chain([at("PyCode_Type", CODE_TYPE), at(LOOP, 0x1_0200)]).collect()), bias: 0 }
}

fn name_of(symbols: &[&str], version: u64) -> Result<String, Unreadable> {
    open(&image(symbols), BuiltMemory::default().put_words(VERSION, &[version])).map(|python| python.name())
}

#[test]
fn a_version_is_told_by_its_number_or_its_exports_and_an_unknown_one_is_named() {
    assert_eq!(name_of(&["PyFrame_GetCode"], 0).unwrap(), "Python 3.9");
    assert_eq!(name_of(&["PyFrame_GetCode", "Py_Is"], 0).unwrap(), "Python 3.10");
    assert_eq!(name_of(&["Py_Version", "_Py_DecRefShared"], 0x030e_02f0).unwrap(), "Python 3.14t");
    let unknown = |name: &str| Err(Unreadable::UnknownVersion(name.to_owned()));
    assert_eq!(name_of(&[], 0), unknown("Python 3.8 or older"));
    assert_eq!(name_of(&["Py_Version"], 0x0363_00f0), unknown("Python 3.99"));
    assert_eq!(name_of(&["Py_Version"], 0x030e_00b1), unknown("a preview of Python 3.14"));
}

/// As Python 3.13 has it, with two bytes to a character.
fn put_string(memory: &mut BuiltMemory, address: u64, text: &str) {
    let characters: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    memory.put_words(address + 16, &[characters.len() as u64 / 2, 0, 2 << 2 | 1 << 5]).put(address + 56, &characters);
}

/// One function, whose line 5 has one instruction and whose line 6 is running.
fn process() -> BuiltMemory {
    let mut memory = BuiltMemory::default();
    memory.put_words(VERSION, &[0x030d_00f0]).put_words(STATE + 72, &[FRAME]).put(SHIM + 70, &[3]);
    memory.put_words(FRAME, &[CODE, SHIM]).put_words(FRAME + 56, &[CODE + 202]);
    memory.put_words(CODE + 8, &[CODE_TYPE, 2]).put(CODE + 68, &[5]);
    memory.put_words(CODE + 112, &[NAME + 0x100, 0, NAME, NAME + 0x200]);
    put_string(&mut memory, NAME, "数える");
    put_string(&mut memory, NAME + 0x100, "/a.py");
    memory.put_words(NAME + 0x210, &[4]).put(NAME + 0x220, &[0x80, 0, 0x80 | 13 << 3, 2]);
    memory
}

fn describe(python: &mut dyn Interpreter, memory: &BuiltMemory) -> Option<String> {
    let frames = python.frames(Address(STATE), memory, memory)?;
    assert_eq!(Vec::from_iter(frames.iter().map(|frame| frame.anchor)), [None, Some(Address(SHIM))]);
    let LanguageFrame { function, line, .. } = frames[0].frame.as_ref()?;
    Some(format!("{} {}:{line}", function.name, function.file))
}

#[test]
fn a_function_that_takes_the_place_of_another_is_read_anew_and_other_objects_are_not_read() {
    let mut memory = process();
    let mut python = open(&image(&["Py_Version"]), &memory).unwrap();
    assert_eq!(describe(&mut *python, &memory).unwrap(), "数える /a.py:6");
    put_string(&mut memory, NAME, "other");
    assert_eq!(describe(&mut *python, &memory).unwrap(), "other /a.py:6");
    memory.put_words(CODE + 8, &[CODE_TYPE + 8]);
    assert_eq!(describe(&mut *python, &memory), None);
}

#[test]
fn a_frame_that_is_its_own_caller_ends_at_the_limit() {
    let mut memory = process();
    memory.put_words(FRAME + 8, &[FRAME]);
    let mut python = open(&image(&["Py_Version"]), &memory).unwrap();
    assert_eq!(python.frames(Address(STATE), &memory, &memory).unwrap().len(), MOST_FRAMES);
}
