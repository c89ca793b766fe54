# Do the results depend on the map or the mask? Planck's four 2018 CMB maps, under two masks.
# The files are at Nside 128 with a 60′ beam, in µK, as Herold et al. (arXiv:2509.03720) made them.
# From data/ in their repository LauraHerold/CMBanom, download the six into this folder, and give
# them the names below. The 1% mask is that of Nofi et al. (arXiv:2509.03718).
output: out-planck-study
seed: 1
sky:
  unit: uK
  beam: {fwhm_arcmin: 60}
  noise: {rms_uK: 2}  # a floor: the maps' own noise was smoothed away with them
  spectrum: planck2018
sources:
  models: [bubble, texture]
dipole: {lmax: 64, spectrum: fixed, scan: true}
bianchi: {vary_amplitude: false}
calibrate: {skies: 1000}
variations:
  - smica: {sky.map: smica_n128.fits}
    nilc: {sky.map: nilc_n128.fits}
    sevem: {sky.map: sevem_n128.fits}
    commander: {sky.map: commander_n128.fits}
  - common: {sky.mask: common_mask_n128.fits}
    1percent: {sky.mask: mask_1percent_n128.fits}
# These two maps keep bright foregrounds outside the 1% mask, and the checks refuse them.
leave_out: [sevem-1percent, commander-1percent]
