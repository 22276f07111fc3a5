"""`trimtab serve` over a lab, given nothing but the hosts' addresses and a policy."""

from copy import deepcopy

from tests.serve.harness import Serve
from tests.support.builders import policy

# The hosts are one machine, so each says what it stands for and counts only its own guests.
_EACH_HOST = {"capacity": {"cpu": 1, "memory": "1Gi"}, "load": "Guests"}


def serve_over(lab, each_host=_EACH_HOST, etcd=None, driver_args=(), settings=(), **policy_settings):
    """Not yet started. Its policy is Auto, and reacts in seconds where a real one would take minutes."""
    hosts = {name: {"uri": host.uri} | deepcopy(each_host) for name, host in lab.hosts.items()}
    driver = {
        "platform": "libvirt",
        "args": ["--interval=2", "--poll=0.3", *driver_args],
        "config": {"hosts": hosts} | dict(settings),
    }
    serve = Serve(lab.folder / "serve", etcd=etcd, drivers=[driver], operator={"args": ["--lease-seconds=4"]})
    usage = {"smoothingSeconds": 4, "settleSeconds": 2, "peakSeconds": 0}
    rebalancing = {"thresholdPercent": 10, "floorPercent": 10, "holdSeconds": 4, "cooldownSeconds": 5}
    serve.write("policy.yaml", policy(usage, **rebalancing | policy_settings))
    return serve
