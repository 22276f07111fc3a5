"""Which nodes could be retired."""

from trimtab.api.base import Json
from trimtab.cli.common.layout import natural_order
from trimtab.cli.report.sections.layout import Section, Table
from trimtab.cli.report.sections.words import amounts_of, by_name, length_of, node_names, seconds_of, shares
from trimtab.forecast.history import LEAST_SECONDS
from trimtab.wording import counted


def section(data: Json) -> Section:
    found, limit, title = data["retirement"], data["overloadPercent"], "Spare nodes"
    kept = list(found["kept"].items())  # Not capitalised: a cause may begin with a workload's name.
    if not (names := sorted(found["nodes"], key=natural_order)):
        if found["blocker"]:
            return Section("retirement", title, f"No node can be retired: {found['blocker']}.")
        name, cause = next(iter(found["kept"].items()))
        answer = f"No node can be retired. {name} is needed: {cause}."
        return Section("retirement", title, answer, tables=[Table(("Needed", "Why"), kept)])
    capacity = amounts_of(found["capacity"], " and ")
    when = "at the trace's peaks" if data["trace"] else "at the present load"
    answer = (
        f"{node_names(names)} could be retired{' together' * (len(names) > 1)}, with {capacity}. "
        f"The rest would stay below {limit}% and survive the loss of a node, {when}."
    )
    spare = [
        (n["name"], amounts_of(n["capacity"]), n["workloads"]) for n in by_name(data["nodes"]) if n["name"] in names
    ]
    tables = [Table(("Spare", "Capacity", "Workloads"), spare), Table(("Needed", "Why"), kept)]
    notes = [
        f"{counted(found['workloadsToMove'], 'workload')} would have to move. "
        f"The rest of the pool would use {shares(found['loadAfter'])} {when}.",
        "Growth beyond what the trend shows, and a cluster's quorum, are not considered.",
    ]
    if stopped := data["workloads"]["stopped"]:
        notes.append(f"Nothing is kept free for starting {counted(stopped, 'stopped workload')}.")
    if doubt := _doubt_of_peaks(data):
        answer += f" {doubt}, so check the peaks first."
    return Section("retirement", title, answer, "warn" if doubt else "good", tables, notes)


def _doubt_of_peaks(data: Json) -> str | None:
    if not data["trace"]:
        count = data["workloads"]["unmeasuredCpu"]
        return "There is no trace" + f", and the CPU use of {counted(count, 'workload')} is left out" * bool(count)
    if seconds_of(data["trace"]) < LEAST_SECONDS:
        return f"The trace has only {length_of(data['trace'])}"
    if any(trend["tooShort"] for trend in data["trend"].values()):
        return "The trace is too old or lacks samples"
    return None
