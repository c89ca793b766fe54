import functools
import os
import threading
from dataclasses import replace
from types import ModuleType

import numpy as np
import pytest
import scipy.sparse

from pycore.runtime import checkpoint
from pycore.runtime.identity import identify
from pycore.sources import bubble
from tests.skies import make_sky

# Each defines f, with a number in the place of %s.
FUNCTIONS = {
    "constant": "f = lambda x: x * %s",
    "tuple": "f = lambda x: x in (0, %s)",
    "set": "f = lambda x: x in {'a', 'b', 'c', %s}",
    "nested": "f = lambda x: [each * %s for each in x]",
    "default": "f = lambda x, width=%s: x / width",
    "keyword": "f = lambda x, *, width=%s: x / width",
    "closure": "f = (lambda width: lambda x: x / width)(%s)",
    "global": "width = %s\nf = lambda x: x / width",
    "helper": "width = %s\ng = lambda x: x / width\nf = lambda x: f(g(x))",
    "array": "table = np.array([0, %s])\nf = lambda x: np.interp(x, table, table)",
    "partial": "f = functools.partial(np.multiply, %s)",
    "cached": "f = functools.cache(lambda x: x * %s)",
    "vectorised": "f = np.vectorize(lambda x: x * %s)",
    "spline": "from scipy.interpolate import CubicSpline\nf = CubicSpline([0, 1, 2], [0, 1, %s])",
    "attribute": "class F:\n def __call__(self, x): return self.a\nf = F()\nf.a = %s",
    "method": "class F:\n def g(self, x): return %s\nf = F().g",
    "property": "class F:\n a = property(lambda self: %s)\nf = F()",
    "module": "mine = ModuleType('mine')\nmine.width = %s\nf = lambda x: x / mine.width",
}


def defined(source):
    names = {"__name__": "script", "np": np, "functools": functools, "ModuleType": ModuleType}
    exec(source, names)
    return names["f"]


def fingerprint(value):
    identity = identify({"value": value})
    assert not identity.opaque
    return identity.fingerprint


def every_kind():
    functions = [defined(source % 1) for source in FUNCTIONS.values()]
    return [functions, make_sky(8), bubble(edge=True), {"one", "two", "three", "four"}]


@pytest.mark.parametrize("kind", FUNCTIONS)
def test_a_function_counts_by_all_that_it_sees(kind):
    one, same, other = (fingerprint(defined(FUNCTIONS[kind] % number)) for number in (1, 1, 2))
    assert one == same
    assert one != other


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (np.ones(3), np.nextafter(np.ones(3), 2)),
        (np.zeros((2, 3)), np.zeros((3, 2))),
        (np.array([1, "a"], object), np.array([2, "a"], object)),
        (np.ma.array([1, 2], mask=[0, 1]), np.ma.array([1, 2], mask=[1, 0])),
        (scipy.sparse.csr_array((2, 3)), scipy.sparse.csr_array((2, 4))),
        (range(3), range(4)),
        (1j, 2j),
        ({1}, {2}),
        ([[1], 2], [1, [2]]),
        (np.sin, np.cos),
        (lambda x: np.sin(x), lambda x: np.cos(x)),
    ],
)
def test_unlike_values_have_unlike_fingerprints(one, other):
    assert fingerprint(one) != fingerprint(other)


def test_a_change_between_a_models_sampled_values_counts():
    def cut_at(edge):
        return replace(bubble(), profile=lambda angle, size: 1.0 * (angle < edge * size))

    one = cut_at(1.0)
    other = cut_at(1.000001)
    np.testing.assert_equal(one.likeness(), other.likeness())
    assert fingerprint(one) != fingerprint(other)


def test_a_file_counts_by_its_content(tmp_path):
    path = tmp_path / "table.txt"
    path.write_text("1")
    before = fingerprint(path)
    path.write_text("2")
    assert fingerprint(path) != before


def test_another_process_finds_the_same_fingerprint(python):
    script = f"from {__name__} import *; print(fingerprint(every_kind()))"
    done = python("-c", script, env=os.environ | {"PYTHONHASHSEED": "807"})
    assert done.stdout.strip() == fingerprint(every_kind()), done.stderr


def test_what_cannot_be_looked_into_is_named_and_reuses_nothing(tmp_path, caplog):
    arguments = {"model": threading.Lock()}
    with checkpoint.kept_at(tmp_path / "piece", has_manifest=False):
        for piece in "first", "second":
            with checkpoint.for_call("search", arguments):
                assert checkpoint.remembered("key", piece.__str__) == piece
    assert "whether the lock" in caplog.text


def test_any_key_gives_a_short_file_name_of_its_own(tmp_path):
    keys = ["x" * 400 + "1", "x" * 400 + "2", "a/b", "a_b", "A_b", "ℓ" * 200]
    with checkpoint.kept_at(tmp_path / f"piece-{'0' * 20}"):
        for key in keys:
            checkpoint.remembered(key, key.__str__)
        assert [checkpoint.remembered(key, str) for key in keys] == keys
    names = {path.name.lower() for path in tmp_path.iterdir()}
    assert len(names) == len(keys)
    assert max(len(name.encode()) for name in names) <= 143
