"""The places outside a program in which it finds numbers, flags and tensors that change."""

import types
from dataclasses import dataclass

import numpy as np

import gradfuse as gf

# How a program reads each kind of place.
PLACES = {
    "global": "c_{name}",
    "attribute": "settings.inner.{name}",
    "module": "module.{name}",
    "class": "Constants().{name}",
    "dict": "table['{name}']",
    "list": "lists['{name}'][-1]",
    "cell": "getters['{name}']()",
    "array": "arrays['{name}'].item()",
}


@dataclass(frozen=True)
class Slot:
    """A number or a flag, with a value for each state of the closure."""

    name: str
    place: str
    values: tuple

    def __str__(self):
        return PLACES[self.place].format(name=self.name)


def empty_closure():
    class Settings:
        pass

    class Constants:
        pass

    settings = Settings()
    settings.inner = types.SimpleNamespace()
    holders = {"table": {}, "lists": {}, "getters": {}, "arrays": {}}
    return {"settings": settings, "module": gf.nn.Module(), "Constants": Constants, **holders}


def put(names, place, name, value):
    """Changes the holder in place if it has a value already, since that is the harder case."""
    match place:
        case "global":
            names[f"c_{name}"] = value
        case "attribute":
            setattr(names["settings"].inner, name, value)
        case "module":
            setattr(names["module"], name, value)
        case "class":
            setattr(names["Constants"], name, value)
        case "dict":
            names["table"][name] = value
        case "list":
            names["lists"].setdefault(name, [None, None])[-1] = value
        case "cell":
            getter = names["getters"].setdefault(name, lambda: value)
            getter.__closure__[0].cell_contents = value
        case "array":
            known = names["arrays"].get(name)
            if known is not None and known.dtype == np.asarray(value).dtype:
                known[...] = value
            else:
                names["arrays"][name] = np.array(value)
