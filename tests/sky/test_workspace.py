"""What depends on the instrument alone is made once, and freed with its last sky."""

import copy
import gc
import pickle
import shutil
import weakref
from dataclasses import replace

import numpy as np
import pytest

import pycore
from pycore.sky import windows
from pycore.sky.checks.screening import screened
from pycore.sky.degrade import degrade
from pycore.sky.floor import without_floor
from pycore.sky.low_multipoles import LowMultipoles
from pycore.sky.noise import WhiteNoise
from pycore.sky.null_skies import NullSkies
from pycore.sky.preparation import as_stored, prepared
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sky.view import MapView
from pycore.sky.workspace import floor_as_noise, forget_workspaces, shared_pieces
from tests.skies import make_sky
from tests.sky.smoothed import cap, smoothed_sky

BATCHES = [range(2), range(2, 4), range(4, 5)]


class Counted:
    """Pieces that record which batches were computed."""

    def __init__(self):
        self.computed = []

    def compute(self, batch):
        self.computed.append(batch)
        return {"numbers": np.array(batch)}

    def pieces(self, instrument, batches=BATCHES, name="test", **depends_on):
        return shared_pieces(
            instrument, self.compute, batches, name=name, depends_on=depends_on, label="Test"
        )


@pytest.fixture
def without_gc():
    gc.disable()
    yield
    gc.enable()


def use_every_cache(sky):
    """Returns weak references to what that made."""
    seen = prepared(sky, 8, 16)
    inverse = seen.workspace.inverse
    MapView(seen, seen.data).wiener(inverse)
    LowMultipoles(seen, 3).precision(inverse, accuracy=0.1)
    NullSkies(screened(sky), 0, "test").shared(
        lambda skies: [each.pixels.sum() for each in skies],
        2,
        per_task=1,
        depends_on={},
        label="Test",
    )
    observations = [sky, seen, screened(sky), as_stored(sky)]
    workspaces = [each.workspace for each in observations]
    instruments = [each.instrument for each in workspaces]
    derived = [inverse, sky.effective_noise, without_floor(screened(sky))]
    return [weakref.ref(each) for each in (*observations, *workspaces, *instruments, *derived)]


def test_skies_of_one_instrument_have_one_inverse_at_each_resolution():
    sky = make_sky()
    for other in sky.with_data(2 * sky.data), pycore.simulate(sky, seed=5):
        assert other.workspace.inverse is sky.workspace.inverse
        assert degrade(other, 8).workspace.inverse is degrade(sky, 8).workspace.inverse
        assert degrade(other, 8).data_sha256 != degrade(sky, 8).data_sha256


@pytest.mark.parametrize("changed", ["mask", "noise"])
def test_another_mask_or_noise_has_its_own_work(changed):
    sky = make_sky()
    norm = sky.workspace.inverse.norm(sky.data, accuracy=1e-3)
    counted = Counted()
    counted.pieces(sky)

    if changed == "mask":
        keep = sky.mask & cap(16)
        other = replace(sky, mask=keep, noise=sky.noise.masked(keep))
    else:
        other = replace(sky, noise=sky.noise.plus(1e4))
    assert other.workspace.inverse.norm(sky.data, accuracy=1e-3) < 0.6 * norm
    assert not np.array_equal(other.white_variance, sky.white_variance)
    counted.pieces(other)
    assert counted.computed == 2 * BATCHES


def test_skies_that_were_made_apart_share_their_work():
    sky = make_sky(8)
    counted = Counted()
    counted.pieces(sky)
    inverse = weakref.ref(sky.workspace.inverse)
    sky = make_sky(8)  # as in a loop, the first is dropped once the second is made
    counted.pieces(sky)
    assert counted.computed == BATCHES
    assert sky.workspace.inverse is inverse()


def test_a_loop_keeps_the_work_of_an_instrument_that_the_checks_correct_alike():
    sky = smoothed_sky(16, 640, seed=1)
    assert screened(sky).noise.floor is not None
    workspace = weakref.ref(screened(sky).workspace)
    sky = pycore.Observation.from_arrays(
        -sky.data,
        beam=sky.beam,
        noise_variance_uK2=sky.noise.variance,
        pixel_window=sky.pixel_window,
    )
    assert screened(sky).workspace is workspace()


def test_instruments_that_differ_in_any_one_pixel_share_nothing():
    sky = make_sky(32)
    for pixel in np.flatnonzero(sky.mask)[:3]:
        variance = sky.noise.variance.copy()
        variance[pixel] *= 1 + 1e-15
        assert replace(sky, noise=WhiteNoise(variance)).workspace is not sky.workspace


def test_instruments_that_differ_in_their_floor_share_only_what_depends_on_c(monkeypatch):
    sky = make_sky(8)
    expected = sky.workspace.inverse.solve(sky.data)
    monkeypatch.setattr(InverseCovariance, "__init__", None)
    counted = Counted()
    counted.pieces(sky)

    floor = np.where(sky.mask, 0.9 * sky.noise.variance, 0.0)
    floored = replace(sky, noise=WhiteNoise(sky.noise.variance, floor))
    inverse = floored.workspace.inverse
    np.testing.assert_array_equal(inverse.solve(sky.data), expected)
    np.testing.assert_array_equal(inverse.instrument.noise.floor, floor)
    assert sky.workspace.inverse.instrument.noise.floor is None
    counted.pieces(floor_as_noise(floored))
    assert counted.computed == BATCHES
    counted.pieces(floored)
    assert counted.computed == 2 * BATCHES


