# Shaikh et al. 2019, with Planck's 2018 SMICA map and common mask in place of those of 2015.
# From the CMB maps and masks of the Planck Legacy Archive, download these two files into this folder.
output: out-dipole-planck
seed: 1
sky:
  map: COM_CMB_IQU-smica_2048_R3.00_full.fits
  mask: COM_Mask_CMB-common-Mask-Int_2048_R3.00.fits
  beam: {file: COM_CMB_IQU-smica_2048_R3.00_full.fits}
  noise: {cl_uK2: 1.5e-4}  # about 40 µK arcmin; it hardly matters at these multipoles
  spectrum: planck2018
dipole:
  model: step
  lmax: 64
