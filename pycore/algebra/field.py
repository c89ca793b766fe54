"""The CMB on the whole sky, as coefficients, as a map and as a file."""

from dataclasses import dataclass
from pathlib import Path

from pycore.arrays import Complex, Real, freeze_fields
from pycore.errors import InputError, writing
from pycore.output.map_files import write_map
from pycore.runtime.storage import stored
from pycore.sky import harmonics
from pycore.sky.marginalised import FIRST_MULTIPOLE
from pycore.sky.spellings import Frame


@stored
@dataclass(frozen=True, eq=False, repr=False)
class Field:
    """The CMB on the whole sky, with no noise, foreground, monopole or dipole.

    Attributes
    ----------
    coefficients : ndarray
        The complex a_ℓm to `lmax`, in µK and healpy's order, with no beam.
    transfer : ndarray
        The beam times the pixel window at `nside`, from ℓ = 0 to `lmax`.
    nside : int
        That at which it was worked out, and of its maps.
    frame : {"galactic", "equatorial", "ecliptic"}
        That of the coefficients and the maps, which is the observation's.
    """

    coefficients: Complex
    transfer: Real
    nside: int
    frame: Frame

    def __post_init__(self) -> None:
        freeze_fields(self)

    def __repr__(self) -> str:
        return f"<Field: Nside {self.nside}, {self.frame}, to l = {self.lmax}>"

    @property
    def lmax(self) -> int:
        """The highest multipole. Above it, the observation's CMB counts as noise."""
        return self.transfer.size - 1

    def alm(self, *, beam: bool = True) -> Complex:
        """The complex a_ℓm to `lmax`, in µK and healpy's order.

        Parameters
        ----------
        beam : bool, default True
            Whether they are multiplied by `transfer`.
        """
        if beam:
            return harmonics.scale(self.coefficients, self.transfer)
        return self.coefficients.copy()

    def map(self, *, beam: bool = True) -> Real:
        """The map in µK and RING order, under the mask too.

        Parameters
        ----------
        beam : bool, default True
            Whether it is seen through `transfer`, as the observation's own map is. If not, each
            pixel holds the value at its centre.
        """
        return harmonics.synthesise(self.alm(beam=beam), self.nside)

    def write(self, path: str | Path, *, beam: bool = True, overwrite: bool = False) -> None:
        """Save `map` as HEALPix FITS, with its ordering, frame and unit. Call it on one MPI rank.

        Parameters
        ----------
        path : str or Path
            The file.
        beam : bool, default True
            As for `map`. The card BEAMED records it.
        overwrite : bool, default False
            Whether a file that is there may be replaced.

        Raises
        ------
        InputError
            If the file cannot be written.
        """
        path = Path(path)
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists: pass overwrite=True to replace it")
        cards = [
            ("BEAMED", bool(beam), "Seen through the beam and the pixel window"),
            ("MIN-LPOL", FIRST_MULTIPOLE, "It has no monopole or dipole"),
            ("MAX-LPOL", self.lmax, "The highest multipole"),
        ]
        with writing(path):
            write_map(path, self.map(beam=beam), self.frame, cards, overwrite=overwrite)
