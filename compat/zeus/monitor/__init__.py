"""Energy over windows, and timelines of power and temperature, in joules, watts and seconds."""

from zeus.monitor.energy import Measurement, ZeusMonitor
from zeus.monitor.power import PowerMonitor
from zeus.monitor.temperature import TemperatureMonitor

__all__ = ["Measurement", "PowerMonitor", "TemperatureMonitor", "ZeusMonitor"]
