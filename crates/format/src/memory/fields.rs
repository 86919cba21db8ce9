//! The bits of a `data_src`.

use crate::bytes::BitField;

// The members of `union perf_mem_data_src`.
pub const OPERATION: BitField = BitField { start: 0, width: 5 };
pub const LEVEL: BitField = BitField { start: 5, width: 14 };
pub const SNOOP: BitField = BitField { start: 19, width: 5 };
pub const LOCK: BitField = BitField { start: 24, width: 2 };
pub const TLB: BitField = BitField { start: 26, width: 7 };
pub const LEVEL_NUMBER: BitField = BitField { start: 33, width: 4 };
pub const REMOTE: BitField = BitField { start: 37, width: 1 };
pub const MORE_SNOOP: BitField = BitField { start: 38, width: 2 };
pub const BLOCK: BitField = BitField { start: 40, width: 3 };
pub const HOPS: BitField = BitField { start: 43, width: 3 };

// Bits of both `LEVEL` and `TLB`.
pub const HIT: u64 = 1 << 1;
pub const MISS: u64 = 1 << 2;
