"""A throwaway Kubernetes control plane on loopback, for trying Trimtab and for testing it."""

from trimtab.sandbox.errors import SandboxError
from trimtab.sandbox.sandbox import Sandbox

__all__ = ["Sandbox", "SandboxError"]
