"""The `anomalies` section."""

from typing import Annotated, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from pycore.anomalies.own_settings import OwnStatistic
from pycore.inputs.settings import Count, Latitude, Longitude, Number, Settings
from pycore.runtime.storage import stored
from pycore.simulations.settings import NullSkySettings, SimulationFiles

ANOMALIES = "anomalies"
DEFAULT_SKIES = 100_000
MOST_SKIES = 10_000_000
# A scan has many values for each sky, so only the first so many skies are scanned.
MOST_SCANNED_SKIES = 100_000

Classic = Literal[
    "s_half",
    "c180",
    "quadrupole",
    "parity",
    "alignment",
    "northern_variance",
    "local_variance_dipole",
]
CLASSIC: tuple[Classic, ...] = get_args(Classic)
# The four in which Jones et al. 2023 count the skies that beat the map.
JONES_SET = ("s_half", "parity", "alignment", "northern_variance")
# The keys that stand beside the statistics' names in the summary.
SUMMARY_KEYS = frozenset(
    {"skies", "scanned_skies", "null_skies", "simulations", "skipped", "statistics", "settings"}
    | {"joint", "joint_with_scans", "correlations", "beaten_in_all", "explanations", "caveats"}
)

Skies = Annotated[Count, Field(ge=10, le=MOST_SKIES)]
_ONE_IS_A_LIST = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)


@stored
class Pole(Settings):
    """The centre of a hemisphere.

    Parameters
    ----------
    lon_deg, lat_deg : float
        Galactic, whatever the map's frame.
    """

    lon_deg: Longitude
    lat_deg: Latitude


ECLIPTIC_NORTH = Pole(lon_deg=96.384, lat_deg=29.811)


@stored
class AnomalySettings(NullSkySettings):
    """The keys of the config's `anomalies` section.

    Parameters
    ----------
    skies : int, default 100000
        The number of null skies. No p-value is under 1/(skies + 1). Of your own simulations it
        takes the first so many, and by default all.
    statistics : sequence of str, default all seven
        Any of s_half, c180, quadrupole, parity, alignment, northern_variance and
        local_variance_dipole.
    s_half_angle_deg : float, default 60
        S½ integrates from this angle to 180°.
    parity_lmax : int, default 27
        The highest multipole of the parity.
    hemisphere : Pole or dict, default the ecliptic north
        Where `northern_variance` is taken.
    disc_radius_deg : float, default 8
        Of the discs of the local variance.
    kinematic_quadrupole : bool, default False
        Subtract from the map the quadrupole that our own motion makes.
    scans : bool, default True
        Also try other values of those cuts, and allow for having tried them.
    beaten_in_all : sequence of str, optional
        Count the skies that beat the map in all of these at once. By default they are those of
        s_half, parity, alignment and northern_variance that are measured.
    own : sequence of OwnStatistic or dict, optional
        Statistics of your own.
    explain : bool, default True
        Ask whether what the run's other analyses fit would explain the anomalies.
    posterior_skies : int, optional
        The number of skies that are drawn from a posterior, to ask that of it. By default it is a
        tenth of the null skies, but from 100 to 5000.
    simulations : SimulationFiles or dict, optional
        Your own null skies, in place of pycore's. In a config, those of `calibrate` serve unless
        this key or `skies` is given.
    """

    # Each piece's key says which skies it holds, and the count needs no piece of its own.
    FREE_ON_RESUME = frozenset(
        {"skies", "simulations", "beaten_in_all", "explain", "posterior_skies"}
    )

    skies: Skies | None = DEFAULT_SKIES
    statistics: Annotated[tuple[Classic, ...], _ONE_IS_A_LIST] = CLASSIC
    s_half_angle_deg: Annotated[Number, Field(ge=10, le=170)] = 60.0
    parity_lmax: Annotated[Count, Field(ge=3, le=100)] = 27
    hemisphere: Pole = ECLIPTIC_NORTH
    disc_radius_deg: Annotated[Number, Field(ge=2, le=90)] = 8.0
    kinematic_quadrupole: bool = False
    scans: bool = True
    beaten_in_all: Annotated[tuple[str, ...], _ONE_IS_A_LIST] | None = None
    own: tuple[OwnStatistic, ...] = ()
    explain: bool = True
    posterior_skies: Skies | None = None
    simulations: SimulationFiles | None = None

    @property
    def drawn_skies(self) -> int:
        """The number of null skies that pycore draws, if it is given none."""
        return self.skies or DEFAULT_SKIES

    @property
    def names(self) -> list[str]:
        """Of the statistics that are asked for: the classic ones in their order, and then yours."""
        classic: list[str] = [name for name in CLASSIC if name in self.statistics]
        return classic + [each.name for each in self.own]

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        names = self.names
        if not names:
            raise ValueError("it asks for no statistic: name one in statistics, or add your own")

        taken = {*CLASSIC, *SUMMARY_KEYS}
        for each in self.own:
            if each.name in taken:
                raise ValueError(f"own: the name {each.name!r} is taken; choose another")
            taken.add(each.name)

        for name in self.beaten_in_all or ():
            if name not in names:
                raise ValueError(
                    f"beaten_in_all names {name!r}, which is not among {', '.join(names)}"
                )
        return self
