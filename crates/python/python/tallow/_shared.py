"""Makes the modules that Tallow's workers run, such as `tallow_gym`, importable here too."""

import sys
from typing import Any

from tallow._native import SOURCES

texts, scope = dict(SOURCES), dict[str, Any]()
exec(texts["tallow_sources"], scope)
sys.meta_path.append(scope["Sources"](texts))
