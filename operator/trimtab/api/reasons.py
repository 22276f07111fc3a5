"""Why a node does not take a workload, or why a workload cannot move."""

from enum import IntEnum
from typing import SupportsIndex


class Reason(IntEnum):
    """The numbers let reasons be kept in arrays, and mean nothing else. The constraints decide which comes first."""

    word: str  # as conditions and JSON have it
    phrase: str  # completes "The node ..." or "The workload ..."
    plural: str

    def __new__(cls, word: str, phrase: str, plural: str = "") -> "Reason":
        member = int.__new__(cls, value := len(cls.__members__))
        member._value_, member.word, member.phrase, member.plural = value, word, phrase, plural or phrase
        return member

    @staticmethod
    def of(number: SupportsIndex) -> "Reason":
        """An entry of an array."""
        return _BY_NUMBER[number]

    NONE = "Fits", "fits"  # 0, so that it is false

    ADDRESSES = "InsufficientAddresses", "lacks free addresses", "lack free addresses"
    ARCHITECTURE = "ArchitectureMismatch", "has another architecture", "have another architecture"
    BACKEND = "NoStorageBackend", "has no storage backend enabled", "have no storage backend enabled"
    BACKOFF = "BackingOff", "is backing off after a failed move"
    CANCELLED = "Cancelled", "is in cooldown after a cancelled move"
    COOLDOWN = "Cooldown", "is in cooldown after its last move"
    CORDONED = "NodeCordoned", "is cordoned", "are cordoned"
    CORES = "InsufficientCores", "has too few cores", "have too few cores"
    CPU = "InsufficientCpu", "lacks CPU", "lack CPU"
    DISK_COPY = "NeedsDiskCopy", "would have its disks copied, which the policy does not allow"
    DRAINING = "NodeDraining", "is draining", "are draining"
    EXCLUDED = "Excluded", "is excluded by nodes.except", "are excluded by nodes.except"
    GAVE_UP = "GaveUp", "is in cooldown after migrations.maxAttempts failed moves"
    GPU_MODEL = "GpuModelMismatch", "lacks the GPU model", "lack the GPU model"
    GPUS = "InsufficientGpus", "lacks free GPUs", "lack free GPUs"
    IMAGE = (
        "ImageUnavailable",
        "lacks an image of spec.image or spec.volumes",
        "lack an image of spec.image or spec.volumes",
    )
    INVALID_NODE = "NodeInvalid", "has an invalid spec", "have an invalid spec"
    INVALID_SPEC = "InvalidSpec", "has an invalid spec"
    KEYS = (
        "KeysForbidden",
        "waits for the operator's RBAC permission to write Secrets",
        "wait for the operator's RBAC permission to write Secrets",
    )
    LEFT = "LeftInPlace", "is to be left on its node"
    LOCATION = "LocationMismatch", "is in another location", "are in another location"
    LOCKED = "Locked", "is locked"
    MAINTENANCE = "NodeInMaintenance", "is in maintenance", "are in maintenance"
    MEMORY = "InsufficientMemory", "lacks memory", "lack memory"
    MEMORY_IN_USE = "InsufficientMemory", "has too much memory in use", "have too much memory in use"
    MOVING = "Moving", "already has a move"
    NEVER = "MobilityNever", "has mobility Never"
    NO_NODES = "NoNodes", "has no node to go to"
    NO_SLICES = "SlicesUnsupported", "does not allow slices", "do not allow slices"
    NOT_LISTED = "NotInOnly", "is not in nodes.only", "are not in nodes.only"
    OFFLINE = "NodeOffline", "is offline", "are offline"
    ORPHANED_MOVE = (
        "OrphanedMove",
        "is the target of a deleted workload's move",
        "are the targets of deleted workloads' moves",
    )
    OVERLOAD = "WouldOverload", "would exceed overloadPercent"
    PINNED_CPUS = "InsufficientPinnedCpus", "lacks free CPUs to pin", "lack free CPUs to pin"
    PREFERENCE = "PreferredRule", "would break a preference"
    REBALANCE_OFF = "RebalanceOff", "has rebalance: false"
    REQUIRED_LABEL = "RequiredLabelMismatch", "does not match nodes.require", "do not match nodes.require"
    RESOURCE = "InsufficientResource", "lacks a counted resource", "lack a counted resource"
    RESTART = "NeedsRestart", "would have to restart, which the policy does not allow"
    RULE = "RuleConflict", "would break a required rule"
    SAME_NODE = "SameNode", "is its current node", "are its current nodes"
    SELECTOR = "SelectorMismatch", "does not match nodeSelector", "do not match nodeSelector"
    SET_ASIDE = "SetAside", "is left to the other turn of balancing"  # only within a search, and never shown
    SETTLING = (
        "Settling",
        "is waiting for usage samples after recent moves",
        "are waiting for usage samples after recent moves",
    )
    SLICE_CPUS = "InsufficientSliceCpus", "lacks CPUs for a slice", "lack CPUs for a slice"
    SLICE_MEMORY = "InsufficientSliceMemory", "lacks memory for a slice", "lack memory for a slice"
    SLICE_SIZE = "SliceTooSmall", "would make spec.slice too small for it"
    SLICES_ONLY = "SlicesOnly", "allows only slices", "allow only slices"
    STALE = "StaleUsage", "has no recent usage sample", "have no recent usage sample"
    STARTING = "NotSeenRunning", "has not been seen running yet"
    STOPPED = "Stopped", "is stopped"
    STORAGE = "InsufficientStorage", "lacks storage", "lack storage"
    STRANDED = "NodeUnavailable", "is on a node that is offline or unknown"
    UNSIZED = "UnknownLoad", "has a workload of unknown size", "have a workload of unknown size"
    VOLUME_FIXED = "VolumeFixed", "cannot shrink a volume, or change its device, image or encryption"


_BY_NUMBER = list(Reason)
