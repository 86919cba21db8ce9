# shellcheck shell=dash
# Runs in a guest with 254 CPUs, the most that QEMU emulates without x2APIC.
# Kernel memory is the growth of Slab, Percpu and VmallocUsed while the counters are open.
set -e
for online in /sys/devices/system/cpu/cpu[0-9]*/online; do echo 1 >"$online"; done
ulimit -n 200000
events=cpu-clock,task-clock,page-faults,minor-faults,major-faults,context-switches,cpu-migrations,alignment-faults
root=/sys/fs/cgroup
for number in $(seq 200); do mkdir "$root/g$number"; done
cat >inside <<'END'
read -r now _ </proc/uptime
kernel=$(awk '/^(Slab|Percpu|VmallocUsed)/ { sum += $2 } END { print sum }' /proc/meminfo)
echo "$now $kernel $(ls /proc/$PPID/fd | wc -l) $(awk '/^(VmHWM|RssAnon)/ { print $2 }' /proc/$PPID/status | xargs)"
[ -n "$1" ] || exit 0
workload ping-pong 10000 "$1/g1" "$1/g2"
for cpu in 0 $(($(nproc --all) / 2)) $(($(nproc --all) - 1)); do taskset -c $cpu workload tour 1000 "$1/g3"; done
END

measure() {
    stat="$1 stat -a -x, -o counts -e $events --for-each-cgroup $(seq -s, "$2" | sed 's/[0-9][0-9]*/g&/g') $3"
    # What the last run has freed must not serve this one.
    for turn in 1 2 3; do
        sleep 3
        echo "$turn" >/proc/sys/vm/drop_caches
    done
    for cache in /sys/kernel/slab/*/shrink; do echo 1 >"$cache"; done
    before=$(sh inside | cut -d' ' -f2)
    read -r start _ </proc/uptime
    $stat -- sh inside $root >during
    faults=$(awk -F, '$3 == "page-faults" && $4 == "g3" { print $1 }' counts)
    if [ "$faults" -lt 3000 ] || [ "$faults" -gt 3030 ]; then
        echo "$stat counted $faults of 3,000 faults"
        exit 1
    fi
    # With intervals that are due at once, each line's time tells how long reading and printing take.
    $stat -I 1 --interval-count 9
    interval=$(grep -v '^#' counts | awk -F, 'NF > 3 { if (!first) first = $1; last = $1 } END { print 1000 * (last - first) / 8 }')
    echo "$start $before $(xargs <during) $interval $faults" | awk -v job="$1${3:+ \`$3\`}, $2" '{
        printf "| %s | %d | %.1f MB | %.1f MB | %.1f MB | %.2f s | %.0f ms | %.0f us | %d |\n",
            job, $5, ($4 - $2) / 1024, $6 / 1024, $7 / 1024, $3 - $1, $9, $8 / 1000, $10
    }'
}

# The kernel parses its BTF once, for the first program that needs it, and each CPU's caches fill when it is first used.
measure oxperf 3 --bpf-counters >/dev/null
echo '| Tool, cgroups | Descriptors | Kernel memory | Peak memory | Of it, heap | Set-up | Interval | Switch | Faults |'
echo '|---|---|---|---|---|---|---|---|---|'
echo "| Not counting | | | | | | | $(($(workload ping-pong 10000 $root/g1 $root/g2) / 1000)) us | |"
measure oxperf 20 --bpf-counters
measure oxperf 200 --bpf-counters
measure oxperf 20
measure perf 20
