"""Time stamps, against a real openssl authority on loopback, and the beacon."""

import hashlib
import json
import shutil
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from asn1crypto import tsp
from py_arkworks_bls12381 import G1Point, G2Point, Scalar
from stamping import Authority, openssl
from studies import PROTOCOL, make, prereg, rewrite, statement, write

from prereg.evidence import beacon, grades, stamps, trust_rules
from prereg.folder import store
from prereg.verify import authorities, network


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    servers = []

    def start(answer, status=200, location=None):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = answer(self.rfile.read(int(self.headers.get("Content-Length", 0))) or self.path)
                start.seen.append((self.command, self.headers["Content-Type"], self.headers["User-Agent"]))
                self.send_response(status)
                if location:
                    self.send_header("Location", location)
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_POST

            def log_message(self, *arguments):
                pass

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    start.seen = []
    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def claim(name, *arguments):
    claims = json.loads(prereg("verify", *arguments, "--json").stdout)["claims"]
    return next((c["proved"], c["detail"]) for c in claims if c["id"] == name)


@pytest.fixture
def stamped(tmp_path, authority, serve):
    prereg("sign", make(tmp_path))
    prereg("timestamp", tmp_path, "--url", serve(authority.reply), saying="root is not pinned")
    prereg("run", tmp_path)
    return tmp_path


def test_a_stamp_counts_under_a_trusted_root_and_never_under_its_own(stamped, authority, tmp_path_factory):
    digest = store.load(stamped).newest.digest
    openssl(
        stamped, f"ts -verify -digest {digest} -in signatures/registration-001.tsr -CAfile {authority.root}"
    )
    shutil.copy(authority.root, stamped / "signatures/root.pem")
    prereg("report", stamped)
    namesake = Authority(tmp_path_factory.mktemp("namesake"))
    for target in (stamped, stamped / "results/report.pdf"):
        proved, detail = claim("third_party_date", target, "--tsa-root", authority.root)
        assert (proved, detail[:13]) == (True, "registered by")
        for roots in ([], ["--tsa-root", namesake.root]):
            proved, detail = claim("third_party_date", target, *roots)
            assert not proved
            assert "does not verify under a root that you trust" in detail
    prereg("verify", stamped, "--tsa-root", stamped / "study.py", expect=2, saying="no PEM certificate")


def test_a_stamp_is_never_replaced_removed_or_swapped(stamped, authority):
    path = stamped / "signatures/registration-001.tsr"
    original = path.read_bytes()
    prereg("timestamp", stamped, "--url", "http://127.0.0.1:1")
    assert path.read_bytes() == original
    path.write_bytes(authority.stamp(store.load(stamped).newest.digest))
    prereg("verify", stamped, expect=1, saying="is not the file that run-001.start.json names")
    path.unlink()
    prereg("verify", stamped, expect=1, saying="registration-001.tsr is missing")


def test_a_stamp_for_other_bytes_or_with_another_date_is_refused(tmp_path, authority):
    prereg("sign", make(tmp_path))
    path, good = (
        tmp_path / "signatures/registration-001.tsr",
        authority.stamp(store.load(tmp_path).newest.digest),
    )
    path.write_bytes(authority.stamp("ab" * 32))
    prereg("verify", tmp_path, expect=1, saying="is a time stamp for other bytes")
    path.write_bytes(good[:100])
    prereg("verify", tmp_path, expect=1, saying="is not an RFC 3161 time stamp")
    today = datetime.now(UTC).strftime("\x18\x0f%Y").encode()
    assert today in good
    path.write_bytes(good.replace(today, b"\x18\x0f2001", 1))
    assert not claim("third_party_date", tmp_path, "--tsa-root", authority.root)[0]


def test_a_stamp_granted_with_modifications_counts(tmp_path, authority, serve):
    def modified(query):
        reply = tsp.TimeStampResp.load(authority.reply(query))
        status = tsp.PKIStatusInfo({"status": "granted_with_mods", "status_string": ["another policy"]})
        return tsp.TimeStampResp(contents=status.dump() + reply["time_stamp_token"].dump()).dump()

    prereg("sign", make(tmp_path))
    prereg("timestamp", tmp_path, "--url", serve(modified))
    prereg("run", tmp_path)
    assert claim("third_party_date", tmp_path, "--tsa-root", authority.root)[0]
    stamp = f"-digest {store.load(tmp_path).newest.digest} -in signatures/registration-001.tsr"
    openssl(tmp_path, f"ts -verify {stamp} -CAfile {authority.root}")


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirected_request_is_posted_again_under_our_name(tmp_path, authority, serve, status):
    prereg("sign", make(tmp_path))
    prereg("timestamp", tmp_path, "--url", serve(lambda _: b"", status, serve(authority.reply)))
    assert serve.seen == [("POST", "application/timestamp-query", "prereg-verifier")] * 2


