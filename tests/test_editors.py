"""What an editor, a type checker and `help` see of the package."""

import pydoc
import re
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pinsvm_cvx as ps

ROOT = Path(__file__).parents[1]
MISTAKES = {
    "ps.PinSVM(tua=1)": "call-arg",
    "ps.PinSVM(tau='half')": "arg-type",
    "ps.EpsSVR(break_ties=True)": "call-arg",
    "ps.formulations.FairSVM().fit([[0]], [0], sensitiv=[0])": "call-arg",
    "ps.MarginClassifier()": "call-arg",
    "ps.PinSVN": "attr-defined",
    "ps.losses.pinball(tua=1)": "call-arg",
    "ps.plots.decision_boundary()": "call-arg",
    "ps.theory.report(0.5)": "arg-type",
    "ps.experiments.Nested({}, fold=3)": "call-arg",
    "Own().dual_text() + 1": "operator",
    "ps.PinSVM().fit([[0]], [0]).certificate_.gpa": "attr-defined",
    "Own().certificate_.gap + 'text'": "operator",
    "ps.SVDD().certificate_.parts['f'].okay": "attr-defined",
    "ps.certify(Own(), [[0]], [0]).relativ_gap": "attr-defined",
}
CORRECT = [
    "ps.RRMM(10, 0.5, ps.Relative(0.5), kernel='linear').fit([[0]], [0]).certificate_.ok",
    "ps.TwinSVM(c2=None, loss=ps.losses.pinball(), basis=0.5)",
    "Own(C=2).fit([[0]], [0]).predict([[0]])",
    "Own().certificate_.pairs['a', 'b'].gap + ps.certify(Own(), [[0]], [0]).gap",
]


def test_mypy_flags_mistakes_and_knows_every_name(tmp_path):
    packages = {"ps": ps} | {f"ps.{name}": getattr(ps, name) for name in ("losses", "plots", "theory", "experiments")}
    names = [
        f"{prefix}.{name}"
        for prefix, package in packages.items()
        for name in package.__all__
        if not isinstance(getattr(package, name), ModuleType)
    ]
    lines = ["import pinsvm_cvx as ps", "Own = ps.classifier(lambda H, X, y, C=1.0: None)", *CORRECT, *MISTAKES]
    lines += [f"reveal_type({name})" for name in names]
    (script := tmp_path / "script.py").write_text("\n".join(lines), encoding="utf-8")
    command = [sys.executable, "-X", "utf8", "-m", "mypy", str(script)]  # from the root, to share the lint's cache
    output = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8").stdout

    errors = {lines[int(line) - 1]: code for line, code in re.findall(r"script.py:(\d+): error: .*\[(.+)\]", output)}
    assert errors == MISTAKES, output
    types = dict(zip(names, re.findall(r'Revealed type is "(.*)"', output), strict=True))
    assert not {name: found for name, found in types.items() if re.match(r"Any|def \(\*\w*:? ?Any", found)}


def test_help_on_a_model_is_complete():
    text = pydoc.render_doc(ps.SVMPlus, renderer=pydoc.plaintext)
    for name in [*ps.SVMPlus().get_params(), "privileged", "sample_weight", "certificate_"]:
        assert re.search(rf"\| +{name} : ", text), name
    assert "u_i = 1 − y_i f_i" in text and ">>> " in text


def test_a_declared_class_lists_its_own_parameters_and_the_shared_ones():
    @ps.regressor
    def Own(H, X, y, C=1.0, q=0.5):
        """A model.

        Parameters
        ----------
        C : float
            The weight.

        Examples
        --------
        Mine.
        """

    assert "    The weight.\nq : default=0.5\n\nOther Parameters\n----------------\nkernel : " in Own.__doc__
    assert Own.__doc__.endswith("Examples\n--------\nMine.\n") and "break_ties" not in Own.__doc__
