//! `report --stdio`, laid out as perf does.

mod breakdown;
mod columns;
mod forest;
mod graph;
mod hierarchy;
mod layout;
mod plan;
mod print;
mod sections;
mod steps;
mod style;
mod table;

pub use columns::{Column, Figure, Whole};
pub use forest::Tables;
pub(crate) use graph::GraphPrinter;
pub use layout::Report;
pub use plan::{ReportOptions, ReportPlan};
pub use print::{abbreviate, count_of_samples};
pub use sections::Section;
pub(crate) use sections::{Line, Lines};
pub(crate) use steps::Steps;
pub use style::{Amount, Form, GraphStyle};
pub(crate) use table::Table;
