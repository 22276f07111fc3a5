#!/bin/bash
# isolate.sh FOLDER COMMAND...   Prepares fresh namespaces for a kubelet, and runs the command in them.
# It is pid 1 there, so it changes nothing on the machine, and every daemon and pod ends with it.
set -euo pipefail
folder=$1
shift
[ $$ = 1 ] || { echo "Run this through: make test-cluster" >&2; exit 2; }

hostname node
ip link set lo up
ip address add 10.96.0.1/32 dev lo  # The API server listens on its Service's address, so no kube-proxy is needed.

for path in run var/lib var/log; do
  mkdir -p "$folder/$path"
  mount --bind "$folder/$path" "/$path"
done

mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
for controller in cpu cpuacct cpuset memory devices freezer blkio pids name=systemd; do
  # Some machines have several controllers in one hierarchy, which can only be mounted whole.
  options=$(cut -d: -f2 /proc/self/cgroup | grep -w "$controller")
  mkdir "/sys/fs/cgroup/${controller#name=}"
  mount -t cgroup -o "${options/#name=/none,name=}" cgroup "/sys/fs/cgroup/${controller#name=}"
done

# The kubelet would change these for the whole machine. It gets private files instead.
mkdir "$folder/sysctl"
for setting in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes}; do
  cat "/proc/sys/$setting" > "$folder/sysctl/${setting##*/}"
  mount --bind "$folder/sysctl/${setting##*/}" "/proc/sys/$setting"
done
mount --make-rshared /

# Not exec: pid 1 must reap the containers' processes.
"$@" || exit
