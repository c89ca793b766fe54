# A run in format 1, which every later version must open and resume. Its figures and tables are left out.
output: out
seed: 1
sky:
  map: map.fits
  beam: {fwhm_arcmin: 900}
  noise: {rms_uK: 5}
sources: {models: [bubble], candidates: candidates.csv, patch_memory_mb: 2, information_skies: 16}
dipole: {lmax: 6, target_ess: 50, warmup: 30, null_skies: 20}
bianchi: {lmax: 8, handedness: left, tolerance: 0.1, priors: {vorticity: [0, 2e-9]}}
calibrate: {skies: 12, inject: {skies: 1, coverage_skies: 1, false_alarm: 0.1, bianchi: {amplitudes: [1e-9], sizes: [0.5]}}}
