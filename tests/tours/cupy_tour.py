"""Calls many CuPy and cupyx functions on awkward sizes: `python cupy_tour.py SHARD SHARDS OUT`."""

import pickle
import sys

import numpy as np

# Each is an expression over `inputs` below. Floats that meet in atomics hold small integers, so
# that every result is the same in every run.
CALLS = """
a + b; a * v; a.T / 3; xp.exp(a); xp.clip(a, -1, 1); xp.where(a > 0, a, b); a.astype(xp.float16)
z * z.conj(); xp.abs(z); xp.bitwise_xor(k, 5); xp.round(a, 2); xp.nan_to_num(a); xp.divmod(k, 7)
a.sum(); a.sum(axis=0); c.max(axis=(0, 2)); a.argmax(axis=1); a.T.argmin(); a.mean(axis=1)
a.var(axis=0); (a > 0).any(axis=0); xp.nanmax(a); xp.count_nonzero(k); xp.linalg.norm(v)
xp.cumsum(k); xp.cumsum(a, axis=0); xp.cumprod(c, axis=1); xp.diff(a); xp.gradient(v); xp.trace(a)
a[rows]; a[:, rows % 5]; a[a > 0]; c[::-1, 1::2, ::3].copy(); a[rows, rows]; xp.take(v, rows)
xp.take_along_axis(a, rows[None], 0); xp.choose(k % 2, xp.stack([k, -k])); xp.compress(v > 0, a, 1)
xp.diagonal(a, 3).copy(); xp.nonzero(a > 1); xp.argwhere(c > 1); xp.flatnonzero(k % 3)
xp.unravel_index(k, (8, 9)); xp.ravel_multi_index((rows, rows), (40, 40)); xp.tril_indices(11)
xp.select([k < 9, k > 40], [k, -k]); xp.extract(k > 9, k); xp.indices((5, 7))
assign(a, rows[:1], 7); assign(a, a > 0, 1); assign(c, (slice(1, 4), 2), 0); add_at(k, k % 9)
xp.sort(v); xp.sort(a, axis=0); xp.argsort(v); xp.lexsort(a[:2]); xp.partition(w, 30)[30]
xp.argpartition(w, 30)[30]; xp.searchsorted(xp.sort(v), w); xp.unique(k, return_counts=True)
xp.median(a, axis=0); xp.percentile(w, 37); xp.isin(k, rows); xp.setdiff1d(k, rows)
xp.bincount(k); xp.histogram(w, 17); xp.digitize(w, xp.linspace(-2, 2, 9))
xp.concatenate([a, b], 1); xp.concatenate([v] * 11); xp.tile(v, (3, 2)); xp.repeat(a, 3, 0)
xp.roll(a, 5, 1); xp.pad(a, 3, 'reflect'); xp.rot90(a).copy(); xp.tril(a); xp.diag(v); xp.eye(9, 13)
xp.kron(a[:3, :4], b[:5, :2]); xp.outer(v, v); xp.einsum('ij,ij->j', a, b); xp.vander(v[:7])
xp.packbits(k > 20); xp.unpackbits(k.astype(xp.uint8)); xp.interp(w, xp.sort(v), v)
xp.convolve(w, v[:7]); xp.polyval(v[:5], w); xp.cross(a[:, :3], b[:, :3]); xp.fft.fftshift(a)
xp.fft.rfft(w); xp.arange(3, 1000, 7); xp.meshgrid(v, w[:9])
special.erf(a); special.gammaln(abs(a))
s.toarray(); s.tocsc().toarray(); s.tocoo().row; s.T.tocsr().indices; s[rows].toarray()
s[:, 3:20].toarray(); s[:, rows].toarray(); s[rows, rows]; s.diagonal(); s.multiply(s).toarray()
s.multiply(v).toarray(); s.max(axis=1).toarray(); s.argmax(axis=1); s.sum(axis=1); (s + s).toarray()
s @ xp.rint(v); sparse.vstack([s, s]).toarray(); sparse.triu(s).toarray(); s.maximum(-s).toarray()
sparse.kron(s[:4], s[:3]).toarray(); sparse.diags([v, v[1:]], [0, 1]).toarray()
nd.gaussian_filter(a, 1.5); nd.median_filter(a, 3); nd.uniform_filter(c, 3, mode='wrap')
nd.convolve(a, b[:3, :5], mode='constant'); nd.correlate1d(a, v[:5], mode='mirror'); nd.sobel(a)
nd.maximum_filter(a, 4, mode='nearest'); nd.rank_filter(a, 2, 5); nd.laplace(c)
nd.binary_erosion(a > -1); nd.binary_dilation(c > 1); nd.grey_opening(a, 3); nd.label(a > 1)[0] > 0
nd.zoom(a, 1.7, order=1); nd.rotate(a, 31, order=1); nd.shift(a, (2.5, -1.25), order=3)
nd.map_coordinates(a, b[:2] * 30, order=1, mode='reflect'); nd.spline_filter(a)
nd.affine_transform(a, xp.eye(2) * 0.8, order=0); nd.sum_labels(k, k % 4, xp.arange(4))
nd.distance_transform_edt(a > -1); nd.fourier_shift(z, 2)
"""
EXPRESSIONS = [call.strip() for line in CALLS.strip().splitlines() for call in line.split(";")]


def inputs(xp, sparse, ndimage, special):
    def assign(array, index, value):
        array = array.copy()
        array[index] = value
        return array

    def add_at(array, index):
        sums = xp.zeros_like(array)
        xp.add.at(sums, index, array)
        return sums

    random = np.random.default_rng(5)
    shapes = {"a": (37, 53), "b": (37, 53), "c": (7, 11, 13), "v": 53, "w": 1021}
    arrays = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    arrays["z"] = arrays["a"] + 1j * arrays["b"]
    arrays["k"] = random.integers(0, 61, 1021, np.int32)
    arrays["rows"] = random.integers(0, 37, 53)
    arrays["dense"] = np.rint(arrays["a"] * 3) * (arrays["b"] > 0.7)
    names = {name: xp.asarray(array) for name, array in arrays.items()}
    names["s"] = sparse.csr_matrix(names["dense"])
    modules = {"xp": xp, "sparse": sparse, "nd": ndimage, "special": special}
    return {**names, **modules, "assign": assign, "add_at": add_at}


def tour(expressions):
    """Each result as a list of host arrays, or the text of its exception."""
    import cupy
    from cupyx.scipy import ndimage, sparse, special

    names = inputs(cupy, sparse, ndimage, special)
    results = {}
    for expression in expressions:
        print(expression, flush=True)
        try:
            value = eval(expression, names)
            parts = value if isinstance(value, tuple | list) else [value]
            results[expression] = [cupy.asnumpy(part) for part in parts]
        except Exception as error:
            results[expression] = repr(error)
    return results


if __name__ == "__main__":
    shard, shards, out = sys.argv[1:]
    with open(out, "wb") as file:
        pickle.dump(tour(EXPRESSIONS[int(shard) :: int(shards)]), file)
