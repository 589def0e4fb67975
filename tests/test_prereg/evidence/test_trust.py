"""Each trust rule, against evidence in memory that has that one fault and no other."""

import ast
import traceback
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from repository import CO_AUTHOR, STEP, STRANGER, TABLE, Repository, fingerprint

from prereg.errors import BrokenEvidence
from prereg.evidence import challenge, changes, grades, keys, records, trust_rules
from prereg.evidence.records import Endorsement, PackageSeal, PlanSeal

OTHER = "f" * 64
ROUND = {"seed": None, "beacon_round": 5}


def bent(**parts):
    return lambda: Repository(**parts).verify()


def asked(**expectations):
    return lambda: Repository().verify(**expectations)


def changed(change):
    def fault():
        study = Repository()
        study.verify(**change(study) or {})

    return fault


def moved(name, to):
    return changed(lambda study: study.records.update({to: study.records.pop(name)}))


def without(kind, name):
    return changed(lambda study: getattr(study, kind).__delitem__(name))


def pdf(edit):
    return changed(lambda study: setattr(study, "pdf", edit(study.pdf)))


def later(kind):
    def add(study):
        if kind == "seal":
            study.add(trust_rules.checked_seal("", study.pdf))
        else:
            files = {"protocol.toml": OTHER}
            study.register("3", files, changes.amendment("Why", study.registration.files, files, True))

    return changed(add)


def another_commitment():
    sealed = challenge.seal(b"other", Ed25519PrivateKey.generate())
    Repository(reveal={"commitment": sealed.content.decode()}).verify()


def carrying_nothing():
    trust_rules.check_carries_study("report.pdf", [TABLE])


def by(key, *parts):
    return {part: {"key": key} for part in parts}


def joining(other_line):
    """A third registration, which carries the records that ``other_line`` makes of the study."""
    study = Repository()
    last, stored = study.last, dict(study.records)
    study.bent["registration3"] = {"joined": [record.text for record in other_line(study)]}
    study.last, study.records = last, stored
    study.register("3", study.registration.files, changes.amendment("Both ran", {}, {}, True))
    return trust_rules.link(study.records)


def another_run(study, **fields):
    """Run 1 again, by the co-author, from the first registration."""
    first = records.read("", study.records["registration-001.json"])
    study.last = first.digest
    study.bent |= {"start1": {"key": CO_AUTHOR}, "end1": {"key": CO_AUTHOR, **fields}}
    end = study.run("1", first)
    return [records.read("", study.records["run-001.start.json"]), end]


def plan_of_an_earlier_run():
    study = Repository()
    plan = study.sealed(PlanSeal, previous=study.registration.digest, runs_since=0)
    trust_rules.check_plan("plan.pdf", trust_rules.link(study.records), trust_rules.checked_seal("", plan))


def endorsing_other_bytes():
    study = Repository()
    endorsement = study.sign("endorsement", Endorsement, {"report.pdf": OTHER}, 1, statement="")
    trust_rules.check_endorsement("it", endorsement, ["0" * 64])


PARTS = dict.fromkeys(("README.txt", "report.pdf", "plan.pdf", "study/study.py"), OTHER)


def listing(files=PARTS):
    return Repository().sign("package", PackageSeal, files, 2, withheld=(), product=OTHER)


def packaging_another_report():
    study = Repository()
    plan = study.sealed(PlanSeal, previous=study.registration.digest, runs_since=0)
    seals = (trust_rules.checked_seal("", content) for content in (study.pdf, plan))
    trust_rules.check_parts(listing(), *seals, trust_rules.link(study.records))


