"""The report in words and tables, the same for the terminal and for the page."""

from trimtab.api.base import Json
from trimtab.api.instants import parse_instant
from trimtab.cli.common.units import clock
from trimtab.cli.report.sections import headroom, load, rebalancing, retirement, sizes, trend
from trimtab.cli.report.sections.layout import Section
from trimtab.cli.report.sections.words import day_of, length_of
from trimtab.wording import counted


def sections_of(data: Json) -> list[Section]:
    return [part.section(data) for part in (load, headroom, retirement, sizes, trend, rebalancing)]


def extent(data: Json) -> str:
    stopped, trace = data["workloads"]["stopped"], data["trace"]
    text = f"{counted(len(data['nodes']), 'node')}, {counted(data['workloads']['total'], 'workload')}"
    text += f" ({stopped} stopped)" * bool(stopped) + f", at {clock(parse_instant(data['time']))[:-3]} UTC"
    return text + (f", with {length_of(trace)} of usage until {day_of(trace['endTime'])}" if trace else "")
