"""The article's claims, each answered from our tables by its registered rule."""

from collections import Counter

from prereg import rules
from prereg.errors import BadInput
from sim.study.analysis.guard import POOLED
from sim.study.analysis.tables import Row, Tables, as_text
from sim.study.model.study_settings import ArticleClaim, Settings

VERDICTS = ("holds", "does_not_hold", "inconclusive", "by_construction", "untestable")
NOT_RUN = "not_run"


def tables(settings: Settings, ours: Tables) -> Tables:
    rows: list[Row] = list(answers(settings, ours))
    counts = Counter(row["verdict"] for row in rows)
    return {
        "replication": rows,
        "replication_counts": [{"claims": len(rows)} | {v: counts[v] for v in VERDICTS}],
    }


def answers(settings: Settings, ours: Tables, every: bool = True) -> list[dict[str, str]]:
    """A row for each claim. Unless ``every`` claim must find its row in our tables, some may be ``NOT_RUN``."""
    text = {
        name: [as_text(row) for row in ours.get(name or "", [])]
        for name in {c.table for c in settings.claims}
    }
    rows = []
    for number, claim in enumerate(settings.claims, 1):
        row = {"number": str(number), "topic": claim.topic, "claim": claim.claim, "article": claim.article}
        table = text[claim.table]
        selected = [own for own in table if rules.selects(claim.where, own)]
        if not (every or selected):
            answer = {"verdict": NOT_RUN}
        else:
            answer = _answer(claim, table, selected, settings.analysis.resolved_errors) if claim.table else {}
        rows.append({**row, "verdict": "untestable", **answer})
    return rows


def _answer(
    claim: ArticleClaim, table: list[dict[str, str]], selected: list[dict[str, str]], errors: float
) -> dict[str, str]:
    needed = {claim.column, *rules.columns(claim.holds), *rules.columns(claim.fails)} - {"low", "high"}
    if len(selected) != 1 or not needed <= selected[0].keys():
        raise BadInput(
            f"The claim “{claim.claim}” must select one row of {claim.table}, with {sorted(needed)}."
        )
    row = selected[0]
    if not rules.holds(claim.testable, row):
        return {}
    verdict = _verdict(claim, row, errors)
    ours = {f"ours{suffix}": row.get(claim.column + suffix, "") for suffix in ("", "_mcse", "_note")}
    if row.get("regime") == POOLED and verdict != "inconclusive":
        # What contradicts a pooled claim is the opposite verdict, by the same rule, in one regime.
        parts = [part for part in table if rules.selects(claim.where, part | {"regime": POOLED})]
        against = [
            part["regime"] for part in parts if _verdict(claim, part, errors) not in (verdict, "inconclusive")
        ]
        ours["ours_note"] = f"contradicted by {', '.join(against)}" if against else ""
    # Where the number came from, so that a failed check can mark this copy of it too.
    source = {key: row.get(key, "") for key in ("regime", "pipeline", "instrument")}
    return {
        "verdict": verdict,
        **ours,
        "holds_if": claim.holds,
        "fails_if": claim.fails,
        "table": claim.table or "",
        "column": claim.column,
        **source,
    }


def _verdict(claim: ArticleClaim, row: dict[str, str], errors: float) -> str:
    value, error = (rules.as_number(row.get(claim.column + suffix, "")) for suffix in ("", "_mcse"))
    bounds = {"low": "", "high": ""}
    if value is not None and error is not None:
        bounds = {"low": str(value - errors * error), "high": str(value + errors * error)}
    try:
        holds, fails = (rules.holds(rule, row | bounds) for rule in (claim.holds, claim.fails))
    except rules.RuleError:  # a number that could not be computed decides nothing
        return "inconclusive"
    if holds == fails:
        return "inconclusive"
    return "does_not_hold" if fails else "by_construction" if claim.by_construction else "holds"
