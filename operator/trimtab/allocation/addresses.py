"""Addresses: an IPv6 prefix, a pair for the link to the host, and a public IPv4 address. Ranges are never listed."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from ipaddress import IPv4Address, IPv4Network, IPv6Network, ip_network

from trimtab.allocation.allocator import FreeCapacity, Host, Owner, Part, Request
from trimtab.allocation.demand import Demand
from trimtab.allocation.stepwise import Stepwise
from trimtab.api.allocation import Addresses, Allocation
from trimtab.api.reasons import Reason

_NO_IPV4 = FreeCapacity(0, "IPv4 addresses", Reason.ADDRESSES)
_NO_IPV6 = FreeCapacity(0, "IPv6 prefixes", Reason.ADDRESSES)
_NO_LINK = FreeCapacity(0, "host links", Reason.ADDRESSES)

# Link-local pairs from 169.254.1.0 on. They stop short of the /24 in which clouds serve their metadata.
_FIRST_LINK, _LINKS = int(IPv4Address("169.254.1.0")), 168 * 128
_PREFIX_BITS, _LONGEST_PREFIX = 16, 124  # A workload's prefix is this much longer than its node's: a /80 of a /64.


class AddressAllocator(Stepwise):
    def __init__(self, host: Host) -> None:
        ranges = host.spec.network.ranges.values() if host.spec.network else ()
        self._networked, self._book = host.spec.network is not None, host.addresses
        self._ipv4 = [network for network in ranges if isinstance(network, IPv4Network)]
        self._ipv6 = next((network for network in ranges if isinstance(network, IPv6Network)), None)
        self._prefix_length = min(self._ipv6.prefixlen + _PREFIX_BITS, _LONGEST_PREFIX) if self._ipv6 else 0
        self._own_links = Counter[str]()

    def applies(self, demand: Demand) -> bool:
        network = demand.needs.network
        return network is not None and (self._networked or network.ipv4)

    def free_capacity(self, request: Request) -> FreeCapacity | None:
        """Where enough would be left even if all of the pool's addresses were from here, nothing is counted."""
        need = request.demand.needs.network
        supplies = [_LINKS - self._own_links.total()]
        if self._ipv6:
            supplies.append((1 << (self._prefix_length - self._ipv6.prefixlen)) - 1 - len(self._book.taken))
        if need and need.ipv4:
            supplies.append(sum(network.num_addresses for network in self._ipv4) - 1 - len(self._book.taken))
        return None if min(supplies) >= request.most else super().free_capacity(request)

    def propose(self, request: Request, owners: Sequence[Owner], current: Allocation | None) -> list[Part] | None:
        if current is not None and current.addresses and not self.applies(request.demand):
            return [{"addresses": current.addresses}]  # The node has lost its network, which is the audit's to report.
        return super().propose(request, owners, current)

    def count(self, allocation: Allocation, sign: int) -> None:
        if allocation.addresses:
            self._book.count(allocation.addresses, sign)
            self._own_links[allocation.addresses.link or ""] += sign

    def propose_one(self, request: Request, owner: Owner, current: Allocation | None) -> Part | FreeCapacity:
        previous, network = (current and current.addresses) or Addresses(), request.demand.needs.network
        ipv4 = (previous.ipv4 or self._free_ipv4()) if network and network.ipv4 else None
        if network and network.ipv4 and ipv4 is None:
            return _NO_IPV4
        if (ipv6 := previous.ipv6 or self._free_ipv6()) is None and self._ipv6:
            return _NO_IPV6
        if (link := previous.link or self._free_link()) is None:
            return _NO_LINK
        primary = ipv4
        with suppress(ValueError, IndexError):  # A prefix in a record may have been edited into anything.
            primary = primary or (str(ip_network(ipv6)[2]) if ipv6 else None)
        return {"addresses": Addresses(ipv4=ipv4, ipv6=ipv6, link=link, primary=primary)}

    def _free_ipv4(self) -> str | None:
        for number, network in enumerate(self._ipv4):
            indices = range(number == 0, network.num_addresses)
            if found := self._book.lowest_free(str(network), indices, partial(_address, network)):
                return found
        return None

    def _free_ipv6(self) -> str | None:
        """The first prefix is the host's own."""
        if (network := self._ipv6) is None:
            return None
        length = self._prefix_length
        indices = range(1, 1 << (length - network.prefixlen))
        return self._book.lowest_free(
            str(network), indices, lambda index: f"{network[index << (128 - length)]}/{length}"
        )

    def _free_link(self) -> str | None:
        """Unique in the pool. Only when a huge pool has used them all is one repeated, on another host."""
        if found := self._book.lowest_free("links", range(_LINKS), _link):
            return found
        return next((link for link in map(_link, range(_LINKS)) if not self._own_links[link]), None)

    def audit(self, records: Sequence[tuple[str, Allocation]]) -> list[str]:
        faults = []
        for name, record in records:
            previous = record.addresses or Addresses()
            for field, address, ranges in (("ipv4", previous.ipv4, self._ipv4), ("ipv6", previous.ipv6, [self._ipv6])):
                if address and self._book.taken[address] > 1:
                    faults.append(f"spec.network.{field}: {address} of {name} is allocated twice")
                elif address and not any(network and _lies_in(address, network) for network in ranges):
                    faults.append(f"spec.network.{field}: {address} of {name} is in none of its ranges")
        return faults


def _address(network: IPv4Network, index: int) -> str:
    return str(network[index])


def _link(index: int) -> str:
    return f"{IPv4Address(_FIRST_LINK + 2 * index)}/31"


def _lies_in(address: str, network: IPv4Network | IPv6Network) -> bool:
    try:
        return ip_network(address)[0] in network
    except ValueError:
        return False
