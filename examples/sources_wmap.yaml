# Feeney et al. 2013: WMAP's 7-year foreground-reduced W band, with the KQ85 mask.
# From the WMAP DR4 pages of NASA's LAMBDA archive, download these three files into this folder.
output: out-sources-wmap
seed: 1
sky:
  map: wmap_band_forered_iqumap_r9_7yr_W_v4.fits
  mask: wmap_temperature_analysis_mask_r9_7yr_v4.fits
  beam: {file: wmap_W1_ampl_bl_7yr_v4.txt}
  noise: {hits_map: wmap_band_forered_iqumap_r9_7yr_W_v4.fits, sigma0_uK: 6549}
  spectrum: wmap7
sources:
  models: [bubble, texture]
