from .base import FLOATS, NUMBERS, SINGLE, WIDE, case


def convolutions():
    yield case("conv1d", ((2, 3, 19), (5, 3, 3), (5,)), padding=1, dtypes=NUMBERS)
    yield case("conv2d", ((2, 3, 6, 5), (4, 3, 3, 2), (4,)), padding=1, dtypes=NUMBERS)
    yield case("conv3d", ((1, 2, 4, 3, 5), (4, 2, 2, 1, 3), (4,)), dtypes=NUMBERS)
    for shapes, options in (
        (((3, 9), (2, 3, 4)), {"stride": 3, "padding": 5}),
        (((2, 4, 11), (8, 2, 3)), {"dilation": 2, "groups": 2, "padding": "same"}),
        (
            ((2, 4, 7, 9), (8, 2, 3, 2), (8,)),
            {"stride": (2, 3), "padding": (0, 2), "dilation": (1, 2), "groups": 2},
        ),
        (((2, 3, 5, 18), (3, 1, 3, 3), (3,)), {"groups": 3, "padding": 1}),
        (((2, 2, 5, 5), (4, 1, 2, 2)), {"groups": 2, "stride": 2}),
        (((3, 4, 4), (17, 3, 1, 1)), {"padding": "valid"}),
        (((1, 2, 3, 3), (5, 2, 3, 3), (5,)), {}),
        (((1, 1, 4, 5), (4, 1, 2, 4)), {"padding": "same"}),
        (((0, 2, 4, 4), (4, 2, 3, 3), (4,)), {}),
        (
            ((2, 2, 5, 4, 3), (8, 1, 2, 2, 2)),
            {"stride": (2, 1, 1), "padding": 1, "dilation": (1, 2, 1), "groups": 2},
        ),
    ):
        yield case(f"conv{len(shapes[1]) - 2}d", shapes, dtypes=WIDE, **options)
    yield case("conv2d", ((1, 1, 9, 9), (4, 1, 1, 2)), dtypes=("float64",), special=True)
    yield case("conv_transpose2d", ((2, 3, 4, 5), (3, 4, 3, 2), (4,)), dtypes=("int64", *FLOATS))
    for shapes, options in (
        (
            ((2, 4, 3, 4), (4, 3, 3, 3), (6,)),
            {"stride": (2, 3), "padding": 1, "output_padding": (1, 0), "groups": 2},
        ),
        (((3, 4, 4), (3, 5, 2, 2)), {"dilation": 2, "output_padding": 1}),
        (((1, 2, 1, 1), (2, 1, 3, 3)), {"stride": 2}),
        (((0, 2, 3, 3), (2, 4, 2, 2)), {"stride": 2}),
    ):
        yield case("conv_transpose2d", shapes, dtypes=WIDE, **options)


def pools():
    for kind, extra in (("max", {"dilation": 2}), ("avg", {"count_include_pad": False})):
        one, two = f"{kind}_pool1d", f"{kind}_pool2d"
        yield case(one, ((2, 3, 37),), 2, dtypes=FLOATS)
        yield case(
            two,
            ((2, 3, 7, 6),),
            3,
            padding=1,
            dtypes=NUMBERS if kind == "max" else ("int64", *FLOATS),
        )
        yield case(two, ((2, 5, 9),), 2, dtypes=SINGLE, special=True)
        yield case(two, ((0, 2, 4, 4),), 2, dtypes=SINGLE)
        yield case(two, ((1, 1, 1, 1),), 1, dtypes=SINGLE)
        for ceil_mode in (False, True):
            for options in ({}, extra):
                yield case(one, ((3, 10),), 3, 2, 1, ceil_mode=ceil_mode, dtypes=SINGLE, **options)
                yield case(
                    two,
                    ((2, 2, 8, 5),),
                    (3, 2),
                    (2, 3),
                    (1, 1),
                    ceil_mode=ceil_mode,
                    dtypes=WIDE,
                    **options,
                )
            yield case(one, ((1, 1, 7),), 2, 4, ceil_mode=ceil_mode, dtypes=SINGLE)
    for shape, size in (
        ((2, 3, 6, 4), (3, 1)),
        ((2, 7, 5), (3, 4)),
        ((1, 1, 2, 3), 5),
        ((0, 1, 3, 3), 2),
    ):
        yield case("adaptive_avg_pool2d", (shape,), size, dtypes=FLOATS)
    yield case("adaptive_avg_pool2d", ((3, 5, 5),), 4, dtypes=SINGLE, special=True)


def interpolations():
    image = ((2, 3, 4, 5),)
    yield case("interpolate", image, scale_factor=2, dtypes=("uint8", *FLOATS))
    yield case("interpolate", image, scale_factor=2, mode="bilinear", dtypes=FLOATS)
    # Here PyTorch's forward pass follows the factor, but its backward pass does not.
    yield case("interpolate", ((1, 2, 4),), scale_factor=1.2, dtypes=SINGLE, gradient=False)
    yield case("interpolate", ((1, 2, 3, 3),), (4, 7), dtypes=SINGLE, special=True)
    for options in (
        {"size": (7, 3)},
        {"size": 1},
        {"size": (4, 9)},
        {"scale_factor": (1.7, 0.6)},
        {"scale_factor": 1.1},
        {"scale_factor": (1.2, 1.5)},
    ):
        # PyTorch's small images take another path if a fractional factor leaves a size as it was.
        if options.get("scale_factor") not in (1.1, (1.2, 1.5)):
            yield case("interpolate", image, dtypes=WIDE, **options)
        for align_corners in (False, True):
            yield case(
                "interpolate",
                image,
                mode="bilinear",
                align_corners=align_corners,
                dtypes=WIDE,
                **options,
            )
    for shape, mode in (
        ((2, 1, 5), "nearest"),
        ((2, 1, 5), "linear"),
        ((1, 2, 2, 3, 2), "trilinear"),
        ((0, 1, 1, 2), "bilinear"),
    ):
        yield case("interpolate", (shape,), 4, mode=mode, dtypes=SINGLE)


CASES = [*convolutions(), *pools(), *interpolations()]
