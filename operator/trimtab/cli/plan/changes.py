"""What files change against the cluster, in words and tables."""

from itertools import takewhile

from trimtab.cli.common.plans import Table
from trimtab.views.changes import Changes, FieldChange, ObjectChange
from trimtab.views.lookup import Labeller
from trimtab.wording import counted, listed

_MOST_FIELDS = 4  # of an object. A rule shows all.


def summary(changes: Changes) -> str:
    rules = sum(each.kind == "PlacementRule" for each in changes.objects)
    counts = {"setting": len(changes.settings), "rule": rules, "other object": len(changes.objects) - rules}
    if not any(counts.values()):
        return "no change against the cluster"
    parts = [counted(count, word) for word, count in counts.items() if count]
    what = listed(parts) if len(parts) > 1 else parts[0].replace("other ", "")
    new, gone, same = len(changes.new_moves), len(changes.gone_moves), changes.same_moves
    moves = f"moves: {new} new, {gone} gone, {same} the same" if new or gone else "the planned moves are the same"
    return f"the files change {what}" + f"; {moves}" * bool(new or gone or same)


def change_tables(changes: Changes, label: Labeller, arrow: str) -> list[Table]:
    def name(change: ObjectChange) -> str:
        return f"{change.kind} {label(change.name) if change.kind == 'ComputeWorkload' else change.name}"

    moves = [
        (label(move.workload), word, move.source, move.target, f"{move.reason} {move.rule or ''}".strip())
        for word, own in (("new", changes.new_moves), ("gone", changes.gone_moves))
        for move in own
    ]
    tables: list[Table] = [
        (("SETTING", "CHANGE"), [(each.field, _change(each, arrow)) for each in changes.settings]),
        (("OBJECT", "CHANGE", "FIELDS"), [(name(each), each.change, _fields(each, arrow)) for each in changes.objects]),
        (("MOVE", "CHANGE", "FROM", "TO", "REASON"), moves),
    ]
    return [(headers, rows) for headers, rows in tables if rows]


def _fields(change: ObjectChange, arrow: str) -> str:
    shown = change.fields if change.kind == "PlacementRule" else change.fields[:_MOST_FIELDS]
    words = [
        f"{each.field}: "
        + (_change(each, arrow) if change.change == "changed" else _value(each.old if each.new is None else each.new))
        for each in shown
    ]
    more = len(change.fields) - len(shown)
    return "; ".join([*words, *[f"{more} more"] * bool(more)])


def _change(change: FieldChange, arrow: str) -> str:
    """Of long lists, only the part that differs."""
    old, new = change.old, change.new
    if isinstance(old, list) and isinstance(new, list) and len(_value(old + new)) > 80:
        head = _shared_start(old, new)
        tail = _shared_start(old[head:][::-1], new[head:][::-1])
        old, new = (["..."] * bool(head) + each[head : len(each) - tail] + ["..."] * bool(tail) for each in (old, new))
    return f"{_value(old)} {arrow} {_value(new)}"


def _shared_start(one: list[object], other: list[object]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))))


def _value(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {_value(each)}' for key, each in value.items() if each not in ([], {}))}}}"
    return "unset" if value is None else str(value).lower() if isinstance(value, bool) else str(value) or '""'
