//! Arm's own tables, from its `telemetry-solution` repository. Their formulas are in perf's syntax already.

use super::entry::{Entry, Flaw, check_size};
use super::table::{Origin, Table, VendorEvent};
use crate::definitions::Metric;
use crate::owner::Owner;
use crate::pmu::Alias;
use crate::processor::Midr;
use serde_json::Value;

/// Real trees have four levels.
const DEEPEST_LEVEL: u8 = 8;

/// `None` if it is not in this format.
pub fn read(document: &Value) -> Option<Result<Table, Flaw>> {
    let document = Entry::of(document)?;
    Some(read_product(document, document.object("product_configuration")?))
}

fn read_product(document: Entry, product: Entry) -> Result<Table, Flaw> {
    let number = |key| product.number(key)?.ok_or(format!("its product has no {key}"));
    let mut design = Midr::of_design(number("implementer")? & 0xff, number("part_num")? & 0xfff);
    design.0 |= (number("major_revision").unwrap_or(0) & 0xf) << 20 | number("minor_revision").unwrap_or(0) & 0xf;
    check_size(document.named("metrics").count())?;
    let owner = Owner::ArmCores(design);
    let mut table = Table { origin: Origin::Arm(product.required("product_name")?, design), ..Table::default() };
    for (name, event) in document.named("events") {
        // The others are for traces.
        let Some(code) = event.number("code").map_err(|flaw| format!("event {name}: {flaw}"))? else { continue };
        let alias = Alias {
            name: name.to_lowercase(),
            terms: format!("event={code:#x}"),
            description: event.text("title").unwrap_or_default(),
            ..Alias::default()
        };
        table.events.push(VendorEvent { owner: owner.clone(), alias });
    }
    for (name, metric) in document.named("metrics") {
        let unit = metric.text("units").unwrap_or_default();
        table.metrics.push(Metric {
            unit: if unit.starts_with("percent") { "%".to_owned() } else { unit },
            description: metric.text("description").unwrap_or_default(),
            owner: owner.clone(),
            sample_events: metric.words("sample_events"),
            ..Metric::new(&name, &metric.required("formula").map_err(|flaw| format!("metric {name}: {flaw}"))?)
        });
    }
    for (name, group) in document.object("groups").into_iter().flat_map(|groups| groups.named("metrics")) {
        add_to_group(&mut table.metrics, &group.words("metrics"), &name);
    }
    let method = document.object("methodologies").and_then(|methods| methods.object("topdown_methodology"));
    if let Some(tree) = method.and_then(|method| method.object("decision_tree")) {
        add_levels(tree, &mut table.metrics);
    }
    Ok(table)
}

fn add_to_group(metrics: &mut [Metric], members: &[String], group: &str) {
    for metric in metrics.iter_mut().filter(|metric| members.contains(&metric.name)) {
        metric.groups.push(group.to_owned());
    }
}

/// What follows a node is either its parts, or groups of other metrics.
fn add_levels(tree: Entry, metrics: &mut [Metric]) {
    let mut names = tree.words("root_nodes");
    for level in 1..=DEEPEST_LEVEL {
        add_to_group(metrics, &names, &format!("TopdownL{level}"));
        let mut next_names = Vec::new();
        for node in tree.list("metrics") {
            let Some(name) = node.text("name").filter(|name| names.contains(name)) else { continue };
            let next = node.words("next_items");
            let is_next = |metric: &&Metric| metric.names().any(|known| next.iter().any(|item| item == known));
            let members: Vec<String> = metrics.iter().filter(is_next).map(|metric| metric.name.clone()).collect();
            add_to_group(metrics, &members, &format!("{name}_group"));
            next_names.extend(next);
        }
        names = next_names;
    }
}
