"""The examples of docs/algebra.md run, and do what it says."""

import numpy as np
import pytest

from pycore.run import main
from tests.manual import DOCS, blocks, run_examples

pytestmark = pytest.mark.manual
PAGE = DOCS / "algebra.md"


def test_the_scripts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_examples(PAGE)
    sky = names["sky"]

    assert names["scatter"][sky.mask].max() < names["scatter"][~sky.mask].mean()
    np.testing.assert_array_equal(names["again"].map(), names["fields"][7].map())
    modes = sky.mask.sum() - 4
    assert names["chi_squared"] == pytest.approx(modes, abs=4 * np.sqrt(2 * modes))
    assert names["by_direction"] == pytest.approx(names["by_components"], abs=1e-3)
    assert -np.inf < names["ln_ratio"] < 0
    assert (tmp_path / "wiener.fits").exists()


def test_the_config(tmp_path):
    [config] = blocks(PAGE, "yaml")
    (tmp_path / "config.yaml").write_text(config)
    main([str(tmp_path / "config.yaml")])
    written = sorted(path.name for path in (tmp_path / "out").glob("*.fits"))
    assert written == [*(f"realisation_00{number}.fits" for number in range(4)), "wiener.fits"]
