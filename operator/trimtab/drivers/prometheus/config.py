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
    """Whether to run the queries for nodes."""
    node_label: Text = "instance"
    """The label that names the host."""
    # The busy share, times the cores. A plain rate reads low while the window is only partly filled.
    cpu: Text = (
        'sum without (cpu, mode) (rate(node_cpu_seconds_total{mode!~"idle|iowait"}[$window]))'
        " / sum without (cpu, mode) (rate(node_cpu_seconds_total[$window]))"
        ' * count without (cpu, mode) (node_cpu_seconds_total{mode="idle"})'
    )
    """The cores in use."""
    memory: Text = "node_memory_MemTotal_bytes - node_memory_MemAvailable_bytes"
    """The bytes in use."""
    reclaimable_memory: str = "clamp_min(node_zfs_arc_size - node_zfs_arc_c_min, 0)"
    """The bytes of `memory` that are a cache which shrinks on demand, by default ZFS's. An empty string turns it
    off."""
    sample_time: Text = "timestamp(node_memory_MemAvailable_bytes)"
    """When the host was sampled, in Unix seconds. Prometheus dates a result by the query, however old its samples are,
    so set this whenever you change the exporter."""


class WorkloadQueries(Model):
    enabled: Flag = True
    """Whether to run the queries for workloads."""
    node_label: Text = "instance"
    """The label that names the workload's host."""
    workload_label: Text = "name"
    """The label that holds the workload's annotation `trimtab.dev/platform-name`, or else its name."""
    # Unknown until the window is filled, rather than low.
    cpu: Text = f"sum without (cpu) (rate({_CONTAINER_CPU}[$window]) and {_CONTAINER_CPU} offset $window)"
    """The cores in use."""
    memory: Text = 'container_memory_working_set_bytes{name!=""}'
    """The bytes in use."""
    # The root cgroup shows that a host without containers is watched.
    sample_time: Text = (
        'timestamp(container_memory_working_set_bytes{name!=""})'
        ' or timestamp(container_memory_working_set_bytes{id="/"})'
    )
    """When the workload was sampled, in Unix seconds. It should also give a series for a host without workloads."""


def _server_url(url: str) -> str:
    if "@" in url:
        raise ValueError("must not contain credentials; use basicAuth")
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or parts.query or parts.fragment:
        raise ValueError("must be like https://HOST:9090, with a path at most")
    return url.rstrip("/")


class BasicAuth(Model):
    username: Text
    """The user's name."""
    password_file: Path
    """A file with the password. It is read for each request, so it can rotate."""


class PrometheusConfig(Model):
    url: Annotated[str, AfterValidator(_server_url)]
    """The server, with its path prefix if it has one. Redirects are not followed."""
    bearer_token_file: Path | None = None
    """A file with a bearer token. It is read for each request, so it can rotate."""
    basic_auth: BasicAuth | None = None
    """A user and password, instead of a token. Use either only with `https`."""
    ca_file: Path | None = None
    """The certificate authority to trust, instead of the public ones. TLS is always verified."""
    timeout_seconds: PositiveSeconds = 10
    """The time limit of each query."""
    window_seconds: PositiveSeconds = 180
    """Replaces `$window` in the queries. Make it at least three scrape intervals."""
    max_age_seconds: PositiveSeconds = 120
    """Older samples are ignored. Keep it above the scrape interval, and below the policy's `usage.maxAgeSeconds`."""
    hosts: Hosts = {}  # noqa: RUF012
    """What `nodeLabel` calls each ComputeNode, where that is not the node's name."""
    nodes: NodeQueries = NodeQueries()
    """PromQL queries that each give one series for each host. The defaults are for node-exporter."""
    workloads: WorkloadQueries = WorkloadQueries()
    """PromQL queries that each give one series for each workload. The defaults are for cAdvisor."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.bearer_token_file and self.basic_auth:
            raise ValueError("give bearerTokenFile or basicAuth, not both")
        if not (self.nodes.enabled or self.workloads.enabled):
            raise ValueError("nodes.enabled and workloads.enabled are both false")
        return self
