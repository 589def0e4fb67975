// Whether an authority under one of some roots signed a time stamp. PKI.js checks the signatures and the chain,
// at the stamp's own date; the rules here are those that it leaves out. Any doubt is a no, which the page
// shows as "not checked here".
import { equalBytes, hexToBytes } from "@noble/curves/utils.js";
import { Certificate, SignedData, TimeStampResp, getCrypto } from "pkijs";

const KEY_USAGE = "2.5.29.15";
const BASIC_CONSTRAINTS = "2.5.29.19";
const EXTENDED_USAGE = "2.5.29.37";
const TIME_STAMPING = "1.3.6.1.5.5.7.3.8";
const TST_INFO = "1.2.840.113549.1.9.16.1.4";
const HASHES = ["SHA-256", "SHA-384", "SHA-512"];
const MOST_CERTIFICATES = 16;

const extension = (certificate, id) => certificate.extensions?.find(({ extnID }) => extnID === id);
const algorithm = ({ algorithmId }) => getCrypto(true).getAlgorithmByOID(algorithmId);

function stampsTime(certificate) {
  const usage = extension(certificate, EXTENDED_USAGE);
  return Boolean(usage?.critical) && usage.parsedValue.keyPurposes.join() === TIME_STAMPING;
}

// `place` counts from the signer, which is 0.
function fitsItsPlace(certificate, place) {
  const mostBelow = extension(certificate, BASIC_CONSTRAINTS)?.parsedValue.pathLenConstraint ?? Infinity;
  const understood = [KEY_USAGE, BASIC_CONSTRAINTS, EXTENDED_USAGE];
  return place - 1 <= mostBelow && certificate.extensions.every((e) => !e.critical || understood.includes(e.extnID));
}

// The library follows every possible issuer. It would search for ever among certificates that sign one another,
// and give up at a copy of our root that a second root has signed, which DigiCert's stamps carry.
function boundedSearch() {
  let steps = 0;
  return async (certificate, engine, crypto) => {
    if (++steps > MOST_CERTIFICATES) throw new Error("The chain is too long.");
    const issuers = await engine.defaultFindIssuer(certificate, engine, crypto);
    const trusted = issuers.filter((issuer) => engine.trustedCerts.includes(issuer));
    return trusted.length ? trusted : issuers;
  };
}

// Arguments are hexadecimal. `statement` is the part of the reply from which Python has read the time.
export async function signedUnder(...given) {
  const [reply, statement, message, ...roots] = given.map((hex) => hexToBytes(hex));
  try {
    const signed = new SignedData({ schema: TimeStampResp.fromBER(reply).timeStampToken.content });
    const { eContentType, eContent } = signed.encapContentInfo;
    if (eContentType !== TST_INFO || !equalBytes(new Uint8Array(eContent.getValue()), statement)) return false;
    if (signed.signerInfos.length !== 1 || signed.certificates.length > MOST_CERTIFICATES) return false;
    if (!HASHES.includes(algorithm(signed.signerInfos[0].digestAlgorithm).name)) return false;

    const { signatureVerified, signerCertificate, certificatePath: path } = await signed.verify({
      signer: 0,
      data: message.buffer,
      trustedCerts: roots.map((root) => Certificate.fromBER(root)).filter((root) => root.issuer.isEqual(root.subject)),
      checkChain: true,
      extendedMode: true,
      findIssuer: boundedSearch(),
    });
    return (
      signatureVerified === true &&
      path[0] === signerCertificate &&
      stampsTime(signerCertificate) &&
      path.every(fitsItsPlace) &&
      path.slice(0, -1).every((certificate) => HASHES.includes(algorithm(certificate.signatureAlgorithm).hash?.name))
    );
  } catch {
    return false;
  }
}
