//! Which function a closure or an array of bytecode belongs to, and what it is called.

use super::heap::{FUNCTION_DATA, Heap, Tagged};
use super::owners::Owners;
use super::positions::{Positions, SourcePosition};
use super::script::{SCRIPT_SIZE, Script, ScriptIdentity};
use foldhash::HashMap;
use oxperf_base::{Language, LanguageFrame, LanguageFunction, Nanos, Tier};
use std::sync::Arc;

const DEBUG_INFO_SCRIPT: usize = 24;
const LONGEST_NAME: usize = 512;
/// About the bytes that an entry of any cache takes, without its tables.
pub const ENTRY_SIZE: usize = 256;

pub struct Function {
    pub source: Arc<LanguageFunction>,
    script: Arc<Script>,
}

impl Function {
    /// At its first line, if it has no position.
    pub fn frame(&self, position: Option<SourcePosition>, tier: Tier) -> LanguageFrame {
        let line = position.and_then(SourcePosition::in_script).map(|position| self.script.line_at(position));
        LanguageFrame { function: self.source.clone(), line: line.unwrap_or(self.source.first_line), tier }
    }
}

/// What a closure runs.
#[derive(Clone)]
pub enum Callee {
    Scripted(Arc<Function>),
    /// A builtin, or a function of Node's that is written in C++.
    Native,
}

pub struct Bytecode {
    pub function: Arc<Function>,
    /// V8 collects these when it first needs them, as when it optimises the function.
    pub positions: Positions,
    pub length: usize,
    shared: Tagged,
    position_table: Tagged,
}

/// All that has been learnt about functions. Whatever can no longer be read keeps its last meaning.
#[derive(Default)]
pub struct Functions {
    scripts: HashMap<ScriptIdentity, Arc<Script>>,
    /// By the addresses of a `SharedFunctionInfo`, its scope and its script, which no two functions have in common.
    shared: HashMap<[Tagged; 3], Callee>,
    bytecodes: HashMap<Tagged, (Nanos, Arc<Bytecode>)>,
    /// By the closure, and the context of its frame.
    closures: HashMap<[Tagged; 2], (Nanos, Callee)>,
    owners: Owners,
    size: usize,
}

impl Functions {
    /// About the bytes that all this takes.
    pub fn size(&self) -> usize {
        self.size + self.owners.size()
    }

    /// Reads a `SharedFunctionInfo`, which is what all closures of a function have in common.
    pub fn of_shared(&mut self, heap: &Heap, address: Tagged) -> Option<Callee> {
        let layout = heap.layout;
        let shared = heap.unchecked(address, layout.shared_script + 8)?;
        let (scope, script) = (shared.field(layout.shared_scope)?, shared.field(layout.shared_script)?);
        if let Some(callee) = self.shared.get(&[address, scope, script]) {
            return Some(callee.clone());
        }
        if heap.type_in_map(shared.field(0)?)? != layout.types.shared {
            return None;
        }
        let callee = self.read_callee(heap, scope, script)?;
        self.shared.insert([address, scope, script], callee.clone());
        self.size += ENTRY_SIZE;
        Some(callee)
    }

    pub fn scripted(&mut self, heap: &Heap, shared: Tagged) -> Option<Arc<Function>> {
        match self.of_shared(heap, shared)? {
            Callee::Scripted(function) => Some(function),
            Callee::Native => None,
        }
    }

    fn read_callee(&mut self, heap: &Heap, scope: Tagged, mut script: Tagged) -> Option<Callee> {
        let types = &heap.layout.types;
        if heap.type_of(script)? == types.debug_info {
            script = heap.field(script, DEBUG_INFO_SCRIPT)?;
        }
        if heap.type_of(script)? != types.script {
            return Some(Callee::Native);
        }
        let (name, start) = name_and_start(heap, scope)?;
        let script = self.script(heap, script)?;
        let (file, first_line) = (script.path.clone(), script.line_at(start));
        self.size += name.len() + file.len();
        let source = LanguageFunction { language: Language::JavaScript, name, signature: None, file, first_line };
        Some(Callee::Scripted(Arc::new(Function { source: Arc::new(source), script })))
    }

    fn script(&mut self, heap: &Heap, address: Tagged) -> Option<Arc<Script>> {
        let object = heap.unchecked(address, SCRIPT_SIZE)?;
        let identity = ScriptIdentity::of(heap, address, &object)?;
        if let Some(script) = self.scripts.get(&identity) {
            return Some(script.clone());
        }
        let script = Arc::new(Script::read(heap, &object)?);
        self.size += ENTRY_SIZE + script.size();
        self.scripts.insert(identity, script.clone());
        Some(script)
    }

    /// What the closure of a frame runs. Another may have taken its place, so it has to fit the frame's context.
    pub fn of_closure(&mut self, heap: &Heap, closure: Tagged, context: Tagged) -> Option<Callee> {
        let known = self.closures.get(&[closure, context]).cloned();
        if let Some((checked, callee)) = &known
            && heap.still_believes(*checked)
        {
            return Some(callee.clone());
        }
        let Some(object) = heap.unchecked(closure, heap.layout.closure_context + 8) else { return Some(known?.1) };
        object.field(heap.layout.closure_context).filter(|own| *own == context)?;
        let callee = self.of_shared(heap, object.field(heap.layout.closure_shared)?)?;
        if self.closures.insert([closure, context], (heap.time, callee.clone())).is_none() {
            self.size += ENTRY_SIZE;
        }
        Some(callee)
    }

