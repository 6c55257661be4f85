"""Bring the manual up to date with the code.

python -m scripts.manual              # the reference, and every example's output and pictures
python -m scripts.manual reference    # the reference alone, which takes seconds
python -m scripts.manual PAGE ...     # the examples of these pages
"""

import sys
from pathlib import Path

from scripts.manual import examples, reference

wanted = sys.argv[1:]
if not wanted or "reference" in wanted:
    reference.write()
pages = [Path(name).resolve() for name in wanted if name != "reference"] if wanted else examples.pages()
for page in pages:
    print(page.relative_to(examples.ROOT), flush=True)
    examples.refresh(page)
