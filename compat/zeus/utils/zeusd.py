"""The daemon's exceptions. Its client is in libjoules, which reads ZEUSD_SOCK_PATH."""

from zeus.exception import ZeusBaseError


class ZeusdConnectionError(ZeusBaseError): ...


class ZeusdAuthError(ZeusBaseError): ...


class ZeusdCapabilityError(ZeusBaseError): ...
