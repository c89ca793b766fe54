project(
  'pycore-cmb',
  'c', 'cython',
  meson_version: '>=1.2',
  default_options: ['c_std=c17', 'buildtype=release'],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')
openmp = dependency('openmp', required: false)
libm = cc.find_library('m', required: false)

kernels = static_library(
  'kernels',
  files(
    'csrc/amplitude.c',
    'csrc/bianchi_rotation.c',
    'csrc/bianchi_template.c',
    'csrc/birth_death.c',
    'csrc/filter_bank.c',
    'csrc/modulation.c',
    'csrc/modulation_determinant.c',
    'csrc/radial.c',
    'csrc/sparse_factor.c',
    'csrc/trajectory.c',
  ),
  c_args: cc.get_supported_arguments(
    '-fno-math-errno', '-fno-trapping-math', # let sqrt and selects vectorise
    '-ffp-contract=fast', '-fopenmp-simd',
  ),
  dependencies: [openmp, libm],
  override_options: ['warning_level=3'],
  pic: true,
)

foreach name : ['bianchi', 'birth_death', 'filter_bank', 'modulation', 'patch', 'sparse_factor']
  py.extension_module(
    name,
    'python/pycore_kernels' / name + '.pyx',
    include_directories: 'csrc',
    link_with: kernels,
    dependencies: [openmp, libm],
    install: true,
    subdir: 'pycore_kernels',
  )
  py.install_sources('python/pycore_kernels' / name + '.pyi', subdir: 'pycore_kernels')
endforeach
py.install_sources('python/pycore_kernels/__init__.py', 'python/pycore_kernels/py.typed', subdir: 'pycore_kernels')

# Without the caches that running from the checkout leaves.
caches = run_command(
  py, '-c',
  'import pathlib; root = pathlib.Path("pycore"); print(*(each.relative_to(root) for each in root.rglob("__pycache__")))',
  check: true,
).stdout().split()
install_subdir('pycore', install_dir: py.get_install_dir(), exclude_directories: caches)
