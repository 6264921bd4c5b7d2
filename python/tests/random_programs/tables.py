"""Updates and lookups of a few rows of a table, in chains, in branches and in loops."""

import gradfuse as gf

from . import loops
from .theme import Theme

ROWS = (16, 16, 17, 23, 32, 33, 49, 65, 130, 300)
COLUMNS = (1, 2, 3, 4, 8, 8, 9, 16, 17)
STEPS = (1, 2, 3, 3, 4, 5, 7)

AT = "row_at({index} + {offset}, {table})"
ELSEWHERE = "row_at({other_index} + {count}, {table})"
SEVERAL = "rows_at({index}, {table}, {other_count}, {count})"
BLOCK = "block({row}, {other_count})"
PLACES = f"{SEVERAL}[:, None].expand(-1, {{table}}.shape[1])"
COLUMN = f"{SEVERAL} % {{table}}.shape[1]"
CHOICE = "{index} % 3 > {margin} % 2"

# Each has an index, and what is put there.
WRITES = [
    (f"({AT},)", "{row}"),
    (f"({AT},)", f"{{other_table}}[{ELSEWHERE}]"),
    (f"({AT} - {{table}}.shape[0],)", "{row}"),
    (f"({SEVERAL},)", BLOCK),
    (f"({SEVERAL}, {COLUMN})", f"{BLOCK}[:, 0]"),
    (f"({AT}, slice(None, None, 2))", "{row}[::2]"),
    ("(slice({margin}, {margin} + {other_count}),)", BLOCK),
    ("(slice(-{count}, None), {index} % {table}.shape[1])", "{row}[0]"),
]
PUTS = [
    *(f"gf.index_put({{table}}, {index}, {values})" for index, values in WRITES),
    f"gf.scatter({{table}}, 0, {PLACES}, {BLOCK})",
    f"gf.scatter({{table}}.flatten(), 0, {SEVERAL}, {BLOCK}[:, -1]).reshape({{table}}.shape)",
    f"gf.index_put({{table}}[:, None], ({AT}, 0), {{row}}).reshape({{table}}.shape)",
    f"gf.index_put({{table}}.reshape(-1, 1), ({AT},), {{row}}[:1]).reshape({{table}}.shape)",
]
ADDS = [
    *(f"gf.index_put({{table}}, {index}, {values}, accumulate=True)" for index, values in WRITES),
    *[f"gf.index_add({{table}}, 0, {SEVERAL}, {BLOCK})"] * 3,
    f"gf.index_add({{table}}.flatten(), 0, {SEVERAL}, {BLOCK}[:, 0]).reshape({{table}}.shape)",
    f"gf.scatter_add({{table}}, 0, {PLACES}, {BLOCK})",
]
LOOKUPS = [
    f"{{table}}[{AT}] + {{row}} / 2",
    f"gf.tanh({{other_table}}[{AT}] * {{row}})",
    f"gf.embedding({SEVERAL}, {{other_table}}).mean(0)",
    f"gf.gather({{table}}, 0, {PLACES}).mean(0)",
    "{other_table}[-1] - {table}[0]",
    "{other_table}.mean(0) + {row}",
    f"gf.cond({CHOICE}, lambda: gf.sin({{table}}[{AT}] + {{row}}), lambda: {{row}})",
    f"gf.cond({CHOICE}, lambda: {{table}}[{AT}], lambda: {{other_table}}[{ELSEWHERE}] * {{row}})",
]
PUT = f"gf.index_put({{table}}, ({AT},), {{row}})"
ADD = f"gf.index_add({{table}}, 0, {SEVERAL}, {BLOCK})"
COMBINATIONS = [
    *[f"moved({{table}}, {AT}, {ELSEWHERE})"] * 2,
    f"gf.cond({CHOICE}, lambda: {PUT}, lambda: {{table}})",
    f"gf.cond({CHOICE}, lambda: {{table}}, lambda: {ADD})",
    f"gf.cond({CHOICE}, lambda: {PUT}, lambda: {ADD})",
    f"gf.cond({CHOICE}, lambda: {ADD}, lambda: {{other_table}})",
    f"assigned(w, gf.index_add(w.value(), 0, {SEVERAL}, {BLOCK}))",
    "{table} - {other_table} / 2",
]

# What a loop's function takes, if it updates a table and if it looks rows up in one.
UPDATING = ("{table}", "{other_table}", "{index}")
LOOKING_UP = ("{row}", "{table}", "{index}")
UPDATE = "{carry}({f}), a, {other_table}"
LOOK_UP = "keeping(lambda p, q, j: {f}(p, a, j)), {row}, {other_row}"


def in_loops(start, arguments):
    scan = f"scanned({start}, i + {{indices}}, {{flag}}, {{checkpoint}}, {{mixed}})"
    loop = f"iterated({start}, i, {{ending}}, {{max_steps}}, {{mixed}})"
    return [(loops.transformed(each, "{table}"), *arguments) for each in (scan, loop)]


def sizes(rng):
    shapes = [(rows, columns) for rows in ROWS for columns in COLUMNS]
    shapes = [(rows, columns) for rows, columns in shapes if 128 <= rows * columns <= 1200]
    return tuple((*rng.choice(shapes), rng.choice(STEPS)) for _ in range(2))


THEME = Theme(
    sizes=sizes,
    trial_sizes=(16, 8, 3),
    dtypes=(*["float32"] * 8, *["float64"] * 6, "float16", "bfloat16"),
    roles={"table": [(0, 1)], "row": [(1,)], "index": [()], "indices": [(2,)]},
    inputs=("table", "table", "row", "index", "index", "indices"),
    choices={
        **loops.CHOICES,
        "checkpoint": (False, False, True),
        "outer": (*["plainly"] * 14, "gradient", "mapped"),
        "inner": (*["plainly"] * 8, *["gradient"] * 3, "mapped", "mapped_over_index"),
        "carry": (*loops.CHOICES["carry"], "logging"),
    },
    exact=PUTS,
    rounded=ADDS + LOOKUPS * 2 + COMBINATIONS,
    transforms=[
        *in_loops(UPDATE, UPDATING) * 5,
        *in_loops(LOOK_UP, LOOKING_UP) * 3,
        *[(f"gf.cond({CHOICE}, {{f}}, lambda a: a, {{table}})", "{table}")] * 2,
        (f"gf.cond({CHOICE}, lambda: {ADD}, lambda: {{f}}({{table}}))", "{table}"),
        (loops.transformed("{f}(a, i)", "{table}"), "{table}", "{index}"),
    ],
    maps=[],
    lines=(2, 4),
    nesting=(0.55, 0.2, 0.1),
)


def row_at(i, table):
    """One of only five rows, so that reads and writes often meet."""
    return i % 5 * (table.shape[0] - 1) // 4


def rows_at(i, table, count, repeats):
    return row_at(i + gf.arange(count) // repeats, table)


def block(row, count):
    """Rows that differ, which shows which of them won a repeated index."""
    return row * ((gf.arange(count)[:, None] - 3) / 4).to(row.dtype)


def moved(table, here, there):
    """Reads the old table before and after a write, and the new one before another."""
    new = gf.index_put(table, (here,), gf.sin(table[there]))
    return gf.index_put(new, (there,), table[here] - new[here] / 2)


def logging(f):
    """A step that updates both carries, the second with what the first held before its update."""

    def step(a, b, i):
        new = f(a, b, i)
        return new, gf.index_put(b, (row_at(i, b),), a[row_at(i, a)] - new[0] / 2)

    return step
