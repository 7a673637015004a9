"""Holds reductions equal, to the bit, to a NumPy reading of doc/protocol/collectives.md part 4.

The reference shares no method with the C code: small floats are looked up in a table of all their
values, and rounded by searching the midpoints of that table.
"""

import functools
import subprocess

import numpy as np
import pytest

from harness import BUILD_DIR, TIMEOUT

DRIVER = BUILD_DIR / "test/smoke/reduce_driver"
OPS = ["sum", "prod", "max", "min", "avg", "and", "or", "xor"]
MEMBERS = [1, 2, 3, 8, 64]
ELEMENTS = 3001


class Integer:
    ops = OPS

    def __init__(self, name):
        self.name = name
        self.dtype = np.dtype(name)
        self.bits = np.dtype(f"u{self.dtype.itemsize}")
        top = 1 << (8 * self.bits.itemsize - 1)
        self.specials = [0, 1, 2, 63, 64, top - 1, top, top + 1, 2 * top - 64, 2 * top - 1]

    def ordinary(self, rng, shape):
        """Odd numbers, whose products never wrap to 0."""
        return any_bits(self, rng, shape) | self.bits.type(1)

    def reduce(self, op, rows):
        fold = {"prod": np.multiply, "max": np.maximum, "min": np.minimum, "and": np.bitwise_and,
                "or": np.bitwise_or, "xor": np.bitwise_xor}.get(op, np.add)
        total = functools.reduce(fold, rows.view(self.dtype))
        if op == "avg":
            total = np.array([abs(x) // len(rows) * (-1 if x < 0 else 1) for x in total.tolist()],
                             self.dtype)
        return total.view(self.bits)


class Float:
    """fp32 and fp64, which NumPy has."""

    ops = OPS[:5]

    def __init__(self, name, exponent_bits, fraction_bits, nan):
        self.name, self.nan = name, nan
        self.bits = np.dtype(f"u{(1 + exponent_bits + fraction_bits) // 8}")
        self.accumulator = np.float64 if self.bits.itemsize == 8 else np.float32
        self.sign = 1 << (exponent_bits + fraction_bits)
        self.unit = 1 << fraction_bits
        self.bias = (1 << (exponent_bits - 1)) - 1
        one, top = self.bias * self.unit, self.sign - self.unit
        magnitudes = [0, 1, 2, 3, self.unit - 1, self.unit, one - self.unit, one - 1, one, one + 1,
                      top - 1, top, top + 1, nan, self.sign - 2, self.sign - 1]
        self.specials = magnitudes + [self.sign | m for m in magnitudes]

    def ordinary(self, rng, shape):
        """Values near 1, where order and rounding show."""
        return self.encode(rng.normal(0, 2, shape).astype(self.accumulator))

    def decode(self, bits):
        return bits.view(self.accumulator)

    def encode(self, values):
        return values.view(self.bits)

    def reduce(self, op, rows):
        values = self.decode(rows)
        with np.errstate(all="ignore"):
            fold = {"prod": np.multiply, "max": np.maximum, "min": np.minimum}.get(op, np.add)
            total = functools.reduce(fold, values)
            if op == "avg":
                total = total / self.accumulator(len(rows))
            elif op in ("max", "min"):
                # NumPy leaves the sign of a zero open.
                negative = (np.all if op == "max" else np.any)(np.signbit(values), axis=0)
                total = np.where(negative, -np.abs(total), np.abs(total))
            assert total.dtype == self.accumulator
            return np.where(np.isnan(total), self.bits.type(self.nan), self.encode(total))


class SmallFloat(Float):
    def __init__(self, name, exponent_bits, fraction_bits, nan, largest):
        super().__init__(name, exponent_bits, fraction_bits, nan)
        exponent, fraction = np.divmod(np.arange(self.sign), self.unit)
        grid = np.ldexp(fraction / self.unit + (exponent > 0), np.maximum(exponent, 1) - self.bias)
        finite = np.count_nonzero(grid <= largest)
        assert grid[finite - 1] == largest
        # fp8 saturates; the others round up to the code after the largest, which is infinity.
        reach = grid[:finite if self.bits.itemsize == 1 else finite + 1]
        self.midpoints = (reach[:-1] + reach[1:]) / 2
        grid[finite:] = np.nan
        if name != "e4m3":
            grid[finite] = np.inf
        self.table = np.concatenate([grid, -grid]).astype(np.float32)

    def decode(self, bits):
        return self.table[bits]

    def encode(self, values):
        size = np.abs(values).astype(np.float64)
        down, up = (np.searchsorted(self.midpoints, size, side) for side in ("left", "right"))
        even = np.where(down % 2 == 0, down, up)
        return (even + np.signbit(values) * self.sign).astype(self.bits)


TYPES = [
    *map(Integer, ["int8", "uint8", "int32", "uint32", "int64", "uint64"]),
    SmallFloat("fp16", 5, 10, 0x7E00, 65504),
    Float("fp32", 8, 23, 0x7FC00000),
    Float("fp64", 11, 52, 0x7FF8000000000000),
    SmallFloat("bf16", 8, 7, 0x7FC0, 255 * 2.0**120),
    SmallFloat("e4m3", 4, 3, 0x7F, 448),
    SmallFloat("e5m2", 5, 2, 0x7E, 57344),
]


def each_type(wanted=lambda kind: True):
    return pytest.mark.parametrize("kind", filter(wanted, TYPES), ids=lambda kind: kind.name)


def any_bits(kind, rng, shape):
    return rng.integers(0, np.iinfo(kind.bits).max, shape, kind.bits, endpoint=True)


def combinations(kind, values, members):
    grids = np.meshgrid(*[np.array(values, kind.bits)] * members)
    return np.array([grid.ravel() for grid in grids])


def check(kind, rows):
    """Compares every implementation with the reference, in every operation. A row is a rank."""
    for op in kind.ops:
        arguments = [TYPES.index(kind), OPS.index(op), len(rows), rows[0].nbytes]
        output = subprocess.run([DRIVER, *map(str, arguments)], input=rows.tobytes(), check=True,
                                stdout=subprocess.PIPE, timeout=TIMEOUT).stdout
        results = np.frombuffer(output, kind.bits).reshape(-1, rows.shape[1])
        expected = kind.reduce(op, rows)
        assert len(results) >= 2 and expected.dtype == kind.bits
        for name, got in zip(["reference", "baseline", "avx2", "avx512"], results):
            at = np.argmax(got != expected)
            assert got[at] == expected[at], f"{name}: {op} of {[hex(x) for x in rows[:, at]]}"


@each_type()
def test_random_values(kind):
    rng = np.random.default_rng(TYPES.index(kind))
    for members in MEMBERS:
        shape = (members, ELEMENTS)
        ordinary = kind.ordinary(rng, shape)
        special = rng.choice(np.array(kind.specials, kind.bits), shape)
        sprinkled = np.where(rng.random(shape) < 1 / members, special, ordinary)
        # In a float, these are subnormals and the lowest normal numbers.
        tiny = any_bits(kind, rng, shape) % kind.bits.type(2 * getattr(kind, "unit", 64))
        check(kind, np.hstack([ordinary, any_bits(kind, rng, shape), special, sprinkled, tiny]))


@each_type()
def test_all_pairs_and_triples_of_special_values(kind):
    for members in (1, 2, 3):
        check(kind, combinations(kind, kind.specials, members))


@each_type(lambda kind: kind.bits.itemsize == 1)
def test_all_pairs_of_bytes(kind):
    check(kind, combinations(kind, range(256), 2))


@each_type(lambda kind: kind.bits.itemsize == 2)
def test_every_16_bit_value(kind):
    every = np.arange(1 << 16, dtype=kind.bits)
    check(kind, every[np.newaxis])
    check(kind, np.array([every, np.roll(every, 1)]))  # The mean of neighbours is a tie.
    check(kind, np.array([every, np.random.default_rng(0).permutation(every)]))


def test_the_reference_agrees_with_numpys_own_fp16():
    fp16 = TYPES[6]
    every = np.arange(1 << 16, dtype=np.uint16)
    np.testing.assert_array_equal(fp16.decode(every), every.view(np.float16))
    ties = fp16.midpoints.astype(np.float32)
    values = np.concatenate([ties, -np.nextafter(ties, ties / 2), np.nextafter(ties, 2 * ties)])
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float16)
    np.testing.assert_array_equal(fp16.encode(values), rounded.view(np.uint16))
