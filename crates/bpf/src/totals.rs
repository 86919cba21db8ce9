//! Lengths of time, summed in the kernel by a key.

use crate::builder::Builder;
use crate::map::Map;
use crate::value::{Operation, Value};
use oxperf_base::Result;
use oxperf_base::text::printable_bytes;
use oxperf_format::bytes::until_nul;
use oxperf_format::histogram::{Buckets, Scale};

/// The words of a sum.
mod sum {
    pub const COUNT: usize = 0;
    pub const TOTAL: usize = 1;
    pub const LONGEST: usize = 2;
    /// With its bits flipped, so that a new sum's 0 stands for the longest time that there is.
    pub const SHORTEST: usize = 3;
    pub const NAME: usize = 4;
    pub const WORDS: usize = 6;
}

/// The lengths with one key, in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct Lengths {
    /// How many there were.
    pub count: u64,
    /// Their sum.
    pub total: u64,
    /// The least of them.
    pub shortest: u64,
    /// The greatest of them.
    pub longest: u64,
    /// The histogram's bucket that all of them are in; 0 without a histogram.
    pub bucket: usize,
}

/// What has been summed under one key.
pub(crate) struct Total {
    pub key: Vec<u64>,
    /// The name of the last task that added to it, or empty.
    pub name: String,
    pub lengths: Lengths,
}

/// A histogram's bucket is one more word of the key, so only the buckets that are used take room.
pub(crate) struct Totals {
    sums: Map,
    zeros: Map,
    overflows: Map,
    buckets: Option<Buckets>,
}

/// The text in some words that were copied from a task's name.
pub(crate) fn name_in(words: &[u64]) -> String {
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
    printable_bytes(until_nul(&bytes))
}

impl Totals {
    /// With room for `most_sums` pairs of a key and a bucket.
    pub fn new(key_words: usize, buckets: Option<Buckets>, most_sums: usize) -> Result<Self> {
        Ok(Self {
            sums: Map::hash(key_words + 1, sum::WORDS, most_sums)?,
            zeros: Map::array(sum::WORDS, 1)?,
            overflows: Map::per_cpu(1, 1)?,
            buckets,
        })
    }

    /// The key is the first `key_words` of `record`, and the task's name is at the word `name`.
    pub fn write_add(&self, code: &mut Builder, record: Value, key_words: usize, name: usize, length: Value) {
        code.scope(|code| {
            let bucket = self.buckets.map_or(0.into(), |buckets| write_bucket(code, buckets, length));
            let mut key: Vec<Value> = (0..key_words).map(|word| code.load(record, word)).collect();
            key.push(bucket);
            let sum = code.lookup_or_add(&self.sums, &key, &self.zeros);
            code.when(sum.is(0), |code| code.count(&self.overflows, 0));
            code.when(sum.is_not(0), |code| {
                let flipped = code.compute(u64::MAX.into(), Operation::Subtract, length);
                for (word, value) in [(sum::LONGEST, length), (sum::SHORTEST, flipped)] {
                    code.scope(|code| {
                        let extreme = code.load(sum, word);
                        code.when(value.exceeds(extreme), |code| code.store(sum, word, value));
                    });
                }
                code.add_atomically(sum, sum::TOTAL, length);
                code.add_atomically(sum, sum::COUNT, 1);
                for part in 0..2 {
                    let letters = code.load(record, name + part);
                    code.store(sum, sum::NAME + part, letters);
                }
            });
        });
    }

    /// How many lengths found no room.
    pub fn overflows(&self) -> u64 {
        self.overflows.total(0)
    }

    /// All that are not empty.
    pub fn read(&self) -> Vec<Total> {
        let mut totals = Vec::new();
        for mut key in self.sums.keys() {
            let words = self.sums.get(&key);
            if words.get(sum::COUNT).is_none_or(|count| *count == 0) {
                continue;
            }
            let lengths = Lengths {
                count: words[sum::COUNT],
                total: words[sum::TOTAL],
                shortest: !words[sum::SHORTEST],
                longest: words[sum::LONGEST],
                bucket: key.pop().unwrap_or(0) as usize,
            };
            totals.push(Total { key, name: name_in(&words[sum::NAME..]), lengths });
        }
        totals
    }
}

/// The index of the bucket whose [`Buckets::range`] holds `length`.
fn write_bucket(code: &mut Builder, buckets: Buckets, length: Value) -> Value {
    let index = code.variable(0);
    code.scope(|code| {
        let rest = code.compute(length, Operation::Divide, buckets.unit);
        match buckets.scale {
            // The number of its bits. With branches the verifier would follow each of 64 answers on its own.
            Scale::Doubling => {
                for bits in [32, 16, 8, 4, 2, 1] {
                    code.scope(|code| {
                        let high = code.compute(rest, Operation::ShiftRight, bits);
                        let shift = code.compute(0.into(), Operation::Subtract, high);
                        code.change(shift, Operation::ShiftRight, 63);
                        code.change(shift, Operation::Multiply, bits);
                        code.change(shift, Operation::And, 63);
                        code.change(rest, Operation::ShiftRight, shift);
                        code.change(index, Operation::Add, shift);
                    });
                }
                code.change(index, Operation::Add, rest);
            }
            Scale::Even { start, width } => code.block(|code, below| {
                code.jump_if(Value::from(start).exceeds(rest), below);
                code.change(rest, Operation::Subtract, start);
                code.change(rest, Operation::Divide, width);
                code.change(rest, Operation::Add, u64::from(start > 0));
                code.set(index, rest);
            }),
        }
    });
    let last = buckets.count as u64 - 1;
    code.when(index.exceeds(last), |code| code.set(index, last));
    index
}
