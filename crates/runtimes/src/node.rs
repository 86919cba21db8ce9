//! Node.js

pub const PROGRAMS: &[&str] = &["node", "nodejs"];

pub const NAMING_OPTIONS: &[&str] = &[
    "--perf-basic-prof",
    "--interpreted-frames-native-stack",
    // The map comes with a log, which would be left in the user's folder.
    "--no-logfile-per-isolate",
    "--logfile=/dev/null",
];
