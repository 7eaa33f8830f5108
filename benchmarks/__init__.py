"""Speed, memory and crash measurements. `make bench` runs them; docs/performance.md reports them."""

import sys
from pathlib import Path

# Some suites run the tests' forgeries, crash points and servers in full.
sys.path.append(str(Path(__file__).parent.parent / "tests"))
