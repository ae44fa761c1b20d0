"""The base exception for each kind of device."""

from zeus.exception import ZeusBaseError


class ZeusBaseGPUError(ZeusBaseError):
    pass


class ZeusBaseCPUError(ZeusBaseError):
    pass


class ZeusBaseSoCError(ZeusBaseError):
    pass


class ZeusdError(ZeusBaseGPUError):
    """A request to the relay failed, whether it was about a GPU or a CPU."""
