"""Prints the name of every signal that it gets, until a line or the end arrives on stdin."""

import os
import select
import signal

NAMES = ("TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "ALRM", "RTMAX")

# Python runs a handler once for signals that come close together; this pipe gets a byte for each.
arrivals, wakeup = os.pipe()
os.set_blocking(wakeup, False)
signal.set_wakeup_fd(wakeup)
for name in NAMES:
    signal.signal(signal.Signals[f"SIG{name}"], lambda *_: None)

os.write(1, f"ready {os.getpid()} {os.getppid()}\n".encode())
while arrivals in select.select([arrivals, 0], [], [])[0]:
    os.write(1, f"got {signal.Signals(os.read(arrivals, 1)[0]).name}\n".encode())
os.write(1, b"finished\n")