def test_see_other_is_fetched_and_only_a_web_address_is_followed(serve):
    there = serve(lambda _: b"answer")
    assert network.fetch(serve(lambda _: b"", 303, there), b"query", "text/plain") == b"answer"
    assert [method for method, *_ in serve.seen] == ["POST", "GET"]
    with pytest.raises(network.PreregError, match="HTTP Error 302"):
        network.fetch(serve(lambda _: b"", 302, there.replace("http", "ftp")))


def test_a_stamp_after_the_start_does_not_count(tmp_path, authority, serve):
    prereg("sign", make(tmp_path))
    prereg("run", tmp_path)
    prereg("timestamp", tmp_path, "--url", serve(authority.reply), saying="does not count")
    assert claim("third_party_date", tmp_path, "--tsa-root", authority.root)[0] is False


def test_a_refused_slow_or_wrong_reply_leaves_the_registration_as_it_was(
    tmp_path, authority, serve, monkeypatch
):
    prereg("sign", make(tmp_path))
    before, digest = sorted((tmp_path / "signatures").iterdir()), store.load(tmp_path).newest.digest
    replies = {
        "HTTP Error 503": serve(lambda _: b"", 503),
        "is not an RFC 3161 time stamp": serve(lambda _: b"<html>"),
        "is a refusal": serve(lambda _: authority.stamp("ab" * 20, "sha1")),
        "for other bytes": serve(lambda _: authority.stamp("ab" * 32)),
        "answers another request": serve(lambda _: authority.stamp(digest)),
        "sent over 1 MB": serve(lambda _: bytes((1 << 20) + 1)),
    }
    for cause, url in replies.items():
        prereg("timestamp", tmp_path, "--url", url, expect=1, saying=[cause, "Nothing was changed"])
    monkeypatch.setitem(authorities.AUTHORITIES, "digicert", serve(authority.reply))
    prereg(
        "timestamp",
        tmp_path,
        "--url",
        "DigiCert",
        expect=1,
        saying="not signed under the root that is pinned",
    )
    monkeypatch.setattr(network, "SECONDS", 0.2)
    prereg(
        "timestamp",
        tmp_path,
        "--url",
        serve(lambda _: time.sleep(0.6) or b""),
        expect=1,
        saying="Nothing was changed",
    )
    prereg("timestamp", tmp_path, "--url", "verisign", expect=2, saying="digicert, identrust, sigstore")
    prereg("timestamp", tmp_path, "--url", "file:///etc/hosts", expect=2, saying="not a web address")
    assert sorted((tmp_path / "signatures").iterdir()) == before


@pytest.mark.parametrize(
    ("token", "pinned"),
    [
        ("digicert/digicert.tsr", "digicert"),
        ("identrust/issue-104.tsr", "identrust"),
        ("sigstore-prod/response.tsr", None),  # it carries no certificate, so the root alone is not enough
        ("sigstage/response-sha256.tsr", None),
        ("sigstage/response-no-embedded-cert.tsr", None),
    ],
)
def test_real_tokens(reference, token, pinned):
    path = reference / "timestamps" / token
    content, message = path.read_bytes(), path.with_name("message.bin").read_bytes()
    given = authorities.anchors([path.with_name("ts_chain.pem")])
    assert stamps.judge(content, message, authorities.anchors()).authority == pinned
    assert stamps.judge(content, message, given).authority == "the root in ts_chain.pem"
    assert stamps.judge(content[:-1] + bytes([content[-1] ^ 1]), message, given).authority is None
    with pytest.raises(ValueError, match="for other bytes"):
        stamps.judge(content, message + b"!", given)


def promising(folder, number):
    protocol = PROTOCOL.replace('"20270102"', f'{{ beacon = "quicknet", round = {number} }}')
    return write(make(folder), {"protocol.toml": protocol})


