# The image must contain the programs that are named here.
move:
  command: [virsh, "--connect=qemu+tls://{source}/system", migrate, --live, --persistent, --undefinesource,
            "--domain={workload}", "--desturi=qemu+tls://{target}/system"]
cancel:
  command: [virsh, "--connect=qemu+tls://{source}/system", domjobabort, "--domain={workload}"]
