"""The Python binding of the C runtime. Nothing here imports MLIR."""

from hexir.host.array import DeviceArray
from hexir.host.device import Device, devices
from hexir.host.module import Module, load
from hexir.host.session import Session
from hexir.host.streams import Stream

__all__ = ["Device", "DeviceArray", "Module", "Session", "Stream", "devices", "load"]
