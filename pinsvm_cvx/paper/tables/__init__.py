"""Tables I to V of the pin-SVM paper and the protocol of the RRMM paper, each a function of a `TableRun`."""

from collections.abc import Callable, Iterable

from pinsvm_cvx.paper.tables.rrmm import rrmm_table
from pinsvm_cvx.paper.tables.run import Reproduction, TableRun
from pinsvm_cvx.paper.tables.synthetic import table_1, table_2, table_3
from pinsvm_cvx.paper.tables.uci import table_4, table_5

__all__ = ["TABLES", "Reproduction", "TableRun", "table_names"]

TABLES: dict[str, Callable[[TableRun], Reproduction]] = {
    "table1": table_1,
    "table2": table_2,
    "table3": table_3,
    "table4": table_4,
    "table5": table_5,
    "rrmm": rrmm_table,
}
_NUMBERS = {name: f"table{k}" for k, roman in enumerate(["i", "ii", "iii", "iv", "v"], 1) for name in (roman, str(k))}


def table_names(names: Iterable[str]) -> list[str]:
    """The keys of `TABLES` for names such as "table4", "4" or "IV"; all of them if there is no name."""
    keys = []
    for name in names:
        key = _NUMBERS.get(name.lower().removeprefix("table").lstrip("-_ "), name.lower())
        if key not in TABLES:
            raise ValueError(f"unknown table {name!r}; choose from {', '.join(TABLES)}")
        keys.append(key)
    return list(dict.fromkeys(keys or TABLES))
