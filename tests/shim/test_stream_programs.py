"""Programs with several streams, events, pools and graphs."""

import sys

from shim_harness import HERE


def test_the_driver_orders_work_as_documented(either_driver):
    program = (sys.executable, HERE / "stream_semantics.py")
    done = either_driver.run("timeout", 60, *program, CUDA_DEVICE_MAX_CONNECTIONS="32")
    assert (done.status, done.violations) == (0, []), str(done)
