# The classic anomalies of Planck's 2018 SMICA map, and whether a modulation or a rotation explains them.
# From the CMB maps and masks of the Planck Legacy Archive, download these two files into this folder.
output: out-anomalies-planck
seed: 1
sky:
  map: COM_CMB_IQU-smica_2048_R3.00_full.fits
  mask: COM_Mask_CMB-common-Mask-Int_2048_R3.00.fits
  beam: {file: COM_CMB_IQU-smica_2048_R3.00_full.fits}
  noise: {cl_uK2: 1.5e-4}  # about 40 µK arcmin; it hardly matters at these multipoles
  spectrum: planck2018
anomalies:
  skies: 100000
# These two give the explanations. Leave them out for the p-values alone.
dipole: {lmax: 64, spectrum: fixed}
bianchi: {vary_amplitude: false}
