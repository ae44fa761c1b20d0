"""Apple silicon or a Jetson, if this is one."""

from __future__ import annotations

from zeus.device._survey import Survey
from zeus.device.soc.apple import AppleSilicon, ZeusAppleInitError, apple_silicon_is_available
from zeus.device.soc.common import SoC, ZeusSoCInitError
from zeus.device.soc.jetson import Jetson, ZeusJetsonInitError, jetson_is_available

__all__ = [
    "AppleSilicon",
    "Jetson",
    "SoC",
    "ZeusAppleInitError",
    "ZeusJetsonInitError",
    "ZeusSoCInitError",
    "apple_silicon_is_available",
    "get_soc",
    "jetson_is_available",
]

_soc: SoC | None = None


def get_soc() -> SoC:
    """One object for the life of the process. Raises `ZeusSoCInitError` if there is no SoC."""
    return _find_soc(Survey())


def _find_soc(survey: Survey) -> SoC:
    global _soc
    if _soc is None:
        kind = next((kind for kind in (AppleSilicon, Jetson) if survey.of(kind._sensors)), None)
        if kind is None:
            notices = survey.notices(AppleSilicon._sensors + Jetson._sensors)
            raise ZeusSoCInitError(" ".join(["This machine has no SoC to measure.", *notices]))
        _soc = kind()
    return _soc
