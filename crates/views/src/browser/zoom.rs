//! Narrows the browser's selection to what is under the cursor.

use crate::report::Report;
use oxperf_analysis::query::histogram::{CodeKey, Key, Row};
use oxperf_analysis::selection::Selection;
use oxperf_base::Tid;
use oxperf_format::sideband::KERNEL_NAME;

/// What can be zoomed into. Each can be, once.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ZoomTarget {
    Thread,
    File,
    Kernel,
}

pub(super) struct Zoom {
    pub target: ZoomTarget,
    /// For the title.
    pub description: String,
    /// What zooming out goes back to.
    pub earlier: Selection,
}

/// Narrows the report's selection, unless the row does not tell the target. `file` is that of the selected function.
pub(super) fn zoom_in(target: ZoomTarget, row: &Row, file: Option<String>, report: &mut Report) -> Option<Zoom> {
    let cell = |key: Key| report.cell_index(&key).map(|index| &row.cells[index]);
    let mut selection = report.grouping.selection.clone();
    let description = match (target, cell(Key::Thread)) {
        (ZoomTarget::Thread, Some(thread)) => {
            selection.tids = vec![Tid(thread.number as u32)];
            thread.text.trim().to_owned()
        }
        (ZoomTarget::Thread, None) => {
            let name = cell(Key::Comm)?.text.to_string();
            selection.comms = vec![name.clone()];
            name
        }
        (ZoomTarget::File, _) => {
            let name = file.or_else(|| Some(cell(Key::Code(CodeKey::Dso))?.text.to_string()))?;
            selection.dsos = vec![name.clone()];
            name
        }
        (ZoomTarget::Kernel, _) => {
            selection.dsos = vec![KERNEL_NAME.to_owned()];
            KERNEL_NAME.to_owned()
        }
    };
    Some(Zoom { target, description, earlier: std::mem::replace(&mut report.grouping.selection, selection) })
}