def test_pieces_from_memory_are_saved_in_a_new_checkpoint(tmp_path):
    sky = make_sky(8)
    counted = Counted()
    counted.pieces(sky)
    with pycore.keep_checkpoints(tmp_path):
        counted.pieces(sky)
        forget_workspaces()
        counted.pieces(make_sky(8))
    assert counted.computed == BATCHES


def test_derived_values_are_not_worked_out_for_each_sky(monkeypatch):
    def derive_all(sky):
        pycore.simulate(sky, seed=3)
        sky.isotropic_scatter()
        return sky.lmax, sky.f_sky, sky.typical_white_variance, sky.is_full_and_even

    sky = replace(screened(smoothed_sky(16, 640, seed=1)), pixel_window=True)
    assert sky.noise.floor is not None
    expected = derive_all(sky)

    monkeypatch.setattr(np, "median", None)
    monkeypatch.setattr(windows, "pixel_window", None)
    other = sky.with_data(-sky.data)
    assert derive_all(other) == expected
    assert without_floor(other) is without_floor(sky)
    assert other.held_variance is sky.held_variance


def test_checks_of_a_second_sky_build_no_inverse(monkeypatch):
    sky = make_sky(rms=1.0)
    screened(sky)
    monkeypatch.setattr(InverseCovariance, "__init__", None)
    screened(pycore.simulate(sky, seed=2))


def test_pieces_are_made_once_and_are_read_only():
    sky = make_sky(8)
    counted = Counted()
    counted.pieces(sky.workspace.instrument, BATCHES[:2])
    pieces = counted.pieces(pycore.simulate(sky, seed=2))
    assert counted.computed == BATCHES
    assert [piece["numbers"].tolist() for piece in pieces] == [[0, 1], [2, 3], [4]]
    with pytest.raises(ValueError, match="read-only"):
        pieces[0]["numbers"][0] = 9


def test_pieces_are_made_again_when_an_input_changes():
    sky = make_sky(8)
    counted = Counted()
    counted.pieces(sky, window=np.ones(3))
    counted.pieces(sky, name="another")
    counted.pieces(sky, window=np.ones(3))
    assert counted.computed == 2 * BATCHES
    counted.pieces(sky, window=np.ones(3) + 1e-15)
    assert counted.computed == 3 * BATCHES


TWO_RANKS = """
import numpy as np
from mpi4py import MPI

import pycore
from pycore.runtime import ranks
from pycore.sky.workspace import shared_pieces
from tests.skies import make_sky

sky = make_sky(8)
batches = [range(first, first + 1) for first in range(5)]

def pieces(wanted, factor):
    compute = lambda batch: factor * np.array(batch)
    found = shared_pieces(sky, compute, wanted, name="a", depends_on={"by": factor}, label="Test")
    return np.concatenate(found).tolist()

ranks.require_alike(sky=sky)
for alone, factor_alone, factor in (0, 1, 1), (1, 2, 2), (0, 3, 2):
    if MPI.COMM_WORLD.rank == alone:
        with pycore.each_rank_alone():
            assert pieces(batches[:3], factor_alone) == [0, factor_alone, 2 * factor_alone]
    assert pieces(batches, factor) == [factor * index for index in range(5)]
print("agreed")
"""


@pytest.mark.skipif(not shutil.which("mpirun"), reason="it needs MPI")
def test_two_ranks_agree_when_one_has_worked_alone(python):
    done = python("-m", "mpi4py", "-c", TWO_RANKS, ranks=2)
    assert done.stdout.count("agreed") == 2, done.stderr


@pytest.mark.parametrize(
    "make",
    [make_sky, lambda: smoothed_sky(16, 640, seed=1, mask=cap(16))],
    ids=["as described", "with a floor"],
)
def test_everything_is_freed_with_the_last_sky(without_gc, make):
    references = use_every_cache(make())
    assert [each() for each in references if each() is not None] == []


def test_loop_over_skies_keeps_nothing_of_them(without_gc):
    first = make_sky()
    kept = {id(each()) for each in use_every_cache(first)}
    derived_count = len(first._derived)
    for seed in range(2, 8):
        references = use_every_cache(pycore.simulate(first, seed=seed))
        assert {id(each()) for each in references if each() is not None} <= kept
    assert len(first._derived) == derived_count


def test_workspace_does_not_keep_the_first_map_alive(without_gc):
    first = make_sky(8)
    second = first.with_data(-first.data)
    reference = weakref.ref(first.data)
    del first
    assert reference() is None
    assert second.workspace.inverse.solve(second.data).any()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda sky: pickle.loads(pickle.dumps(sky))])
def test_copy_leaves_the_workspace_behind(duplicate):
    sky = make_sky()
    size_before = len(pickle.dumps(sky))
    solution = sky.workspace.inverse.solve(sky.data)
    assert len(pickle.dumps(sky)) == size_before

    twin = duplicate(sky)
    np.testing.assert_array_equal(twin.workspace.inverse.solve(twin.data), solution)
    for array in twin.data, twin.mask, twin.noise.variance, twin.beam, twin.spectrum:
        assert not array.flags.writeable