UNTRUSTED = "not signed by the key that you named"
FAULTS = {
    "1 a conflict from git": (
        changed(lambda s: s.records.update({"run-002.json": b"<<<<<<< HEAD"})),
        "prereg join",
    ),
    "1 a record under another's name": (moved("run-002.json", "run-003.json"), "holds the record run-002"),
    "1 a fork": (bent(registration2={"previous": None}), "forks the chain"),
    "1 a missing link": (without("records", "run-001.json"), "follows a record that is missing"),
    "1 a gap in the registrations": (
        bent(registration2={"number": 3}),
        "registration-003.json is out of sequence",
    ),
    "1 a gap in the runs": (
        bent(start2={"number": 3}, end2={"number": 3}),
        "run-003.start.json is out of sequence",
    ),
    "1 a seal in the chain": (later("seal"), "has no place in the chain"),
    "2 no protocol": (bent(registration1={"files": {"x": OTHER}}), "001.json signs no protocol."),
    "2 a withheld protocol": (
        bent(registration2={"hash_only": ["protocol.toml"]}),
        "no protocol that travels",
    ),
    "2 bytecode": (
        bent(registration1={"files": {"protocol.toml": OTHER, "__pycache__/m.pyc": OTHER}}),
        "a cache of compiled",
    ),
    "6 an input that nothing promised": (bent(given2={"x.txt": b"x"}), "did not promise"),
    "2 a hidden amendment": (bent(registration2={"amendment": None}), "misstates what it amends"),
    "3 a start from elsewhere": (bent(start2={"registration": OTHER}), "is not for the newest registration"),
    "3 an end from elsewhere": (bent(end2={"registration": OTHER}), "does not end its own run"),
    "3 an end with another number": (bent(end2={"number": 3}), "does not end its own run"),
    "3 a source among the results": (
        bent(end2={"files": {TABLE: OTHER, "study.py": OTHER}}),
        "signs a non-result",
    ),
    "3 a hash-only table": (bent(end2={"hash_only": [TABLE]}), "withholds a table"),
    "3 a failed step": (bent(end2={"steps": [STEP | {"exit_code": 1}]}), "calls a failed run complete"),
    "3 no step": (bent(end1={"steps": []}), "calls a failed run complete"),
    "4 a changed file": (asked(files={"protocol.toml": OTHER}), "differs from what was signed"),
    "4 a missing file": (asked(files={}), "differs from what was signed"),
    "5 another title": (bent(registration2={"title": "U"}), "misstates its protocol's title or seed"),
    "5 another seed": (bent(registration2={"seed": "2"}), "misstates its protocol's title or seed"),
    "5 other authors": (bent(registration2={"authors": []}), "misstates its protocol's authors"),
    "5 other steps": (bent(end2={"steps": [STEP | {"name": "x"}]}), "did not run the protocol's steps"),
    "6 a missing stamp": (without("witnesses", "registration-002.tsr"), "002.tsr is missing"),
    "6 a swapped input": (
        changed(lambda s: s.witnesses.update({"inputs/challenge-2.json": b""})),
        "is not the file",
    ),
    "6 a stamp for other bytes": (bent(stamp=b"other"), "is a time stamp for other bytes"),
    "6 no round": (bent(registration1=ROUND), "does not name round 5"),
    "6 a false round": (bent(registration1=ROUND, given1={"quicknet-5.json": b"{}"}), "is not a round"),
    "6 two challenges": (bent(given1={"challenge-again.json": None}), "more than one challenge"),
    "6 no challenge": (bent(start2={"inputs": {}}), "does not name the challenge that the protocol promises"),
    "6 another commitment": (another_commitment, "carries another commitment"),
    "6 another challenger": (
        bent(reveal={"key": Ed25519PrivateKey.generate()}),
        "not signed by the key that sealed",
    ),
    "6 another salt": (bent(reveal={"salt": OTHER}), "changed after it was sealed"),
    "6 another hash": (bent(reveal={"files": {"challenge": OTHER}}), "misstates the challenge's hash"),
    "7 an unknown pin": (asked(pin=OTHER), "No registration of this study"),
    "7 an earlier pin": (
        changed(lambda s: {"pin": records.read("", s.records["registration-001.json"]).digest}),
        "You pinned registration 1",
    ),
    "8 another key": (asked(signers=["SHA256:other"]), "not signed by the key that you named"),
    "8 a stranger's run": (bent(**by(STRANGER, "start2", "end2")), UNTRUSTED),
    "8 an amendment that names its own signer": (
        bent(registration1={"authors": []}, **by(CO_AUTHOR, "registration2", "start2", "end2")),
        UNTRUSTED,
    ),
    "8 a stranger who names the trusted key": (
        lambda: Repository(**by(CO_AUTHOR, "seal")).verify(signers=[fingerprint(CO_AUTHOR)]),
        UNTRUSTED,
    ),
    "8 a run by an author who was removed": (
        bent(registration1={"authors": [keys.public_line(STRANGER)]}, **by(STRANGER, "start2", "end2")),
        UNTRUSTED,
    ),
    "8 a seal by an author who was removed": (
        bent(registration1={"authors": [keys.public_line(STRANGER)]}, **by(STRANGER, "seal")),
        UNTRUSTED,
    ),
    "8 a run from before its author was named": (
        bent(registration1={"authors": []}, **by(CO_AUTHOR, "start1", "end1")),
        UNTRUSTED,
    ),
    "8 a revoked co-author": (
        lambda: Repository(**by(CO_AUTHOR, "start2", "end2")).verify(revoked=[fingerprint(CO_AUTHOR)]),
        UNTRUSTED,
    ),
    "8 a seal with no introduction": (bent(seal={"key": CO_AUTHOR, "introductions": ()}), UNTRUSTED),
    "9 a plan for a report": (bent(seal={"kind": PlanSeal, "runs_since": 0}), "the report of another run"),
    "9 no seal": (pdf(lambda content: content.partition(b"%prereg")[0]), "bears no seal"),
    "9 a changed page": (
        pdf(lambda content: content.replace(b"1.4", b"1.5", 1)),
        "has changed since it was sealed",
    ),
    "9 bytes after the seal": (pdf(lambda content: content + b"\n"), "after its seal"),
    "9 another run's seal": (bent(seal={"previous": OTHER}), "the report of another run"),
    "9 a failed run's seal": (bent(end2={"outcome": "failed"}), "the report of another run"),
    "9 a withheld figure": (bent(seal={"withheld": ("results/log",)}), "withholds results"),
    "9 a withheld table of a check": (asked(absent=[TABLE]), "withholds tables that its checks"),
    "10 no records": (carrying_nothing, "does not carry a registered study"),
    "10 a report inside": (asked(carried=["results/report.pdf"]), "does not carry a registered study"),
    "10 a later registration": (later("registration"), "records that come after its own run"),
    "10 an unsigned file": (asked(carried=["__pycache__/x.pyc"]), "files that no record signs"),
    "11 another run's certificate": (bent(certificate={"previous": OTHER}), "of another run"),
    "11 another report's": (bent(certificate={"files": {"report.pdf": OTHER}}), "or another report"),
    "11 a verdict against its own list": (bent(certificate={"contradictions": ["x"]}), "does not follow"),
    "12 an end without its start": (
        lambda: joining(lambda s: another_run(s)[1:]),
        "follows none of this study's",
    ),
    "12 another study": (
        lambda: joining(lambda s: trust_rules.link(Repository().records).records),
        "follows none",
    ),
    "12 a faulty record": (
        lambda: joining(lambda s: another_run(s, steps=[])),
        "calls a failed run complete",
    ),
    "13 a plan with records after it": (plan_of_an_earlier_run, "is the plan of another registration"),
    "14 an endorsement of other bytes": (endorsing_other_bytes, "endorses another file"),
    "15 an unlisted file": (
        lambda: trust_rules.check_listed(listing(), [*PARTS, "x"]),
        "not those that its author",
    ),
    "15 a part that no package has": (
        lambda: trust_rules.check_listed(listing(PARTS | {"x": OTHER}), [*PARTS, "x"]),
        "one that no package has",
    ),
    "15 a changed file": (
        lambda: trust_rules.check_unchanged(listing(), PARTS | {"README.txt": ""}),
        "have changed",
    ),
    "15 another report": (packaging_another_report, "not of one study"),
    "15 other code": (
        lambda: trust_rules.check_copy(listing(), {"study.py": ""}),
        "not the one in its report",
    ),
}


