"""Fourier transforms and their windows."""

from .base import DOUBLE, SINGLE, Case, each, named, of, real


def transforms():
    for suffix, shape, args in (
        ("", (2, 6), (None, -1, "ortho")),
        ("2", (3, 4), ()),
        ("n", (2, 3, 4), ((5, 2), (2, 0), "forward")),
    ):
        for name in ("rfft", "ihfft"):
            yield of(
                f"fft.{name}{suffix}",
                lambda f, xp, x, a=args: real(xp, f(x, *a)),
                shape,
                dtypes=DOUBLE,
            )
        for name in ("fft", "ifft", "irfft", "hfft"):
            yield of(
                f"fft.{name}{suffix}",
                lambda f, xp, x, y, a=args: real(xp, f(xp.complex(x, y), *a)),
                shape,
                shape[-1:],
                dtypes=DOUBLE,
            )
    yield of("fft.fft", lambda f, xp, x: real(xp, f(x / 8, 12, 0)), (9, 2))
    yield from each("fft.fftshift fft.ifftshift", ((3, 4),), dtypes=SINGLE)
    for name in ("fft.fftfreq", "fft.rfftfreq"):
        yield Case(name, named(name, 5, 0.5), (), SINGLE)


def signals():
    for shape in ("hann", "hamming", "blackman", "bartlett", "kaiser"):
        for periodic in (False, True):
            yield Case(f"{shape}_window", named(f"{shape}_window", 7, periodic), (), SINGLE)

    def spectra(f, xp, x, window):
        return real(xp, f(x, 8, 3, 6, window, normalized=True, return_complex=True))

    def signal(f, xp, x, y, window):
        return f(xp.complex(x, y), 8, 2, window=window.abs() + 1, length=9)

    yield of("stft", spectra, (2, 17), (6,), dtypes=DOUBLE)
    yield of("istft", signal, (5, 6), (6,), (8,), dtypes=DOUBLE)


CASES = [*transforms(), *signals()]
