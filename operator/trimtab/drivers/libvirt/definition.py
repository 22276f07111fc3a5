"""What a domain's XML says: its size, and all that it needs of a host."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, replace
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from trimtab.api.cpu_lists import parse_cpu_list

KIB = 1024

# What no other host can provide, or QEMU cannot migrate.
_HOST_DEVICES = {
    "devices/hostdev[@type='pci']": "a PCI device",
    "devices/hostdev[@type='usb']": "a USB device",
    "devices/hostdev[@type='mdev']": "a mediated device",
    "devices/hostdev[@type='scsi']": "a SCSI device",
    "devices/hostdev[@type='scsi_host']": "a SCSI adapter",
    "devices/interface[@type='hostdev']": "a network card",
    "devices/interface[@type='vdpa']": "a vDPA device",
    "devices/disk[@type='nvme']": "an NVMe drive",
    "devices/disk[@type='vhostuser']": "a vhost-user disk",
    "devices/disk[@type='dir']": "a folder",
    "devices/disk/transient": "a transient disk",
    "devices/filesystem": "a folder",
    "devices/shmem": "shared memory",
    "devices/tpm/backend[@type='passthrough']": "the TPM",
    "devices/serial[@type='dev']": "a serial port",
    "devices/input[@type='evdev']": "an input device",
    "devices/input[@type='passthrough']": "an input device",
    "devices/video/model/acceleration[@accel3d='yes']": "3D acceleration",
    "launchSecurity": "memory encryption",
}
# What a host must have under the same name: the kind, where the XML names it, and in which attribute.
_NAMED_NEEDS = (
    ("network", "devices/interface/source", "network"),
    ("interface", "devices/interface[@type='bridge']/source", "bridge"),
    ("interface", "devices/interface[@type='direct']/source", "dev"),
    ("network filter", "devices/interface/filterref", "filter"),
    ("secret", "devices/disk//secret", "uuid"),
    ("secret", "devices/disk//secret", "usage"),
    ("security model", "seclabel", "model"),
)


@dataclass(frozen=True)
class Machine:
    """What a host's QEMU must be able to emulate."""

    emulator: str | None
    architecture: str | None
    type: str | None  # such as pc-q35-7.2
    accelerator: str | None
    cpu: str | None  # as XML; None if any CPU will do


@dataclass(frozen=True)
class Image:
    """A file, a block device or a pool's volume."""

    path: str  # of a pool's volume, only its name
    pool: str | None = None
    block: bool = False
    disk: str | None = None  # the guest's name for it, such as vda, if the guest writes to it
    format: str = "raw"
    shareable: bool = False  # with other guests
    attached: bool = True  # False if only its next start has it


@dataclass(frozen=True)
class Definition:
    machine: Machine
    passes_host_cpu: bool
    vcpus: int
    memory: int
    huge_page_size: int | None  # 0 for the host's default
    images: tuple[Image, ...]
    host_devices: tuple[str, ...]
    needs: frozenset[tuple[str, str]]  # kinds and names
    pinned_cpus: tuple[int, ...]  # empty unless each vCPU has a CPU to itself
    named_cpus: frozenset[int]
    named_numa_nodes: frozenset[int]
    nvram: Image | None
    has_tpm_state: bool
    has_unpinned_tsc: bool

    def with_next_start(self, saved: "Definition") -> "Definition":
        """A running guest needs what it will start with too, or it would arrive unable to boot."""
        attached = {(image.pool, image.path) for image in self.images}
        later = (replace(image, attached=False) for image in saved.images if (image.pool, image.path) not in attached)
        devices = tuple(sorted({*self.host_devices, *saved.host_devices}))
        return replace(self, images=(*self.images, *later), host_devices=devices, needs=self.needs | saved.needs)


