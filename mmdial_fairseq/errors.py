"""The one error type."""


class InputError(ValueError):
    """A fault in what the user gave us. The message says where, what was expected and the cure."""

    @property
    def plain(self) -> str:
        """The message without the traceback that a loader worker wraps it in."""
        return str(self).rpartition("InputError: ")[2].strip()
