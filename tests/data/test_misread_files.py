"""Files that invite a wrong reading: the label's column, merged labels, identifiers, kernels and separators."""

import numpy as np
import pandas as pd
import pytest

import pinsvm_cvx as ps

M = 200
rng = np.random.default_rng(0)
DIGITS, TWO, REALS = np.arange(M) % 10, rng.integers(0, 2, M), rng.normal(size=(M, 3)).round(3)


@pytest.fixture
def read(tmp_path):
    def read(content, named=True, **options):
        text = content if isinstance(content, str) else pd.DataFrame(content).to_csv(index=False, header=named)
        (tmp_path / "data.csv").write_text(text, encoding="utf-8")
        return ps.read_data(tmp_path / "data.csv", **options)

    return read


def pixels(shades, name="p{}".format):
    return {name(k): column for k, column in enumerate(np.random.default_rng(1).integers(0, shades, (64, M)))}


@pytest.mark.parametrize("shades", [2, 4])
@pytest.mark.parametrize("names", ["p{}".format, "{0}x{0}".format, lambda k: "w" * (k + 1), None])
def test_a_last_pixel_is_not_taken_for_the_label(read, shades, names):
    table = {"digit": DIGITS} | pixels(shades, names or str)
    with pytest.raises(ValueError, match="--label 1 or --label 65"):
        read(table, named=bool(names))
    np.testing.assert_array_equal(read(table, named=bool(names), label=1).y, DIGITS)


def test_a_last_column_outside_the_series_is_the_label(read):
    np.testing.assert_array_equal(read({"site": DIGITS} | pixels(2) | {"ill": TWO}).y, TWO)


def test_the_first_column_is_the_label_if_no_other_can_be(read):
    np.testing.assert_array_equal(read(np.column_stack([TWO, REALS]), named=False).y, TWO)
    np.testing.assert_array_equal(read({"digit": DIGITS, "x1": REALS[:, 0], "x2": REALS[:, 1]}).y, DIGITS)
    for table, named in [(np.column_stack([TWO, 1 - TWO, REALS]), False), ({"sex": TWO, "price": REALS[:, 0]}, True)]:
        with pytest.raises(ValueError, match="--label 1 or"):
            read(table, named)


@pytest.mark.parametrize("pair", [("x²", "x2"), ("Ⅳ", "IV"), ("1e2", "100"), ("01", "1"), ("007", "7"), ("１", "1")])
@pytest.mark.parametrize("third", ["5", "other"])
def test_different_labels_stay_distinct_or_are_asked_about(read, pair, third):
    labels = [*pair, third] * 4
    table = {"u": REALS[:12, 0], "label": labels}
    assert read(table, spelling="exact").y.tolist() == labels
    if pair[1].isdigit():
        with pytest.raises(ValueError, match=r"may or may not be .*--spelling"):
            read(table)
        merged = read(table, spelling="merge")
        assert len(set(merged.y)) == 2 and "is read as" in merged.notes[0]
    else:
        assert read(table).y.tolist() == labels


def test_numbers_as_programs_write_them_are_one_class_with_a_note(read):
    data = read({"u": REALS[:4, 0], "label": ["1", "1.000000e+00", "-1", "-1.0"]})
    assert data.y.tolist() == [1, 1, -1, -1] and len(data.notes) == 2


IDENTIFIERS = {
    "seven digits": rng.integers(10**6, 10**7, M),
    "any length, some twice": rng.integers(60_000, 13_000_000, M)[np.arange(M) % 180],
    "shuffled row numbers": rng.permutation(M),
    "rising": np.cumsum(rng.integers(1, 9, M)),
    "small": rng.choice(999, M, replace=False),
}


@pytest.mark.parametrize("ids", IDENTIFIERS.values(), ids=IDENTIFIERS)
@pytest.mark.parametrize(("at", "named"), [(0, True), (0, False), (2, False)])
def test_identifiers_without_a_telling_name_are_asked_about(read, ids, at, named):
    table = pd.DataFrame(REALS, columns=list("uvw")).assign(kind=TWO)
    table.insert(at, "tag", ids)
    with pytest.raises(ValueError, match=f"identifier.*--drop {at + 1} or --keep {at + 1}"):
        read(table, named)
    np.testing.assert_array_equal(read(table, named, drop=at + 1).X, REALS)
    np.testing.assert_array_equal(read(table, named, keep=at + 1).X[:, at], ids)


@pytest.mark.parametrize("kind", list(IDENTIFIERS)[:4])
def test_identifiers_among_named_features(read, kind):
    with pytest.raises(ValueError, match="--drop 2 or --keep 2"):
        read({"u": REALS[:, 0], "tag": IDENTIFIERS[kind], "v": REALS[:, 1], "label": TWO})


def test_whole_measurements_are_not_asked_about(read):
    rng = np.random.default_rng(2)
    people = {"age": rng.integers(18, 90, M), "income": rng.integers(9_000, 200_000, M), "label": TWO}
    assert read(people).features == ("age", "income")
    assert read({"price": 100 * rng.integers(1000, 9999, M), "label": TWO}).features == ("price",)
    assert read(np.column_stack([rng.integers(0, 10**6, (M, 8)), TWO]), named=False).X.shape == (M, 8)


def test_the_identifiers_of_the_wisconsin_file(shared_data):
    path = shared_data / "uci-raw" / "breast-cancer-wisconsin.data"
    with pytest.raises(ValueError, match="--drop 1 or --keep 1"):
        ps.read_data(path, missing="drop")
    assert ps.read_data(path, missing="drop", drop=1).X.shape == (683, 9)