def refusal(name):
    with pytest.raises(BrokenEvidence) as caught:
        FAULTS[name][0]()
    return caught.value


def test_the_honest_evidence_passes_every_rule():
    study = Repository()
    study.verify()
    assert trust_rules.link(study.records).current_run.digest == study.end.digest


def test_a_named_author_may_run_amend_and_seal():
    study = Repository(**by(CO_AUTHOR, "start1", "end1", "registration2", "start2", "end2", "seal"))
    study.verify()
    chain = trust_rules.link(study.records)
    assert chain.keys_to_name(fingerprint(CO_AUTHOR)) == (fingerprint(study.key),)
    assert chain.keys_to_name(fingerprint(STRANGER)) == (fingerprint(study.key), fingerprint(STRANGER))


def test_a_seal_introduces_an_author_whom_a_co_author_named():
    third = {"key": CO_AUTHOR, "authors": [keys.public_line(STRANGER)]}
    study = Repository(registration2=third, **by(STRANGER, "start2", "end2"))
    chain, first = (
        trust_rules.link(study.records),
        trust_rules.Signers(frozenset([fingerprint(study.key)]), True),
    )
    path = chain.introductions(fingerprint(STRANGER))
    assert path == tuple(registration.text for registration in chain.registrations)
    sealed = trust_rules.checked_seal("", study.sealed(key=STRANGER, introductions=path))
    trust_rules.check_sealer(sealed, first)
    assert trust_rules.untrusted_keys([*chain.records, sealed], first) == []
    with pytest.raises(BrokenEvidence, match=UNTRUSTED):
        trust_rules.check_sealer(
            trust_rules.checked_seal("", study.sealed(key=STRANGER, introductions=path[1:])), first
        )


