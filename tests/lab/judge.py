"""Checks, through libvirt alone, that no guest is lost, rebooted or run twice."""

import time
from collections import Counter

import libvirt

_STOPPED, _STARTED = libvirt.VIR_DOMAIN_EVENT_STOPPED, libvirt.VIR_DOMAIN_EVENT_STARTED


class Judge:
    """Every domain must stay as it was, on one host. Only a migration under way may show it on two."""

    def __init__(self, lab, grace_seconds=20):
        """`grace_seconds` is the longest that a migration may take, since the hosts cannot be read in one instant."""
        self._lab, self._grace = lab, grace_seconds
        self._expected = {name: list(copies.values()) for name, copies in lab.domains().items()}
        self._odd_since, self._violations = {}, []
        self.live_migrations = Counter()
        self._connections = [libvirt.open(host.uri) for host in lab.hosts.values()]
        for name, connection in zip(lab.hosts, self._connections, strict=True):
            connection.domainEventRegisterAny(None, libvirt.VIR_DOMAIN_EVENT_ID_LIFECYCLE, self._on_event, name)

    def _on_event(self, _, domain, event, detail, host):
        if (event, detail) == (_STOPPED, libvirt.VIR_DOMAIN_EVENT_STOPPED_MIGRATED):
            self.live_migrations[domain.name()] += 1
        elif event == _STARTED and detail != libvirt.VIR_DOMAIN_EVENT_STARTED_MIGRATED:
            self._violations.append(f"{domain.name()} was booted on {host}")

    def violations(self):
        """So far. Call it often."""
        found, now = self._lab.domains(), time.monotonic()
        odd = {name for name in self._expected.keys() | found.keys() if not self._is_as_expected(name, found)}
        self._odd_since = {name: self._odd_since.get(name, now) for name in odd}
        late = (name for name, since in sorted(self._odd_since.items()) if now - since >= self._grace)
        self._violations += [f"{name} is {found.get(name) or 'lost'}" for name in late]
        return list(dict.fromkeys(self._violations))

    @property
    def is_quiet(self):
        return not self._odd_since

    def _is_as_expected(self, name, found):
        return list(found.get(name, {}).values()) == self._expected.get(name)
