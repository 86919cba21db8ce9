//! Java's HotSpot virtual machine.

pub const PROGRAMS: &[&str] = &["java"];

pub const NAMING_OPTIONS: &[&str] = &[
    // Older versions lack the map, and should still start.
    "-XX:+IgnoreUnrecognizedVMOptions",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:+DumpPerfMapAtExit",
    "-XX:+PreserveFramePointer",
];
