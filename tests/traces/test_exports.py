"""What Grafana and Proxmox's exporter give, and CPU as a share of a size."""

import pytest

from tests.support.builders import NOW, called, node, workload
from tests.traces.test_traces import GIB, read, reply

__all__ = ["read"]

POOL = [node("n"), called(workload("vm-100", "n", cpu=4), "web"), called(workload("ct-101", "n", cpu=2), "db")]
FIRST, SECOND = "2026-03-02 12:00:00", "2026-03-02 12:05:00"
RATIO = "pve_cpu_usage_ratio"


def wide(web, db, cells=("3", "0.5", "2", "1"), mark=","):
    rows = [("Time", web, db), (FIRST, *cells[:2]), (SECOND, *cells[2:])]
    return "".join(mark.join(row) + "\r\n" for row in rows)


def long(header, web, db, cells=("3", "0.5", "2", "1"), more=("", "")):
    rows = zip((web, db) * 2, (FIRST, FIRST, SECOND, SECOND), cells, more * 2, strict=True)
    return header + "\n" + "".join(f"{name};{time};{cell}{rest}\n" for name, time, cell, rest in rows)


def series(metric, *labels):
    values = ({0: 0.75, 300: 0.5}, {0: 0.25, 300: 0.5}, {0: 0.1})
    return reply(*(({"__name__": metric} | each, own) for each, own in zip(labels, values, strict=False)))


def assert_right(trace):
    assert (trace.workloads, trace.times.tolist()) == (("ct-101", "vm-100"), [NOW, NOW + 300])
    assert trace.cpu.tolist() == [[0.5, 3], [1, 2]]


def cpu_warnings(read):
    return [warning for warning in read.warnings if "has no memory" not in warning]


SHARES, PERCENTS = ("0.75", "0.25", "0.5", "0.5"), ("75%", "25.0%", "50 %", "50%")
IN_CORES = {
    "a column for each": wide("web", "db", mark=";"),
    "quoted, for Excel": "\ufeffsep=,\r\n" + wide('"web"', '"db"'),
    "tabs in UTF-16": wide("web", "db", mark="\t").encode("utf-16"),
    "with units": wide("web", "db", ("3 cores", "500m", "2.00", "1")),
    "labels": wide('"{name=""web"", job=""x""}"', '"{name=""db"", job=""x""}"'),
    "labels that are not quoted": wide('cores{name="web", job="x"}', 'cores{name="db", job="x"}', mark=";"),
    "InfluxDB's tags": wide("system.mean { host: web }", "system.mean { host: db }"),
    "a legend with the id": wide("Shop (qemu/100)", "lxc/101 - Data"),
    "a date column": "Date,Time,web,db\n2026-03-02,12:00,3,0.5\n2026-03-02,12:05,2,1\n",
    "a long header": wide(*(f'{{vm="{name}", x="{"x" * 70_000}"}}' for name in ("web", "db")), mark=";"),
    "series as rows": "sep=;\n" + long("Series;Time;Value", "web", "db") + f"web;{SECOND};undefined\n",
    "metrics as rows": long("Metric;Time;Value", '{id="qemu/100"}', '{id="lxc/101"}'),
    "labels beside a total": wide('{name="web"};{name="db"}', "node/n", ("3;0.5", "4", "2;1", "3"), ";"),
    "a table": long("id;Time;Value #A", "qemu/100", "lxc/101"),
    "bare ids": long("vmid;time;cpu", "100", "101"),
    "cores beside maxcpu": long("vm;time;cpu (cores);maxcpu", "web", "db", more=(";4", ";2")),
}
AS_SHARES = {
    "the exporter by name": series(RATIO, {"name": "web"}, {"name": "db"}),
    "the exporter by id": series(RATIO, {"id": "qemu/100", "name": "x"}, {"id": "lxc/101"}, {"id": "node/n"}),
    "the exporter in Grafana": wide(f'{RATIO}{{id="qemu/100"}}', f'{RATIO}{{id="lxc/101"}}', SHARES, ";"),
    "the exporter as a table": long("id;Time;Value;__name__", "qemu/100", "lxc/101", SHARES, (f";{RATIO}",) * 2),
    "formatted as percent": wide("qemu/100", "lxc/101", PERCENTS),
    "beside maxcpu": long("vm;time;cpu;maxcpu", "web", "db", SHARES, (";4", ";")),
    "an earlier maxcpu": long("vm;time;cpu;maxcpu", "web", "db", ("0.375", "0.25", "0.25", "0.5"), (";8", ";2")),
    "percent beside maxcpu": long("vm;time;CPU %;maxcpu", "web", "db", ("75", "25", "50", "50"), (";4", ";2")),
    "by the header": long("vm;time;cpu_usage_ratio", "web", "db", SHARES),
}


