"""cupyx.scipy's functions that run CuPy's own kernels."""

import cupy
from cupyx.scipy import interpolate, ndimage, signal, sparse, special

from benchmarks.calls import Call, Make, adding_to
from benchmarks.calls.inputs import image, length, side, sparse_rows, uniform

CALLS: dict[str, Make] = {}
INEXACT: set[str] = set()
call = adding_to(CALLS)


@call
def convolve2d(step: int) -> Call:
    a, window = image(step, 3000), uniform(5, 5)
    return lambda: signal.convolve2d(a, window, mode="same")


@call
def correlate(step: int) -> Call:
    a, weights = image(step), uniform(3, 3)
    return lambda: ndimage.correlate(a, weights)


@call
def gaussian_filter(step: int) -> Call:
    a = image(step, 3000)
    return lambda: ndimage.gaussian_filter(a, 2)


@call
def median_filter(step: int) -> Call:
    a = image(step)
    return lambda: ndimage.median_filter(a, 3)


@call
def maximum_filter(step: int) -> Call:
    volume = uniform(*[200 + step] * 3)
    return lambda: ndimage.maximum_filter(volume, 5)


@call
def binary_erosion(step: int) -> Call:
    mask = image(step, 8000) > 0.1
    return lambda: ndimage.binary_erosion(mask)


@call
def affine_transform(step: int) -> Call:
    """CuPy compiles a kernel for each shape of output, so only the input's varies."""
    a, turn = image(step), cupy.asarray([[0.96, 0.28], [-0.28, 0.96]], "f4")
    return lambda: ndimage.affine_transform(a, turn, (-400, 600), (5000, 5000), order=1)


@call
def map_coordinates(step: int) -> Call:
    a = image(step, 2000)
    points = uniform(2, length(step, 4), seed=1) * side(step, 2000)
    return lambda: ndimage.map_coordinates(a, points, order=3, mode="mirror", prefilter=False)


@call
def gammaln(step: int) -> Call:
    x = uniform(length(step)) * 20 + 0.1
    return lambda: special.gammaln(x)


@call
def sparse_multiply(step: int) -> Call:
    rows = 500_000 + 100 * step
    matrix = sparse.csr_matrix(sparse_rows(rows, 16), shape=(rows, rows))
    matrix.sum_duplicates()  # else the first call does, and waits for the device
    scale = uniform(1, rows)
    return lambda: matrix.multiply(scale).data


@call
def bspline(step: int) -> Call:
    knots = (cupy.arange(1004, dtype="f8") - 3) / 997
    spline = interpolate.BSpline(knots, uniform(1000).astype("f8"), 3)
    x = uniform(length(step, 2), seed=1).astype("f8")
    return lambda: spline(x)


@call
def upfirdn(step: int) -> Call:
    taps, x = uniform(63), uniform(length(step, 8), seed=1)
    return lambda: signal.upfirdn(taps, x, up=3, down=2)
