"""Finding passwords, access tokens, private keys and home folders in a file that is about to be published.

The shapes of providers' tokens, and the names that passwords go by, are those of detect-secrets. Only its
patterns are used, so nothing is ever sent to a provider. Its tests for random-looking text are left out,
since they take every hash and seed for a secret.
"""

import codecs
import functools
import importlib
import re
from collections.abc import Iterator
from dataclasses import dataclass

ALLOW = "pragma: allowlist secret"
ADVICE = (
    "Read a secret from an environment variable, and remove a home folder's path or make it relative. "
    f"If a line is harmless, end it with the comment `{ALLOW}`."
)
PRIVATE_KEY = re.compile(
    r"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[nr]|[A-Z][A-Za-z-]+: [^\n\\]*\n){1,20}[A-Za-z0-9+/]{40}"
    r"|\APuTTY-User-Key-File"
)
_PRIVATE_KEY_HINTS = ("PRIVATE KEY", "PuTTY-User-Key-File")

# Detectors whose tokens have a mark of their own. Others would take APACHEIIScore for a password.
_DETECTORS = {
    "aws": "AWSKeyDetector",
    "azure_storage_key": "AzureStorageKeyDetector",
    "github_token": "GitHubTokenDetector",
    "gitlab_token": "GitLabTokenDetector",
    "jwt": "JwtTokenDetector",
    "openai": "OpenAIDetector",
    "pypi_token": "PypiTokenDetector",
    "sendgrid": "SendGridDetector",
    "slack": "SlackDetector",
    "stripe": "StripeDetector",
}
_NEWER_TOKENS = re.compile(r"github_pat_\w{82}|hf_[A-Za-z]{34}\b|sk-ant-[\w-]{80}|AIza[\w-]{35}")
_ADDRESS = re.compile(
    r"://(?:[^\s/:@\"'`]{0,200}:(?P<password>[^\s/\"'`]{1,500})@|(?P<token>[\w-]{20,200})@"
    r"|[\w.:-]{1,200}/t/(?P<conda>\w\w-[0-9a-f-]{36})/)\w"
)
_HOME = re.compile(r"(?:/home\d?/|/Users/|:\\{1,2}Users\\{1,2})(\w[\w.-]*)")
_NOBODYS_HOME = {"conda", "jovyan", "linuxbrew", "rstudio", "runner", "shared", "public", "username"}

# Names that ordinary code uses for other things. They count only with a value that looks random.
_AMBIGUOUS = ("token", "secret", "_pat")
_ASSIGNED = re.compile(
    r"(?:_?(?:access_?)?key)?\d?[\]\"']{0,2}[ \t]*(?P<sign>(?::[ \t]*str[ \t]*)?=>?|<<?-|[:?]=|:)[ \t]*"
    r"(?:[rb]?(?P<quote>[\"'])(?P<quoted>[^\n]{1,500}?)(?P=quote)|(?P<bare>[^\s\"'`;&,]{1,500}))",
    re.IGNORECASE,
)
_BARE_VALUES = (".sh", ".mk", "makefile", ".yml", ".yaml", ".ini", ".cfg", ".conf", ".sas", ".env", "environ")
_STANDS_FOR_ONE = re.compile(
    r"[$<{(\[%&!].*[>})\]%]|[$&][A-Za-z_]\w*|\$[({].*|%\w|.*\{[\w.]*\}.*|\W*|x+"  # filled in later, or masked
    r"|(?:(?:your|my|the|db|enter)[_-]?)*(?:pass(?:word|wd)?|pwd|secret|token|(?:api[_-]?)?key)(?:[_-]?here)?"
    r"|none|null|true|false|yes|no|changeme|x-oauth-basic"
    r"|(?-i:[A-Z]+(?:_[A-Z]+)+)"  # the name of a variable
    r"|(?:~|\.{1,2}|[A-Z]:)?[/\\][\w. /\\-]*|[\w/-]+\.(?:txt|json|pem|key|ya?ml|toml|csv|rds)",  # a path
    re.IGNORECASE,
)


@dataclass(frozen=True, order=True)
class Leak:
    """Where something private stands, and of what kind. It never holds the thing itself."""

    name: str
    line: int
    kind: str

    def __str__(self) -> str:
        return f"{self.name}:{self.line}: it holds {self.kind}"


