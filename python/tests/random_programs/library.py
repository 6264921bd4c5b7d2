"""Lines for the numerical library. Each takes and gives real numbers, as all other lines do."""

import gradfuse as gf

from .vocabulary import each

EXACT = [
    *each("gf.NAME({x})", "trunc signbit isposinf isneginf nan_to_num ravel atleast_1d atleast_2d"),
    *each("gf.NAME({x})", "relu6 hardtanh isreal real imag conj median"),
    *each("gf.NAME({x}, {y})", "fmax fmin copysign nextafter logical_xor clamp_min clamp_max isin"),
    *each("gf.NAME([{x}, {y}])", "hstack vstack block_diag"),
    *each("gf.NAME({x}, {axis})[{flag}]", "max min median cummax cummin"),
    *each("gf.NAME({x}, {count}, {axis})[-1]", "chunk tensor_split kthvalue"),
    *each("gf.NAME({x}, {count})", "pixel_shuffle pixel_unshuffle"),
    *each("gf.NAME({x}, {axes})", "count_nonzero fft.fftshift fft.ifftshift"),
    *each(
        "gf.NAME({x}, 3, {count}, 1)[{flag}]", " ".join(f"max_pool{n}d_with_indices" for n in "123")
    ),
    *each(
        "gf.NAME({x}, {other_count})", "adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d"
    ),
    "gf.max_pool3d({x}, {count})",
    "gf.isclose({x}, {y}, 0.37, 0.11)",
    "gf.broadcast_to({x}, (2, *{x}.shape))",
    "gf.broadcast_tensors({x}, {y})[{flag}]",
    "gf.meshgrid({x}, {y})[{flag}]",
    "gf.tile({x}, ({count}, 2))",
    "gf.movedim({x}, {axis}, {other_axis})",
    "gf.unflatten({x}, {axis}, ({count}, -1))",
    "gf.rot90({x}, {offset})",
    "gf.diag_embed({x}, {offset})",
    "gf.searchsorted(gf.sort({x})[0], {y}, right={flag})",
    "gf.bucketize({x}, gf.sort({y})[0])",
    "gf.nonzero({x} > 0, size={other_count})",
    "gf.unique({x} > {number}, return_counts=True, size={count})[{flag}]",
    "gf.bincount(indices({x}, 3).flatten(), size=4)",
    "gf.take({x}, indices({y}, {x}.numel()))",
    "gf.take_along_dim({x}, places({x}, {axis}), {axis})",
    "gf.narrow({x}, {axis}, indices({y}.flatten()[0], 2), {count})",
    "gf.index_copy({x}, 0, indices({y}.flatten()[:1], {x}.shape[0]), {z}[:1])",
    "gf.index_fill({x}, {axis}, indices({y}.flatten()[:2], {x}.shape[{axis}]), {number})",
    "gf.scatter_reduce({x}, {axis}, places({x}, {axis}), {y}, 'amax', include_self={flag})",
    "gf.rand_like({x})",
    "gf.randint_like({x}, 0, 5)",
    "gf.bernoulli(gf.full_like({x}, 0.25))",
]

FFTS = " ".join(f"fft.{kind}fft{axes}" for kind in ("", "i", "ir", "h") for axes in ("", "2", "n"))
REAL_FFTS = " ".join(f"fft.{kind}fft{axes}" for kind in ("r", "ih") for axes in ("", "2", "n"))
WINDOWS = " ".join(
    f"{shape}_window" for shape in ("hann", "hamming", "blackman", "bartlett", "kaiser")
)

