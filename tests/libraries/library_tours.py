"""Calls into libraries on awkward sizes: `python library_tours.py TOUR TOOLS_FOLDER OUT`.

Each call is an expression over the names that its framework's function below returns.
"""

import hashlib
import pickle
import sys
from dataclasses import dataclass

import numpy as np


def split(text):
    return [call.strip() for line in text.strip().splitlines() for call in line.split(";")]


@dataclass(frozen=True)
class Tour:
    framework: str
    launches: int  # at least so many are checked in machine code
    exact: str
    rounded: str = ""  # these may add floats in another order from run to run

    @property
    def exact_calls(self):
        return split(self.exact)

    @property
    def calls(self):
        return self.exact_calls + split(self.rounded)


TORCH_ARRAYS = """
w.sort(); a.sort(0); long.sort(stable=True); long.half().argsort(stable=True); w.topk(17)
long.topk(301)[0]; a.kthvalue(5)[0]; a.median(1)[0]; w.median(); k.mode()[0]; w.quantile(0.37)
k.unique(return_inverse=True, return_counts=True); k.unique_consecutive(); (a > 0).unique(dim=0)
k.cumsum(0); (long > 0).cumsum(0); a.cumsum(0); a.cummax(1); a.logcumsumexp(1); a.cumprod(0)
long.sum(); a.var(0); a.T.argmax(1); (long > 4).any(); a.half().norm(dim=1); a.aminmax(dim=0)
a[rows]; a[:, rows]; a[a > 0]; long.gt(1).nonzero(); a.gather(0, rows[None]); a.take(k)
a.index_select(1, rows); a.index_put((rows,), v.round(), accumulate=True); a.masked_fill(b > 0, 1)
a.round().scatter_add(0, rows[None], b.round()); w.scatter_reduce(0, k, w, 'amax'); k.bincount()
a.masked_scatter(b > 0, long); w.histc(17); torch.searchsorted(v.sort()[0], w); torch.isin(k, rows)
torch.cat([a, b[:, 1:]], 1); torch.cat([w.char()[1:]] * 3); torch.stack([v.half()] * 11); a.tril()
a.roll(5, 1); a.flip(0); a.T.contiguous(); v.repeat_interleave(rows); w.bool()[3:].clone()
torch.randperm(1021, device='cuda'); torch.randn_like(long); a.softmax(1).multinomial(3)
torch.fft.rfft(w); torch.fft.fft2(a); torch.fft.irfft(torch.fft.rfft(a), 53)
"""
TORCH_ALGEBRA = """
a @ b.T; a.half() @ b.half().T; a.bfloat16().T @ b.bfloat16(); a.double() @ v.double(); w @ w
image[0] @ image[1].mT; F.linear(wide, wide[:40], wide[0, :40]); wide @ wide.T
torch._int_mm(wide.char(), wide[:40].char().T); eight_bit_product(wide, wide[:48])
la.solve(p, a); la.inv(p); la.cholesky(p); la.qr(a.T); la.svd(a); la.eigh(p); la.slogdet(p)
la.lu_factor(p); la.solve_triangular(p.triu(), a, upper=True); la.inv(torch.stack([p] * 5))
s.to_sparse().to_dense(); s.to_sparse() @ s.T; s.to_sparse_csr() @ v.round()
s.to_sparse_csr() @ s.T; (s.to_sparse() + s.to_sparse()).coalesce().values()
torch.sparse.mm(s.to_sparse(), s.T.to_sparse()).to_dense(); torch.cdist(a, b)
"""
TORCH_LAYERS = """
F.interpolate(image, (23, 31), mode='bicubic'); F.max_pool2d(image, 3, 2, ceil_mode=True)
F.adaptive_avg_pool2d(image, 5); F.unfold(image, 3); F.pad(image, (2, 3, 1, 4), 'reflect')
F.layer_norm(a, (53,)); F.group_norm(image, 5); F.dropout(long.half()); long.log_softmax(0)
attend('MATH'); attend('FLASH_ATTENTION'); attend('EFFICIENT_ATTENTION'); attend('CUDNN_ATTENTION')
"""
TORCH_GRADIENTS = """
back(F.interpolate, image, (23, 31), mode='bilinear'); back(F.interpolate, image, (9, 40))
back(F.max_pool2d, image, 3, 2); back(F.avg_pool2d, image, 3, 2); back(F.max_pool3d, image, 2)
back(F.adaptive_max_pool2d, image, 5); back(F.layer_norm, a, (53,)); back(F.group_norm, image, 5)
back(F.grid_sample, image, image[..., :2].tanh(), align_corners=False); back(F.softmax, a, 1)
back(lambda table: F.embedding(rows, table), a); back(lambda t: F.embedding_bag(rows[None], t), a)
layer(nn.LSTM(53, 19, 2, bidirectional=True), a); layer(nn.GRU(53, 19), a); layer(nn.RNN(53, 7), a)
layer(nn.LSTMCell(53, 19), a); layer(nn.Conv1d(37, 7, 5), a); layer(nn.Conv3d(3, 7, 3), image)
layer(nn.Conv2d(5, 5, 3, groups=5), image); layer(nn.ConvTranspose2d(5, 7, 3, 2), image)
attend('MATH', True); attend('FLASH_ATTENTION', True); attend('EFFICIENT_ATTENTION', True)
attend('CUDNN_ATTENTION', True)
"""
CUBLAS_AND_CUFFT = """
a @ b.T; a.T @ b; half @ half.T; double @ double.T; z @ z.T; a @ v; c @ c.transpose(0, 2, 1)
blas.nrm2(w); blas.asum(w); blas.iamax(w); blas.dot(w, w); blas.geam('T', 'T', 2, a, 3, b)
blas.dgmm('R', a, v); blas.syrk('N', a)
xp.fft.fft(z); xp.fft.rfft(w); xp.fft.irfft(z, 105); xp.fft.fft2(z); xp.fft.rfftn(c)
xp.fft.rfft(long); xp.fft.rfft(double); xp.fft.ifft(z, axis=0)
"""
CUSOLVER = """
la.solve(p, a); la.inv(p); la.cholesky(p); la.qr(a); la.qr(double.T); la.svd(a); la.svd(c)
la.eigh(p); la.eigvalsh(p.astype('d')); la.slogdet(p); la.inv(batch); la.cholesky(batch)
la.solve(batch, batch); linalg.lu_factor(p); linalg.solve_triangular(p, a)
"""
# The sparse matrix holds small integers, so that sums by atomics are the same in every run.
CUSPARSE = """
s @ whole[0]; s.T @ whole[:, 0].copy(); s @ whole.T; (s @ s.T).toarray(); (s + s).toarray()
s.tocsc().indices; s.tocoo().row; s.tocoo().tocsc().data; cusparse.sparseToDense(s)
cusparse.denseToSparse(whole).data; cusparse.spmv(s.tocoo(), whole[0])
"""
CUB_AND_CURAND = """
xp.sort(w); xp.sort(long); xp.argsort(long); xp.sort(a, axis=1); xp.lexsort(a[:2]); xp.sort(k)
xp.sort(k.astype('b')); long.sum(); long.max(); long.argmin(); xp.cumsum(k); a.sum(axis=1)
random.rand(1021); random.standard_normal(1021, 'f'); random.lognormal(size=77)
random.permutation(1021); xp.random.default_rng(3).random(1021)
"""
TOURS = {
    "transformer": Tour("torch", 500, "train('transformer')"),
    "resnet": Tour("torch", 1000, "train('resnet'); train('resnet', channels_last=True)"),
    "torch-layers": Tour("torch", 200, TORCH_LAYERS, TORCH_GRADIENTS),
    "torch-arrays": Tour("torch", 150, TORCH_ARRAYS),
    "torch-algebra": Tour("torch", 60, TORCH_ALGEBRA),
    "cublas-cufft": Tour("cupy", 14, CUBLAS_AND_CUFFT),
    "cusolver": Tour("cupy", 50, CUSOLVER),
    "cusparse": Tour("cupy", 15, CUSPARSE),
    "cub-curand": Tour("cupy", 10, CUB_AND_CURAND),
    "jax": Tour("jax", 3, "convolve(image, filters); a @ b.T", "descend(3)"),
}


