"""Time DN4 beside the plain baseline: python -m tests.benchmarks [DATASET]"""

import sys
from itertools import product

from tests.helpers import python

WORKLOAD = "import runpy; runpy.run_module('tests.benchmarks.workloads', run_name='__main__')"

dataset = sys.argv[1] if len(sys.argv) > 1 else "glyphs"
for work, shot, huge_pages in product(["train", "test"], [1, 5], ["0", "1"]):
    plain, ours = (
        float(python(WORKLOAD, side, work, shot, dataset, THP_MEM_ALLOC_ENABLE=huge_pages))
        for side in ("plain", "fsbench")
    )
    pages = "huge pages" if huge_pages == "1" else "default allocator"
    print(f"{work} {shot}-shot, {pages}: plain {plain:.3f} s, fsbench {ours:.3f} s, {plain / ours:.1f}x", flush=True)