def parse_definition(xml: str) -> Definition:
    """From libvirt's own output, in which sizes are in KiB."""
    root = ElementTree.fromstring(xml)
    vcpus = int(attribute(root, "vcpu", "current") or root.findtext("vcpu") or 1)
    pins = {int(pin.get("vcpu", 0)): parse_cpuset(pin.get("cpuset", "")) for pin in root.findall("cputune/vcpupin")}
    own_cpus = {cpu for vcpu in range(vcpus) if len(pins.get(vcpu, ())) == 1 for cpu in pins[vcpu]}
    huge_pages = root.find("memoryBacking/hugepages")
    nvram = root.findtext("os/nvram", "").strip() or attribute(root, "os/nvram/source", "file")
    return Definition(
        machine=Machine(
            root.findtext("devices/emulator"),
            attribute(root, "os/type", "arch"),
            attribute(root, "os/type", "machine"),
            root.get("type"),
            cpu_model(root.find("cpu[@mode='custom']")),
        ),
        passes_host_cpu=attribute(root, "cpu", "mode") in ("host-passthrough", "maximum"),
        vcpus=vcpus,
        memory=int(root.findtext("memory") or 0) * KIB,
        huge_page_size=None if huge_pages is None else int(attribute(huge_pages, "page", "size") or 0) * KIB,
        images=tuple(_images(root)),
        host_devices=tuple(sorted({what for path, what in _HOST_DEVICES.items() if root.find(path) is not None})),
        needs=frozenset(_needs(root)),
        pinned_cpus=tuple(sorted(own_cpus)) if len(own_cpus) == vcpus else (),
        named_cpus=_numbers([*root.findall("vcpu"), *root.findall("cputune/*")], "cpuset"),
        named_numa_nodes=_numbers(root.findall("numatune/*"), "nodeset"),
        nvram=Image(nvram) if nvram else None,
        has_tpm_state=root.find("devices/tpm/backend[@type='emulator']") is not None,
        has_unpinned_tsc=root.find("cpu/feature[@name='invtsc'][@policy='require']") is not None
        and not attribute(root, "clock/timer[@name='tsc']", "frequency"),
    )


def attribute(root: Element, path: str, name: str) -> str | None:
    element = root.find(path)
    return None if element is None else element.get(name)


def cpu_model(cpu: Element | None) -> str | None:
    """Only the model and its features, so that guests of different sizes share one comparison."""
    if cpu is None or not cpu.findtext("model"):
        return None
    model = Element("cpu", mode="custom", match="exact")
    model.extend(part for part in cpu if part.tag in ("model", "vendor", "feature"))
    return ElementTree.tostring(model, "unicode")


def parse_cpuset(text: str) -> frozenset[int]:
    """As Linux's lists, with `^3` to leave one out."""
    cpus = set[int]()
    for part in text.split(","):
        change = cpus.difference_update if part.startswith("^") else cpus.update
        change(parse_cpu_list(part.removeprefix("^")))
    return frozenset(cpus)


def _numbers(elements: list[Element], name: str) -> frozenset[int]:
    return frozenset(number for element in elements for number in parse_cpuset(element.get(name, "")))


def _needs(root: Element) -> Iterator[tuple[str, str]]:
    for kind, path, name in _NAMED_NEEDS:
        for element in root.findall(path):
            # A running guest also shows the bridge behind its network, which may be another on another host.
            if (value := element.get(name)) and (kind != "interface" or not element.get("network")):
                yield kind, value


def _images(root: Element) -> Iterator[Image]:
    """Network disks are left out, since every host reaches them alike."""
    for disk in root.findall("devices/disk"):
        written = attribute(disk, "target", "dev") if disk.find("readonly") is None else None
        traits = attribute(disk, "driver", "type") or "raw", disk.find("shareable") is not None
        layers = [(disk.find("source"), written), *((base, None) for base in disk.findall(".//backingStore/source"))]
        for source, name in layers:
            if source is None:
                continue
            if path := source.get("file") or source.get("dev"):
                yield Image(posixpath.normpath(path), None, "dev" in source.attrib, name, *traits)
            elif volume := source.get("volume"):
                yield Image(volume, source.get("pool"), False, name, *traits)
    yield from (Image(path) for tag in ("kernel", "initrd") if (path := root.findtext(f"os/{tag}")))
