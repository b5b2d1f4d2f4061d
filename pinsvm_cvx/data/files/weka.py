"""Weka's ARFF format and KEEL's dialect of it, through liac-arff."""

import re

import arff
import numpy as np

from pinsvm_cvx.data.files import limits
from pinsvm_cvx.data.files.table import Options, RawTable, cell_value, each_distinct, listed, quoted

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(
    rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(?:(\{{.*\}})|(?:numeric|real|integer|string|date)\b.*)"
)
_FAULTS = {
    arff.BadDataFormat: "does not have one value for each attribute",
    arff.BadNominalValue: "has a value that its attribute does not declare",
    arff.BadAttributeName: "repeats the name of an attribute",
}


def matches(lines: list[str]) -> bool:
    first = next((line for line in map(str.strip, lines) if line and not line.startswith("%")), "")
    return first.lower().startswith("@relation")


def read(lines: list[str], options: Options) -> RawTable:
    options.refuse("an ARFF or KEEL file", "sep", "decimal", "header", "sheet")
    plain, declared, line_of = _as_plain_arff(lines)
    try:
        content = arff.load(plain)
    except arff.ArffException as error:
        problem = _FAULTS.get(type(error), "is not ARFF; a value with a space or a comma needs quotes")
        if re.search(r"[,}]\s*\{[\d.]+\}$", plain[error.line - 1]):
            problem = "ends with a weight, and weights are not read"
        raise ValueError(f"line {error.line}: {quoted(lines[error.line - 1])} {problem}") from None
    names = [name for name, _ in content["attributes"]]
    cells = np.array(content["data"], dtype=object)
    cells[np.equal(cells, None)] = ""  # type: ignore[call-overload]
    values = each_distinct(lambda cell: cell_value(cell, None), cells, float)
    levels = {}
    for k, (_, kind) in enumerate(content["attributes"]):
        if isinstance(kind, list):
            values[np.isnan(values[:, k]) & (cells[:, k] != ""), k] = np.inf  # a declared value such as NA
            levels[k] = list(dict.fromkeys(filter(None, kind)))
    # KEEL's lists of inputs and outputs may spell a name in another case.
    spelt = {name.casefold(): name for name in names} | {name: name for name in names}
    declared = {role: [spelt.get(n) or spelt.get(n.casefold(), n) for n in own] for role, own in declared.items()}
    inputs, outputs = declared.get("input", names), declared.get("output", [])
    if unknown := sorted({*inputs, *outputs} - set(names)):
        raise ValueError(f"@inputs or @outputs names {quoted(unknown[0])}, which is not an attribute")
    if len(outputs) > 1 and options.label is None:
        raise ValueError(f"the file has the outputs {listed(outputs)}; choose one with --label")
    used = set(inputs) - set(outputs)
    return RawTable(
        names=names,
        values=values,
        written=lambda columns: cells[:, columns],
        place=lambda row: f"line {line_of[row]}",
        typed=True,
        label=names.index(outputs[0]) if outputs else None,
        unused=frozenset(k for k, name in enumerate(names) if name not in used),
        levels=levels,
    )


def _with_commas(row: str, width: int) -> str:
    """Weka also parts values by spaces or tabs alone, and passes over a comma at the end."""
    bare = re.sub(_QUOTED, "x", row) if "'" in row or '"' in row else row
    if "," not in bare and not row.startswith("{"):
        return re.sub(rf"({_QUOTED})|\s+", lambda match: match[1] or ",", row)
    return row.removesuffix(",") if bare.count(",") == width else row


def _as_plain_arff(lines: list[str]) -> tuple[list[str], dict[str, list[str]], list[int]]:
    """The lines in the dialect that liac-arff reads, KEEL's inputs and outputs, and the line of each row."""
    plain, declared, line_of = [], {}, []
    width, in_data = 0, False
    for k, line in enumerate(lines, 1):
        if "%" in line:  # outside quotes, it starts a comment
            line = re.sub(rf"({_QUOTED})|(?:^|\s)%.*", r"\1", line)
        line = line.strip()
        if not line:
            pass
        elif in_data:
            line_of.append(k)
            line = _with_commas(line.replace("<null>", "?"), width)
        elif attribute := _ATTRIBUTE.fullmatch(line):
            name, levels = attribute.groups()
            if re.search(r"[^\s,{]\s+[^\s,}]", re.sub(_QUOTED, "x", levels or "")):  # liac-arff can take hours on it
                raise ValueError(f"line {k}: a value with a space needs quotes")
            # Numbers are asked for as text: liac-arff would cut 1.5 to an integer, and pass over a bad one.
            line = f"@attribute {name} {levels or 'string'}"
            width += 1
        elif roles := re.fullmatch(r"(?i)@(input|output)s?\s+(.*)", line):
            declared[roles[1].lower()] = [name.strip(" \t'\"") for name in roles[2].split(",") if name]
            line = ""
        elif line.lower().startswith("@relation"):
            line = "@relation data"
        elif line.lower() == "@data":
            in_data = True
        else:
            raise ValueError(f"line {k}: {quoted(line)} is not a numeric, nominal or text attribute, nor @data")
        plain.append(line)
    if not (line_of and width):
        raise ValueError("the file has no attributes, or no rows below @data")
    limits.check(len(line_of) * width, limits.CELLS, "cells")
    return plain, declared, line_of
