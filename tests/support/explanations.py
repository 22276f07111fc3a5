"""What `trimtab why` says, without the command line."""

import json

from tests.support.builders import (
    NOW,
    pool_of,
)
from trimtab.api.instants import format_instant
from trimtab.cli.common.printing import show
from trimtab.cli.why.output import draw
from trimtab.views.dry_run import DryRun
from trimtab.views.explain import explain
from trimtab.views.lookup import find


def why(name, *manifests):
    pool = pool_of(*manifests)
    report = explain(DryRun(pool, NOW), find([pool], name))
    show(draw(report, full=False))
    return json.loads(json.dumps(report, allow_nan=False))


def moved(body, source, seconds_ago):
    here = body["spec"]["nodeName"]
    last = {"source": source, "target": here, "time": format_instant(NOW - seconds_ago)}
    return body | {"status": {"nodeName": here, "observedNodeName": here, "lastMove": last}}
