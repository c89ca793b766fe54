"""Skies with a marginalised template that is nearly a source's own."""

import numpy as np

from pycore.sources.model.templates import source_map
from tests.skies import foregrounds, make_sky, red_noise


def twin_sky(source, nside=8, *, grain=0.0, echo=None, **options):
    """With red noise, dust, and the source's own map times 1 + `grain` × white noise.

    The template may also hold another source, the `echo`. The map holds much of both templates.
    """
    twin = source_map(make_sky(nside, **options), [source, *([echo] if echo else [])])
    twin *= 1 + grain * np.random.default_rng(5).standard_normal(twin.size)
    maps = {"twin": twin, **foregrounds(nside, 1)}
    sky = make_sky(nside, noise_spectrum_uK2=red_noise(nside), marginalise=maps, **options)
    return sky.with_data(sky.data + 7 * twin + 100 * maps["dust"])
