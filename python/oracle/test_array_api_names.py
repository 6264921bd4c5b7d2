"""The namespace has every function of the standard, with its keywords."""

import inspect

import array_api_strict
import pytest

from gradfuse import array_api

# The strict library's own settings, and what came after the version that gradfuse declares.
NOT_OF_THE_VERSION = {"broadcast_shapes", "isin", "eig", "eigvals"}


@pytest.mark.parametrize("part", ["", "linalg", "fft"])
def test_no_name_or_keyword_is_missing(part):
    theirs, ours = (getattr(xp, part) if part else xp for xp in (array_api_strict, array_api))
    for name in set(theirs.__all__) - NOT_OF_THE_VERSION:
        if not inspect.isfunction(function := getattr(theirs, name)) or "strict" in name:
            continue
        own = getattr(ours, name)
        words = str(inspect.signature(own)) if inspect.isfunction(own) else own.__doc__
        for keyword, parameter in inspect.signature(function).parameters.items():
            assert parameter.kind != parameter.KEYWORD_ONLY or keyword in words, (name, keyword)