def test_real_rounds_give_the_seed_and_no_other_round_will_do(reference, tmp_path, serve):
    published = json.loads((reference / "beacon/quicknet.json").read_text())
    info, (first, second, third) = published["info"], published["rounds"]
    assert (info["hash"], info["genesis_time"], info["period"]) == (
        beacon.CHAIN,
        beacon.GENESIS,
        beacon.PERIOD,
    )
    for each in (first, second, third):
        assert beacon.signature(json.dumps(each), each["round"]).hex() == each["signature"]

    folder = promising(tmp_path / "study", second["round"])
    prereg("sign", folder, saying="That is past")
    prereg("run", folder, expect=1, saying="--beacon")
    wrong = {
        "holds round 123": first,
        "does not bear the beacon's signature": first | {"round": 1000},
        "is not a round": [],
    }
    for cause, content in wrong.items():
        prereg(
            "run",
            folder,
            "--beacon",
            write(tmp_path, {"r.json": json.dumps(content)}) / "r.json",
            expect=1,
            saying=cause,
        )
    assert not list(folder.glob("signatures/run-*"))
    relay = serve(lambda path: json.dumps(second if path == f"/{info['hash']}/public/1000" else {}).encode())
    prereg("run", folder, "--beacon", relay)
    randomness = hashlib.sha256(bytes.fromhex(second["signature"])).hexdigest()
    assert (folder / "results/seed.txt").read_text() == str(int(randomness, 16))
    assert claim("seed_unpredictable", folder)[0] is False


@pytest.fixture
def own_beacon(monkeypatch, tmp_path_factory):
    """A beacon whose future we can see. Returns a round some minutes ahead, and its file."""
    secret = Scalar(12345)
    monkeypatch.setattr(beacon, "PUBLIC_KEY", bytes((G2Point() * secret).to_compressed_bytes()).hex())

    def round_in(minutes):
        number = int(time.time() + 60 * minutes - beacon.GENESIS) // beacon.PERIOD
        point = G1Point.hash_to_curve(hashlib.sha256(number.to_bytes(8)).digest(), beacon.DOMAIN) * secret
        content = beacon.stored(number, bytes(point.to_compressed_bytes()))
        return number, write(tmp_path_factory.mktemp("round"), {"r.json": content}) / "r.json"

    return round_in


@pytest.mark.parametrize("minutes", [10, -10])
def test_the_seed_is_unpredictable_only_after_a_trusted_stamp(
    tmp_path, authority, serve, own_beacon, minutes
):
    number, file = own_beacon(minutes)
    root = "--tsa-root", authority.root
    prereg("sign", promising(tmp_path, number))
    prereg("timestamp", tmp_path, "--url", serve(authority.reply))
    prereg("run", tmp_path, "--beacon", file)
    prereg("report", tmp_path)
    assert claim("seed_unpredictable", tmp_path / "results/report.pdf", *root)[0] is (minutes > 0)
    assert claim("seed_unpredictable", tmp_path)[0] is False
    prereg("audit", tmp_path / "results/report.pdf", saying="Confirmed")

    prereg("amend", write(tmp_path, {"more.py": ""}), "-m", "After the round")
    prereg("run", tmp_path)
    assert claim("seed_unpredictable", tmp_path, *root)[0] is False


def test_an_author_cannot_put_another_round_in_its_place(tmp_path, own_beacon):
    number, file = own_beacon(1)
    prereg("sign", promising(tmp_path, number))
    prereg("run", tmp_path, "--beacon", file)
    (name,) = statement(tmp_path, "run-001.start.json")["predicate"]["inputs"]
    other = own_beacon(2)[1].read_bytes()
    write(tmp_path, {f"signatures/inputs/{name}": other})
    prereg("verify", tmp_path, expect=1, saying="is not the file that")
    shutil.rmtree(tmp_path / "results")
    (tmp_path / "signatures/run-001.json").unlink()
    for inputs, cause in (
        ({name: hashlib.sha256(other).hexdigest()}, "the protocol promised"),
        ({}, "does not name round"),
    ):
        rewrite(
            tmp_path,
            "run-001.start.json",
            lambda s, inputs=inputs: s["predicate"].update(inputs=inputs),
            True,
        )
        prereg("verify", tmp_path, expect=1, saying=cause)


@pytest.mark.parametrize(
    ("lead", "accuracy", "proved"), [(61, 60, True), (60, 60, False), (3, 2, True), (1, 2, False)]
)
def test_the_stamp_must_precede_the_round_by_its_accuracy(tmp_path, lead, accuracy, proved):
    prereg("sign", promising(tmp_path, 1000))
    chain = store.load(tmp_path)
    stamp = trust_rules.Stamp(
        beacon.time_of(1000) - timedelta(seconds=lead), timedelta(seconds=accuracy), "someone"
    )
    assert grades.grade_dating(chain, {chain.newest.digest: stamp})[1].proved is proved
