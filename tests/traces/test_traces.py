"""Traces as people save them. The command and its report are tested in `test_simulate_command`."""

import gzip
import io
import json
from itertools import product
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from tests.support.builders import NOW, called, pool_of, workload
from trimtab.api.driver import DISPLAY_NAME_ANNOTATION
from trimtab.traces import files, prometheus, table
from trimtab.traces.loading import read_samples, trace_for
from trimtab.traces.reading import Reading, TraceError

GIB, NAN = 1 << 30, np.nan
HEADER = "time,workload,cpu,memory\n"
CLEAN = HEADER + "2026-03-02T12:00:00Z,a,1.5,2Gi\n2026-03-02T12:00:00Z,b,250m,1Gi\n2026-03-02T12:05:00Z,a,2,3Gi\n"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, memory=None, pool=None, step=None, hold=None, **choices):
        for name, data in (("t", content), ("m", memory or "")):
            (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        reading, pool = Reading(**choices), pool_of(pool or [workload("a"), workload("b")])
        samples = read_samples(["t"], ["m"] if memory else [], reading)
        trace, remarks = trace_for(pool, samples, reading, step, hold)
        read.warnings, read.notes = remarks.warnings, remarks.notes
        return trace

    return read


def rows(*samples):
    return "time,workload,cpu\n" + "".join(f"{NOW + second:.0f},{name},{cpu}\n" for second, name, cpu in samples)


def reply(*series):
    result = [
        {"metric": labels, "values": [[NOW + at, str(v)] for at, v in values.items()]} for labels, values in series
    ]
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}})


def assert_clean(trace):
    assert (trace.workloads, trace.times.tolist()) == (("a", "b"), [NOW, NOW + 300])
    assert trace.cpu.tolist() == [[1.5, 0.25], [2, 0.25]]
    assert trace.memory.tolist() == [[2 * GIB, GIB], [3 * GIB, GIB]]


