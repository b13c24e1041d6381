"""The count of what one session served, and the list of what it did not."""

from citizen_bot.gateway.downloads.recording import shown_address

MAX_LISTED = 100
MAX_ADDRESS_CHARACTERS = 300


class Tally:
    """The proxy's event loop writes it, and any thread may read it."""

    def __init__(self) -> None:
        self.served = self.missed = 0
        self.misses: tuple[str, ...] = ()
        self.reasons: dict[str, str] = {}  # By address, until that address is served after all.
        self.failure: str | None = None

    def serve(self, url: str) -> None:
        """Count a request that was answered."""
        self.served += 1
        if self.reasons:
            self.reasons.pop(_listed(url), None)

    def miss(self, url: str, why: str) -> None:
        """Count a request that was refused."""
        self.missed += 1
        address = _listed(url)
        if address not in self.misses and len(self.misses) < MAX_LISTED:
            self.misses += (address,)
        if len(self.reasons) < MAX_LISTED:
            self.reasons[address] = why

    def fail(self, why: str) -> None:
        """Note the first fault that was ours, and not the client's or the origin's."""
        self.failure = self.failure or why


def _listed(url: str) -> str:
    address = shown_address(url)
    if len(address) > MAX_ADDRESS_CHARACTERS:
        return address[: MAX_ADDRESS_CHARACTERS - 3] + "..."
    return address
