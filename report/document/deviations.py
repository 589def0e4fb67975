"""What a report shows of the changes to its study."""

from report.citing.ledger import Ledger
from report.citing.subject import Subject


def shown(subject: Subject, ledger: Ledger) -> object:
    """For the templates ``deviations*.html``."""
    return None
