"""What a pool knows of the keys of encrypted volumes. They are in Secrets, which only the controller reads."""

from collections.abc import Mapping

from trimtab.api.workload import ComputeWorkload, WorkloadSpec


class VolumeKeys:
    def __init__(self, workloads: Mapping[str, ComputeWorkload], touched: set[str]) -> None:
        """Both arguments are the pool's own."""
        self._workloads, self._touched = workloads, touched
        self.may_make: bool | None = True  # None until the controller has read the Secrets
        self.missing: dict[str, str] = {}  # the Secret to name in the message, by workload
        self.users: set[str] = set()  # the workloads, and as kind/name the sets, that have or need a key

    @property
    def unchecked(self) -> set[str]:
        """The users about which nothing is decided yet, because the Secrets have not been read."""
        return self.users if self.may_make is None else set()

    def note_user(self, name: str, spec: WorkloadSpec | None, has_key: bool = False) -> None:
        needs_key = has_key or (spec is not None and any(volume.encrypted for volume in spec.volumes))
        (self.users.add if needs_key else self.users.discard)(name)

    def update(self, may_make: bool, missing: dict[str, str]) -> None:
        self._touched.update(name for name, _ in missing.items() ^ self.missing.items())
        self.may_make, self.missing = may_make, missing

    def reset(self) -> None:
        """Until the Secrets have been read, go by each workload's stored condition KeyMissing."""
        self.may_make, self.missing = None, {}
        for workload in filter(None, map(self._workloads.get, self.users)):
            if (stalled := workload.status.condition("Stalled")) and stalled.reason == "KeyMissing":
                self.missing[workload.name] = " or ".join(key.secret_name for key in workload.status.volume_keys)
