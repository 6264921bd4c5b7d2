"""Makes a program that fails smaller, for as long as it still fails."""

import re
from dataclasses import replace


def without_a_line(lines):
    """Each list with one line left out or reduced to an operand, at any depth."""
    for i, line in enumerate(lines):
        before, after = lines[:i], lines[i + 1 :]
        yield before + after
        for operand in dict.fromkeys(line.operands()):
            yield before + tuple(renamed(later, line.name, operand) for later in after)
        for body in without_a_line(line.body or ()):
            yield (*before, replace(line, body=body), *after)


def renamed(line, old, new):
    body = line.body and tuple(renamed(inner, old, new) for inner in line.body)
    return replace(line, expression=re.sub(rf"\b{old}\b", new, line.expression), body=body)


def smaller_programs(program):
    if len(program.sizes) > 1:
        yield from (replace(program, sizes=(sizes,)) for sizes in program.sizes)
    names = [line.name for line in program.lines]
    for i, name in enumerate(names):
        if i + 1 < len(names) or len(program.results) > 1:
            yield replace(program, lines=program.lines[: i + 1], results=(name,))
    yield from (replace(program, lines=lines) for lines in without_a_line(program.lines))
    for i, x in enumerate(program.inputs):
        before, after = program.inputs[:i], program.inputs[i + 1 :]
        yield replace(program, inputs=before + after)
        if x.layout != "dense":
            yield replace(program, inputs=(*before, replace(x, layout="dense"), *after))
    for i, sizes in enumerate(program.sizes):
        for j, size in enumerate(sizes):
            for less in sorted({2, size // 2, size - 1} & set(range(1, size))):
                cut = (*sizes[:j], less, *sizes[j + 1 :])
                yield replace(program, sizes=(*program.sizes[:i], cut, *program.sizes[i + 1 :]))


def shrink(program, fails):
    def still_fails(candidate):
        try:
            return fails(candidate)
        except NameError:  # It uses what was left out.
            return False

    while smaller := next(filter(still_fails, smaller_programs(program)), None):
        program = smaller
    return program
