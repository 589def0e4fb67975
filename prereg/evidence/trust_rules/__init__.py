"""The whole trust decision. Nothing here reads a file, the clock or the network.

A study verifies when all of these hold. Every refusal is raised in this package, but for a file that cannot be decoded
as what it claims to be; a record whose signature does not hold is such a file. ``grades`` adds further claims.

1. The records form one chain. It opens with registration 1, each record names the digest of the one
   before it, numbers count up without a gap, and each file bears its record's name.
2. A registration signs a protocol, which travels, and no compiled cache, which would outrank its source. An amendment states truly which files changed, and
   whether a run had started.
3. A run starts from the newest registration, and its end record comes right after its start record. That
   signs only results, withholds no table, and calls the run complete only if every step succeeded.
4. The study's files are those of the newest registration, and the results those of the newest run: none
   changed, added or missing. A hash-only file, or an earlier run's result, may be absent.
5. The records say what the signed protocol says: its title, its seed, its authors' keys and its steps.
6. A start record names no input but the pilots' log and what the registration promised, and whatever it
   names is there, unchanged. A time stamp is for its registration's bytes, a beacon
   round is the promised one and bears the beacon's signature, and a challenge opens the promised commitment.
7. If the user pinned a registration, it is the one that produced the results; or it comes before that one, which
   the user has accepted by its digest.
8. Every record's key is trusted, and the seal's too. A key is trusted if the user names it or, if they name
   none, it is their own; or if the last registration before that record is trusted and names it as an author's,
   and the user has not revoked it. Trust thus runs only forward: being named earns the namer nothing.
9. A report's seal covers all its bytes, and follows the run that produced the results. The report may
   withhold only tables, and none that a check or a finding rests on.
10. A report carries a registered study, no record later than its own run, and no file that is not signed.
11. A certificate is of this run and this report, and its verdict follows from what it lists.
12. The records of another copy, which an amendment carries inside itself, branch off this study's and keep
   rules 1 to 3. A run among them counts as one that had started. Their keys need no trust: they only disclose.
13. A plan's seal covers all its bytes, and follows the registration with which its records end. A plan carries
   no result, and never passes for a report. A pinned plan stands for that registration, and rule 8 holds for its seal.
14. An endorsement that the user gives is of the very bytes of this PDF, or of the pinned plan.
15. A package holds the files of its signed list: none changed, added or missing. The list follows its report's seal, and
   rule 8 holds for it. Its plan is of that report's registration. Its copy of the study is what the report carries, and signed raw rows.
"""

from prereg.evidence.trust_rules.contents import check_files, check_pin, check_protocol
from prereg.evidence.trust_rules.late_inputs import (
    INPUTS,
    Stamp,
    check_named_files,
    checked_challenges,
    checked_reveal,
    checked_seed,
    checked_stamps,
    named_by,
    pilots_name,
    stamp_name,
)
from prereg.evidence.trust_rules.linking import is_table, link
from prereg.evidence.trust_rules.packages import check_copy, check_listed, check_parts, check_unchanged
from prereg.evidence.trust_rules.pdfs import (
    check_carried,
    check_carries_study,
    check_certificate,
    check_endorsement,
    check_plan,
    check_report,
    check_withheld,
    checked_seal,
    verdict,
)
from prereg.evidence.trust_rules.signers import Signers, check_sealer, untrusted_keys

__all__ = [
    "INPUTS",
    "Signers",
    "Stamp",
    "check_carried",
    "check_carries_study",
    "check_certificate",
    "check_copy",
    "check_endorsement",
    "check_files",
    "check_listed",
    "check_named_files",
    "check_parts",
    "check_pin",
    "check_plan",
    "check_protocol",
    "check_report",
    "check_sealer",
    "check_unchanged",
    "check_withheld",
    "checked_challenges",
    "checked_reveal",
    "checked_seal",
    "checked_seed",
    "checked_stamps",
    "is_table",
    "link",
    "named_by",
    "pilots_name",
    "stamp_name",
    "untrusted_keys",
    "verdict",
]
