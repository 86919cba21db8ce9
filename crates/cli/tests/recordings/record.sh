#!/bin/sh
# Makes the recordings of this folder, in a guest that has `app` in /tmp/v1. See README.md.
set -e
cd /tmp/v1
record() {
    name=$1
    shift
    oxperf record -q -N -F 499 -o "$name.data" "$@"
}
record plain -e cpu-clock:u -g --sample-cpu ./app s
record compressed -e cpu-clock:u -g -z ./app l
record auto -e cpu-clock:u --call-graph auto ./app s
record dwarf -e cpu-clock:u --call-graph dwarf,256 ./app s
record wall --wall ./app w
record two-events -e '{cpu-clock:u,page-faults/period=4/u}' -d ./app s
oxperf archive -i plain.data -o named.data
oxperf stat record -o stat.data -e task-clock,page-faults,context-switches ./app s
oxperf stat record -o stat-by-cpu.data -a -I 30 -e cpu-clock,page-faults ./app s

oxperf sched record -q -N -o sched.data ./app w
oxperf lock record -q -N -o lock.data workload contend 6
for name in irqbypass kvm kvm-amd; do
    insmod "/modules/$(uname -r)/$name.ko.xz"
done
oxperf kvm stat record -q -N -o kvm.data workload vm 5

# Of the kernel's symbols, only those that the stacks pass through, and the bounds of its sections.
for name in wall lock; do
    oxperf script -i "$name.data" -F ip,sym
done | awk '$1 ~ /^ffff/ { print $2 }' | sort -u >wanted
awk 'NR == FNR { wanted[$1]; next } $3 in wanted || $3 ~ /^(_text|_stext|_etext|__(sched|lock)_text_(start|end))$/' \
    wanted /proc/kallsyms >kallsyms
