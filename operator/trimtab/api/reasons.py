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
    BACKEND = "NoStorageBackend", "has no backend with a weight", "have no backend with a weight"
    BACKOFF = "BackingOff", "is waiting after a failed move"
    CANCELLED = "Cancelled", "had its move cancelled, and is left alone for one cooldown"
    COOLDOWN = "Cooldown", "is resting after its last move"
    CORDONED = "NodeCordoned", "is cordoned", "are cordoned"
    CORES = "InsufficientCores", "has too few cores", "have too few cores"
    CPU = "InsufficientCpu", "lacks CPU", "lack CPU"
    DISK_COPY = "NeedsDiskCopy", "would have its disks copied, which the policy does not allow"
    DRAINING = "NodeDraining", "is draining", "are draining"
    EXCLUDED = "Excluded", "is in nodes.except", "are in nodes.except"
    GAVE_UP = "GaveUp", "failed to move too often, and is left alone for one cooldown"
    GPU_MODEL = "GpuModelMismatch", "has other GPU models", "have other GPU models"
    GPUS = "InsufficientGpus", "lacks free GPUs", "lack free GPUs"
    IMAGE = (
        "ImageUnavailable",
        "lacks an image of spec.image or spec.volumes",
        "lack an image of spec.image or spec.volumes",
    )
    INVALID_NODE = "NodeInvalid", "is invalid", "are invalid"
    INVALID_SPEC = "InvalidSpec", "has an invalid spec"
    KEYS = "KeysForbidden", "waits for the right to write Secrets", "wait for the right to write Secrets"
    LOCATION = "LocationMismatch", "is in another location", "are in another location"
    LOCKED = "Locked", "is locked"
    MAINTENANCE = "NodeInMaintenance", "is in maintenance", "are in maintenance"
    MEMORY = "InsufficientMemory", "lacks memory", "lack memory"
    MEMORY_IN_USE = "InsufficientMemory", "has too much memory in use", "have too much memory in use"
    MOVING = "Moving", "already has a move"
    NEVER = "MobilityNever", "has mobility Never"
    NO_NODES = "NoNodes", "has no node to go to"
    NO_SLICES = "SlicesUnsupported", "takes no slices", "take no slices"
    NOT_LISTED = "NotInOnly", "is not in nodes.only", "are not in nodes.only"
    OFFLINE = "NodeOffline", "is offline", "are offline"
    OVERLOAD = "WouldOverload", "would pass overloadPercent"
    PINNED_CPUS = "InsufficientPinnedCpus", "lacks free CPUs to pin", "lack free CPUs to pin"
    PREFERENCE = "PreferredRule", "would go against a preference"
    REBALANCE_OFF = "RebalanceOff", "has rebalance: false"
    REQUIRED_LABEL = "RequiredLabelMismatch", "does not match nodes.require", "do not match nodes.require"
    RESOURCE = "InsufficientResource", "lacks a counted resource", "lack a counted resource"
    RESTART = "NeedsRestart", "would have to restart, which the policy does not allow"
    RULE = "RuleConflict", "would break a required rule"
    SAME_NODE = "SameNode", "is its own node", "are its own nodes"
    SELECTOR = "SelectorMismatch", "does not match nodeSelector", "do not match nodeSelector"
    SLICE_CPUS = "InsufficientSliceCpus", "lacks CPUs for a slice", "lack CPUs for a slice"
    SLICE_MEMORY = "InsufficientSliceMemory", "lacks memory for a slice", "lack memory for a slice"
    SLICE_SIZE = "SliceTooSmall", "would make spec.slice too small for it"
    SLICES_ONLY = "SlicesOnly", "takes only slices", "take only slices"
    STALE = "StaleUsage", "has no fresh sample", "have no fresh sample"
    STARTING = "NotSeenRunning", "has not been seen running yet"
    STOPPED = "Stopped", "is stopped"
    STORAGE = "InsufficientStorage", "lacks storage", "lack storage"
    STRANDED = "NodeUnavailable", "is on a node that is offline or unknown"
    UNSIZED = "UnknownLoad", "holds a workload of unknown size", "hold a workload of unknown size"
    VOLUME_FIXED = "VolumeFixed", "cannot change a volume in that way"


_BY_NUMBER = list(Reason)
