#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process: it runs /job, and reports on the second serial port.
/bin/busybox mkdir -p /proc /sys /dev /tmp /root /sbin /usr/bin /usr/sbin
/bin/busybox --install -s /bin
export PATH=/usr/bin:/bin HOME=/root CI=true RUST_BACKTRACE=1
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mount -t tracefs tracefs /sys/kernel/tracing
mount -t cgroup2 cgroup /sys/fs/cgroup
mount -t bpf bpf /sys/fs/bpf
chmod 1777 /tmp
# Debian's own level, 3, allows ordinary users nothing.
echo 2 >/proc/sys/kernel/perf_event_paranoid
# Until some controller is enabled, a fresh hierarchy gives its children no perf_event controller either.
echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
port=/dev/ttyS1
[ -e /dev/ttyAMA0 ] && port=/dev/ttyS0
stty -F $port raw -echo
cd /tmp || exit
{
    sh /job
    echo "exit status $?"
} </dev/null 2>&1 | cat >$port
reboot -f
