"""The kernel's chain, on three nodes. There each node's total amplitude has a known prior, so eq. 5 is a plain sum."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.polynomial import legendre
from scipy.integrate import quad
from scipy.special import logsumexp
from scipy.stats import poisson

from pycore.sources import bubble, texture
from pycore.sources.census.chain import weigh
from pycore.sources.census.counting import count_sources
from pycore.sources.census.nodes import NODE, Nodes
from pycore.sources.census.number_prior import NumberPrior
from tests import reference
from tests.sources.dense import summarise

MOST, PRIOR = 4.0, np.array([0.05, 0.25, 0.7])
DIRECTIONS = np.array([[0, 0, 1.0], [0, 0.28, 0.96], [0.6, 0, 0.8]])
WINDOWS = np.array([[0, 0, 0.6, 0.8, 0], [0, 0, 0.48, 0.64, 0.6]])
ROWS, ROOTS = [0, 1, 1], np.array([3e4, 2e4, 1e4])
ADDED, TAKEN = (
    1e4 * np.array([[1, 0.5], [-0.5, 1], [0.2, 0.4]]),
    1e3 * np.array([[3, 0], [2, 1], [0, 1.0]]),
)
OVERLAPS = ADDED @ ADDED.T - TAKEN @ TAKEN.T
for i, j in np.ndindex(3, 3):
    series = legendre.legval(DIRECTIONS[i] @ DIRECTIONS[j], WINDOWS[ROWS[i]] * WINDOWS[ROWS[j]])
    OVERLAPS[i, j] += ROOTS[i] * ROOTS[j] * series


def make_nodes(model, noise, planted):
    records = np.zeros(3, NODE)
    records["direction"], records["window"], records["root"] = DIRECTIONS, ROWS, ROOTS
    records["information"], records["ln_prior"] = OVERLAPS.diagonal(), np.log(PRIOR)
    records["pull"] = OVERLAPS @ planted
    records["q"] = np.sqrt(OVERLAPS.diagonal()) * noise + records["pull"]
    records["lattice"], records["mobile"] = [0, 0, -1], [1, 1, 0]
    return Nodes.of(
        model,
        records,
        np.ones(3),
        np.array([2.0, 1, 2]),
        np.ones(2),
        WINDOWS,
        np.hstack([ADDED, TAKEN]),
        [(0, 2, 1, 1)],
    )


def likelihoods(q, numbers, step, multiples, length):
    """L(N̄), for amplitudes that are equally likely multiples of the step. Each node's sum is compound Poisson."""
    one = np.fft.fft(np.bincount(np.mod(multiples, length), minlength=length) / len(multiples))
    sums = step * np.fft.fftfreq(length, 1 / length)
    points = np.stack(np.meshgrid(sums, sums, sums, indexing="ij"), axis=-1)
    ratios = np.exp(points @ q - np.sum(points @ OVERLAPS * points, axis=-1) / 2)
    chances = np.fft.ifft(np.exp(np.outer(PRIOR, numbers)[..., None] * (one - 1))).real
    return np.einsum("ijk,nk,nj,ni->n", ratios, *chances[::-1], optimize=True)


@pytest.mark.parametrize("planted", [[0, 0, 0], [1.7e-4, -5e-5, 0]], ids=["null", "past the prior"])
@pytest.mark.parametrize(
    "model",
    [bubble(), texture(), replace(texture(), signs=(1,), shared_amplitude=False)],
    ids=["own", "shared", "hot"],
)
def test_chain_gives_the_exact_sum(model, planted):
    nodes, prior = make_nodes(model, [1.2, -0.8, 1.5], planted), NumberPrior(MOST)
    q, numbers = nodes.records["q"], np.linspace(0, MOST, 81)
    if model.shared_amplitude:
        steps, weights = reference.gauss(*model.amplitude_range, 24)
        exact = np.average(
            [likelihoods(q, numbers, step, [-1, 1], 25) for step in steps], 0, weights
        )
    else:  # by the trapezoid rule
        ends = np.rint(np.array(model.amplitude_intervals[0]) / 1.25e-5).astype(int)
        exact = likelihoods(
            q, numbers, 1.25e-5, np.repeat(np.arange(ends[0], ends[1] + 1), 2)[1:-1], 128
        )
    ln_bayes_factor, limit = summarise(numbers, exact)
    counts = count_sources(nodes, prior, np.random.default_rng(0), tolerance=0.05)
    assert counts.ln_bayes_factor_error < 0.08
    assert logsumexp(counts.ln_parts) == pytest.approx(
        ln_bayes_factor, abs=3 * counts.ln_bayes_factor_error + 0.01
    )
    assert prior.upper95(counts.ln_parts) == pytest.approx(
        limit, abs=3 * counts.upper95_error + 0.01
    )


def test_sums_follow_the_overlaps_however_many_sources_there_are():
    rng, nodes = np.random.default_rng(0), make_nodes(bubble(), [1, 2, 3], [0, 0, 0])
    members, amplitudes = rng.integers(3, size=21, dtype=np.int32), rng.uniform(-1e-4, 1e-4, 21)
    totals, draw = np.bincount(members, amplitudes), weigh(nodes, members, amplitudes)
    assert (draw.q, draw.information) == pytest.approx(
        (totals @ nodes.records["q"], totals @ OVERLAPS @ totals)
    )


@pytest.mark.parametrize("most", [0.01, 10, 1000])
def test_number_prior_is_the_poisson_averaged(most):
    prior = NumberPrior(most)
    assert logsumexp(prior.ln_chances) == pytest.approx(0, abs=1e-9)
    for count in 0, int(most), int(most) + 1, int(most) + 60:
        exact = quad(
            lambda mean, count=count: poisson.pmf(count, mean),
            0,
            most,
            epsabs=0,
            points=[most / 50],
        )[0]
        assert prior.ln_chances[count] == pytest.approx(np.log(exact / most), abs=1e-6)
