#!/bin/bash
# One libvirt host:  host.sh FOLDER NAME NUMBER   with the switch's network namespace open as descriptor 3.
# It is pid 1 in namespaces of its own, so it changes nothing on the machine, and its guests end with it.
set -euo pipefail
lab=$1 name=$2 number=$3
own=$lab/$name

# Ahead of other work on the machine, so that a guest's load is what its firmware asks for.
renice -n -15 $$ > /dev/null
[ ! -e /proc/self/autogroup ] || echo -15 > /proc/self/autogroup
hostname "$name"
ip link set lo up
port=port$RANDOM  # That of an earlier life may take a moment to go.
ip link add eth0 address "52:54:00:00:00:0$number" type veth peer name "$port" netns /proc/self/fd/3
nsenter --net=/proc/self/fd/3 ip link set "$port" master switch up
ip address add "192.0.2.$number/24" dev eth0
ip link set eth0 up
exec 3<&-
mount -t sysfs sysfs /sys

mkdir -p "$own"/{etc/libvirt,libvirt,dev/net,drivers,run,var/{lib/images,log,cache}}
rm -rf "${own:?}"/run/*
# Debian's build looks this user up even when qemu.conf names another.
{ grep -v ^libvirt-qemu: /etc/passwd; echo libvirt-qemu:x:64055:64055::/:/bin/false; } > "$own/etc/passwd"
{ grep -v ^libvirt-qemu: /etc/group; echo libvirt-qemu:x:64055:; } > "$own/etc/group"
printf '127.0.0.1 localhost\n192.0.2.%s %s\n' "$number" "$name" > "$own/etc/hosts"
mount -t overlay overlay -o "lowerdir=$own/etc:/etc" /etc
mount --bind "$own/libvirt" /etc/libvirt
mount --bind "$own/run" /run
for part in lib log cache; do mount --bind "$own/var/$part" "/var/$part"; done
# A /dev without kvm: software emulation only, on every machine.
for device in null zero random urandom net/tun; do touch "$own/dev/$device"; mount --bind "/dev/$device" "$own/dev/$device"; done
mount --rbind "$own/dev" /dev

cat > /etc/libvirt/libvirtd.conf <<CONF
host_uuid = "7e57ab00-0000-4000-8000-00000000000$number"
auth_unix_rw = "none"
auth_unix_ro = "none"
unix_sock_rw_perms = "0700"
unix_sock_ro_perms = "0700"
log_filters = "1:qemu.qemu_migration"
log_outputs = "3:stderr 1:file:/var/log/migrations.log"
CONF
cat > /etc/libvirt/qemu.conf <<CONF
user = "root"
group = "root"
security_driver = "none"
dynamic_ownership = 0
remember_owner = 0
namespaces = []
cgroup_controllers = []
stdio_handler = "file"
migration_host = "192.0.2.$number"
CONF
for driver in qemu storage network interface; do
  ln -sf /usr/lib/*/libvirt/connection-driver/libvirt_driver_$driver.so "$own/drivers/"
done
source "$own/setup.sh"

# Not exec: pid 1 must reap, or libvirt waits 40 s for each QEMU that it ends. SIGUSR1 starts a daemon that was killed.
daemon() { LIBVIRT_DRIVER_DIR=$own/drivers /usr/sbin/libvirtd & }
trap daemon USR1
daemon
sleep infinity &
while true; do wait || true; done
