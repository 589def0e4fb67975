"""page/authorities.js confirms real time stamps, and none that the command's library would not."""

import hashlib
import json
import random
import subprocess
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from asn1crypto import tsp
from stamping import Authority, openssl
from studies import CHECKOUT, write

from prereg.evidence import stamps
from prereg.verify import authorities

MESSAGE = b"a registration"
ASK = """
import { readFileSync } from "node:fs";
import { signedUnder } from "./authorities.js";
const answers = [];
for (const given of JSON.parse(readFileSync(0))) answers.push(await signedUnder(...given));
console.log(JSON.stringify(answers));
"""


def answers(replies, message, roots):
    """The page's and the command's, for each reply that is a stamp for the message at all."""
    tokens = []
    for reply in replies:
        with suppress(ValueError):
            tokens.append(stamps.decode(reply, message))
    asked = [[part.hex() for part in (token.reply, token.statement, message, *roots)] for token in tokens]
    node = ["node", "--input-type=module", "--eval", ASK]
    told = subprocess.check_output(node, input=json.dumps(asked), cwd=CHECKOUT / "page", text=True)
    return list(zip(json.loads(told), (stamps.holds(token, message, roots) for token in tokens), strict=True))


@pytest.mark.parametrize("token", ["digicert/digicert.tsr", "identrust/issue-104.tsr"])
def test_a_real_stamp_holds_under_its_own_root_only_and_no_flipped_bit_changes_its_time(reference, token):
    path = reference / "timestamps" / token
    reply, message = path.read_bytes(), path.with_name("message.bin").read_bytes()
    for name, roots in authorities.anchors().items():
        assert answers([reply], message, roots) == [(name == path.parent.name,) * 2]

    statement, chance = stamps.decode(reply, message).statement, random.Random(1)
    start = reply.index(statement)
    places = [*range(start, start + len(statement)), *chance.sample(range(len(reply) - 256, len(reply)), 30)]
    flipped = [reply[:at] + bytes([reply[at] ^ 1]) + reply[at + 1 :] for at in places]
    assert set(answers(flipped, message, authorities.anchors()[path.parent.name])) == {(False, False)}


CA = "basicConstraints=critical,CA:true"
STAMPING = "extendedKeyUsage=critical,timeStamping"
# The extensions of each certificate beneath the root, down to the signer; and whether the stamp holds.
CHAINS = {
    "direct": ([STAMPING], True),
    "through an intermediate": ([CA + ",pathlen:0", STAMPING], True),
    "issued by one who is no authority": (["basicConstraints=critical,CA:false", STAMPING], False),
    "issued by another stamper": ([STAMPING, STAMPING], False),
    "longer than allowed": ([CA + ",pathlen:0", CA, STAMPING], False),
    "a signer of code": (["extendedKeyUsage=critical,codeSigning"], False),
    "a signer for no stated purpose": (["keyUsage=critical,digitalSignature"], False),
    "a purpose that is not critical": (["extendedKeyUsage=timeStamping"], False),
    "an unknown critical extension": ([f"{STAMPING} -addext 1.2.3.4=critical,DER:05:00"], False),
}


def signed_through(authority, extensions, statement):
    """A reply in which the last of these certificates signs the statement. `openssl ts` would refuse some."""
    folder, issuer, chain = authority.folder, "root", b""
    for number, extension in enumerate(extensions):
        openssl(
            folder,
            "req -x509 -config tsa.cnf -newkey ec -pkeyopt ec_paramgen_curve:P-384 -nodes -days 2 "
            f"-subj /CN={number} -addext {extension} -keyout {number}.key -out {number}.pem "
            f"-CA {issuer}.pem -CAkey {issuer}.key",
        )
        chain += (folder / f"{issuer}.pem").read_bytes()
        issuer = number
    write(folder, {"chain.pem": chain})
    token = openssl(
        folder,
        "cms -sign -binary -nodetach -outform DER -md sha256 -econtent_type 1.2.840.113549.1.9.16.1.4 "
        f"-signer {issuer}.pem -inkey {issuer}.key -certfile chain.pem",
        statement,
    )
    return tsp.TimeStampResp(contents=tsp.PKIStatusInfo({"status": "granted"}).dump() + token).dump()


def statement_at(authority, time):
    stamp = authority.stamp(hashlib.sha256(MESSAGE).hexdigest())
    info = tsp.TSTInfo.load(stamps.decode(stamp, MESSAGE).statement)
    info["gen_time"] = time.replace(microsecond=0)
    return info.dump(force=True)


@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_of_certificates(tmp_path, name):
    (extensions, holds), authority = CHAINS[name], Authority(tmp_path / "ours")
    reply = signed_through(
        authority, extensions, statement_at(authority, datetime.now(UTC) + timedelta(hours=1))
    )
    for root, wanted in ((authority.root, holds), (Authority(tmp_path / "namesake").root, False)):
        assert answers([reply], MESSAGE, authorities.anchors([root])["the root in root.pem"]) == [
            (wanted, wanted)
        ]


@pytest.mark.parametrize("days", [-1, 3])
def test_a_stamp_dated_outside_the_life_of_its_certificate(tmp_path, days):
    authority = Authority(tmp_path)
    reply = signed_through(
        authority, [STAMPING], statement_at(authority, datetime.now(UTC) + timedelta(days))
    )
    roots = authorities.anchors([authority.root])["the root in root.pem"]
    assert answers([reply], MESSAGE, roots) == [(False, False)]
