"""The commands verify and demo, as a user runs them."""

import gzip
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from samples import blobs

from pinsvm_cvx import cli

X, y = blobs()


@pytest.fixture
def pinsvm(monkeypatch, capsys, tmp_path):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["pinsvm", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            cli.main()
        return ending.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    np.savetxt("blobs.csv", np.c_[X, y], delimiter=",", header="a,b,label", comments="")
    return run


def test_the_command_reads_a_file_and_prints_json(pinsvm):
    code, out, _ = pinsvm("verify", "blobs.csv", "--model", "rrmm", "--model", "huber_pinball", "--tau", 0.2, "--json")
    report = json.loads(out)
    assert code == 0 and report["ok"] and len(report["attempts"]) == 12
    assert sum("tau=0.2" in line for line in report["setting"]) == 2


def test_the_command_reads_gzipped_libsvm(pinsvm):
    with gzip.open("blobs.libsvm.gz", "wt", encoding="utf-8") as file:
        file.writelines(f"{label} 1:{a} 2:{b}\n" for (a, b), label in zip(X, y, strict=True))
    options = ("--model", "pin", "--solver", "native", "--scale", "none", "--json")
    first, second = (json.loads(pinsvm("verify", file, *options)[1]) for file in ("blobs.csv", "blobs.libsvm.gz"))
    assert first["attempts"][0]["primal"] == pytest.approx(second["attempts"][0]["primal"], rel=1e-6)


def test_the_command_uses_bundled_data_without_a_file(pinsvm):
    code, out, _ = pinsvm("verify", "--subsample", 60)
    assert code == 0 and "breast cancer" in out and "30 of 30" in out


def test_a_failed_check_exits_1(pinsvm):
    assert pinsvm("verify", "blobs.csv", "--solver", "clarabel", "--max-iter", 1)[0] == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--label", "3"], "need a FILE"),
        (["--missing", "drop"], "such as --missing, need a FILE"),
        (["--model", "pin", "--model", "eps-svr"], "one kind at a time"),
        (["absent.csv"], "absent.csv"),
        (["blobs.csv", "--C", "-1"], "C must be"),
        (["blobs.csv", "--solver", "nope"], "unknown"),
        (["blobs.csv", "--model", "svc"], "no certificate"),
        (["blobs.csv", "--model", "hinge", "--tau", "1"], "--tau applies to none"),
        (["blobs.csv", "--form", "both"], "form must be"),
    ],
)
def test_bad_input_gets_one_line_and_exits_2(pinsvm, arguments, cause):
    code, out, error = pinsvm("verify", *arguments)
    assert (code, out) == (2, "") and cause in error and error.strip().count("\n") == 0


def test_derive_refuses_options_for_a_file_that_it_is_not_given(pinsvm):
    code, out, error = pinsvm("derive", "pin", "--label", "3")
    assert (code, out) == (2, "") and "need --data" in error


def test_an_error_in_a_users_function_is_bad_input(pinsvm, tmp_path):
    (tmp_path / "mine.py").write_text("def broken():\n    return {}['key']\n", encoding="utf-8")
    code, _, error = pinsvm("verify", "--model", "mine.py:broken")
    assert code == 2 and "KeyError" in error


def test_a_libsvm_test_file_may_lack_the_last_feature(pinsvm, tmp_path):
    lines = [f"{label} 1:{a} 2:{b}" for (a, b), label in zip(X, y, strict=True)]
    (tmp_path / "train.svm").write_text(" 3:1\n".join(lines), encoding="utf-8")
    (tmp_path / "test.svm").write_text("\n".join(lines), encoding="utf-8")
    assert pinsvm("compare", "train.svm", "--test", "test.svm", "--model", "pin", "--repeats", 1, "--jobs", 1)[0] == 0


def test_the_demo(pinsvm, tmp_path):
    code, out, _ = pinsvm("demo")
    assert code == 0 and "Verified: 30 of 30" in out and "does not bind" not in out
    assert (tmp_path / "pinsvm-demo.png").stat().st_size > 50_000


def test_help_imports_nothing_heavy():
    script = "import sys, pinsvm_cvx.cli; print([m for m in ('numpy', 'rich', 'sklearn') if m in sys.modules])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8").stdout.strip() == "[]"


def test_output_survives_a_stream_that_has_no_greek():
    command = [sys.executable, "-c", "from pinsvm_cvx.cli import main; main()", "verify", "--solver", "native"]
    result = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert result.returncode == 0 and "Δf" in result.stdout.decode()
