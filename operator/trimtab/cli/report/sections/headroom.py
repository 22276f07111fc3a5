"""Whose workloads could not restart, and what the pool lacks for that."""

import math

from trimtab.api.base import Json
from trimtab.api.quantities import GIB
from trimtab.cli.common.units import size
from trimtab.cli.report.sections.layout import Section, Table
from trimtab.cli.report.sections.words import MOST_NAMED, by_name, cores_text, label_of, node_names
from trimtab.planning.search.headroom import MOST_FAILURES
from trimtab.wording import capitalised, either, listed


def section(data: Json) -> Section:
    lacking = [node for node in by_name(data["nodes"]) if node["headroom"] is False]
    if not data["load"]:
        return Section("headroom", "Headroom", "It cannot be checked, because no node's load is known.", "warn")
    if not lacking and data["workloads"]["total"] == data["workloads"]["stopped"]:
        return Section("headroom", "Headroom", "No workload is running.")
    if not lacking:
        answer = "If any one node fails, its workloads can restart on the others."
        left_out = [node["name"] for node in by_name(data["nodes"]) if node["headroom"] is None and node["workloads"]]
        answer += f" That leaves out the workloads of {node_names(left_out)}." * bool(left_out)
        return Section("headroom", "Headroom", answer, "warn" if left_out else "good")
    names = either(node["name"] for node in lacking) if len(lacking) <= MOST_NAMED else f"any of {len(lacking)} nodes"
    answer = f"If {names} fails, some of its workloads cannot restart."
    lacking.sort(key=lambda node: -sum((each["missing"] or {}).get("memory", 0) for each in node["lacks"]))
    if worst := lacking[0]["lacks"]:
        answer += f" Without {lacking[0]['name']}, {listed(map(_lack, worst), 2)}."
    rows = [
        (node["name"], capitalised(_lack(each)), listed((label_of(data, name) for name in each["workloads"]), 8))
        for node in lacking
        for each in node["lacks"]
    ]
    notes = [f"To see where each workload would restart, run `trimtab plan --without {lacking[0]['name']}`."]
    if missing := next(filter(None, (each["missing"] for each in worst)), None):
        notes.append(f"What the pool lacks is what one other node, such as {missing['node']}, would need in addition.")
    if len(lacking) > MOST_FAILURES:
        notes.append(f"Only the {MOST_FAILURES} fullest nodes got a thorough search. The others may lack less.")
    if unexplained := [node["name"] for node in lacking if not node["lacks"]]:
        notes.append(f"For {node_names(unexplained)} the check was cut short, or a workload's size is unknown.")
    return Section("headroom", "Headroom", answer, "bad", [Table(("If it fails", "Why", "Stranded"), rows)], notes)


def _lack(entry: Json) -> str:
    rules = f"{'rule' if len(entry['rules']) == 1 else 'rules'} {listed(entry['rules'], 3)}"
    if entry["reason"] == "RuleConflict":
        return f"other nodes would break the {rules}"
    text = entry["message"]
    if missing := entry["missing"]:
        text = "the pool lacks " + (
            f"{size(math.ceil(missing['memory'] / GIB) * GIB)} of memory"
            if "memory" in missing
            else cores_text(missing["cpu"])
        )
    return text + f" (some nodes would also break the {rules})" * bool(entry["rules"])
