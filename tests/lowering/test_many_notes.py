"""Past a limit, cold checks fill their slots even if they pass. No report may come of that."""

import re

import numpy as np
import pytest

import cucatch
from cucatch.compiler import instrument
from cucatch.frontends.cuda import compile_source
from cucatch.lowering import notes

STEPS, LIMIT = 40, 4
SOURCE = f"""
extern "C" __global__ void k(const int *in, int *out, int first) {{
  int sum = 0;
#pragma unroll
  for (int step = 0; step < {STEPS}; step++) sum += in[first + 32 * step + threadIdx.x];
  out[threadIdx.x] = sum;
}}
"""


@pytest.fixture(autouse=True)
def low_limit(monkeypatch):
    monkeypatch.setattr(notes, "MOST_PREDICATED_NOTES", LIMIT)


def test_only_notes_beyond_the_limit_lose_their_predicate():
    checked = instrument(compile_source(SOURCE, "k.cu"), "k.ptx").ptx
    twin = checked.partition(".entry k__cucatch(")[2].partition("\n}\n")[0]
    stores = re.findall(r"(@\S+ )?st\.local\.b64 \[__cucatch_noted", twin)
    assert sum(map(bool, stores)) == LIMIT + 1  # the store to `out` is hot
    assert len(stores) >= STEPS


@pytest.mark.parametrize("first", [0, 1])
def test_only_the_failed_check_is_reported(backend, first):
    data, out = np.arange(32 * STEPS, dtype=np.int32), np.zeros(32, np.int32)
    with cucatch.Sanitizer(backend) as s:
        s.load(code=SOURCE).get_function("k")((1,), (32,), (data, out, np.int32(first)))
        found = [(v.offset, v.count) for v in s.violations()]
    assert found == [(data.nbytes, 1)] * first
    read = np.append(data, 0)[first : first + data.size]
    assert out.tolist() == read.reshape(STEPS, 32).sum(0).tolist()
