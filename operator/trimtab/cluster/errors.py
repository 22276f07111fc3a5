"""How using a cluster fails."""


class ClusterError(Exception):
    """The cluster cannot be used. The message is one line, and says what to do."""


class ApiError(Exception):
    """A request that did not succeed. `status` is 0 if no answer came."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, 0.0
        self.resume: str | None = None  # for a listing that took too long, the token with which it can go on

    @property
    def in_doubt(self) -> bool:
        """Whether a write may have been carried out, or may yet be if it is sent again."""
        return self.status in (0, 408, 429) or self.status >= 500


class BrokenConnectionError(ApiError):
    """The connection was made and then lost, as an idle one is when its server goes away."""
