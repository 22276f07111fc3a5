"""A domain's XML, with the CPUs and the NUMA node that it was allocated on another host."""

from xml.dom import minidom  # ElementTree would rename the prefixes of other programs' metadata.

from trimtab.api.allocation import Runtime
from trimtab.api.cpu_lists import parse_cpu_list


def repinned(xml: str, runtime: Runtime) -> str:
    """Each vCPU gets one CPU if there are just enough. Otherwise all share them, as QEMU's own threads do."""
    assert runtime.cpuset
    document, cpus = minidom.parseString(xml), parse_cpu_list(runtime.cpuset)
    root = document.documentElement
    assert root

    def children(parent: minidom.Element, *tags: str) -> list[minidom.Element]:
        return [node for node in parent.childNodes if isinstance(node, minidom.Element) and node.tagName in tags]

    def add(parent: minidom.Element, tag: str, **attributes: object) -> minidom.Element:
        element = parent.appendChild(document.createElement(tag))
        for name, value in attributes.items():
            element.setAttribute(name, str(value))
        return element

    [vcpu] = children(root, "vcpu")
    vcpu.setAttribute("placement", "static")
    vcpu.setAttribute("cpuset", runtime.cpuset)  # for those that are plugged in later
    count = int(vcpu.getAttribute("current") or "".join(node.nodeValue or "" for node in vcpu.childNodes))
    [tuning] = children(root, "cputune") or [add(root, "cputune")]
    for pin in children(tuning, "vcpupin", "emulatorpin", "iothreadpin"):
        tuning.removeChild(pin)
    for number, cpu in enumerate(cpus if len(cpus) == count else ()):
        add(tuning, "vcpupin", vcpu=number, cpuset=cpu)

    # Memory is bound only if it was before, since that needs the host's cpuset controller.
    for binding in children(root, "numatune"):
        if runtime.numa_node is None:
            root.removeChild(binding)
            continue
        for part in children(binding, "memory", "memnode"):
            part.setAttribute("nodeset", str(runtime.numa_node))
            if part.hasAttribute("placement"):
                part.removeAttribute("placement")
    return root.toxml()