@pytest.mark.parametrize("content", IN_CORES.values(), ids=IN_CORES)
def test_layouts_and_names(read, content):
    assert_right(read(content, pool=POOL))
    assert (cpu_warnings(read), read.notes) == ([], [])


@pytest.mark.parametrize("content", AS_SHARES.values(), ids=AS_SHARES)
def test_a_certain_share_is_converted_with_a_note(read, content):
    assert_right(read(content, pool=POOL))
    [note] = read.notes
    assert note.startswith("t: CPU is read as a share of each workload's size, because")
    assert cpu_warnings(read) == []


@pytest.mark.parametrize(
    ("content", "unit"),
    [
        (wide("web", "db", SHARES), "share"),
        (series("", {"id": "qemu/100"}, {"id": "lxc/101"}), "share"),
        (long("vm;time;cpu;vcpus", "web", "db", SHARES, (";4", ";2")), "share"),
        (long("vm;time;cpu;maxcpu", "web", "db", more=(";4", ";2")), "cores"),
        (wide('cpu_percent{vm="web"}', 'cpu_percent{vm="db"}', mark=";"), "cores"),
        (wide("web", "db", ("75", "25", "50", "50")), "percent"),
    ],
)
def test_a_possible_share_is_warned_of_until_the_flag_decides(read, content, unit):
    read(content, pool=POOL)
    [warning] = cpu_warnings(read)
    assert "CPU is read as cores" in warning
    assert "--cpu-unit" in warning
    assert_right(read(content, pool=POOL, cpu_unit=unit))
    assert cpu_warnings(read) == []


@pytest.mark.parametrize(
    ("cells", "unit"),
    [
        (PERCENTS, "share"),
        (PERCENTS, "percent"),
        (("300%", "50%", "200%", "100%"), "cores"),
        (("3000m", "500m", "2", "1"), "share"),
    ],
)
def test_the_flag_and_the_units_of_values(read, cells, unit):
    assert_right(read(wide("web", "db", cells), pool=POOL, cpu_unit=unit))


@pytest.mark.parametrize(
    ("cells", "unit", "words"),
    [
        (("75", "25", "50", "50"), "share", "as a share, but that is more than twice the size of db and web;"),
        (SHARES, "percent", "as percent, but it stays within 1%;"),
    ],
)
def test_a_flag_that_does_not_suit_the_values_is_warned_of(read, cells, unit, words):
    read(wide("web", "db", cells), pool=POOL, cpu_unit=unit)
    [warning] = cpu_warnings(read)
    assert words in warning


@pytest.mark.parametrize("header", ["host;_time;_value;_measurement", "Host;time;cpu;name"])
def test_the_label_chooses_a_column_as_of_influxdb(read, header):
    assert_right(read(long(header, "web", "db", more=(";system",) * 2), pool=POOL, label="host"))


def test_a_share_of_no_limit_is_of_the_node(read):
    trace = read(series(RATIO, {"id": "lxc/101"}), pool=[node("n"), workload("ct-101", "n", cpu=0)])
    assert trace.cpu.tolist() == [[12], [8]]


@pytest.mark.parametrize("layout", [wide, lambda *given: long("Series;Time;Value", *given)])
def test_memory_as_grafana_formats_it(read, layout):
    trace = read(wide("web", "db"), layout("web", "db", ("1.50 GiB", "512 MB", "2.5 Bil", "0 B")), pool=POOL)
    assert trace.memory.tolist() == [[512e6, 1.5 * GIB], [0, 2.5e9]]