@pytest.mark.parametrize(
    "serials",
    [range(1, 21), range(20, 0, -2), "?" * 5, range(20), range(3, 36, 3), np.arange(20) * 37 % 101],
    ids=["all", "some", "test file", "from 0", "beyond the columns", "a shuffled subset"],
)
def test_a_precomputed_kernel_is_refused_by_name(read, serials):
    K = REALS[:20] @ REALS[:20].T
    rows = [" ".join(f"{j}:{value}" for j, value in enumerate(row, 1)) for row in K]
    with pytest.raises(ValueError, match="precomputed kernel"):
        read("".join(f"{k % 2} 0:{serial} {rows[k]}\n" for k, serial in enumerate(serials)))


@pytest.mark.parametrize("mark", [";", "|", "\t", ";\n;"])
@pytest.mark.parametrize("quote", ['"', ""])
def test_other_separators_inside_cells(read, mark, quote):
    labels = [f"a{mark}b", f"c{mark}d{mark}e"] * 10
    quote = '"' if "\n" in mark else quote
    rows = [f"{u},{v},{quote}{label}{quote}\n" for (u, v), label in zip(REALS[:20, :2], labels, strict=True)]
    for header in ("u,v,label\n", ""):
        data = read(header + "".join(rows))
        assert data.y.tolist() == labels
        np.testing.assert_array_equal(data.X, REALS[:20, :2])


def test_a_title_above_long_rows(read):
    wide = np.column_stack([np.tile(REALS[:8], 100), TWO[:8]])
    assert read("Spectra\n" + pd.DataFrame(wide).to_csv(index=False, header=False)).X.shape == (8, 300)


SEX, DECK = np.array(["male", "female"])[np.arange(M) % 2], np.arange(M) % 3 + 1


@pytest.mark.parametrize(
    "table",
    [
        {"survived": TWO, "age": REALS[:, 0], "sex": SEX},
        {"class": DECK, "age": REALS[:, 0], "survived": TWO},
        {"Heart disease": TWO, "age": REALS[:, 0], "class": DECK},
        {"churn": TWO, "age": REALS[:, 0], "plan": np.array(["basic", "full", "trial"])[DECK - 1]},
        {"relapse": TWO, "age": REALS[:, 0], "Gender": SEX},
    ],
    ids=",".join,
)
def test_names_that_speak_against_the_label_are_a_question(read, table):
    with pytest.raises(ValueError, match="--label 1 or --label 3"):
        read(table)
    first, _, last = table.values()
    assert read(table, label=1).y.tolist() == first.tolist() and read(table, label=3).y.tolist() == last.tolist()


def test_names_that_agree_with_the_label_are_no_question(read):
    for table in (
        {"class": TWO, "age": REALS[:, 0], "smoker": 1 - TWO},
        {"default": 1 - TWO, "age": REALS[:, 0], "target": TWO},
        {"response": REALS[:, 0], "class": TWO},
    ):
        np.testing.assert_array_equal(read(table).y, TWO)
    assert set(read({"smoker": TWO, "age": REALS[:, 0], "kind": SEX}).y) == set(SEX)


@pytest.mark.parametrize(("values", "merged"), [(["01", "1", "001"], 1), (["Bb", "bb", "unknown"], 2)])
@pytest.mark.parametrize("at", [0, 1])
def test_codes_of_a_feature_are_not_merged_unasked(read, values, merged, at):
    table = pd.DataFrame({"u": REALS[:, 0], "label": TWO})
    table.insert(at, "kind", np.array(values)[DECK - 1])
    with pytest.raises(ValueError, match=r"may or may not be .*--spelling"):
        read(table)
    assert set(read(table, spelling="exact").features) == {"u", *(f"kind={value}" for value in values)}
    assert read(table, spelling="merge").X.shape[1] == 1 + merged


def test_numbers_padded_to_one_width_are_numbers(read):
    months = np.arange(M) % 12 + 1
    np.testing.assert_array_equal(read({"month": [f"{k:02}" for k in months], "label": TWO}).X[:, 0], months)


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("patient", 1000 + np.arange(M) // 2),
        ("Subject", np.arange(M) % 25),
        ("patient", [f"P{k // 4}x{k // 4}" for k in range(M)]),
        ("tag", 1000 + np.arange(M) // 3),
        ("tag", np.sort(IDENTIFIERS["seven digits"][np.arange(M) % 70])),
    ],
)
def test_subjects_with_several_rows_are_asked_about(read, name, ids):
    with pytest.raises(ValueError, match=r"identifier.*--drop 1.*--keep 1"):
        read({name: ids, "u": REALS[:, 0], "label": np.arange(M) // 100})


def test_a_sorted_measurement_and_a_grid_are_no_subjects(read):
    ages = np.sort(np.random.default_rng(3).integers(20, 70, M))
    assert read({"age": ages, "label": TWO}).features == ("age",)
    across, up = np.divmod(np.arange(400), 20)
    assert read({"across": across, "up": up, "label": (across + up) % 2}).features == ("across", "up")


def test_whole_numbers_at_index_0_may_be_a_feature(read):
    counts = np.arange(20) * 37 % 101
    data = read("".join(f"{k % 2} 0:{count} 1:{REALS[k, 0]}\n" for k, count in enumerate(counts)))
    np.testing.assert_array_equal(data.X[:, 0], counts)


def test_two_encodings_of_an_accent_are_one_category(read):
    drinks = np.array(["caf\u00e9", "cafe\u0301", "tea"])[DECK - 1]
    assert read({"u": REALS[:, 0], "drink": drinks, "label": TWO}).features == ("u", "drink=caf\u00e9", "drink=tea")