    /// Bytecode does not point to its function, so this takes the closure that it ran for.
    pub fn of_bytecode(&mut self, heap: &Heap, address: Tagged, closure: Tagged) -> Option<Arc<Bytecode>> {
        let known = match self.bytecodes.get(&address) {
            Some((checked, bytecode)) if heap.still_believes(*checked) => return Some(bytecode.clone()),
            known => known.map(|(_, bytecode)| bytecode.clone()),
        };
        let bytecode = match heap.object(address, heap.layout.types.bytecode, heap.layout.bytecode_header) {
            Some(array) => {
                let owns = |shared: &Tagged| bytecode_of(heap, *shared) == Some(address);
                let shared = (known.as_ref().map(|known| known.shared).filter(owns))
                    // A closure that has moved leaves its fields behind, until its place is used again.
                    .or_else(|| heap.field(closure, heap.layout.closure_shared).filter(owns))
                    .or_else(|| self.owners.last_known(heap.root?, address).filter(owns))
                    .or_else(|| self.owners.search(heap, heap.root?, address).filter(owns))?;
                let function = self.scripted(heap, shared)?;
                let position_table = array.field(heap.layout.bytecode_positions)?;
                match known {
                    Some(known)
                        if Arc::ptr_eq(&known.function, &function) && known.position_table == position_table =>
                    {
                        known
                    }
                    _ => {
                        let table = heap.byte_array(position_table).unwrap_or_default();
                        let positions = Positions::decode(&table, heap.layout.has_position_flags);
                        self.size += ENTRY_SIZE + positions.size();
                        let length = heap.length(address)?;
                        Arc::new(Bytecode { function, positions, length, shared, position_table })
                    }
                }
            }
            // It has moved since the sample, or the process has gone.
            None => known?,
        };
        self.bytecodes.insert(address, (heap.time, bytecode.clone()));
        Some(bytecode)
    }
}

/// The bytecode of a `SharedFunctionInfo`.
fn bytecode_of(heap: &Heap, shared: Tagged) -> Option<Tagged> {
    unwrap_bytecode(heap, heap.field(shared, FUNCTION_DATA)?)
}

/// Takes off the baseline code and the `InterpreterData` that may stand before bytecode.
pub fn unwrap_bytecode(heap: &Heap, mut data: Tagged) -> Option<Tagged> {
    let types = &heap.layout.types;
    for _ in 0..3 {
        data = match heap.type_of(data)? {
            found if found == types.bytecode => return Some(data),
            found if found == types.code => heap.field(data, heap.layout.code.origin)?,
            found if found == types.interpreter_data => heap.field(data, FUNCTION_DATA)?,
            _ => return None,
        };
    }
    None
}

/// Reads a `ScopeInfo`, most of whose slots are there only if its flags say so.
fn name_and_start(heap: &Heap, scope: Tagged) -> Option<(String, u32)> {
    const SCOPE_TYPE: usize = 0xf;
    const HAS_CLASS_VARIABLE: usize = 1 << 10;
    const HAS_NAME: usize = 3 << 12;
    const HAS_INFERRED_NAME: usize = 1 << 14;
    /// From this many variables on, their names take one slot together.
    const MANY_VARIABLES: usize = 75;
    let fixed_slots = heap.layout.scope_fixed_slots;
    let head = heap.object(scope, heap.layout.types.scope_info, 8 + 8 * fixed_slots)?;
    let has_fixed_start = fixed_slots == 5;
    let flags = head.u32_at(if has_fixed_start { 8 } else { 12 })? as usize;
    let variables = head.field(24)?.count()?;
    let is_module = Some(flags & SCOPE_TYPE) == heap.layout.module_scope_with_count;

    let mut offset = 8 + 8 * fixed_slots;
    let mut take = |slots: usize| {
        let start = offset;
        offset += 8 * slots;
        Some(start).filter(|_| slots > 0)
    };
    take(usize::from(is_module));
    take(variables + if variables < MANY_VARIABLES { variables } else { 1 });
    take(usize::from(flags & HAS_CLASS_VARIABLE != 0));
    let names = [take(2 * usize::from(flags & HAS_NAME != 0)), take(usize::from(flags & HAS_INFERRED_NAME != 0))];
    let start = if has_fixed_start { head.field(32)? } else { heap.field(scope, offset)? };
    let start = start.count()? as u32;

    for offset in names.into_iter().flatten() {
        let name = heap.field(scope, offset)?;
        if name.integer().is_none() && heap.is_string(name)? {
            let name = heap.text(name, LONGEST_NAME)?;
            if !name.is_empty() {
                return Some((name, start));
            }
        }
    }
    Some(("(anonymous)".into(), start))
}
