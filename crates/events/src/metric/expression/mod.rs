//! The expressions of metrics, in the syntax of perf's JSON files.

mod parse;

/// A metric's formula, as it is written or as it is planned.
#[derive(Clone, Debug, PartialEq)]
pub enum Expression {
    /// A constant.
    Number(f64),
    /// An event or another metric. Escapes are removed, and `@` has become `/`.
    Name(String),
    /// A fact about the machine or the run, such as `#num_cpus`.
    Literal(String),
    /// `has_event(EVENT)`: 1 if this machine has it, else 0.
    HasEvent(String),
    /// `source_count(EVENT)`: on how many PMUs it is counted.
    SourceCount(String),
    /// `cpu_count(EVENT)`: on how many CPUs of a line it is counted. For the uncore, those are sockets.
    CpuCount(String),
    /// `strcmp_cpuid_str(KEY)`: 1 if this is the processor, else 0.
    IsProcessor(String),
    /// An operator or a function, with its two operands.
    Binary(Operator, Box<[Expression; 2]>),
    /// `IF_TRUE if CONDITION else IF_FALSE`
    If {
        /// It holds unless it is 0.
        condition: Box<Expression>,
        /// The value if it holds.
        if_true: Box<Expression>,
        /// The value if it does not.
        if_false: Box<Expression>,
    },
    /// What is known only after counting. Only planning makes these.
    Counted(Operand),
}

/// A figure of one of a formula's inputs, which it names by their index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// Its count.
    Value(usize),
    /// The CPUs that have counted it.
    Cpus(usize),
}

/// What makes one value of two. The logical ones and the comparisons give 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    /// `|`
    Or,
    /// `^`
    Xor,
    /// `&`
    And,
    /// `<`
    Less,
    /// `>`
    Greater,
    /// `<=`
    AtMost,
    /// `>=`
    AtLeast,
    /// `+`
    Add,
    /// `-`
    Subtract,
    /// `*`
    Multiply,
    /// `/`
    Divide,
    /// `%`, of the whole parts.
    Remainder,
    /// `min`
    Min,
    /// `max`
    Max,
    /// `d_ratio`: division that gives 0 rather than no value.
    Ratio,
}

impl Operator {
    /// Not a number where there is no answer.
    pub fn apply(self, a: f64, b: f64) -> f64 {
        let truth = |is_true: bool| f64::from(u8::from(is_true));
        match self {
            _ if a.is_nan() || b.is_nan() => f64::NAN,
            Self::Or => truth(a != 0.0 || b != 0.0),
            Self::Xor => truth((a != 0.0) != (b != 0.0)),
            Self::And => truth(a != 0.0 && b != 0.0),
            Self::Less => truth(a < b),
            Self::Greater => truth(a > b),
            Self::AtMost => truth(a <= b),
            Self::AtLeast => truth(a >= b),
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Ratio if b == 0.0 => 0.0,
            Self::Divide if b == 0.0 => f64::NAN,
            Self::Divide | Self::Ratio => a / b,
            Self::Remainder => a.trunc() % b.trunc(),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
        }
    }
}

impl Expression {
    /// Evaluates a planned expression.
    pub fn evaluate(&self, counted: &impl Fn(Operand) -> f64) -> f64 {
        match self {
            Self::Number(number) => *number,
            Self::Counted(operand) => counted(*operand),
            Self::Binary(operator, operands) => {
                operator.apply(operands[0].evaluate(counted), operands[1].evaluate(counted))
            }
            Self::If { condition, if_true, if_false } => match condition.evaluate(counted) {
                condition if condition.is_nan() => f64::NAN,
                0.0 => if_false.evaluate(counted),
                _ => if_true.evaluate(counted),
            },
            Self::Name(_) | Self::Literal(_) => f64::NAN,
            Self::HasEvent(_) | Self::SourceCount(_) | Self::CpuCount(_) | Self::IsProcessor(_) => f64::NAN,
        }
    }
}
