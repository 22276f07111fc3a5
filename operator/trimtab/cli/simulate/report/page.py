"""The report as one page that needs no script, no other file and no network."""

import base64
import json
import re

import jinja2
import numpy as np

from trimtab.api.base import Json
from trimtab.cli.simulate import output
from trimtab.cli.simulate.output import Comparison, Run
from trimtab.cli.simulate.report import plots
from trimtab.wording import counted, plain

MAX_LISTED_MOVES = 2000
_CLOSE_UP_NODES = 20


def render(comparison: Comparison) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("trimtab.cli.simulate.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "clock": output.clock,
        "counted": counted,
        "label": comparison.label,
        "minutes": output.minutes,
        "size": output.size,
        "span": output.span,
        "plain": plain,
        "percent": "{:.0%}".format,
        "picture": lambda svg: "data:image/svg+xml;base64," + base64.b64encode(svg).decode(),
    }
    rows, described = _rows(comparison), output.describe(comparison)["policies"]
    policies = [
        figures | _section(run, rows, comparison.overload_percent) | {"colour": plots.colour_of(number)}
        for number, (run, figures) in enumerate(zip(comparison.runs, described, strict=True))
    ]
    return environment.get_template("page.html.jinja").render(
        comparison=comparison,
        policies=policies,
        worst=max(policy["overloadedNodeMinutes"] for policy in policies),
        imbalance=plots.imbalance_chart([run.outcome for run in comparison.runs]),
        nodes=[comparison.runs[0].outcome.nodes[node] for node in rows],
        close_up=_CLOSE_UP_NODES,
        max_listed=MAX_LISTED_MOVES,
        overload_colour=plots.OVERLOAD_COLOUR,
    )


def _rows(comparison: Comparison) -> list[int]:
    """The order of the nodes, which is the same in every map: by name, or the busiest first if they are too many."""
    nothing = comparison.runs[0].outcome
    if len(nothing.nodes) <= plots.MAX_NAMED_NODES:
        padded = [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name) for name in nothing.nodes]
        return sorted(range(len(padded)), key=padded.__getitem__)
    return _busiest(comparison.runs[0], comparison.overload_percent)


def _busiest(run: Run, overload_percent: int) -> list[int]:
    fuller = run.outcome.utilisation.max(axis=2)
    overloaded = run.outcome.overloaded(overload_percent).sum(axis=0)
    return np.lexsort((-fuller.mean(axis=0), -overloaded)).tolist()


def _section(run: Run, rows: list[int], overload_percent: int) -> Json:
    close_up = None
    if len(rows) > plots.MAX_NAMED_NODES:
        close_up = plots.heat_map(run.outcome, _busiest(run, overload_percent)[:_CLOSE_UP_NODES], overload_percent)
    return {
        "map": plots.heat_map(run.outcome, rows, overload_percent),
        "closeUp": close_up,
        "listed": sorted(run.outcome.moves, key=lambda move: (move.start, move.workload))[:MAX_LISTED_MOVES],
        "changes": [
            f"{section}.{key}: {value if isinstance(value, str) else json.dumps(value)}"
            for section, values in (run.settings or {}).items()
            for key, value in values.items()
        ],
    }
