"""The search for the pattern of a rotating universe, of McEwen et al. 2013."""

from pycore.bianchi.cosmology.high_l import FunctionLikelihood
from pycore.bianchi.cosmology.high_l_files import read_plik_lite, read_wmap
from pycore.bianchi.likelihood_ratio import PatternLikelihood, likelihood
from pycore.bianchi.pattern.maps import pattern_alm, pattern_map, plant
from pycore.bianchi.pipeline import infer
from pycore.bianchi.results import BianchiResult, FamilyResult, PatternResult, Posterior, Widened
from pycore.bianchi.settings import BianchiSettings, Pattern, Priors

__all__ = [
    "BianchiResult",
    "BianchiSettings",
    "FamilyResult",
    "FunctionLikelihood",
    "Pattern",
    "PatternLikelihood",
    "PatternResult",
    "Posterior",
    "Priors",
    "Widened",
    "infer",
    "likelihood",
    "pattern_alm",
    "pattern_map",
    "plant",
    "read_plik_lite",
    "read_wmap",
]
