# shellcheck shell=dash
# Runs in a guest with 64 CPUs. Kernel memory is the growth of Slab, Percpu and VmallocUsed while the counters are open.
set -e
ulimit -n 200000
events=cpu-clock,task-clock,page-faults,minor-faults,major-faults,context-switches,cpu-migrations,alignment-faults
root=/sys/fs/cgroup
for number in $(seq 200); do mkdir "$root/g$number"; done
cat >inside <<'END'
read -r now _ </proc/uptime
kernel=$(awk '/^(Slab|Percpu|VmallocUsed)/ { sum += $2 } END { print sum }' /proc/meminfo)
echo "$now $kernel $(ls /proc/$PPID/fd | wc -l) $(awk '/^(VmHWM|RssAnon)/ { print $2 }' /proc/$PPID/status | xargs)"
[ -z "$1" ] || workload ping-pong 10000 "$1/g1" "$1/g2"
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
    # With intervals that are due at once, each line's time tells how long reading and printing take.
    $stat -I 1 --interval-count 9
    interval=$(grep -v '^#' counts | awk -F, 'NF > 3 { if (!first) first = $1; last = $1 } END { print 1000 * (last - first) / 8 }')
    echo "$start $before $(xargs <during) $interval" | awk -v job="$1${3:+ \`$3\`}, $2" '{
        printf "| %s | %d | %.1f MB | %.1f MB | %.1f MB | %.2f s | %.0f ms | %.0f us |\n",
            job, $5, ($4 - $2) / 1024, $6 / 1024, $7 / 1024, $3 - $1, $9, $8 / 1000
    }'
}

# The kernel parses its BTF once, for the first program that needs it.
measure oxperf 2 --bpf-counters >/dev/null
echo '| Tool, cgroups | Descriptors | Kernel memory | Peak memory | Of it, heap | Set-up | Interval | Switch |'
echo '|---|---|---|---|---|---|---|---|'
echo "| Not counting | | | | | | | $(($(workload ping-pong 10000 $root/g1 $root/g2) / 1000)) us |"
measure oxperf 20 --bpf-counters
measure oxperf 200 --bpf-counters
for cgroups in 20 80; do
    measure oxperf $cgroups
    measure perf $cgroups
done
