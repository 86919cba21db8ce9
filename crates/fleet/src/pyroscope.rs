//! A table as requests to Pyroscope's `/ingest`.

use crate::labels::{self, CGROUP, PID, SERVICE};
use crate::table::{Amount, RowKey, Rows, Table};
use crate::{gzip, pprof};
use std::collections::BTreeMap;

/// Below the server's address.
pub const PATH: &str = "/ingest";

/// One service's profile of one event.
pub struct Request {
    /// What follows the `?`.
    pub query: String,
    /// Gzipped pprof.
    pub body: Vec<u8>,
}

/// The server takes no other letters, and none of these needs escaping in a query.
fn application_name(service: &str) -> String {
    service.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"-._".contains(letter), "_")
}

/// For a table of one interval. A request can name only one service, and its other labels are those of its samples.
pub fn requests(table: &Table) -> std::io::Result<Vec<Request>> {
    const SECOND: i64 = 1_000_000_000;
    let name_of = |origin| application_name(labels::service(&Vec::from_iter(table.labels(origin))));
    let names: Vec<String> = table.origins.iter().map(name_of).collect();
    let mut groups = BTreeMap::<_, Vec<(RowKey, Amount)>>::new();
    for (key, amount) in table.sorted_rows() {
        groups.entry((&names[key.origin.index()], key.event.index())).or_default().push((key, amount));
    }
    let mut requests = Vec::new();
    for ((name, _), rows) in groups {
        let span = table.origins[rows[0].0.origin].span.unwrap_or_default();
        // Each distinct set of labels is a series of the server's, and these would make ever more.
        let profile = pprof::encode(table, &rows, |key| ![PID, CGROUP, SERVICE].contains(&key));
        let (from, until) = (span.start / SECOND, span.end() / SECOND);
        let query = format!("name={name}&from={from}&until={until}&format=pprof&spyName=oxperf");
        requests.push(Request { query, body: gzip(&profile)? });
    }
    Ok(requests)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scope::Scope;
    use crate::testing::{rows, table};
    use std::io::Read;

    #[test]
    fn each_service_has_a_request_with_a_name_that_is_only_text() {
        let sent = requests(&table(&[
            "cpu-clock host=a,pid=1,process=x{a&b} main 5 1",
            "cpu-clock host=a,pid=2,process=nginx,unit=web.service main 7 1",
            "cpu-clock host=a,pid=3,process=nginx,unit=web.service main 8 1",
        ]));
        let [web, other] = &sent.unwrap()[..] else { panic!() };
        assert_eq!(web.query, "name=web&from=1798891200&until=1798891260&format=pprof&spyName=oxperf");
        assert!(other.query.starts_with("name=x_a_b_&from="));
        let mut profile = Vec::new();
        gzip::inflating(&web.body).read_to_end(&mut profile).unwrap();
        let contents = pprof::read(&pprof::decode(&profile).unwrap(), &Scope::whole()).unwrap();
        assert_eq!(rows(&contents.table), ["cpu-clock host=a,process=nginx,unit=web.service main 15 2"]);
    }
}
