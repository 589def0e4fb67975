"""Ed25519 in plain integers, to make the signatures on which libraries disagree."""

import hashlib
from dataclasses import dataclass

P, L = 2**255 - 19, 2**252 + 27742317777372353535851937790883648493
D = -121665 * pow(121666, -1, P) % P
ZERO = (0, 1)


def add(a, b):
    cross = D * a[0] * b[0] * a[1] * b[1]
    x = (a[0] * b[1] + a[1] * b[0]) * pow(1 + cross, -1, P)
    y = (a[1] * b[1] + a[0] * b[0]) * pow(1 - cross, -1, P)
    return x % P, y % P


def times(n, point):
    total = ZERO
    for bit in f"{n:b}":
        total = add(total, total)
        if bit == "1":
            total = add(total, point)
    return total


def point_at(y):
    square = (y * y - 1) * pow(D * y * y + 1, -1, P) % P
    x = pow(square, (P + 3) // 8, P)
    if x * x % P != square:
        x = x * pow(2, (P - 1) // 4, P) % P
    assert x * x % P == square
    return (P - x if x % 2 else x), y


def encoded(point):
    return (point[1] + (point[0] % 2 << 255)).to_bytes(32, "little")


BASE = point_at(4 * pow(5, -1, P) % P)
EIGHTH = times(L, point_at(3))
SMALL = [times(n, EIGHTH) for n in range(8)]
assert len(set(SMALL)) == 8


@dataclass(frozen=True)
class Odd:
    """A signing key whose signatures all hold once multiplied by the cofactor."""

    secret: int = 5
    twist: int = 0  # the key has this point of small order added to it
    error: int = 0  # R is off by this one
    excess: int = 0  # S is too large by so many times the group's order
    spelt_as: int | None = None  # the key's bytes, as a number
    r_spelt_as: int | None = None  # those of an R that is zero

    def public_key(self):
        return self

    def public_bytes_raw(self):
        if self.spelt_as is not None:
            return self.spelt_as.to_bytes(32, "little")
        return encoded(add(times(self.secret, BASE), SMALL[self.twist]))

    def sign(self, data):
        key = self.public_bytes_raw()
        for nonce in range(1, 1000) if self.r_spelt_as is None else [0]:
            for guess, small in enumerate(SMALL):
                r = encoded(add(times(nonce, BASE), small))
                if self.r_spelt_as is not None:
                    r = self.r_spelt_as.to_bytes(32, "little")
                k = int.from_bytes(hashlib.sha512(r + key + data).digest(), "little") % L
                if (guess + k * self.twist) % 8 == self.error:
                    return r + ((nonce + k * self.secret) % L + self.excess * L).to_bytes(32, "little")
        raise AssertionError("no signature found")


# Each key, and whether its signatures count.
KEYS = {
    "ordinary": (Odd(), True),
    "R is zero": (Odd(r_spelt_as=1), True),
    "R is zero, with y too large": (Odd(r_spelt_as=P + 1), False),
    "R is minus zero": (Odd(r_spelt_as=1 + 2**255), False),
    "S too large": (Odd(excess=1), False),
    "S far too large": (Odd(excess=14), False),
    "key is zero, with y too large": (Odd(0, spelt_as=P + 1), False),
    "key is minus zero": (Odd(0, spelt_as=1 + 2**255), False),
    "key of order four, with y too large": (Odd(0, SMALL.index(point_at(0)), spelt_as=P), False),
    "key off the curve": (Odd(spelt_as=2), False),
    **{f"key of small order {n}": (Odd(0, n), False) for n in range(8)},
    **{f"key of mixed order {n}": (Odd(twist=n), True) for n in (1, 2, 4)},
    **{f"holds only with the cofactor {n}": (Odd(error=n), False) for n in (1, 2, 4)},
    "key of mixed order, only with the cofactor": (Odd(twist=1, error=3), False),
}
