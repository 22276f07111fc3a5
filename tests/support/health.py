"""How deployment tools judge an object: Argo CD by the shipped Lua, and Flux and Helm 4 by kstatus."""

import yaml
from lupa.lua51 import LuaRuntime

from tests.support.shared import ROOT

ARGO = ROOT / "manifests" / "gitops" / "argocd"
CHECKS = yaml.safe_load((ARGO / "health.yaml").read_text())["data"]
PREFIX = "resource.customizations.health.trimtab.dev_"

HEALTHY, WAITING, BROKEN = ("Healthy", "Current"), ("Progressing", "InProgress"), ("Degraded", "Failed")

# Without useOpenLibs, Argo CD opens only the libraries base, package, table and a part of os.
_CLOSE_LIBRARIES = """
getmetatable("").__index = nil
string, math, io, os, debug, coroutine, package, require, python = nil
"""


def argo(body):
    lua = LuaRuntime()
    lua.globals().obj = lua.table_from(body, recursive=True)
    lua.execute(_CLOSE_LIBRARIES)
    return dict(lua.execute(CHECKS[PREFIX + body["kind"]]))


def kstatus(body):
    """The rules of cli-utils for a kind that it does not know. The first match wins."""
    metadata, status = body["metadata"], body.get("status", {})
    if "deletionTimestamp" in metadata:
        return "Terminating"
    if status.get("observedGeneration", metadata["generation"]) != metadata["generation"]:
        return "InProgress"
    conditions = [(condition["type"], condition["status"]) for condition in status.get("conditions", ())]
    for condition in conditions:
        if result := {("Reconciling", "True"): "InProgress", ("Stalled", "True"): "Failed"}.get(condition):
            return result
    return "Current" if dict(conditions).get("Ready", "True") == "True" else "InProgress"


def verdicts(body):
    return argo(body)["status"], kstatus(body)
