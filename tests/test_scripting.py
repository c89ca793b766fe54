"""`keep_checkpoints`. A piece that is wrongly reused would be a silently wrong number."""

import json
import shutil
import signal
from dataclasses import replace

import numpy as np
import pytest

import pycore
from pycore import scripting
from pycore.bianchi import BianchiSettings
from pycore.dipole import DipoleSettings
from pycore.runtime import storage
from pycore.sources import Limits, SearchSettings, bubble
from tests.skies import make_sky

pytestmark = pytest.mark.slow

SETTINGS = {"lmax": 6, "target_ess": 50, "warmup": 30, "null_skies": 20}
PRELUDE = """
import json, os, signal, sys
import pycore
from pycore.runtime import ranks, storage
from tests.test_scripting import infer, search
folder = sys.argv[1]
"""
KILLED_AFTER_SOME_DRAWS = """
save = storage.save
def save_and_die(path, piece):
    save(path, piece)
    if "draws" in path.name:
        os.kill(os.getpid(), signal.SIGKILL)
storage.save = save_and_die
with pycore.keep_checkpoints(folder):
    infer()
"""


def infer(sky_seed=1, seed=0, **changes):
    """On a new observation each time, which holds no work in memory."""
    sky = make_sky(8, seed=sky_seed)
    return pycore.dipole.infer(sky, DipoleSettings(**SETTINGS | changes), seed=seed)


def search(width=1.0, sky_seed=1):
    model = replace(bubble(), profile=lambda angle, size: np.exp(-((angle / size / width) ** 2)))
    result = pycore.sources.search(
        make_sky(8, seed=sky_seed),
        [model],
        settings=SearchSettings(patch_memory_mb=2),
        candidates={"bubble": [Limits(60, 40, 5, 20, 30)]},
    )
    return result["bubble"].candidates[0].ln_evidence_ratio


def pieces(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("*.npz")}


@pytest.fixture(scope="module")
def unbroken():
    return infer()


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    with pycore.keep_checkpoints(folder):
        infer()
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    """It holds the pieces of `infer()`."""
    return shutil.copytree(finished, tmp_path / "pieces")


@pytest.fixture
def reused(monkeypatch):
    """The names of the pieces that are read from here on."""
    names = []
    load = storage.load

    def load_and_note(path):
        piece = load(path)
        names.append(path.name)
        return piece

    monkeypatch.setattr(storage, "load", load_and_note)
    return names


def test_a_killed_script_resumes_with_the_same_numbers(python, tmp_path, unbroken, reused):
    done = python("-c", PRELUDE + KILLED_AFTER_SOME_DRAWS, tmp_path)
    assert done.returncode == -signal.SIGKILL, done.stderr
    saved = pieces(tmp_path)

    with pycore.keep_checkpoints(tmp_path):
        resumed = infer()
    assert set(reused) == saved.keys()
    assert saved.items() < pieces(tmp_path).items()
    assert resumed.summary() == unbroken.summary()
    np.testing.assert_array_equal(resumed.vector, unbroken.vector)


@pytest.mark.parametrize("change", [{"sky_seed": 2}, {"seed": 1}, {"warmup": 31}])
def test_another_map_seed_or_setting_reuses_only_the_instruments_pieces(folder, reused, change):
    with pycore.keep_checkpoints(folder):
        result = infer(**change)
    assert all("-shared-" in name for name in reused)
    if "seed" in change:
        assert not reused
    assert result.summary() == infer(**change).summary()


def test_the_instruments_pieces_serve_another_map_and_no_other_noise(tmp_path, reused):
    def fit(**sky):
        settings = BianchiSettings(lmax=8, handedness="left", tolerance=0.1)
        return pycore.bianchi.infer(make_sky(8, **sky), settings).summary()

    with pycore.keep_checkpoints(tmp_path):
        fit()
        fit(rms=5.000001)
        assert not reused
        other_map = fit(seed=2)
    assert reused
    assert all("-shared-" in name for name in reused)
    assert other_map == fit(seed=2)


def test_a_higher_target_adds_to_the_draws(folder, reused):
    before = pieces(folder)
    draws = {name for name in before if "draws-0-" in name}  # those of the posterior
    with pycore.keep_checkpoints(folder):
        longer = infer(target_ess=1200)
    assert draws
    assert draws <= set(reused)
    assert before.items() < pieces(folder).items()
    assert longer.summary() == infer(target_ess=1200).summary()


def test_a_changed_closure_reuses_nothing(tmp_path, reused):
    with pycore.keep_checkpoints(tmp_path):
        first = search(width=1.0)
        wider = search(width=1.0 + 1e-9)
        assert not reused
        assert search(width=1.0) == first
    assert reused
    assert wider == search(width=1.0 + 1e-9)


def test_pieces_of_other_code_are_named_and_not_used(folder, reused, monkeypatch, caplog):
    before = pieces(folder)
    monkeypatch.setattr(scripting, "code_identity", lambda: {"sha256": "a later release"})
    with pycore.keep_checkpoints(folder):
        infer()
    assert f"{len(before)} of the pieces in {folder} come from other code" in caplog.text
    assert not reused
    assert before.items() < pieces(folder).items()


def test_code_that_changed_after_its_import_leaves_no_piece_to_reuse(
    tmp_path, reused, monkeypatch, caplog
):
    with monkeypatch.context() as patch:
        patch.setattr(scripting, "code_has_changed", lambda: True)
        with pycore.keep_checkpoints(tmp_path):
            search()
    assert "restart Python" in caplog.text
    with pycore.keep_checkpoints(tmp_path):
        search()
    assert not reused


def test_a_file_in_the_folders_place_is_refused(tmp_path):
    (tmp_path / "pieces").touch()
    refused = pytest.raises(pycore.InputError, match="cannot be written")
    with refused, pycore.keep_checkpoints(tmp_path / "pieces"):
        pass


def test_two_ranks_take_up_the_work_of_one(python, folder, unbroken):
    for path in sorted(folder.iterdir())[::2]:
        path.unlink()
    saved = pieces(folder)
    script = """
with pycore.keep_checkpoints(folder):
    result = infer()
ranks.on_root(lambda: print(json.dumps(result.vector.tolist())))
"""
    done = python("-c", PRELUDE + script, folder, ranks=2)
    assert done.returncode == 0, done.stderr
    assert saved.items() < pieces(folder).items()
    np.testing.assert_allclose(json.loads(done.stdout), unbroken.vector, rtol=1e-6)


def test_ranks_that_work_alone_can_keep_one_folder(python, tmp_path, reused):
    script = """
sky_seed = 1 if ranks.is_root() else 2
with pycore.keep_checkpoints(folder), pycore.each_rank_alone():
    search(sky_seed=sky_seed)
with pycore.each_rank_alone(), pycore.keep_checkpoints(folder):
    infer(sky_seed=sky_seed)
"""
    done = python("-c", PRELUDE + script, tmp_path, ranks=2)
    assert done.returncode == 0, done.stderr
    saved = pieces(tmp_path)

    with pycore.keep_checkpoints(tmp_path):
        ratios = [search(sky_seed=seed) for seed in (1, 2)]
        vectors = [infer(sky_seed=seed).vector for seed in (1, 2)]
    assert pieces(tmp_path) == saved
    assert set(reused) == saved.keys()
    np.testing.assert_allclose(ratios, [search(sky_seed=seed) for seed in (1, 2)], rtol=1e-6)
    for seed, vector in zip((1, 2), vectors, strict=True):
        np.testing.assert_allclose(vector, infer(sky_seed=seed).vector, rtol=1e-6)
