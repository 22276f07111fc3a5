"""`trimtab driver prometheus`."""

from pathlib import Path

import click

from trimtab.cli.drivers.common import DriverContext, DriverParts, driver_command
from trimtab.drivers.config_file import load_config
from trimtab.drivers.prometheus.config import PrometheusConfig
from trimtab.drivers.prometheus.reader import PrometheusReader


def _settings(url: str | None, config: Path | None, **_: object) -> PrometheusConfig:
    return load_config(PrometheusConfig, config, {"url": url} if url else None)


@driver_command("prometheus", reads=True, moves=False, check=_settings)
@click.option("--url", metavar="URL", help="The Prometheus server's URL. It overrides the one in --config.")
@click.option("--config", type=click.Path(dir_okay=False, path_type=Path), help="Queries and credentials, in YAML.")
def prometheus(context: DriverContext, url: str | None, config: Path | None) -> DriverParts:
    """Write UsageReports from PromQL queries, by default those for node-exporter and cAdvisor.

    \b
    Examples:
      trimtab driver prometheus -n lab --url http://prometheus:9090
      trimtab driver prometheus -n lab --config queries.yaml
    """
    return DriverParts(reader=PrometheusReader(_settings(url, config)))