ROUNDED = [
    *each(
        "gf.NAME({x})", "asinh acosh atanh log10 exp2 frac deg2rad rad2deg sinc erfc erfinv logit"
    ),
    *each("gf.NAME({x})", "special.ndtr special.log_ndtr special.erfcx special.i0e special.i1e"),
    *each("gf.NAME({x})", "logsigmoid mish softsign selu celu hardsigmoid hardswish glu trace"),
    *each("gf.NAME({x})", "randn_like norm linalg.norm linalg.matrix_norm instance_norm"),
    *each("gf.NAME(above_zero({x}))", "lgamma digamma exponential gamma dirichlet poisson"),
    *each(
        "gf.NAME(rounded(above_zero({x})), rounded(above_zero({y})))",
        "igamma igammac beta normal xlogy special.xlog1py",
    ),
    *each("gf.NAME({x}, {y})", "fmod dot vdot mv mm bmm inner kron linalg.vecdot cdist tensordot"),
    *each(
        "gf.NAME({x}, {y})", "l1_loss smooth_l1_loss huber_loss poisson_nll_loss cosine_similarity"
    ),
    *each("gf.NAME({x}, {y}, {z})", "lerp addmv addmm baddbmm"),
    *each("gf.NAME({x}, {axis})", "logcumsumexp nansum nanmean softmin"),
    *each("gf.NAME({x}, 0.3, {axis})", "quantile nanquantile"),
    *each("gf.NAME({x}, {other_count})", "adaptive_avg_pool1d adaptive_avg_pool3d avg_pool3d"),
    *each(
        "mixed(gf.NAME(gf.complex({x}, {y})))",
        f"{FFTS} {FFTS} exp sin conj sgn angle abs sum square",
    ),
    *each("mixed(gf.NAME({x}))", f"{REAL_FFTS} view_as_complex"),
    *each("gf.NAME({x}.shape[{axis}])", f"{WINDOWS} fft.fftfreq fft.rfftfreq"),
    *each(
        "gf.NAME(positive({x}))", "logdet linalg.eigvalsh linalg.svdvals linalg.pinv linalg.cond"
    ),
    *each("gf.NAME(positive({x}))", "linalg.det linalg.matrix_exp linalg.matrix_rank"),
    *each("gf.NAME(positive({x}))[0]", "linalg.eigh linalg.inv_ex"),
    *each("gf.NAME(positive({x}), {y})[0]", "linalg.solve_ex linalg.lstsq"),
    *each(
        "gf.NAME({x}, filters({y}, {x}, 2, {count}).transpose(0, 1))",
        "conv_transpose1d conv_transpose3d",
    ),
    "gf.linalg.svd(positive({x}))[1]",
    "gf.linalg.qr(positive({x}))[1].abs()",
    "mixed(gf.linalg.eigvals(positive({x})).square().sum(-1))",
    "mixed(gf.linalg.eig(positive({x}))[0].sum(-1))",
    "gf.linalg.matrix_power(positive({x}), {offset})",
    "gf.linalg.lu_solve(*gf.linalg.lu_factor(positive({x})), {y})",
    "gf.linalg.cholesky_solve({y}, gf.linalg.cholesky(positive({x})))",
    "gf.view_as_real(gf.polar({x}, {y}) * (0.5 - 2j) + {z})",
    "mixed(gf.complex({x}, {y}) @ gf.complex({z}, {x}))",
    "mixed(gf.stft({x}, 4, {count}))",
    "gf.istft(gf.complex({x}, {y})[..., :3, :], 4, {count})",
    "gf.special.ndtri(gf.sigmoid(gf.tanh({x})))",
    "gf.polygamma({count}, above_zero({x}))",
    "gf.truncated_normal(-rounded(above_zero({x})), rounded(above_zero({y})))",
    "gf.logspace(-1, {number}, {x}.shape[{axis}])",
    *each("gf.NAME({x}.flatten(1))", "cov corrcoef"),
    "gf.affine_grid({x}.flatten()[:6].reshape(1, 2, 3), (1, 1, {other_count}, 3), {flag})",
    "gf.diff({x}, {count}, {axis})",
    "gf.trapezoid({x}, dim={axis})",
    "gf.normalize({x}, 2, {axis})",
    "gf.prelu({x}, {y})",
    "gf.dropout2d({x}, 0.25)",
    "gf.kl_div({x}, rounded(above_zero({y})))",
    "gf.gaussian_nll_loss({x}, {y}, rounded(above_zero({z})))",
    "gf.binary_cross_entropy(rounded(gf.sigmoid(gf.tanh({x}))), rounded(gf.sigmoid({y})))",
    "gf.scatter_reduce({x}, {axis}, places({x}, {axis}), {y}, 'prod')",
    "gf.grid_sample({x}, gf.stack([{y}[:, 0], {z}[:, 0]], -1))",
    "gf.ctc_loss({x}, gf.ones(({x}.shape[1], 1), dtype=gf.int64), *lengths({x}))",
]


def mixed(z):
    return gf.real(z) + gf.imag(z) / 2


def above_zero(x):
    return gf.tanh(gf.nan_to_num(x)) * 2 + 3


def lengths(scores):
    return [gf.full(scores.shape[1], count) for count in (scores.shape[0], 1)]
