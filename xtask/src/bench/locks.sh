# shellcheck shell=dash
# Runs in a guest whose clock counts instructions. The sampled event never fires, so only the hooks cost anything.
# A call of `uname` takes and releases one rwsem for reading; one of `kill`, whose signal is ignored, one spinlock.
set -e
calls=100000
measure() {
    hooked=$(oxperf record -q -N -e alignment-faults -c 1 --filter "lock_held($1)" workload timed $calls "$2")
    plain=$(oxperf record -q -N -e alignment-faults -c 1 workload timed $calls "$2")
    echo "| \`lock_held($1)\` | $3 | $plain | $hooked | $((hooked - plain)) |"
}
echo '| Filter | The lock that is taken | Without | With | Added |'
echo '|---|---|---|---|---|'
measure mmap_lock:W 0 'any (owner field)'
measure cgroup_mutex 0 'any (owner field)'
measure namespace_sem:R 0 'another rwsem'
measure mmap_lock:R 0 'another rwsem'
measure uts_sem:R 0 'that rwsem'
measure rq_lock 1 'another spinlock'
measure siglock 1 'that spinlock'
