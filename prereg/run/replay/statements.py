"""What a sample of replications proves and what it cannot see, in the words of the output and the certificate."""

from collections.abc import Mapping
from decimal import ROUND_CEILING, Context

from prereg.evidence.records.audits import CONFIDENCE, Sample

UNCONFINED = "Whether the code fetched the signed results from this machine's disk: it ran with no sandbox."
_THE_CODE = (
    "Whether the signed code does what the paper says. Code that is written to deceive, or to act otherwise "
    "in an audit, shows only to someone who reads it."
)


def proves(samples: Mapping[str, Sample], conditions: Mapping[str, tuple[int, int]]) -> tuple[str, ...]:
    """Of a sample in which nothing differed."""
    sentences = []
    if all(touched == size for touched, size in conditions.values()):
        sentences.append("No condition is wholly forged: a replication of each was replayed.")
    weakest = max(samples.values(), key=_share)
    whose = "the replications" if len(samples) == 1 else "the replications of any campaign"
    if _share(weakest) < 1:
        sentences.append(
            f"With {CONFIDENCE:.0%} confidence, under {_percent(_share(weakest))} of {whose} are forged."
        )
    return tuple(sentences)


def cannot_see(samples: Mapping[str, Sample]) -> tuple[str, ...]:
    name = max(
        samples,
        key=lambda name: (samples[name].could_hide, samples[name].replications - samples[name].replayed),
    )
    sample, of = samples[name], f" of the campaign {name}" if len(samples) > 1 else ""
    return (
        f"A few forged replications that look ordinary, such as {max(1, sample.could_hide):,} of the {sample.replications:,}{of}. "
        "If they lie in one condition, they can change its results, and whatever is chosen by those.",
        _THE_CODE,
    )


def _share(sample: Sample) -> float:
    """The smallest forged share that the sample rules out."""
    return 0 if sample.replayed == sample.replications else (sample.could_hide + 1) / sample.replications


def _percent(share: float) -> str:
    """To two digits, rounded up."""
    return f"{Context(2, ROUND_CEILING).create_decimal(f'{100 * share:.9g}'):f}%"
