import importlib
import sys

import pytest

from clipmill import RecipeError


@pytest.mark.parametrize(
    ("module", "absent", "extra"),
    [
        ("vidtok", "torch", "torch"),
        ("hunyuan", "torch", "torch"),
        ("flowinone", "torch", "pairs"),
        ("flowinone", "webdataset", "pairs"),
        ("flowinone", "braceexpand", "pairs"),
    ],
)
def test_a_dataset_names_the_extra_that_it_needs(monkeypatch, module, absent, extra):
    monkeypatch.delitem(sys.modules, f"clipmill.compat.{module}", raising=False)
    monkeypatch.setitem(sys.modules, absent, None)
    with pytest.raises(RecipeError, match=rf"needs {absent}: .*\[{extra}\]"):
        importlib.import_module(f"clipmill.compat.{module}")
