"""A study's evidence in memory, which a test bends in one way before the trust rules see it."""

import hashlib
from datetime import UTC, datetime, timedelta

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from prereg import protocol
from prereg.evidence import challenge, changes, keys, records, seal, trust_rules
from prereg.evidence.records import Certificate, Environment, Registration, RunEnd, RunStart, Seal, Selection

TABLE = "results/tables/t.csv"
STEP = {"name": "s", "exit_code": 0, "seconds": 0}
PAGES = b"%PDF-1.4\nstartxref\n9\n%%EOF\n"
MACHINE = Environment(system="", cpu="", interpreters={}, packages={}, product="0" * 64)
CO_AUTHOR, STRANGER = Ed25519PrivateKey.generate(), Ed25519PrivateKey.generate()


def fingerprint(key):
    return keys.fingerprint(keys.public_line(key))


def sha(content):
    return hashlib.sha256(content).hexdigest()


def judge(stamp, message):
    """A stamp here is the hash of what it is for."""
    if stamp != sha(message).encode():
        raise ValueError("is a time stamp for other bytes")
    return trust_rules.Stamp(datetime(2027, 1, 1, tzinfo=UTC), timedelta(0), "an authority")


class Repository:
    """Two registrations, a run of each, a stamp, a challenge, a report and its audit.

    A keyword names one part, and gives the fields that it gets in place of the honest ones; ``files`` stands for a
    record's subjects, and ``key`` for its signer. Each registration names CO_AUTHOR. The author has the real key, so every record is signed and chained after the change.
    """

    def __init__(self, **bent):
        self.bent, self.records, self.witnesses = bent, {}, {}
        self.key, self.challenger = Ed25519PrivateKey.generate(), Ed25519PrivateKey.generate()
        self.commitment = challenge.seal(b"mechanisms", self.challenger)
        text = f'title="T"\nseed="1"\n[challenge]\ncommitment="{self.commitment.digest}"\n'
        text += f'[[author]]\nname="Second Author"\nkey="{keys.public_line(CO_AUTHOR)}"\n'
        self.plan = protocol.parse(f'{text}[[step]]\nname="s"\ncommand=["x"]'.encode())

        self.last, first = None, {"protocol.toml": sha(b"first")}
        self.run("1", self.register("1", first, None))
        second = {"protocol.toml": sha(b"second")}
        self.registration = self.register("2", second, changes.amendment("Why", first, second, True))
        self.end = self.run("2", self.registration)

        self.pdf = self.sealed(**bent.get("seal", {}))
        found = {"conditions": {}, "outputs_equal": 1, "results_confirmed": True, "pages_confirmed": True}
        found |= dict.fromkeys(("contradictions", "doubts", "varying", "environments"), ())
        self.certificate = self.sign(
            "certificate",
            Certificate,
            {"report.pdf": sha(self.pdf)},
            2,
            verdict="confirmed",
            tolerance=0,
            **found,
        )

    def common(self, number):
        return {"number": number, "previous": self.last, "signer": keys.public_line(self.key)}

    def sealed(self, kind=Seal, key=None, **fields):
        key = key or self.key
        introductions = (records.read("", self.records["registration-001.json"]).text,)
        honest = {
            "signer": keys.public_line(key),
            "withheld": (),
            "product": "0" * 64,
            "introductions": introductions,
        }
        return seal.apply(PAGES, kind(**self.common(2) | honest | fields), key)

    def sign(self, part, kind, files, number, **fields):
        fields = self.common(number) | fields | self.bent.get(part, {})
        files = fields.pop("files", files)
        key = fields.pop("key", self.key)
        return records.sign(kind(**fields | {"signer": keys.public_line(key)}), files, key)

    def add(self, record):
        self.records[record.name], self.last = record.content, record.digest
        return record

    def register(self, number, files, amendment):
        rule = Selection(names={}, gitignore={}, exclude=(), include=())
        fields = {
            "title": "T",
            "seed": "1",
            "selection": rule,
            "environment": MACHINE,
            "amendment": amendment,
            "authors": [keys.public_line(CO_AUTHOR)],
        }
        return self.add(self.sign(f"registration{number}", Registration, files, int(number), **fields))

    def run(self, number, registration):
        reveal = challenge.reveal(b"mechanisms", self.commitment, registration.digest, self.challenger).record
        changes = dict(self.bent.get("reveal", {}))
        key, subject = changes.pop("key", self.challenger), changes.pop("files", reveal.files)
        changes["signer"] = keys.public_line(key)
        given = {
            f"challenge-{number}.json": records.sign(
                reveal.predicate.model_copy(update=changes), subject, key
            ).content
        }
        given |= self.bent.get(f"given{number}", {})
        given = {name: content or given[f"challenge-{number}.json"] for name, content in given.items()}
        stamp = self.bent.get("stamp", registration.digest.encode())
        self.witnesses |= {f"inputs/{name}": content for name, content in given.items()}
        self.witnesses[trust_rules.stamp_name(registration)] = stamp

        own = {"registration": registration.digest}
        inputs = {name: sha(content) for name, content in given.items()}
        self.add(
            self.sign(
                f"start{number}",
                RunStart,
                {},
                int(number),
                **own,
                environment=MACHINE,
                stamp=sha(stamp),
                inputs=inputs,
            )
        )
        made = {TABLE: sha(b"t"), "results/log": sha(b"")}
        return self.add(
            self.sign(f"end{number}", RunEnd, made, int(number), **own, outcome="complete", steps=[STEP])
        )

    def verify(self, pin=None, signers=None, files=None, absent=(), carried=(), revoked=()):
        """Every rule, in the order of their numbers."""
        chain = trust_rules.link(self.records)
        found = changes.compare(chain.newest.files, chain.newest.files if files is None else files)
        trust_rules.check_files([*found.changed, *found.added, *found.missing], [])
        trust_rules.check_protocol(chain, self.plan)
        trust_rules.check_named_files(chain, self.witnesses)
        trust_rules.checked_stamps(chain, self.witnesses, judge)
        trust_rules.checked_seed(chain, self.witnesses)
        trust_rules.checked_challenges(chain, self.plan, self.witnesses)
        trust_rules.check_pin(chain, pin or chain.graded.digest)
        trusted = trust_rules.Signers(frozenset(signers or [fingerprint(self.key)]), True, frozenset(revoked))
        sealed = trust_rules.checked_seal("report.pdf", self.pdf)
        trust_rules.check_sealer(sealed, trusted)
        trust_rules.untrusted_keys([*chain.records, sealed], trusted)
        trust_rules.check_report(chain, sealed)
        trust_rules.check_withheld(sealed.predicate.withheld, absent, [TABLE])
        carried = [*(f"signatures/{name}" for name in (*self.records, *self.witnesses)), TABLE, *carried]
        trust_rules.check_carries_study("report.pdf", carried)
        trust_rules.check_carried("report.pdf", carried, chain, [*self.records, *self.witnesses])
        trust_rules.check_certificate(chain, sha(self.pdf), self.certificate)
