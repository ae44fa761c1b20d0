"""Raw readings and controls, in millijoules and milliwatts."""

from zeus.device.cpu import get_cpus
from zeus.device.gpu import get_gpus
from zeus.device.soc import get_soc

__all__ = ["get_cpus", "get_gpus", "get_soc"]
