"""The driver for QEMU and KVM hosts under libvirt."""
