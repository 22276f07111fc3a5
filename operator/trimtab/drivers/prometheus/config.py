"""The Prometheus driver's configuration, and the queries for node-exporter and cAdvisor."""

from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, model_validator

from trimtab.api.base import Flag, Model, PositiveSeconds
from trimtab.drivers.config_file import Hosts, Text

_CONTAINER_CPU = 'container_cpu_usage_seconds_total{name!=""}'


class NodeQueries(Model):
    enabled: Flag = True
    node_label: Text = "instance"
    # The busy share, times the cores. A plain rate reads low while the window is only partly filled.
    cpu: Text = (
        'sum without (cpu, mode) (rate(node_cpu_seconds_total{mode!~"idle|iowait"}[$window]))'
        " / sum without (cpu, mode) (rate(node_cpu_seconds_total[$window]))"
        ' * count without (cpu, mode) (node_cpu_seconds_total{mode="idle"})'
    )
    memory: Text = "node_memory_MemTotal_bytes - node_memory_MemAvailable_bytes"
    reclaimable_memory: str = "clamp_min(node_zfs_arc_size - node_zfs_arc_c_min, 0)"
    # A result bears the time of the query, however old its samples are.
    sample_time: Text = "timestamp(node_memory_MemAvailable_bytes)"


class WorkloadQueries(Model):
    enabled: Flag = True
    node_label: Text = "instance"
    workload_label: Text = "name"
    # Unknown until the window is filled, rather than low.
    cpu: Text = f"sum without (cpu) (rate({_CONTAINER_CPU}[$window]) and {_CONTAINER_CPU} offset $window)"
    memory: Text = 'container_memory_working_set_bytes{name!=""}'
    # The root cgroup shows that a host without containers is watched.
    sample_time: Text = (
        'timestamp(container_memory_working_set_bytes{name!=""})'
        ' or timestamp(container_memory_working_set_bytes{id="/"})'
    )


def _server_url(url: str) -> str:
    if "@" in url:
        raise ValueError("must not contain credentials; use basicAuth")
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or parts.query or parts.fragment:
        raise ValueError("must be like https://HOST:9090, with a path at most")
    return url.rstrip("/")


class BasicAuth(Model):
    username: Text
    password_file: Path


class PrometheusConfig(Model):
    url: Annotated[str, AfterValidator(_server_url)]
    bearer_token_file: Path | None = None
    basic_auth: BasicAuth | None = None
    ca_file: Path | None = None
    timeout_seconds: PositiveSeconds = 10
    window_seconds: PositiveSeconds = 180
    max_age_seconds: PositiveSeconds = 120
    hosts: Hosts = {}  # noqa: RUF012
    nodes: NodeQueries = NodeQueries()
    workloads: WorkloadQueries = WorkloadQueries()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.bearer_token_file and self.basic_auth:
            raise ValueError("give bearerTokenFile or basicAuth, not both")
        if not (self.nodes.enabled or self.workloads.enabled):
            raise ValueError("nodes.enabled and workloads.enabled are both false")
        return self
