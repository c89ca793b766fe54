"""Sample a dipole modulation with Cobaya. It needs `pip install cobaya`, and no data.

    mpirun -n 2 python cobaya_dipole.py

Each rank runs one chain. They go to out-cobaya-dipole/, where GetDist reads them.
"""

import numpy as np
from cobaya import mpi, run

import pycore

NSIDE = 16
SETTINGS = pycore.dipole.DipoleSettings(model="step", lmax=14)


def simulated_sky() -> pycore.Observation:
    """For a map of your own, use `pycore.read_sky` in place of this."""
    blank = pycore.Observation.from_arrays(
        np.zeros(12 * NSIDE**2),
        fwhm_arcmin=500,
        noise_rms_uK=5,
        mask=pycore.galactic_mask(NSIDE, cut_deg=15),
    )
    return pycore.dipole.simulate(blank, amplitude=0.3, lon_deg=225, lat_deg=-20, lmax=14, seed=1)


def main() -> None:
    ln_likelihood = pycore.dipole.likelihood(simulated_sky(), SETTINGS, together=True)

    # The likelihood is zero outside the ball of radius 0.5, so this prior is uniform in that ball.
    component = {
        "prior": {"min": -0.5, "max": 0.5},
        "ref": {"dist": "norm", "loc": 0, "scale": 0.1},
        "proposal": 0.1,
    }
    info = {
        "likelihood": {"modulation": ln_likelihood},
        "params": {
            "v_x": component,
            "v_y": component,
            "v_z": component,
            "amplitude": {"derived": "lambda v_x, v_y, v_z: np.sqrt(v_x**2 + v_y**2 + v_z**2)"},
        },
        "sampler": {"mcmc": {"Rminus1_stop": 0.005, "seed": 1}},
        "output": "out-cobaya-dipole/chain",
    }
    _, sampler = run(info)

    samples = sampler.samples(combined=True, skip_samples=0.3, to_getdist=True)
    if mpi.is_main_process():
        for name in info["params"]:
            print(f"{name} = {samples.mean(name):.3f} ± {samples.std(name):.3f}")


if __name__ == "__main__":
    main()