def host_arrays():
    random = np.random.default_rng(5)
    shapes = {"a": (37, 53), "b": (37, 53), "c": (7, 11, 13), "v": 53, "w": 1021, "long": 100003}
    shapes |= {"image": (3, 5, 17, 19), "filters": (7, 5, 3, 3), "wide": (67, 80)}
    arrays = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    a, b = arrays["a"], arrays["b"]
    arrays["p"] = a @ a.T + 37 * np.eye(37, dtype=np.float32)  # positive definite
    arrays["s"] = np.rint(a * 3) * (b > 0.7)
    return arrays | {"k": random.integers(0, 61, 1021), "rows": random.integers(0, 37, 53)}


def torch_names():
    import torch
    from benchmarks.eager_models import Training
    from torch.nn import attention, functional

    def train(model, **options):
        torch.use_deterministic_algorithms(True)
        torch.utils.deterministic.fill_uninitialized_memory = False
        training = Training(model, **options)
        losses = [training.step() for _ in range(3)]
        assert losses[-1] < losses[0], losses
        digest = hashlib.sha256()
        for tensor in training.model.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        return torch.tensor(losses), torch.tensor(list(digest.digest()))

    def back(function, x, *arguments, **options):
        x = x.clone().requires_grad_()
        y = function(x, *arguments, **options)
        y = y[0] if isinstance(y, tuple) else y
        y.backward(torch.randn_like(y))
        return y, x.grad

    def layer(module, x):
        return *back(module.to("cuda"), x), *(weight.grad for weight in module.parameters())

    def attend(backend, backward=False):
        def attended(parts):
            return functional.scaled_dot_product_attention(*parts, is_causal=True)

        parts = torch.randn(3, 2, 3, 131, 64, device="cuda", dtype=torch.float16)
        with attention.sdpa_kernel(getattr(attention.SDPBackend, backend)):
            return back(attended, parts) if backward else attended(parts)

    def eight_bit_product(x, y):
        if torch.cuda.get_device_capability() < (8, 9):
            return ()
        x, y, one = (
            x.to(torch.float8_e4m3fn),
            y.to(torch.float8_e4m3fn),
            x.new_ones((), dtype=torch.float32),
        )
        return torch._scaled_mm(x, y.T, one, one, out_dtype=torch.bfloat16)

    def to_host(tensor):
        tensor = tensor.detach().cpu()
        return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()

    torch.manual_seed(0)
    names = {name: torch.from_numpy(array).to("cuda") for name, array in host_arrays().items()}
    names["wide"] = (names["wide"] * 3).bfloat16()
    names |= {"torch": torch, "nn": torch.nn, "F": functional, "la": torch.linalg}
    helpers = (train, back, layer, attend, eight_bit_product, to_host)
    return names | {helper.__name__: helper for helper in helpers}