SAVED = {
    "clean": CLEAN,
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": CLEAN.replace("\n", "\r"),
    "utf-16 and tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "gzip": gzip.compress(CLEAN.encode()),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "title in windows-1252": f"Last für März, KW 10\n\n{CLEAN}".encode("cp1252"),
    "title in a DOS code page": f"Last für März\n{CLEAN}\x1a".encode("cp850"),
    "blank rows and comments": CLEAN.replace("\n", "\n\n,,,\n# a note\n"),
    "padded": CLEAN.replace(",", " , ").replace("\n", ",\n"),
    "joined with cat": f"\ufeff{CLEAN}\ufeff{CLEAN}",
    "joined, with fewer columns": CLEAN + "time,Workload,cpu,\n2026-03-02T12:05:00Z,b,250m\n",
    "joined, for Excel": f"sep=,\n{CLEAN}" * 2,
    "a Markdown table": "".join(f"| {row.replace(',', ' | ')} |\n" for row in CLEAN.split()).replace(
        "\n", "\n|---|:--|--:|---|\n", 1
    ),
    "VM Name": CLEAN.replace("workload", "VM Name"),
    "other columns": "Memory (MiB),Host,CPU,VM,Timestamp\n"
    f'"3,072",x,2,a,{NOW + 300}\n"1,024",x,0.25,B,{NOW}\n"2,048",x,1.5,a,{NOW}\n',
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them(read, content):
    assert_clean(read(content))
    assert read.warnings == []


# Left to its scores, charset-normalizer misreads short tables with some of these names.
WESTERN = ["Büro", "ÄÖÜ-1", "n°1", "Œuvre €"]
ENCODED = [
    *product(["utf-8", "utf-8-sig", "utf-16", "utf-32"], [*WESTERN, "vm→db", "Łódź", "東京"]),
    *product(["cp1252"], WESTERN),
    *product(["utf-16-le", "utf-16-be"], WESTERN[:3]),
]


@pytest.mark.parametrize(("encoding", "name"), ENCODED)
def test_a_name_survives_its_encoding_packed_or_piped(tmp_path, monkeypatch, encoding, name):
    for title, count in product(["", "-" * 50 + "\r\n", "# encoding: latin_1\r\n"], [1, 2, 200]):
        data = (f"{title}time;workload;cpu\r\n" + f"02.03.2026 12:00;{name};1,5\r\n" * count).encode(encoding)
        (tmp_path / "plain").write_bytes(data)
        (tmp_path / "packed").write_bytes(gzip.compress(data))
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
        found = read_samples([str(tmp_path / "plain"), str(tmp_path / "packed"), "-"], [], Reading())
        assert [(each.names, each.values.tolist()) for each in found] == [((name,), [1.5] * count)] * 3


@pytest.mark.parametrize(
    ("text", "choices"),
    [
        ("2026-03-02 13:00+01:00", {}),
        ("2026-03-02 13:00:00 UTC+1", {}),
        ("2026-03-02 13:00:00 +0100 CET", {}),
        ("2026-03-02 13:00", {"zone": ZoneInfo("Europe/Berlin")}),
        ("2026/3/2 12:00", {}),
        ("02.03.2026 12:00", {}),
        ("Mon 02.03.2026 12:00", {}),
        ("02.03.2026 1:00:00,000 p.m. GMT+0100 (Central European Standard Time)", {}),
        ("2/3/26 12:00", {"dates": "day-first"}),
        ("3/2/2026 12:00:00 PM", {"dates": "month-first"}),
        ("Mar 2, 2026 7:00 am -05:00", {}),
        ("Mon, 02 Mar 2026 12:00:00 GMT", {}),
        ("Mon Mar  2 12:00:00 UTC 2026", {}),
        ("02/Mar/2026:12:00:00 +0000", {}),
        ("20260302120000", {}),
        ("1772452800", {}),
        ("1772452800000", {}),
        ("1772452800000000000", {}),
        ("46083.5", {"dates": "spreadsheet"}),
    ],
)
def test_spellings_of_a_time(read, text, choices):
    assert read(f'time,workload,cpu\n"{text}",a,1\n', **choices).times.tolist() == [NOW]


def test_one_date_decides_the_order_of_all(read):
    assert read("time,workload,cpu\n03/02/2026 12:00,a,1\n03/13/2026 12:00,a,1\n").times[0] == NOW


@pytest.mark.parametrize(
    ("cells", "choices", "cpu", "memory"),
    [
        ("1,234;1.073.741.824", {}, 1.234, GIB),
        ("0,5;1.234Mi", {}, 0.5, 1234 << 20),
        ("1.234;1.5 GiB", {}, 1.234, 1.5 * GIB),
        ("1.234;2e9", {"decimal": "point"}, 1.234, 2e9),
        ("1.234m;2GB", {"decimal": "comma"}, 1.234, 2e9),
        ("2 cores;1 073 741 824", {}, 2, GIB),
        ("1;n/a", {}, 1, NAN),
    ],
)
def test_spellings_of_an_amount(read, cells, choices, cpu, memory):
    trace = read(f"time;workload;cpu;memory\n0;a;{cells}\n", **choices)
    np.testing.assert_allclose([trace.cpu[0, 0], trace.memory[0, 0]], [cpu, memory])


def test_a_late_row_decides_the_numbers_of_earlier_batches(read):
    text = "time;workload;cpu\n" + "".join(f"{second};a;1.500m\n" for second in range(1200)) + "1200;a;1,5\n"
    assert read(text).cpu[:, 0].tolist() == [1.5] * 1201


REFUSED = [
    ("", "t: is empty"),
    (HEADER, "t: has no rows"),
    ("0,a,1,1\n", "t: has no header"),
    ("time,worklaod,cpu\n", "t:1: the header has no column workload; is 'worklaod'"),
    ("time,workload,cpu,memroy\n", "t:1: the header has no column memory; is 'memroy'"),
    ("time,workload,cpu,CPU\n", "t:1: both 'cpu' and 'CPU'"),
    ("time,workload,cpu MHz\n", "t:1: the unit of the column 'cpu MHz'"),
    ("time,workload,cpu_5m\n0,a,1\n", "t:1: the unit of the column 'cpu_5m'"),
    ("time,host,CPU usage (cores)\n0,a,1\n", "t:1: the header has no column workload; give --label"),
    ("Time,a,b\n0,1,2\nTime,b,a\n60,2,1\n", "t:3: this header has other columns than that on line 1"),
    ("Time,a\n0,1\nTime,a,b\n60,2,1\n", "t:3: this header has other columns"),
    (HEADER + "0,a,1,1\nworkload,time,cpu,memory\n", "t:3: this header has other columns"),
    ('"Time,""a"",""b"""\n0,1,2\n', "t: has its whole header in one cell"),
    ("Time,a\n1.77245E+12,1\n", "t:2: time: .* has lost digits"),
    ("Time,a\n05:00.0,1\n", "t:2: time: .* has lost digits"),
    ("Time,__name__,vm,Value\n0,cpu_seconds_total,a,1\n", "'cpu_seconds_total' is a counter"),
    ("time,workload,cpu %\n0,a,50\n", "t: CPU in percent is ambiguous.*--cpu-unit"),
    (HEADER + "\n0,a,1,5,1Gi\n", "t:3: has 5 cells"),
    (HEADER + '0,"a,1,1\n1,a,1,1\n', "t:2: a quotation mark"),
    (HEADER + "0,,1,1\n", "t:2: workload: is empty"),
    (HEADER + "0,a,-1,1\n", "t:2: cpu: '-1' is negative"),
    (HEADER + "0,a,inf,1\n", "t:2: cpu: 'inf' is not an amount"),
    (HEADER + "0,a,50%,1\n", "t: CPU in percent is ambiguous.*--cpu-unit"),
    (HEADER + "0,a,50%,1\n1,a,2,1\n", "t:3: cpu: has another unit than line 2"),
    (HEADER + "0,a,1,50%\n", "t:2: memory: '50%' is not an amount"),
    ("time,cpu,memory\n0,1,1\n", "t:1: the header has no column workload"),
    ("Time,a\n0,1.5 GiB\n", "t:2: cpu: .* goes to --memory-trace"),
    ("Time,a\n0,4294967296\n", "t:2: cpu: .* goes to --memory-trace"),
    ('Time;cpu_seconds_total{vm="a"}\n0;1\n', "is a counter"),
    ('Time;{vm="a", uid="1"};{vm="b", uid="2"}\n0;1;1\n', "several labels .* --label"),
    (HEADER + "0,a,1,512m\n", "t:2: memory: '512m' is not an amount"),
    (HEADER + "0,a,1e9,1\n", "t:2: cpu: '1e9' is above the limit"),
    (HEADER + "0,a,,\n", "no sample of any workload"),
    (HEADER + "0,x,1,1\n", "the trace has 'x', and the pool has a and b; --label"),
    (HEADER + "01/02/2026,a,1,1\n", "t:2: time: '01/02/2026' is ambiguous.*--dates"),
    (HEADER + "46083.5,a,1,1\n", "t:2: time: '46083.5' is ambiguous.*--dates"),
    (HEADER + "13/02/2026,a,1,1\n02/14/2026,a,1,1\n", "t:3: time: .* other way round .* line 2"),
    (HEADER + "2026-03-02 12:00 CST,a,1,1\n", "t:2: time: .* is not a time"),
    (HEADER + "2026-02-30 12:00,a,1,1\n", "t:2: time: .* is not a time"),
    (HEADER + "2026-03-02 13:00 PM,a,1,1\n", "t:2: time: .* is not a time"),
    (HEADER + "Mar 2 12:00,a,1,1\n", "t:2: time: .* is not a time"),
    (HEADER + "12:00,a,1,1\n", "t:2: time: .* is not a time"),
    ("time;workload;cpu\n0;a;2\n1;a;1.234\n", "t:3: cpu: '1.234' is ambiguous.*--decimal"),
    ("time;workload;cpu\n0;a;0,5\n1;a;0.5\n", "t:3: cpu: .* decimal point, but line 2 has '0,5'"),
    (rows((0, "a", 1), (0, "b", 1), (0, "a", 2)), "t:4: cpu: differs from t:2.*--duplicates"),
    (rows((0, "a", 1), (60, "a", 1), (-NOW, "b", 1)), r"1970-01-01T00:00:00Z \(t:4\).*limit.*--step"),
    (HEADER + "," * 20_000, "t:2: the line is longer than the limit"),
    (gzip.compress(CLEAN.encode())[:-12], "t: is a damaged gzip file"),
    (b"PK\x03\x04", "t: is a zip archive"),
    (b"\x89PNG\0\xff", "t: has no header like time,workload,cpu,memory"),
    ('{\n"status": ', "t:2: not valid JSON"),
    ("[" * 100_000, "t: is nested too deeply"),
    ('{"kind": "List"}', "t: is JSON, but not"),
    ('{"status": "error", "error": "parse error"}', "t: Prometheus refused the query: parse error"),
    ('[{"metric": {}, "value": [1, "1"]}]', "instant query"),
    ('[{"metric": {"vm": "a"}, "values": [[1]]}]', "t: series 1: values: must be"),
    (reply(), "matched no series"),
    (reply(({}, {0: 1})), "no label names"),
    (reply(({"vm": "a", "__name__": "cpu_seconds_total"}, {0: 1})), "is a counter"),
    (reply(({"vm": "a"}, {0: GIB})), "--memory-trace"),
    (reply(({"vm": "a", "id": "1"}, {0: 1}), ({"vm": "b", "id": "2"}, {0: 1})), r"--label .* vm \(such as 'a'\)"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_what_is_wrong_or_ambiguous_is_named(read, content, message):
    with pytest.raises(TraceError, match=message):
        read(content)


def test_limits_hold_for_the_unpacked_file(read, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 1 << 20)
    monkeypatch.setattr(table, "MAX_ROWS", 10)
    monkeypatch.setattr(prometheus, "MAX_ROWS", 10)
    # Its end is missing, which would be the complaint if it were unpacked that far.
    with pytest.raises(TraceError, match="limit of 1 MiB, uncompressed"):
        read(gzip.compress(bytes(4 << 20))[:-12])
    for content in (CLEAN * 4, "Time,a,b,c\n" + "0,1,1,1\n" * 4, reply(({"vm": "a"}, dict.fromkeys(range(11), 1)))):
        with pytest.raises(TraceError, match="limit of 10 "):
            read(content)


@pytest.mark.parametrize(("choice", "cores"), [("first", 2), ("last", 1), ("max", 3), ("sum", 6)])
def test_duplicates(read, choice, cores):
    trace = read(rows((0, "a", 2), (0, "b", 1), (0, "a", 3), (0, "a", 1)), duplicates=choice)
    assert trace.cpu.tolist() == [[cores, 1]]


def test_prometheus_replies(read):
    cpu = reply(
        ({"vm": "a", "host": "x"}, {0: 1.5, 300: "NaN"}),
        ({"vm": "a", "host": "y"}, {300: 2}),
        ({"vm": "b", "host": "x"}, {0: 0.25, 300: "+Inf"}),
    )
    memory = reply(({"vm": "b"}, {0: GIB}), ({"vm": "a"}, {0: 2 * GIB, 300: 3 * GIB}))
    assert_clean(read(cpu, memory, label="vm"))
    lone_label = reply(({"vm": "a", "job": "x"}, {0: 2}), ({"vm": "b", "job": "x"}, {0: 1}))
    assert read(lone_label).cpu.tolist() == [[2, 1]]


def test_workloads_with_their_own_clocks_share_steps(read):
    text = rows((67, "b", 4), (120, "a", 3), (0, "a", 1), (7, "b", 2), (60, "a", 2), (127, "b", 1))
    assert read(text).cpu.tolist() == [[1, 2], [2, 4], [3, 1]]
    assert read(text, step=120).cpu.tolist() == [[1.5, 3], [3, 1]]


def test_a_sample_bridges_a_gap_for_a_while(read):
    text = rows((0, "a", 1), (60, "a", 2), (420, "a", 3), (360, "b", 1), (420, "b", 1))
    np.testing.assert_equal(read(text).cpu.T, [[1, 2, 2, 2, 2, NAN, NAN, 3], [NAN] * 6 + [1, 1]])
    assert "CPU is unknown for 50% of the trace" in read.warnings[0]
    np.testing.assert_equal(read(text, hold=60).cpu[:, 0], [1, 2, 2, NAN, NAN, NAN, NAN, 3])


def test_names_are_matched_and_the_rest_is_warned_of(read):
    pool = [workload(f"vm-{number}") for number in range(1, 5)]
    for body, shown in zip(pool, ("Mail Server", "twin", "twin", "vm-1"), strict=True):
        body["metadata"]["annotations"] = {DISPLAY_NAME_ANNOTATION: shown}
    trace = read(rows((0, "mail server", 1), (60, "vm-1", 2), (0, "twin", 1), (0, "gone", 1)), pool=pool)
    assert (trace.workloads, trace.cpu.tolist()) == (("vm-1",), [[1], [2]])
    assert read.warnings == [
        "'twin' in the trace is left out, because it may be any of vm-2 and vm-3; use those names",
        "in the trace but not in the pool, and left out: 'gone'",
        "in the pool but not in the trace, and counted at their size: vm-2, vm-3 and vm-4",
        "the trace has no memory, so each workload counts as using all its memory",
    ]


def test_unlikely_units_are_warned_of(read):
    read(HEADER + "0,a,85,2048\n0,b,1,512\n")
    cpu, memory = read.warnings
    assert cpu.startswith("t: CPU is read as cores, but that is more than twice the size of a;")
    assert memory.startswith("memory is read as bytes, and no workload uses more than 2,048;")


def test_kibibytes_that_are_read_as_bytes_are_warned_of(read):
    text, pool = f"0,a,2,{64 << 20}\n", [workload("a", memory=64, cpu=4)]
    read(HEADER + text, pool=pool)
    assert [warning.split(",")[0] for warning in read.warnings] == ["memory is read as bytes"]
    assert read(HEADER.replace("memory", "memory (KiB)") + text, pool=pool).memory.tolist() == [[64 * GIB]]
    assert read.warnings == []


@pytest.mark.parametrize(("title", "hours"), [("Time (UTC)", 0), ("time_utc", 0), ("Time", -1)])
def test_a_header_that_says_utc_wins_over_the_zone(read, title, hours):
    trace = read(f"{title},a\n2026-03-02 12:00,1\n", zone=ZoneInfo("Europe/Berlin"))
    assert trace.times.tolist() == [NOW + 3600 * hours]


def test_the_hour_that_repeats_in_autumn_is_named(read):
    with pytest.raises(TraceError, match="when the clocks go back; give --duplicates"):
        read("Time,a\n2026-10-25 02:30,1\n2026-10-25 02:30,2\n", zone=ZoneInfo("Europe/Berlin"))


def test_a_workload_may_be_called_time(read):
    assert read(rows((0, "time", 2)), pool=[workload("time")]).cpu.tolist() == [[2]]


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [("```json\n", "\n```", "t:2: .* the Markdown fence"), ("# CPU\n\n", "", "t:3: .* JSON has no comments")],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_a_reply_with_something_before_it(read, before, after, words, indent):
    text = json.dumps(json.loads(reply(({"workload": "a"}, {0: 1}))), indent=indent)
    with pytest.raises(TraceError, match=words):
        read(before + text + after)


def test_a_table_in_a_markdown_fence(read):
    np.testing.assert_array_equal(read(f"```csv\n{CLEAN}```\n").cpu, read(CLEAN).cpu)


@pytest.mark.parametrize("spelling", ["Bu\u0308ro", "B\u00dcRO", "\uff22\u00fcro"])
def test_names_match_in_any_unicode_form(read, spelling):
    pool = [called(workload("a"), "B\u00fcro"), called(workload("b"), "Buro")]
    trace = read(rows((0, spelling, 3)), pool=pool)
    assert (trace.workloads, trace.cpu.tolist()) == (("a",), [[3]])


@pytest.mark.parametrize("time", ["12:00", "12:00:00.000", "1:00 PM +01:00", "2026-03-02T12:00Z", "12:00 02.03.2026"])
def test_date_and_time_in_a_column_each(read, time):
    assert read(f"Date;Time;Workload;CPU\n02.03.2026;{time};a;1\n").times.tolist() == [NOW]
