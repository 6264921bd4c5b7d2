"""Objects that whatever walks a model may take as they are."""

from typing import Any, NoReturn, Self


class Sealed:
    """The base of objects that hold no variable, and whose behaviour never changes.

    Snapshots and the search for hidden variables do not look inside one, and copies share it.
    """

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "an imported model cannot be pickled. Save its weights with io.save, or all of it with "
            "export_program"
        )
