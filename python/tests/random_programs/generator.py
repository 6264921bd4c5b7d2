"""Grows a program line by line, keeping those that the reference backend accepts."""

import itertools
import random
from dataclasses import replace

import gradfuse as gf

from .closure import PLACES, Slot, put
from .program import Input, Line, Program, namespace, on_backend
from .vocabulary import CHOICES, DTYPES, EXACT, ROUNDED, TRANSFORMS

# Around the widths of vectors and tiles.
SIZES = (0, 1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 13, 15, 16, 17, 23, 31, 33, 49, 65, 130, 257)
LAYOUTS = ("dense", "dense", "dense", "transposed", "broadcast", "reversed with gaps")
MOST_ELEMENTS = 20_000
MOST_NESTING = 3
CHANGING_HOLES = ("number", "flag", "other_flag")
REFUSALS = (gf.Error, IndexError, ZeroDivisionError)


class Generator:
    def __init__(self, seed):
        self.seed = seed
        self.rng = random.Random(seed)
        # What the program closes over has its own draws, so that it does not alter the lines.
        self.closure_rng = random.Random(f"closure {seed}")
        self.slots = []
        self.names = (f"v{number}" for number in itertools.count())

    def program(self):
        rng = self.rng
        main = rng.choice(["float32"] * 5 + ["float64"] * 4 + list(DTYPES))
        axes = tuple(rng.choices(range(4), k=rng.choice([1, 2, 2, 2, 3, 3, 4, 4, 5])))
        inputs = tuple(self.input(next(self.names), main, axes) for _ in range(rng.randint(1, 4)))
        sizes = tuple(self.sizes(axes) for _ in range(2))
        variable = Input("w", rng.choice(["float32", "float64"]), axes, "dense")
        empty = Program(self.seed, sizes, inputs, variable, (), ())

        names = ["w", *(x.name for x in inputs)]
        with on_backend("reference"):
            scope = dict(zip(names, empty.arguments(sizes[0]), strict=True))
            lines = self.lines(scope, rng.randint(2, 12), 0)
        made = [line.name for line in lines] or names[1:]
        whole = replace(empty, lines=lines, results=(made[-1], *rng.choices(made, k=2)))
        slots = tuple(slot for slot in self.slots if str(slot) in whole.source())
        return replace(whole, inputs=(inputs[0], *map(self.placed, inputs[1:])), slots=slots)

    def placed(self, x):
        places = [place for place in PLACES if place != "array"]
        return replace(x, place=self.closure_rng.choice([*places, *[None] * 7]))

    def slot(self, value, choices):
        rng = self.closure_rng
        other = rng.choice([each for each in choices if each != value])
        self.slots.append(Slot(f"s{len(self.slots)}_", rng.choice([*PLACES]), (value, other)))
        return self.slots[-1]

    def value_of(self, line, scope):
        names, source = namespace() | scope, line.source()
        for slot in self.slots:
            if slot.name in source:
                put(names, slot.place, slot.name, slot.values[0])
        exec(source, names)
        return names[line.name]

    def input(self, name, dtype, axes):
        rng = self.rng
        if name != "v0":
            axes = rng.choice([axes, axes, axes[1:], axes[-1:], axes[::-1], axes[-1:] * 2, ()])
            dtype = rng.choice([dtype] * 20 + list(DTYPES))
        return Input(name, dtype, axes, rng.choice(LAYOUTS))

    def sizes(self, axes):
        while True:
            sizes = tuple(self.rng.choices(SIZES, k=4))
            elements = 1
            for axis in axes:
                elements *= max(sizes[axis], 1)
            if elements <= MOST_ELEMENTS / 2 and sizes[axes[-1]] ** 2 <= MOST_ELEMENTS:
                return sizes

    def lines(self, scope, count, depth):
        tries = (self.line(scope, depth) for _ in range(20 * count))
        return tuple(itertools.islice(filter(None, tries), count))

    def line(self, scope, depth):
        """A line whose value is added to `scope`, or None."""
        rng = self.rng
        holes = {hole: rng.choice(choices) for hole, choices in CHOICES.items()}
        for hole in CHANGING_HOLES:
            if self.closure_rng.random() < 0.7:
                holes[hole] = self.slot(holes[hole], CHOICES[hole])
        # Recent values are likelier, which makes chains.
        known = list(scope)[::-1]
        for hole in "xyz":
            name = known[min(rng.randrange(len(known)) for _ in range(3 if hole == "x" else 2))]
            holes[hole] = "w.value()" if name == "w" else name
        name = next(self.names)
        try:
            if depth < MOST_NESTING and rng.random() < 0.12 + 0.06 * depth:
                line = self.transform(name, holes, scope, depth)
            else:
                template = rng.choice(EXACT + ROUNDED)
                line = Line(name, template.format(**holes), template in EXACT)
            if not self.is_small(line, scope):
                return None
            scope[name] = self.value_of(line, scope)
        except REFUSALS:
            return None
        return line

    def transform(self, name, holes, scope, depth):
        template, argument = self.rng.choice(TRANSFORMS)
        inner = scope | {f"a_{name}": self.value_of(Line(name, argument.format(**holes)), scope)}
        body = self.lines(inner, self.rng.randint(1, 4), depth + 1)
        return Line(name, template.format(f=f"f_{name}", **holes), body=body)

    def is_small(self, line, scope):
        with on_backend("meta"):
            shapes = scope | {"w": gf.Variable(gf.zeros_like(scope["w"]))}
            value = self.value_of(line, shapes)
        return value.numel() <= MOST_ELEMENTS and value.ndim <= 6


def generate(seed):
    return Generator(seed).program()
