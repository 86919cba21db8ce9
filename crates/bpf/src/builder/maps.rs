//! What a program does with maps.

use super::Builder;
use crate::map::Map;
use crate::value::{Helper, Value};

impl Builder {
    /// Gives the address of the value, or 0.
    pub fn lookup(&mut self, map: &Map, key: &[Value]) -> Value {
        let key = self.buffer(key);
        self.call(Helper::Lookup, &[map.into(), key])
    }

    /// Like [`Self::lookup`], but a missing entry is first made from the first value of `zeros`.
    pub fn lookup_or_add(&mut self, map: &Map, key: &[Value], zeros: &Map) -> Value {
        const ONLY_IF_MISSING: u64 = 1;
        let key = self.buffer(key);
        let entry = self.call(Helper::Lookup, &[map.into(), key]);
        self.when(entry.is(0), |code| {
            code.with_entry(zeros, 0.into(), |code, zeros| {
                _ = code.call(Helper::Update, &[map.into(), key, zeros, ONLY_IF_MISSING.into()])
            });
            let added = code.call(Helper::Lookup, &[map.into(), key]);
            code.set(entry, added);
        });
        entry
    }

    /// Runs `body` with the address of a key's value, if the map has that key.
    pub fn with_entry(&mut self, map: &Map, key: Value, body: impl FnOnce(&mut Self, Value)) {
        self.scope(|code| {
            let entry = code.lookup(map, &[key]);
            code.when(entry.is_not(0), |code| body(code, entry));
        });
    }

    /// Removes an entry, if it is there.
    pub fn delete(&mut self, map: &Map, key: &[Value]) {
        self.scope(|code| {
            let key = code.buffer(key);
            code.call(Helper::Delete, &[map.into(), key]);
        });
    }

    /// Adds an entry or replaces it. Gives 0 on success.
    pub fn update(&mut self, map: &Map, key: &[Value], value: &[Value]) -> Value {
        let key = self.buffer(key);
        let value = self.buffer(value);
        self.call(Helper::Update, &[map.into(), key, value, 0.into()])
    }

    /// Adds one to an entry of an array.
    pub fn count(&mut self, map: &Map, index: u64) {
        self.with_entry(map, index.into(), |code, counter| code.add_atomically(counter, 0, 1));
    }
}
