"""The protocol file: what a study promises before it runs."""

import tomllib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    model_validator,
)

from prereg import rules
from prereg.errors import BadInput
from prereg.protocol import legibility, sentences
from prereg.protocol.authors import Author
from prereg.protocol.questions import QUESTIONS
from prereg.protocol.report_settings import Report
from prereg.protocol.sections import Section, Text

FILE = "protocol.toml"
LARGEST = 1 << 20
EVERY = "**/"  # before a table's name: that table of every simulation


def _rule(text: str) -> str:
    rules.parse(text)
    return text


def _sentence(text: str) -> str:
    sentences.parse(text)
    return text


def _seed(value: Any) -> str:
    text = str(value)
    if not (text.isascii() and text.isdigit() and len(text) <= 100):
        raise ValueError('write a whole number of up to 100 digits, such as "20270102"')
    return text


def _words(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError('write a list of words, such as ["python", "study.py"]')
    return value


Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]
TableName = Annotated[str, Field(pattern=r"^(\*\*/)?([A-Za-z0-9][\w-]*/)*[A-Za-z0-9][\w-]*$", max_length=200)]
Rule = Annotated[str, AfterValidator(_rule)]
Sentence = Annotated[str, AfterValidator(_sentence)]


class Beacon(Section):
    """In place of a seed: a round of drand's beacon, which is to come after the registration."""

    beacon: Literal["quicknet"]
    round: int = Field(ge=1, le=2**33, strict=True)


class Challenge(Section):
    """A late input: what a third party has sealed, by the digest of their commitment."""

    commitment: str = Field(pattern=r"^[0-9a-f]{64}$")


class Step(Section):
    name: Name
    command: Annotated[
        tuple[Annotated[str, Field(pattern=r"^[^\x00]*$")], ...], BeforeValidator(_words), Field(min_length=1)
    ]
    inputs: tuple[str, ...] | None = None  # patterns as in .gitignore; the step then sees only those files


class Files(Section):
    """Patterns as in ``.gitignore``, which adjust what is signed and what may travel."""

    exclude: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    publish: tuple[str, ...] = ()
    publish_results: tuple[str, ...] = ()


class Marks(Section):
    """Numbers that depend on a check: these columns, in rows that agree with a failing row on ``match``."""

    table: TableName
    columns: tuple[str, ...] = Field(min_length=1)
    where: Rule = "True"
    match: tuple[str, ...] = ()


class Check(Section):
    """A rule that must hold on every row that ``where`` selects."""

    id: Name
    title: Text
    table: TableName
    where: Rule = "True"
    rule: Rule
    by: tuple[str, ...] = ()
    consequence: str = ""
    marks: tuple[Marks, ...] = ()

    @property
    def columns(self) -> set[str]:
        """Those of its table that it reads."""
        matched = (column for marks in self.marks for column in marks.match)
        return {*rules.columns(self.where), *rules.columns(self.rule), *self.by, *matched}


class Case(Section):
    when: Rule = "True"
    text: Sentence


class Finding(Section):
    """For each row that ``where`` selects, the sentence of the first case that applies."""

    id: Name
    table: TableName
    where: Rule = "True"
    cases: tuple[Case, ...] = Field(alias="case", min_length=1)
    if_no_rows: Sentence | None = None
    headline: bool = True
    exploratory: bool = False

    @property
    def columns(self) -> set[str]:
        """Those of its table that it reads or prints."""
        read = set(rules.columns(self.where))
        for case in self.cases:
            read |= rules.columns(case.when)
            read |= {part.column for part in sentences.parse(case.text) if not isinstance(part, str)}
        return read


class Varying(Section):
    """Outputs that differ from run to run by their nature, such as run times. No audit compares them.

    Either ``file``, a pattern under ``results/`` for outputs that are not tables; or a ``table``, narrowed at
    will to some ``columns`` and to the rows that ``where`` selects.
    """

    file: Text | None = None
    table: TableName | None = None
    columns: tuple[str, ...] = ()
    where: Rule = "True"

    @model_validator(mode="after")
    def _names_one_thing(self) -> Self:
        if (self.file is None) == (self.table is None) or (self.file and not self.is_whole):
            raise ValueError("give either a `file`, or a `table` with its `columns`")
        if self.file and self.file.lstrip("/").startswith("tables/") and self.file.endswith(".csv"):
            raise ValueError("name a table with `table`, without its folder and its ending")
        if self.table and self.table.rpartition("/")[2] == "failures":
            raise ValueError("the table of failures cannot vary, since a report's count of them rests on it")
        if any(map(self.has_column, rules.columns(self.where))):
            raise ValueError("`where` may read only columns that do not vary")
        return self

    @property
    def is_whole(self) -> bool:
        return not self.columns and self.where == "True"

    @property
    def label(self) -> str:
        """What it exempts from an audit, with the author's words in quotation marks."""

        def quoted(words: str) -> str:
            return legibility.quoted(words, 80)

        if self.file:
            return f"the files {quoted(self.file)}"
        columns = ", ".join(map(quoted, dict.fromkeys(map(_number_of, self.columns)))) or "every column"
        rows = "" if self.where == "True" else f", only where {quoted(rules.spelt(self.where))}"
        return f"{columns} in {self.table}.csv{rows}"

    def is_of(self, table: str) -> bool:
        return bool(self.table and tables_meant(self.table, [table]))

    def has_column(self, column: str) -> bool:
        """A number, its error and its note are printed together, and so vary together."""
        return not self.columns or _number_of(column) in map(_number_of, self.columns)

    def covers(self, column: str, row: Mapping[str, str]) -> bool:
        try:
            return self.has_column(column) and rules.selects(self.where, row)
        except rules.RuleError:
            return False


