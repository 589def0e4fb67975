"""What can go wrong, by cause. Each message names the cause and the next step."""

from collections.abc import Sequence


class PreregError(Exception):
    """A sentence for the user, with any number of details listed under it."""

    exit_code = 1

    def __init__(self, message: str, details: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.details = tuple(details)

    def __str__(self) -> str:
        return "\n  ".join((self.message, *self.details))


class BrokenEvidence(PreregError):
    """Signed content has changed, or the records do not fit together."""


class AlteredPages(BrokenEvidence):
    """A report is not the file that was sealed. The study inside it may still be intact."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"{cause} Its pages are not the author's: annotating a PDF, or saving it from a viewer, alters it. "
            "Get the file as it was published, or recover its study with `prereg extract`."
        )
        self.cause = cause


class StepFailed(PreregError):
    """A step of the study did not finish."""


class BadInput(PreregError):
    """Bad usage, or input that cannot be read."""

    exit_code = 2


class UntrustedSigner(PreregError):
    """The evidence is intact, but signed by a key that this user has not chosen to trust."""

    exit_code = 3


class Inconclusive(PreregError):
    """An audit found no contradiction, and could not confirm everything."""

    exit_code = 4


def as_sentence(error: PreregError | OSError) -> PreregError:
    if isinstance(error, PreregError):
        return error
    place = f" ({error.filename})" if error.filename else ""
    if isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError | NotADirectoryError):
        return BadInput(f"{error.strerror}{place}. Check the path and its permissions.")
    return PreregError(
        f"{error.strerror or error}{place}. Put that right, and run the command again to resume."
    )
