"""Frames and orderings, as headers and people spell them."""

import re
from typing import Literal

Frame = Literal["galactic", "equatorial", "ecliptic"]
Ordering = Literal["ring", "nested"]

FRAMES: dict[str, Frame] = {
    **dict.fromkeys(["g", "gal", "galactic"], "galactic"),
    **dict.fromkeys(["c", "cel", "celestial", "q", "eq", "equ", "equatorial"], "equatorial"),
    **dict.fromkeys(["icrs", "fk5", "j2000", "radec"], "equatorial"),
    **dict.fromkeys(["e", "ecl", "ecliptic"], "ecliptic"),
}
ORDERINGS: dict[str, Ordering] = {"ring": "ring", "nest": "nested", "nested": "nested"}


def frame_named(text: str) -> Frame | None:
    """None unless the words name exactly one frame, as "Equatorial (J2000)" does."""
    frames = {FRAMES[word] for word in re.findall(r"\w+", text.lower()) if word in FRAMES}
    if "ecliptic" in frames and "j2000" in text.lower():  # there it is only the equinox
        frames.discard("equatorial")
    return frames.pop() if len(frames) == 1 else None


def ordering_named(text: str) -> Ordering | None:
    """None unless the text names an ordering."""
    return ORDERINGS.get(text.strip().lower())
