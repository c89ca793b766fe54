# McEwen et al. 2013, Table 2: all nine models on WMAP's 9-year ILC map.
# From the WMAP DR5 pages of NASA's LAMBDA archive, download these two files into this folder.
output: out-bianchi-wmap
seed: 1
sky:
  map: wmap_ilc_9yr_v5.fits
  beam: {fwhm_arcmin: 60}
  noise: {cl_uK2: 0.015}
  spectrum: wmap9  # WMAP9 alone. McEwen et al. also fit BAO and supernovae, and list no values.
bianchi:
  model: all
  high_l: {wmap: wmap_tt_spectrum_9yr_v5.txt}
