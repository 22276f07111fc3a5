"""Saved listings with odd or faulty rows, from `trimtab import proxmox -f` to a plan."""

import json

import pytest

GIB = 1 << 30


def host(name, used=8, **fields):
    figures = {"maxcpu": 16, "cpu": 0.1, "maxmem": 64 * GIB, "mem": used * GIB}
    return {"id": f"node/{name}", "type": "node", "node": name, "status": "online"} | figures | fields


def guest(vmid, node="a", type_="qemu", **fields):
    figures = {"maxcpu": 4, "cpu": 0.1, "maxmem": 8 * GIB, "mem": 8 * GIB}
    return {"id": f"{type_}/{vmid}", "type": type_, "vmid": vmid, "node": node, "status": "running"} | figures | fields


def storage(name, plugin, **fields):
    row = {"id": f"storage/a/{name}", "type": "storage", "node": "a", "storage": name, "plugintype": plugin}
    return row | {"status": "available"} | fields


def without_status(row):
    return {key: value for key, value in row.items() if key != "status"}


@pytest.fixture
def run(trimtab):
    return lambda *rows: trimtab.run("import", "proxmox", "-f", "-", stdin=json.dumps(rows))


def test_no_guest_changes_its_architecture(trimtab, run):
    rows = [host("a", 50), host("b", 26), host("arm", 2, **{"host-arch": "aarch64"})]
    result = run(*rows, *(guest(100 + n, node) for n, node in enumerate("aaaaaabbb")))
    assert {move["target"] for move in trimtab.plan(result.stdout)["pools"][0]["migrations"]} == {"b"}
    assert [result.stdout.count(f"kubernetes.io/arch: {name}") for name in ("amd64", "arm64")] == [2, 1]


def test_a_listing_whose_nodes_have_no_status_passes_no_check(trimtab, run):
    result = run(without_status(host("a")), without_status(host("b")), guest(100), guest(200, type_="openvz"))
    assert ("status: is missing" in result.stderr, "openvz/200" in result.stderr) == (True, True)
    assert (result.exit_code, trimtab.run("plan", "-f", "-", "--check", stdin=result.stdout).exit_code) == (2, 2)


@pytest.mark.parametrize(
    ("row", "words", "availability"),
    [
        (without_status(host("c")), "(node/c): status: is missing", "Offline"),
        (host("c", status="up"), "(node/c): status: must be", "Offline"),
        (without_status(guest(100)), "(qemu/100): status: is missing", "Maintenance"),
        (guest(200, type_="openvz"), "(openvz/200): type: must be qemu or lxc", "Maintenance"),
    ],
)
def test_a_row_that_cannot_be_used_is_named(run, row, words, availability):
    result = run(host("a"), host("b"), row)
    assert (words in result.stderr, result.stdout.count(f"availability: {availability}")) == (True, 1)


@pytest.mark.parametrize("cpu", [None, -1, "n/a"])
def test_a_host_without_a_cpu_figure_has_its_guests_load_and_its_own_memory(trimtab, run, cpu):
    result = run(host("a", 40, cpu=cpu), host("b", 40), *map(guest, range(100, 104)))
    assert "no usable cpu for a" in result.stderr
    table = trimtab.run("plan", "-f", "-", stdin=result.stdout).stdout
    assert next(line.split()[:4] for line in table.splitlines() if line.startswith("a ")) == [
        "a",
        "Active",
        "10%",
        "62%",
    ]


def test_a_guest_with_a_faulty_figure_keeps_the_others(run):
    result = run(host("a"), guest(100, mem=-1))
    assert ("(qemu/100): mem: must be" in result.stderr, "availability: Online" in result.stdout) == (True, True)
    assert "name: vm-100" in result.stdout


@pytest.mark.parametrize("fault", [{"shared": "maybe"}, {"storage": None}, {"maxdisk": -1}, {"status": []}])
def test_a_faulty_storage_row_leaves_its_node_open(run, fault):
    result = run(host("a"), storage("nas", "nfs", **fault))
    assert ("(storage/a/nas)" in result.stderr, "availability: Online" in result.stdout) == (True, True)


@pytest.mark.parametrize(
    "row",
    [
        storage("ceph", "rbd", shared="maybe"),
        guest(100, maxmem=None),
        guest(100, maxmem=32 * GIB, mem=GIB // 16, memhost=GIB // 16),
    ],
    ids=["Ceph", "a guest of unknown size", "huge pages"],
)
def test_memory_that_may_be_anothers_does_not_pass_for_cache(run, row):
    rows = host("a", 34), storage("tank", "zfspool")
    assert ["reclaimableMemory" in run(*rows, *more).stdout for more in ([], [row])] == [True, False]
