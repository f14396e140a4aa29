import io
import pickle
import re
import sys

import numpy as np
import pytest

pyplot = pytest.importorskip("matplotlib.pyplot")
pytest.importorskip("corner")


@pytest.fixture(autouse=True)
def _headless():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def texts(artist):
    return [text.get_text() for text in artist.texts]


def legend(axes):
    return texts(axes.get_legend())


def assert_ticks_tell_the_truth(axis, unit, origin):
    low, high = axis.get_view_interval()
    places = [place for place in axis.get_majorticklocs() if low <= place <= high]
    read = [float(axis.get_major_formatter()(x, 0).replace("\N{MINUS SIGN}", "-")) for x in places]
    assert len(places) >= 2
    np.testing.assert_allclose(np.array(read) * unit + origin, places, 0, 1e-3 * (high - low))


def test_corner_titles_and_ticks_on_any_scale(make_result):
    figure = make_result(2000).plot_corner(truths={"slope": 9.0})
    figure.canvas.draw()
    panels = np.reshape(figure.axes, (3, 3))
    title = re.fullmatch(r"time\n\$(.*)_{(.*)}\^{(.*)}\$", panels[1, 1].get_title())
    expected = [1126259462.4, -1e-3, 1e-3]
    assert list(map(float, title.groups())) == pytest.approx(expected, rel=0, abs=6e-5)
    assert panels[2, 1].get_xlabel() == "time\n(+1126259462.4)"
    assert panels[2, 0].get_ylabel() == "strain\n(\N{MULTIPLICATION SIGN}1e-21)"
    assert_ticks_tell_the_truth(panels[2, 1].xaxis, 1, 1126259462.4)
    assert_ticks_tell_the_truth(panels[2, 0].yaxis, 1e-21, 0)
    assert panels[0, 0].get_xlim()[1] > 9
    assert not figure.texts


def test_corner_says_how_much_lies_outside(make_result):
    positions = make_result().positions.copy()
    positions[..., 0] = np.sign(positions[..., 0])
    positions[:4, :, 0] += 1e6
    (histogram,) = make_result(positions=positions).plot_corner("slope").axes
    assert histogram.get_xlim()[1] < 10
    assert texts(histogram) == ["0.8% outside"]


def test_an_overlay_keeps_both_results_in_view(make_result):
    first = make_result()
    second = first.replace(positions=first.positions * [10, 1, 1] + [100, 0, 0])
    figure = first.plot_corner(["slope", "time"])
    height = figure.axes[0].get_ylim()[1]
    assert second.plot_corner(["slope", "time"], fig=figure, color="k") is figure
    for axes in figure.axes[0], figure.axes[2]:
        assert axes.get_xlim()[0] < -2 < 120 < axes.get_xlim()[1]
    assert figure.axes[0].get_ylim()[1] == height


def test_a_long_trace_is_thinned_but_hides_no_excursion(make_result):
    positions = make_result(5000).positions.copy()
    positions[1234, 7, 0] = 50
    figure = make_result(5000, positions=positions).plot_trace(["slope", "time"])
    traces = figure.axes[::2]
    assert [axes.get_ylabel().split("\n")[0] for axes in traces] == ["slope", "time", "log density"]
    np.testing.assert_array_equal(traces[0].lines[0].get_ydata(), positions[::5, 0, 0])
    assert traces[0].collections[0].get_paths()[0].vertices[:, 1].max() == 50


@pytest.mark.filterwarnings("error")
def test_a_broken_run_is_drawn_and_marked(make_result):
    good = make_result()
    positions, logdensities = good.positions.copy(), good.logdensities.copy()
    positions[:, 5], logdensities[:, 5] = positions[0, 5], -np.inf
    positions[..., 1] = 2.5
    positions[3, 0, 2] = np.nan
    result = make_result(
        positions=positions,
        logdensities=logdensities,
        names=["cost in $^$", r"$\alpha$", "50%_x"],
        statistics={"diverging": np.eye(500, 8, dtype=bool)},
    )
    trace, corner = result.plot_trace(), result.plot_corner()
    for figure in trace, corner:
        figure.canvas.draw()
        assert texts(figure) == ["NOT CONVERGED"]
    assert legend(trace.axes[0]) == ["range of 8 walkers", "stuck walker", "divergence"]


@pytest.mark.parametrize("plot", ["plot_trace", "plot_corner"])
def test_a_figure_that_a_notebook_has_shown_is_not_left_to_be_shown_again(
    make_result, plot, monkeypatch
):
    figure = getattr(make_result(), plot)("slope")
    assert figure._repr_mimebundle_(include=None, exclude=None) is None  # so the usual forms serve
    assert pyplot.gcf() is figure
    monkeypatch.setattr(pyplot, "get_backend", lambda: "module://matplotlib_inline.backend_inline")
    figure._repr_mimebundle_(include=None, exclude=None)
    assert not pyplot.get_fignums()
    pickle.loads(pickle.dumps(figure)).savefig(picture := io.BytesIO())
    assert picture.getvalue().startswith(b"\x89PNG")


def test_what_cannot_be_plotted_is_explained(make_result):
    result = make_result()
    with pytest.raises(KeyError, match="no parameter named 'mass'"):
        result.plot_trace(["mass"])
    with pytest.raises(KeyError, match="no parameter named 'mass'"):
        result.plot_corner(truths={"mass": 1})
    with pytest.raises(ValueError, match="truths has 2 entries, but 3"):
        result.plot_corner(truths=np.zeros(2))
    with pytest.raises(ValueError, match="no draws"):
        make_result(0).plot_trace()
    with pytest.raises(ValueError, match="too few finite draws"):
        make_result(1, 1).plot_corner()
    with pytest.raises(ValueError, match="1 to 32 parameters, not 33"):
        make_result(positions=np.zeros((500, 8, 33)), names=None).plot_corner()
    assert not pyplot.get_fignums()


def test_a_missing_package_names_its_extra(make_result, monkeypatch):
    monkeypatch.setitem(sys.modules, "corner", None)
    with pytest.raises(ImportError, match=r"needs corner.*ensemblemcmc\[plot\]"):
        make_result().plot_corner()
