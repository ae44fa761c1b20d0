"""The GPU's energy counter, read through NVIDIA's own binding so that joules has no part in it."""

import time

import pynvml

# Counters move about every 100 ms.
PATIENCE_S = 1
POLL_S = 0.002


class EnergyCounter:
    def __init__(self, uuid, lossy):
        self.uuid, self.lossy, self.handle = uuid, lossy, None

    def read_j(self):
        if self.handle is None:
            pynvml.nvmlInit()
            self.handle = pynvml.nvmlDeviceGetHandleByUUID(self.uuid)
        return pynvml.nvmlDeviceGetTotalEnergyConsumption(self.handle) / 1000

    def next_update(self):
        """The next `energy_j`, and `between_s`, two times between which it appeared.

        A single read is up to a period old, so this polls until the value moves. Where that cannot
        be done, a `problem` takes the place of the times, and the loads still run.
        """
        after_s = began_s = time.monotonic()
        try:
            old_j = self.read_j()
            if self.lossy:
                return {"energy_j": old_j, "problem": "polling would destroy energy"}
            while after_s < began_s + PATIENCE_S:
                time.sleep(POLL_S)
                call_s = time.monotonic()
                if (energy_j := self.read_j()) != old_j:
                    return {"energy_j": energy_j, "between_s": [after_s, time.monotonic()]}
                after_s = call_s
        except pynvml.NVMLError as error:
            return {"problem": f"the counter could not be read: {error}"}
        return {"energy_j": old_j, "problem": "the counter stood still"}
