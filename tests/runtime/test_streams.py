"""Everything prints, whatever the encoding of standard output."""

import io
import os
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pytest

import pinsvm_cvx as ps
from pinsvm_cvx.reporting.text import table

SCRIPT = r"""
import warnings
import pinsvm_cvx as ps

print("\u2212\u03c4C \u2264 \u03bb\u1d62 \u2264 C\u2081, \u2016w\u2016, \u6570")
model = ps.PinSVM(kernel="linear", verbose=True).fit([[0], [1], [3]], [0, 1, 0])
print(model.certificate_, ps.losses.eps_pinball(), f"{ps.losses.pinball().conjugate()}")
warnings.warn("\u03c4 is large")
"""


@pytest.mark.parametrize("encoding", ["cp1252", "ascii:surrogateescape"])
def test_a_narrow_standard_output(encoding):
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    run = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, encoding="cp1252")
    assert run.returncode == 0, run.stderr
    first, rest = run.stdout.split("\n", 1)
    assert first == r"-tauC <= lambdai <= C1, ||w||, \u6570"
    assert "Certified" in rest and r"\u" not in rest and "is large" in run.stderr


@pytest.mark.parametrize(
    ("encoding", "errors", "expected"),
    [("cp1252", "strict", "é epsilon"), ("cp1252", "replace", "é ?"), ("utf-8", "strict", "é ε")],
)
def test_output_that_is_redirected_later_keeps_its_encoding_and_chosen_handler(encoding, errors, expected):
    stream = io.TextIOWrapper(io.BytesIO(), encoding, errors)
    with redirect_stdout(stream):
        print(table(["name"], [["é ε"]]), flush=True)
    assert stream.buffer.getvalue().decode(encoding).splitlines()[-1] == expected


def test_a_file_may_ask_for_the_same_spelling(tmp_path):
    with (tmp_path / "report.txt").open("w", encoding="cp1252", errors="pinsvm_cvx.spell") as file:
        print("é: λ ≤ C", file=file)
    assert (tmp_path / "report.txt").read_text("cp1252") == "é: lambda <= C\n"


def test_the_lists_of_public_names_are_ascii():
    """lazy_loader reads them in the system's default encoding."""
    stubs = list(Path(ps.__file__).parent.rglob("__init__.pyi"))
    assert stubs and all(stub.read_bytes().isascii() for stub in stubs)
