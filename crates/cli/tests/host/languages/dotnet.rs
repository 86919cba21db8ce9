//! C#, on .NET.

use super::{Stacks, add_programs, lab_with_runtime};
use crate::support::Lab;

const FUNCTIONS: [&str; 3] = ["Ratio::Outer", "Ratio::Heavy", "Ratio::Light"];

/// With `ratio.dll`, and a `dotnet` that needs no other library.
fn lab_with_program(version: u32) -> Option<Lab> {
    let lab = lab_with_runtime(&format!("dotnet{version}"))?;
    add_programs(&lab, "Ratio.cs");
    let options = format!(r#""framework": {{"name": "Microsoft.NETCore.App", "version": "{version}.0.0"}}"#);
    lab.write("ratio.runtimeconfig.json", format!(r#"{{"runtimeOptions": {{{options}}}}}"#));
    lab.succeed(
        r#"home=$(readlink -f "${PATH%%:*}/../lib/dotnet"); framework=$(echo "$home"/shared/Microsoft.NETCore.App/*)
           printf '#!/bin/sh\nDOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 exec "%s/dotnet" "$@"\n' "$home" >dotnet; chmod +x dotnet
           for name in Private.CoreLib Runtime Console Diagnostics.Process ComponentModel.Primitives; do
             set -- "$@" "-r:$framework/System.$name.dll"
           done
           ./dotnet "$home"/sdk/*/Roslyn/bincore/csc.dll -nologo -optimize -warnaserror "$@" Ratio.cs -out:ratio.dll"#,
    );
    Some(lab)
}

fn check(lab: &Lab) {
    let left_behind = "pid=$(oxperf script -G -F pid | sort -u | tr -d ' '); ls /tmp | grep -E -- \"-$pid[.]\" || true";
    lab.succeed("oxperf profile ./dotnet ratio.dll 2");
    let stacks = Stacks::of(lab, "");
    stacks.assert_three_to_one(FUNCTIONS);
    // The runtime's own threads have no frames of the program.
    assert!(
        stacks.through(&["coreclr_execute_assembly", "Ratio::Main"]) > 0.9 * stacks.through(&["dotnet"]),
        "{stacks}"
    );
    assert_eq!(lab.out(left_behind), "");
    let rows_of_heavy =
        |keys| lab.out(&format!("oxperf report --stdio -g none -s {keys}")).matches("Ratio::Heavy").count();
    assert_eq!([rows_of_heavy("sym"), rows_of_heavy("sym,tier")], [1, 2]);

    // The second time it has been told to stop before.
    lab.succeed(
        r#"./dotnet ratio.dll 100 >out & pid=$!; trap 'kill $pid' EXIT; await test -s out
           for ticks in 20 100; do
             end=$(($(cut -d' ' -f14 /proc/$pid/stat) + ticks))
             oxperf profile -p $pid -- sh -c "while [ \$(cut -d' ' -f14 /proc/$pid/stat) -lt $end ]; do sleep 0.1; done"
           done"#,
    );
    Stacks::of(lab, "").assert_three_to_one(FUNCTIONS);
    assert_eq!(lab.out(left_behind), "");

    let ran = lab.succeed("oxperf profile --no-jit-options ./dotnet ratio.dll 1");
    assert!(lab.share("Ratio::") == 0.0 && ran.err.contains("made at run time"), "{}", ran.err);
}

#[test]
fn version_8_is_named_launched_or_attached_and_leaves_no_file() {
    let Some(lab) = lab_with_program(8) else { return };
    check(&lab);
}

#[test]
#[ignore = "needs another version"]
fn so_is_version_10() {
    let Some(lab) = lab_with_program(10) else { return };
    check(&lab);
}
