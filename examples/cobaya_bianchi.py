"""Sample the vorticity and orientation of a Bianchi pattern with Cobaya, at a fixed shape.

It needs `pip install cobaya`, and no data.

    mpirun -n 2 python cobaya_bianchi.py

Each rank runs one chain. They go to out-cobaya-bianchi/, where GetDist reads them. A chain explores
only the peak at which it starts, so find that with `pycore.bianchi.infer` first.
"""

import numpy as np
from cobaya import mpi, run

import pycore

NSIDE = 16
SETTINGS = pycore.bianchi.BianchiSettings(lmax=16)
SHAPE = {"omega_m": 0.35, "omega_lambda": 0.15, "x": 0.6}
PEAK = {"vorticity": 2e-9, "alpha_deg": 60, "beta_deg": 40, "gamma_deg": 150}


def simulated_sky() -> pycore.Observation:
    """For a map of your own, use `pycore.read_sky` in place of this."""
    blank = pycore.Observation.from_arrays(
        np.zeros(12 * NSIDE**2),
        fwhm_arcmin=500,
        noise_rms_uK=5,
        mask=pycore.galactic_mask(NSIDE, cut_deg=15),
    )
    pattern = pycore.bianchi.Pattern(handedness="left", **SHAPE, **PEAK)
    return pycore.bianchi.plant(pycore.simulate(blank, seed=1), pattern)


def uniform(name: str, highest: float, step: float) -> dict[str, object]:
    """A parameter with a uniform prior from zero, whose chains start within a step of the peak."""
    start = {"dist": "norm", "loc": PEAK[name], "scale": step}
    return {"prior": {"min": 0, "max": highest}, "ref": start, "proposal": step}


def main() -> None:
    sky = simulated_sky()
    ln_likelihood = pycore.bianchi.likelihood(sky, SETTINGS, handedness="left", together=True)

    info = {
        "likelihood": {"pattern": ln_likelihood},
        "params": {
            **SHAPE,
            "vorticity": uniform("vorticity", 5e-9, step=1e-10),
            "alpha_deg": uniform("alpha_deg", 360, step=2),
            "beta_deg": uniform("beta_deg", 180, step=2),
            "gamma_deg": uniform("gamma_deg", 360, step=5),
        },
        # It makes all orientations equally likely.
        "prior": {"isotropic": "lambda beta_deg: np.log(np.sin(np.radians(beta_deg)))"},
        "sampler": {"mcmc": {"Rminus1_stop": 0.005, "seed": 1}},
        "output": "out-cobaya-bianchi/chain",
    }
    _, sampler = run(info)

    samples = sampler.samples(combined=True, skip_samples=0.3, to_getdist=True)
    if mpi.is_main_process():
        for name in PEAK:
            print(f"{name} = {samples.mean(name):.3g} ± {samples.std(name):.2g}")


if __name__ == "__main__":
    main()
