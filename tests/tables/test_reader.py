import numpy as np
import pandas as pd
import pytest

from starloom.tables.delimited import TextTable
from starloom.tables.reader import read_table


@pytest.mark.parametrize("separator", [",", " ", "   ", "\t", "; "])
@pytest.mark.parametrize("remark", ["", " # a note"])
def test_plain_numbers_keep_every_digit(separator, remark):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(60, 2)) * 10.0 ** rng.integers(-30, 30, (60, 2))
    values[50] = np.nan, -np.inf
    lines = [separator.join(map(repr, row)) for row in values.tolist()]
    lines[45] += remark
    table = TextTable("\n".join([f"a{separator}b", *lines, ""]))
    np.testing.assert_array_equal([table.numbers("a"), table.numbers("b")], values.T)


@pytest.mark.parametrize("index", [pd.RangeIndex(4000, 4006, 2), pd.Index([4000.0, 4002, 4004])])
@pytest.mark.parametrize("name", ["wavelength", None])
def test_parquet_as_pandas_saves_it(tmp_path, index, name):
    long = 2**62 + 1
    frame = pd.DataFrame(
        {"id": pd.array([long, None, 3], "Int64"), "star": pd.Categorical(["a", None, "b"])},
        index.rename(name),
    )
    frame.attrs = {"fwhm": 2.5}
    frame.to_parquet(tmp_path / "a.parquet")
    table = read_table(tmp_path / "a.parquet")
    assert table.headings == [name] * bool(name) + ["id", "star"]
    assert table.text("id").tolist() == [str(long), "", "3"]
    assert table.text("star").tolist() == ["a", "", "b"]
    assert table.meta == {"FWHM": 2.5}
    assert not name or table.numbers(name).tolist() == [4000, 4002, 4004]