def test_a_joined_run_is_disclosed_and_its_results_count_as_known():
    chain = joining(another_run)
    (other,) = chain.other_runs
    assert (other.outcome, other.start.fingerprint) == ("complete", fingerprint(CO_AUTHOR))
    assert len(chain.attempts) == 2
    assert list(map(chain.results_were_known, chain.registrations)) == [False, True, True]


@pytest.mark.parametrize(
    ("verdict", "graded"), [("confirmed", "inconclusive"), ("contradicted", "contradicted")]
)
def test_naming_the_auditor_as_an_author_can_only_lower_the_verdict(verdict, graded):
    study = Repository(certificate={"key": CO_AUTHOR, "verdict": verdict})
    chain, auditors = (
        trust_rules.link(study.records),
        trust_rules.Signers(frozenset([fingerprint(CO_AUTHOR)]), True),
    )
    audit, claims = grades.grade_audit(
        study.certificate, True, chain.fingerprints, auditors, chain.named_keys
    )
    assert audit.verdict == graded
    assert not any(claim.proved for claim in claims)


@pytest.mark.parametrize("name", FAULTS)
def test_one_fault_is_refused_by_its_own_rule(name):
    assert FAULTS[name][1] in refusal(name).message


def test_every_guard_has_a_fault_of_its_own():
    """So a guard that is added without a test, or one that can never refuse, fails here."""
    guards = {
        (path, node.lineno)
        for path in Path(trust_rules.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Raise)
        or (isinstance(node, ast.Call) and getattr(node.func, "id", "").startswith("require"))
    }
    reached = set()
    for error in map(refusal, FAULTS):
        for raised in filter(None, (error, error.__context__)):
            reached |= {(Path(f.filename), f.lineno) for f in traceback.extract_tb(raised.__traceback__)}
    assert len(guards) > 30
    assert guards <= reached
