# shellcheck shell=dash
# Runs in a guest with 64 CPUs. Kernel memory is the growth of Slab, Percpu and VmallocUsed while the counters are open.
set -e
ulimit -n 200000
events=cpu-clock,task-clock,page-faults,minor-faults,major-faults,context-switches,cpu-migrations,alignment-faults
root=/sys/fs/cgroup
for number in $(seq 200); do mkdir "$root/g$number"; done
cat >inside <<'END'
echo "$(find /proc/$PPID/fd -mindepth 1 | wc -l) $(awk '/^(Slab|Percpu|VmallocUsed)/ { sum += $2 } END { print sum }' /proc/meminfo) $(cut -d' ' -f1 /proc/uptime)"
[ -z "$1" ] || workload ping-pong 3000 "$1/g1" "$1/g2"
END

measure() {
    stat="$1 stat -a -x, -e $events --for-each-cgroup $(seq -s, "$2" | sed 's/[0-9][0-9]*/g&/g') $3"
    sleep 2
    before=$(sh inside)
    # With intervals that are due at once, each line's time tells how long reading and printing take.
    # shellcheck disable=SC2086
    time -f %M -o peak $stat -o counts -- sh inside $root >during
    # shellcheck disable=SC2086
    $stat -o counts -I 1 --interval-count 4
    interval=$(grep -v '^#' counts | awk -F, 'NF > 3 { if (!first) first = $1; last = $1 } END { print 1000 * (last - first) / 3 }')
    echo "$before $(xargs <during) $(cat peak) $interval" | awk -v job="$1 $3, $2 cgroups" \
        '{ printf "| %s | %d | %.1f MB | %.1f MB | %.2f s | %.0f ms | %.0f us |\n", job, $4, ($5 - $2) / 1024, $8 / 1024, $6 - $3, $9, $7 / 1000 }'
}

echo '| Job | Descriptors | Kernel memory | Peak memory | Set-up | Interval | Switch |'
echo '|---|---|---|---|---|---|---|'
echo "| not counting | | | | | | $(($(workload ping-pong 3000 $root/g1 $root/g2) / 1000)) us |"
measure oxperf 20 --bpf-counters
measure oxperf 200 --bpf-counters
for cgroups in 20 80; do
    measure oxperf $cgroups
    measure perf $cgroups
done
