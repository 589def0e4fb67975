"""A time-stamping authority of our own, made with openssl."""

import subprocess

from studies import write

CONFIGURATION = """
[req]
distinguished_name = nobody
[nobody]
[root]
basicConstraints = critical,CA:true
keyUsage = critical,keyCertSign
[leaf]
extendedKeyUsage = critical,timeStamping
[tsa]
default_tsa = ours
[ours]
serial = serial
signer_cert = leaf.pem
signer_key = leaf.key
certs = root.pem
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
accuracy = secs:2
ess_cert_id_alg = sha256
"""


def openssl(folder, command, given=None):
    return subprocess.run(
        ["openssl", *command.split()], cwd=folder, input=given, capture_output=True, check=True
    ).stdout


class Authority:
    """Every token carries the authority's own root, which must earn it nothing."""

    def __init__(self, folder):
        self.folder, self.root = (
            write(folder, {"tsa.cnf": CONFIGURATION, "serial": "01\n"}),
            folder / "root.pem",
        )
        new = "req -x509 -config tsa.cnf -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        openssl(folder, f"{new} -subj /CN=Root -extensions root -keyout root.key -out root.pem")
        openssl(
            folder,
            f"{new} -subj /CN=Stamps -extensions leaf -keyout leaf.key -out leaf.pem -CA root.pem -CAkey root.key",
        )

    def reply(self, query):
        return openssl(self.folder, "ts -reply -config tsa.cnf -queryfile /dev/stdin", query)

    def stamp(self, digest, algorithm="sha256"):
        return self.reply(openssl(self.folder, f"ts -query -{algorithm} -cert -digest {digest}"))
