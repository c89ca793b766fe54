# A simulated sky with a mask, uneven noise, two bubble collisions and a texture.
output: out
seed: 1
sky:
  simulate:
    nside: 64
    galactic_cut_deg: 10
    holes: 40
    hole_radius_deg: 1.5
    noise_contrast: 4
    sources:
      - {model: bubble, lon_deg: 60, lat_deg: 45, size_deg: 14, amplitude: 9e-5}
      - {model: bubble, lon_deg: 250, lat_deg: -25, size_deg: 30, amplitude: -8e-5}
      - {model: texture, lon_deg: 110, lat_deg: -50, size_deg: 6, amplitude: -9.5e-5}
  beam: {fwhm_arcmin: 120}
  noise: {rms_uK: 8}
  spectrum: planck2018
sources:
  models: [bubble, texture]