def _number_of(column: str) -> str:
    return "value" if column == "mcse" else column.removesuffix("_mcse").removesuffix("_note")


def tables_meant(name: str, tables: Iterable[str]) -> list[str]:
    """Those of a run's tables that a name in the protocol stands for."""
    last = name.removeprefix(EVERY)
    return [table for table in tables if table == last or (last != name and table.endswith(f"/{last}"))]


class Protocol(Section):
    title: Text
    seed: Annotated[
        Annotated[str, BeforeValidator(_seed), Tag("number")] | Annotated[Beacon, Tag("beacon")],
        Discriminator(lambda value: "beacon" if isinstance(value, dict | Beacon) else "number"),
    ]
    steps: tuple[Step, ...] = Field(alias="step", min_length=1)
    replications: int | None = Field(default=None, ge=2, le=10**9, strict=True)
    aims: str = ""
    data_generating_mechanisms: str = ""
    estimands: str = ""
    methods: str = ""
    performance_measures: str = ""
    earlier_pilots: str = ""
    earlier_runs: str = ""  # the author's own statement, for page 1
    reason_for_replications: str = ""
    handling_of_failures: str = ""
    description: str = ""
    factors: str = ""
    factor_values: str = ""
    conditions: str = ""
    monte_carlo_uncertainty: str = ""
    interpretation: str = ""
    software: str = ""
    computing_environment: str = ""
    reproducibility: str = ""
    other_plans: str = ""
    authors: tuple[Author, ...] = Field(default=(), alias="author", max_length=200)
    challenge: Challenge | None = None
    files: Files = Files()
    checks: tuple[Check, ...] = Field(default=(), alias="check", max_length=200)
    findings: tuple[Finding, ...] = Field(default=(), alias="finding", max_length=200)
    varying: tuple[Varying, ...] = Field(default=(), max_length=200)
    report: Report = Report()
    study: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _names_are_unique(self) -> Self:
        named = [("step", step.name) for step in self.steps]
        named += [("check", check.id) for check in self.checks]
        named += [("finding", finding.id) for finding in self.findings]
        for (kind, name), count in Counter((kind, name.lower()) for kind, name in named).items():
            if count > 1:
                raise ValueError(f"more than one {kind} is called {name!r}")
        return self

    @model_validator(mode="after")
    def _no_key_is_shared(self) -> Self:
        if len(set(self.author_keys)) < len(self.author_keys):
            raise ValueError("two authors have the same key; each prints their own with `prereg key`")
        return self

    @model_validator(mode="after")
    def _nothing_rests_on_what_varies(self) -> Self:
        """Where only some rows vary, that is known once there is a table."""
        for entry in (entry for entry in self.varying if entry.table and entry.where == "True"):
            for rule in self.rules:
                shares_table = entry.is_of(rule.table) or tables_meant(rule.table, [str(entry.table)])
                if shares_table and (entry.is_whole or any(map(entry.has_column, rule.columns))):
                    raise ValueError(
                        f"the check or finding {rule.id!r} rests on what is registered as varying in "
                        f"{entry.table}, which no audit can confirm"
                    )
        return self

    @property
    def promised_seed(self) -> tuple[str | None, int | None]:
        """The seed, or else the beacon's round."""
        return (self.seed, None) if isinstance(self.seed, str) else (None, self.seed.round)

    @property
    def rules(self) -> tuple[Check | Finding, ...]:
        return (*self.checks, *self.findings)

    @property
    def tables_named(self) -> set[str]:
        """As checks and findings write them."""
        return {rule.table for rule in self.rules} | {
            marks.table for check in self.checks for marks in check.marks
        }

    def rests_on(self, tables: Collection[str]) -> set[str]:
        """Those of a run's tables that checks and findings rest on."""
        return {table for name in self.tables_named for table in tables_meant(name, tables)}

    @property
    def ademp(self) -> dict[str, str]:
        """The answer to each of ``questions.QUESTIONS``, by its key; an unanswered one is empty."""
        return {question.key: getattr(self, question.key).strip() for question in QUESTIONS}

    @property
    def author_keys(self) -> tuple[str, ...]:
        return tuple(author.key for author in self.authors if author.key)


S = TypeVar("S", bound=BaseModel)


def validate(model: type[S], data: Any, within: tuple[str, ...] = (), source: str = FILE) -> S:
    """Read a part of the protocol, and report each mistake under its key."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        mistakes = error.errors()
        details = []
        for mistake in mistakes:
            place = mistake["loc"]
            if any(
                len(other["loc"]) > len(place) and other["loc"][: len(place)] == place for other in mistakes
            ):
                continue  # a list that is "too short" only because an item in it is wrong
            key = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in (*within, *place))
            details.append(f"{key[1:] or 'top level'}: {mistake['msg'].removeprefix('Value error, ')}")
        raise BadInput(f"{source} is not valid. Correct these keys:", details) from None


def require_known(kind: str, used: set[str], known: Collection[str]) -> None:
    if unknown := sorted(used.difference(known)):
        raise ValueError(f"there is no {kind} {unknown[0]!r}; there are {', '.join(known)}")


def load(content: bytes, source: str = FILE) -> dict[str, Any]:
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise BadInput(f"{source} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise BadInput(f"{source} is not valid TOML: {error}. Correct it there.") from None
    except RecursionError:
        raise BadInput(f"{source} nests its values too deeply. Flatten them.") from None


def parse(content: bytes) -> Protocol:
    return validate(Protocol, load(content))
