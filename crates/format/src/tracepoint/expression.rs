//! The C expressions in a tracepoint's `print fmt`.

use super::field::{sign_extend, zero_extend};

/// Fields are given by their index in the format.
#[derive(Clone, Debug)]
pub enum Expression {
    Number(u64),
    Text(Vec<u8>),
    Field(usize),
    Element {
        field: usize,
        index: Box<Self>,
    },
    /// Of a dynamic array, in bytes.
    Length {
        field: usize,
    },
    Cast {
        to: IntegerType,
        operand: Box<Self>,
    },
    Binary {
        operator: Operator,
        left: Box<Self>,
        right: Box<Self>,
    },
    Choice {
        condition: Box<Self>,
        then: Box<Self>,
        otherwise: Box<Self>,
    },
    /// The names of the bits that are set.
    Flags {
        value: Box<Self>,
        separator: Vec<u8>,
        names: Vec<NamedValue>,
    },
    /// The name of the value.
    Symbolic {
        value: Box<Self>,
        names: Vec<NamedValue>,
    },
    Hex {
        data: Box<Self>,
        length: Box<Self>,
        is_spaced: bool,
    },
    Array {
        data: Box<Self>,
        count: Box<Self>,
        element_size: Box<Self>,
    },
    Bitmask {
        field: usize,
    },
}

/// The target of a cast.
#[derive(Clone, Copy, Debug)]
pub struct IntegerType {
    /// In bytes.
    pub size: usize,
    pub is_signed: bool,
}

impl IntegerType {
    pub fn convert(self, value: u64) -> u64 {
        if self.is_signed { sign_extend(value, self.size) } else { zero_extend(value, self.size) }
    }
}

/// An entry like `{ 1, "NAME" }`.
#[derive(Clone, Debug)]
pub struct NamedValue {
    pub value: u64,
    pub name: Vec<u8>,
}

/// C's binary operators.
#[derive(Clone, Copy, Debug)]
pub enum Operator {
    Or,
    And,
    BitOr,
    BitXor,
    BitAnd,
    Equal,
    NotEqual,
    AtMost,
    AtLeast,
    Less,
    Greater,
    ShiftLeft,
    ShiftRight,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Operator {
    /// Comparisons are signed. What C leaves undefined is zero.
    pub fn apply(self, left: u64, right: u64) -> u64 {
        let order = || left.cast_signed().cmp(&right.cast_signed());
        match self {
            Self::Or => (left != 0 || right != 0).into(),
            Self::And => (left != 0 && right != 0).into(),
            Self::BitOr => left | right,
            Self::BitXor => left ^ right,
            Self::BitAnd => left & right,
            Self::Equal => (left == right).into(),
            Self::NotEqual => (left != right).into(),
            Self::AtMost => order().is_le().into(),
            Self::AtLeast => order().is_ge().into(),
            Self::Less => order().is_lt().into(),
            Self::Greater => order().is_gt().into(),
            Self::ShiftLeft => left.unbounded_shl(right.min(64) as u32),
            Self::ShiftRight => left.unbounded_shr(right.min(64) as u32),
            Self::Add => left.wrapping_add(right),
            Self::Subtract => left.wrapping_sub(right),
            Self::Multiply => left.wrapping_mul(right),
            Self::Divide => left.checked_div(right).unwrap_or(0),
            Self::Remainder => left.checked_rem(right).unwrap_or(0),
        }
    }
}

// These do at once what does not depend on the record.
impl Expression {
    pub fn binary(operator: Operator, left: Self, right: Self) -> Self {
        match (left, right) {
            (Self::Number(left), Self::Number(right)) => Self::Number(operator.apply(left, right)),
            (left, right) => Self::Binary { operator, left: left.into(), right: right.into() },
        }
    }

    pub fn choice(condition: Self, then: Self, otherwise: Self) -> Self {
        match condition {
            Self::Number(0) => otherwise,
            Self::Number(_) => then,
            _ => Self::Choice { condition: condition.into(), then: then.into(), otherwise: otherwise.into() },
        }
    }

    pub fn cast(to: IntegerType, operand: Self) -> Self {
        match operand {
            Self::Number(value) => Self::Number(to.convert(value)),
            _ => Self::Cast { to, operand: operand.into() },
        }
    }
}
