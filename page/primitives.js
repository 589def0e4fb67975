// The curve arithmetic behind prereg/evidence/primitives.py, which states the rules. Arguments are hexadecimal.
import { bls12_381 } from "@noble/curves/bls12-381.js";
import { ed25519 as curve } from "@noble/curves/ed25519.js";
import { bytesToNumberLE, concatBytes, equalBytes, hexToBytes } from "@noble/curves/utils.js";
import { sha512 } from "@noble/hashes/sha2.js";

function decoded(Point, bytes) {
  try {
    return Point.fromBytes(bytes);
  } catch {
    return null;
  }
}

// R must be the encoding of [S]B − [k]A, as in OpenSSL. The library's own `verify` multiplies by the
// cofactor, and so accepts signatures that the command refuses.
export function ed25519(...given) {
  const [key, signature, message] = given.map((hex) => hexToBytes(hex));
  const A = decoded(curve.Point, key);
  if (!A) return false;
  const R = signature.subarray(0, 32);
  const S = bytesToNumberLE(signature.subarray(32));
  const k = bytesToNumberLE(sha512(concatBytes(R, key, message))) % curve.Point.Fn.ORDER;
  return equalBytes(curve.Point.BASE.multiplyUnsafe(S).subtract(A.multiplyUnsafe(k)).toBytes(), R);
}

export function bls(...given) {
  const [key, signature, message, domain] = given.map((hex) => hexToBytes(hex));
  const point = decoded(bls12_381.G1.Point, signature);
  if (!point || point.is0() || !equalBytes(point.toBytes(true), signature)) return false;
  const scheme = bls12_381.shortSignatures;
  return scheme.verify(point, scheme.hash(message, domain), key);
}
