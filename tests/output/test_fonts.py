"""A name in another script is never drawn as empty boxes. matplotlib warns of each, which fails a test."""

import io

import matplotlib
import pytest
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

import latentcd as lcd
from latentcd.results.plots import fonts


def drawn(name, kind):
    model = lcd.LinearSEM({(name, "y"): 0.5})
    result = lcd.discover(model.run_exact([{}, {"randomized": name}, {"randomized": "y"}]), method="iv")
    result.plot(kind, ax=(figure := Figure()))
    figure.savefig(io.BytesIO(), format="png", dpi=20)
    return " ".join(text.get_text() for text in figure.findobj(Text))


@pytest.fixture(autouse=True)
def only_the_fonts_of_matplotlib(monkeypatch):
    own = [font for font in font_manager.fontManager.ttflist if matplotlib.get_data_path() in font.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", own)
    yield
    fonts._families_with.cache_clear()


@pytest.mark.parametrize("kind", ["graph", "estimates", "heatmap"])
def test_letters_come_from_any_installed_font(kind):
    before = list(matplotlib.rcParams["font.family"])
    assert "\u306e\u24b6" in drawn("\u306e\u24b6", kind)  # these are in STIX, and not in DejaVu Sans
    assert matplotlib.rcParams["font.family"] == before


def test_with_no_font_a_name_is_spelled_in_latin_letters():
    with pytest.warns(UserWarning, match="No installed font has the letters of 'β 温度'"):
        assert "β WenDu" in drawn("β 温度", "graph")


def test_the_sensitivity_curve_names_its_instrument():
    rows = lcd.LinearSEM({("x", "y"): 0.5}).sample(200, instruments={"\u306e": "x"}, rng=0)
    lcd.discover(rows).sensitivity("x", "y").plot(ax=(figure := Figure()))
    figure.savefig(io.BytesIO(), format="png", dpi=20)
    assert "\u306e" in figure.axes[0].get_xlabel()
