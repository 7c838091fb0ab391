"""The first code that a worker runs: it takes the pipes for itself, and reads its other modules from them.

Any Python 3 must be able to run this file, so that an old one is refused by its version.
"""

import sys

# Only a module that the user names is looked for in the working folder.
sys.path[:] = [entry for entry in sys.path if entry]

import importlib  # noqa: E402
import json  # noqa: E402
import os  # noqa: E402
import struct  # noqa: E402

# From here on, whatever an environment prints goes to standard error, and it reads an empty input.
requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
sys.stdout.flush()
sys.stdout = sys.stderr
sources = json.loads(requests.readline())
replies.write(b"\0tallow-worker\n")

if sys.hexversion < 0x030A0000:
    versions = (sys.executable, sys.version.split()[0])
    refusal = "{} is Python {}; set TALLOW_PYTHON to Python 3.10 or later".format(*versions).encode()
    replies.write(struct.pack("<cQ", b"?", len(refusal)) + refusal)
    replies.flush()
    sys.exit()

exec(sources["tallow_sources"] + "\nsys.meta_path.insert(0, Sources(sources))")
importlib.import_module("tallow_worker").serve(requests, replies)
