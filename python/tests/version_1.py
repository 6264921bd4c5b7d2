"""What tests/export/version_1.gfp was exported from. That file must never be written again."""

import gradfuse as gf
from gradfuse import compiler, linalg, nn


def grid(*shape):
    return gf.sin(gf.cumsum(gf.ones(*shape, dtype=gf.float64).flatten(), 0) ** 2).reshape(*shape)


@gf.custom_jvp
def steep(x):
    return x * x


steep.defjvp(lambda primals, tangents: (steep(*primals), 3 * tangents[0]))


@gf.custom_vjp
def reversing(x):
    return x + 1


reversing.defvjp(lambda x: (x + 1, None), lambda _, gradient: (-gradient,))


class Model(nn.Module):
    def __init__(self):
        self.weight = gf.Variable(grid(3, 2))
        self.calls = gf.Variable(gf.zeros((), dtype=gf.int64), trainable=False)

    def forward(self, x):
        return gf.tanh(x @ self.weight)[::2] / x.shape[0]

    @compiler.export
    def controls(self, x):
        last, rows = gf.scan(lambda h, row: (gf.sin(h) + row, h * row), x[0], x, reverse=True)
        grown = gf.while_loop(lambda y: y.abs().sum() < 9, lambda y: 2 * y, gf.detach(last))
        chosen = gf.cond(x[0, 0] > 0, gf.cos, gf.exp, rows)
        return gf.checkpoint(gf.erf)(chosen) + steep(last) + reversing(x) * grown

    @compiler.export
    def state(self, x):
        self.calls.assign(self.calls + 1)
        return x * gf.rand(3, dtype=gf.float64) + self.calls

    @compiler.export
    def elementwise(self, x):
        unary = "neg abs relu floor round expm1 tan asin acos sinh cosh sigmoid log1p"
        binary = "sub div floor_divide remainder atan2 maximum minimum eq ne le"
        y = gf.sqrt(x + 2) + gf.log(x + 2) ** x
        y += gf.logical_or(gf.logical_and(x < 0, x < y), gf.logical_not(x < y)).to(gf.float16)
        return (
            y
            + sum(getattr(gf, name)(x) for name in unary.split())
            + sum(getattr(gf, name)(x, y) for name in binary.split())
        )

    @compiler.export
    def structured(self, x):
        at, image = gf.argsort(x, 1), x[None, None]
        square = x @ x.T + gf.eye(3, dtype=gf.float64)
        lower = linalg.cholesky(square)
        parts = [
            gf.scatter(x, 1, at, gf.gather(gf.flip(x, 0), 1, at)) + gf.scatter_add(x, 1, at, x),
            gf.cumsum(x, 0) + gf.cumprod(x, 1) + gf.prod(x, 0) + gf.amax(x) + gf.amin(x),
            gf.conv2d(image, image, padding=1) + gf.max_pool2d(image, 2),
            gf.grad(lambda y: gf.sum(gf.avg_pool2d(y, 2, 1) ** 2))(image),
            linalg.solve(square, x) + linalg.solve_triangular(lower, x, upper=False),
            linalg.slogdet(square)[1] * gf.contiguous(x.T),
        ]
        return gf.concat([part.flatten() for part in parts])


EXAMPLES = dict.fromkeys(["controls", "state", "elementwise", "structured"], grid(3, 3))
EXAMPLES["forward"] = compiler.mark_dynamic(grid(5, 3), 0)