def scan(name: str, content: bytes) -> list[Leak]:
    """At most one leak for each line, in order. A line that bears the comment in ``ALLOW`` has none."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell writes files
    text = content.decode("utf-16" if is_wide else "utf-8", "replace")
    hits = sorted([*_tokens(text), *_addresses(text), *_assignments(name, text), *_homes(text)])
    leaks, line, line_end = [], 0, -1
    for position, kind in hits:
        if position <= line_end:
            continue
        line += 1 + text.count("\n", line_end + 1, position)
        line_end = text.find("\n", position)
        if line_end < 0:
            line_end = len(text)
        if ALLOW not in text[text.rfind("\n", 0, position) + 1 : line_end]:
            leaks.append(Leak(name, line, kind))
    return leaks


def allowed(protocol_text: str) -> set[tuple[str, int]]:
    """The lines of other files that the protocol's comments allow, for formats that have no comments.

    For example: ``# pragma: allowlist secret renv.lock:12``.
    """
    listed = re.findall(rf"(?m)^[ \t]*# {ALLOW} (.+):(\d{{1,12}})\s*$", protocol_text)
    return {(name, int(line)) for name, line in listed}


def holds_private_key(content: bytes) -> bool:
    return any(hint.encode() in content for hint in _PRIVATE_KEY_HINTS) and bool(
        PRIVATE_KEY.search(content.decode("latin-1"))
    )


@functools.cache
def _token_patterns() -> list[tuple[re.Pattern[str], str]]:
    patterns = [(_NEWER_TOKENS, "an access token"), (PRIVATE_KEY, "a private key")]
    for module, name in _DETECTORS.items():
        detector = getattr(importlib.import_module(f"detect_secrets.plugins.{module}"), name)
        patterns += [(pattern, f"a credential ({detector.secret_type})") for pattern in detector.denylist]
    return patterns


def _tokens(text: str) -> Iterator[tuple[int, str]]:
    for pattern, kind in _token_patterns():
        for match in pattern.finditer(text):
            # In the midst of a longer word, such as a protein's sequence, the likeness is chance.
            is_inside = text[match.start() - 1 : match.start()].isalnum()
            if not is_inside and not match[0].isalpha():
                yield match.start(), kind


def _addresses(text: str) -> Iterator[tuple[int, str]]:
    for match in _ADDRESS.finditer(text):
        if match["password"] and not _STANDS_FOR_ONE.fullmatch(match["password"]):
            yield match.start(), "a password in an address"
        elif match["conda"] or _looks_random(match["token"] or ""):
            yield match.start(), "an access token in an address"


def _homes(text: str) -> Iterator[tuple[int, str]]:
    for match in _HOME.finditer(text):
        before = re.split(r"[\s\"'=(,]", text[max(match.start() - 200, 0) : match.start()])[-1]
        # Not a page of a web site, or a folder that is only called "home" within a relative path.
        is_absolute = re.fullmatch(r"(?:.*file:/*)?(?:-[A-Z]|/?[A-Za-z]:?|/[\w./-]*|.*:|\W*)", before)
        if is_absolute and match[1].lower() not in _NOBODYS_HOME:
            yield match.start(), "the path of a home folder"


def _assignments(name: str, text: str) -> Iterator[tuple[int, str]]:
    """A value given to a name such as ``password``, in code, in settings or in a connection string."""
    from detect_secrets.plugins.keyword import DENYLIST

    takes_bare_values = name.lower().endswith(_BARE_VALUES)
    lowered = text.replace("İ", "I").lower()  # the one letter that would grow longer, and shift positions
    for keyword in dict.fromkeys((*DENYLIST, *_AMBIGUOUS)):
        for word in re.finditer(keyword, lowered):
            given = _ASSIGNED.match(text, word.end())
            if not given:
                continue
            value = given["quoted"] or given["bare"]
            if given["bare"] and not (takes_bare_values or _is_in_connection_string(text, word, given)):
                continue
            if _is_secret(keyword, value):
                yield word.start(), "a password or key"


def _is_in_connection_string(text: str, word: re.Match[str], given: re.Match[str]) -> bool:
    """As in ``"UID=me;PWD=..."``, ``"host=db password=..."`` or ``"https://host/?token=..."``."""
    before = text[max(word.start() - 500, 0) : word.start()].rpartition("\n")[2]
    is_quoted = before.count('"') % 2 or before.count("'") % 2
    follows_setting = re.search(r"(?:=[^\s,]*[; ] ?|[?&]\w*|--)\Z", before)
    return bool(is_quoted and follows_setting and given[0].startswith("=") and not given[0][1].isspace())


def _is_secret(keyword: str, value: str) -> bool:
    is_prose = value.endswith((" ", ":")) or re.fullmatch(r"[^\W\d]+(?:,? [^\W\d]+)+[.?]?", value)
    is_between_strings = value.lstrip().startswith((",", "+", ")", ";"))  # "password=", variable, "..."
    if len(value) < 4 or is_prose or is_between_strings or _STANDS_FOR_ONE.fullmatch(value):
        return False
    if keyword == "pwd":  # also the working directory
        return "/" not in value and not value.isalpha()
    if keyword in _AMBIGUOUS or keyword.endswith("key"):
        return _looks_random(value)
    return True


def _looks_random(value: str) -> bool:
    """Long, with no spaces, and with digits in several places among letters."""
    return len(value) >= 16 and " " not in value and len(re.findall(r"\d[A-Za-z]|[A-Za-z]\d", value)) >= 3