def cupy_names():
    import cupy
    from cupy import cublas
    from cupyx import cusparse
    from cupyx.scipy import linalg, sparse

    arrays = host_arrays()
    a, b, p = (arrays[name] for name in "abp")
    arrays |= {"half": a.astype("e"), "double": a.astype("d"), "z": a + 1j * b}
    arrays |= {"batch": np.stack([p, 2 * p, 3 * p]), "whole": np.rint(b * 3)}
    names = {name: cupy.asarray(array) for name, array in arrays.items()}
    names |= {"s": sparse.csr_matrix(names["s"]), "random": cupy.random.RandomState(3)}
    modules = {"xp": cupy, "la": cupy.linalg, "blas": cublas, "cusparse": cusparse}
    return names | modules | {"linalg": linalg, "to_host": cupy.asnumpy}


def jax_names():
    import jax

    names = jax.device_put(host_arrays())

    def convolve(image, filters):
        return jax.lax.conv(image, filters, (1, 1), "SAME")

    def loss(weights):
        features = jax.nn.gelu(convolve(names["image"], weights[0]))
        return jax.numpy.square(features.reshape(-1, 19) @ weights[1]).mean()

    @jax.jit
    def step(weights):
        return [w - 1e-3 * g for w, g in zip(weights, jax.grad(loss)(weights), strict=True)]

    def descend(steps):
        weights = [names["filters"], names["a"][:19]]
        for _ in range(steps):
            weights = step(weights)
        return weights

    return names | {"convolve": convolve, "descend": descend, "to_host": np.asarray}


def results_of(tour):
    """Each result as a list of host arrays, or the text of its exception."""
    names = {"torch": torch_names, "cupy": cupy_names, "jax": jax_names}[tour.framework]()
    results = {}
    for call in tour.calls:
        try:
            # As the name of a file, the call is in the stack of any report.
            value = eval(compile(call, f"<{call}>", "eval"), names)
            parts = value if isinstance(value, tuple | list) else [value]
            results[call] = [names["to_host"](part) for part in parts]
        except Exception as error:
            print(call, "raised", repr(error)[:300], flush=True)
            results[call] = repr(error)
    return results


if __name__ == "__main__":
    name, tools, out = sys.argv[1:]
    sys.path.insert(0, tools)
    results = results_of(TOURS[name])
    with open(out, "wb") as file:
        pickle.dump(results, file)
