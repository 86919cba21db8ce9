//! The JSON of `perf data convert --to-json`.

use oxperf_analysis::Analysis;
use oxperf_analysis::feed::Batch;
use oxperf_analysis::module::Detail;
use oxperf_analysis::stack::Resolver;
use oxperf_base::Result;
use oxperf_format::features::feature;
use oxperf_format::sample::UNKNOWN;
use serde_json::{Value, json};
use std::io::Write;

/// perf leaves out what it does not know.
fn without_nulls(mut object: Value) -> Value {
    object.as_object_mut().into_iter().for_each(|object| object.retain(|_, value| !value.is_null()));
    object
}

fn headers(analysis: &Analysis, captured_on: Option<String>) -> Value {
    let (metadata, layout) = (analysis.metadata(), analysis.layout());
    let (features, size) = (&metadata.features, layout.and_then(|layout| layout.data_size));
    let cpus = features.get(feature::NRCPUS).and_then(|mut input| Some((input.u32()?, input.u32()?)));
    without_nulls(json!({
        "header-version": 1,
        "captured-on": captured_on,
        "data-offset": layout.map(|layout| layout.data_offset),
        "data-size": size,
        "feat-offset": layout.zip(size).map(|(layout, size)| layout.data_offset.saturating_add(size)),
        "hostname": features.string(feature::HOSTNAME),
        "os-release": features.string(feature::OSRELEASE),
        "arch": features.string(feature::ARCH),
        "cpu-desc": features.string(feature::CPUDESC),
        "cpuid": features.string(feature::CPUID),
        "nrcpus-online": cpus.map(|(_, online)| online),
        "nrcpus-avail": cpus.map(|(available, _)| available),
        "perf-version": features.string(feature::VERSION),
        "cmdline": features.command_line(),
    }))
}

pub fn write(analysis: &Analysis, captured_on: Option<String>, out: &mut (dyn Write + Send)) -> Result<()> {
    write!(out, "{{\"linux-perf-json-version\": 1,\n\"headers\": {},\n\"samples\": [", headers(analysis, captured_on))?;
    let formats = analysis.metadata().tracepoint_formats();
    let format = |text: &mut Vec<u8>, resolver: &mut Resolver, batch: &Batch| {
        for observation in batch.items.iter().filter_map(|item| batch.observe(item)) {
            resolver.resolve_stack(&observation);
            let (leaf, origin) = (resolver.leaf(&observation), observation.sample.origin);
            let callchain = if resolver.frames.is_empty() { std::slice::from_ref(&leaf) } else { &resolver.frames }.iter().map(|frame| {
                let site = resolver.sites().get(frame.site);
                let symbol = site.naming(Detail::default()).symbol.as_ref().map(|symbol| &symbol.name);
                without_nulls(json!({"ip": format!("{:#x}", frame.address), "symbol": symbol, "dso": symbol.map(|_| &site.module.name)}))
            });
            let mut sample = without_nulls(json!({
                "timestamp": origin.time.0,
                "pid": origin.pid.0 as i32,
                "tid": origin.tid.0 as i32,
                "cpu": Some(origin.cpu.0).filter(|cpu| *cpu != UNKNOWN),
                "comm": &*observation.task.comm,
                "callchain": callchain.collect::<Vec<_>>(),
            }));
            for field in
                formats.get(usize::from(observation.item.event)).into_iter().flatten().flat_map(|format| &format.fields)
            {
                sample
                    .as_object_mut()
                    .map(|sample| sample.entry(&field.name).or_insert(field.display(observation.sample.raw).into()));
            }
            _ = write!(text, ",\n{sample}");
        }
    };
    let mut is_first = true;
    analysis.run_in_order(Vec::new, format, |text, _| {
        let comma = usize::from(!text.is_empty() && std::mem::take(&mut is_first));
        Ok(out.write_all(&text[comma..]).map(|()| text.clear())?)
    })?;
    Ok(writeln!(out, "\n]}}")?)
}
