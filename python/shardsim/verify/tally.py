"""What was checked, and what was not."""

from __future__ import annotations

from .blame import listed


class Tally:
    def __init__(self) -> None:
        self.checked = dict.fromkeys(("dtensor_ops", "outputs", "gradients", "updates"), 0)
        self.layouts: dict[str, str] = {}
        self._subjects: dict[str, dict[str, None]] = {}

    def skip(self, subject: str, reason: str) -> None:
        self._subjects.setdefault(reason, {})[subject] = None

    def unchecked(self) -> list[tuple[str, str]]:
        """One entry for each reason."""
        return [(listed(subjects), reason) for reason, subjects in self._subjects.items()]
