# All four analyses of your own map. Put map.fits and mask.fits beside this file, and set the beam and noise to theirs.
output: out-own-map
sky:
  map: map.fits
  unit: uK
  mask: mask.fits
  beam: {fwhm_arcmin: 60}
  pixel_window: true
  noise: {rms_uK: 2}  # for a smoothed map, a floor; pycore measures what the map really holds
  spectrum: planck2018
sources:
  models: [bubble, texture]
dipole: {model: step, lmax: 64}
bianchi: {}
anomalies: {skies: 10000}
calibrate: {skies: 200}
