"""Which environment variables reach confined code."""

import os
import re
from collections.abc import Mapping

from prereg.step import PREFIX

# Those that find the interpreters and their libraries, or that decide last digits, languages and times.
_PASSED = re.compile(
    r"PATH|(DY)?LD_(FALLBACK_)?LIBRARY_PATH|LANG|LANGUAGE|LC_\w+|LOCPATH|TZ|TZDIR|JAVA_HOME|CONDA_PREFIX"
    r"|(OPENBLAS|GOTO|OMP|MKL|VECLIB|NPY|BLIS|FLEXIBLAS)_\w+|R_HOME|R_LIBS(_USER|_SITE)?|RENV_PATHS_(LIBRARY|PREFIX\w*)"
    rf"|PYTHON(PATH|HASHSEED|UNBUFFERED|NOUSERSITE|USERBASE)|PWD|R_TESTS|R_(PROFILE|ENVIRON)_USER|{PREFIX}\w+"
)


def passed(variables: Mapping[str, str]) -> dict[str, str]:
    """All that the tool has set itself, and of the auditor's own only those that a computation needs."""
    return {
        name: value
        for name, value in variables.items()
        if _PASSED.fullmatch(name) or os.environ.get(name) != value
    }
