import numpy as np
import pytest

from tests import made_up


def job(model, seed, fidelity, mu, widths=(8, 4), **options):
    pairs = {"status": ["ok" if mu else "undersampled"], "mu": [mu or np.nan]}
    adequacy = {"bits": [5.0 + seed, 3.0], "fidelity": fidelity}
    options = {"model": model, **options}
    return made_up.run(
        widths, seed, options, {"guess_fidelity": 0.1}, [5.0 + seed, 3.0], pairs=pairs, adequacy=adequacy
    )


def entries(figure):
    return [text.get_text() for legend in figure.legends for text in legend.get_texts()]


def test_the_cost_of_labels_is_paired_by_seed_and_a_missing_mu_is_not_a_zero():
    jobs = [
        job("dbn", 0, 0.5, 1.2),
        job("dbn", 1, 0.7, 1.6),
        job("supervised_dbn", 1, 0.9, None),
        job("supervised_dbn", 0, 0.8, 2.0),
    ]
    tables = made_up.sweep(*jobs).tables
    cost = tables["label_cost"].set_index("layer").loc[2]
    assert (cost["fidelity"], cost["fidelity_sd"]) == pytest.approx((0.25, np.std([0.3, 0.2], ddof=1)))
    assert (cost["mu"], cost["mu_jobs"]) == pytest.approx((0.8, 1))
    assert tables["means"].query("layer == 2")["mu"].tolist() == pytest.approx([1.4, 2.0])


def test_layers_of_other_widths_are_not_compared():
    jobs = [job("dbn", 0, 0.5, 1.2), job("supervised_dbn", 0, 0.8, 2.0, widths=(9, 5))]
    assert "label_cost" not in made_up.sweep(*jobs).tables


def test_swept_values_stay_text_in_the_figures():
    jobs = [job(r"$x^$", 0, 0.5, 1.2), job("_a", 0, 0.5, 1.3)]
    for plot in made_up.summary(*jobs).plots.values():
        plot.figure.draw_without_rendering()
        assert entries(plot.figure) or "x^" in plot.figure.axes[0].get_title("left")


def network(depth, seed, mus, further=None, **tables):
    """Widths halve down to 4, and a layer has as many bits as units."""
    widths = [4 * 2**step for step in reversed(range(depth))]
    pairs = {
        "status": ["ok" if mu else "undersampled" for mu in mus],
        "mu": [mu or np.nan for mu in mus],
        "explained_all_ranks": 0.4 + seed / 10,
    }
    return made_up.run(widths, seed, {"model.depth": depth}, pairs=pairs | (further or {}), **tables)


@pytest.mark.slow
def test_networks_of_different_depths_are_aligned_and_their_jobs_counted():
    jobs = [network(2, seed, [3.0]) for seed in range(3)]
    jobs += [network(3, seed, [mu, 3.0]) for seed, mu in enumerate([1.0, None, 1.2])]
    plots = made_up.summary(*jobs).plots

    def deepest(name, axis):
        return plots[name].data.query("value == '3'").set_index(axis)["mu"].to_dict()

    assert plots["mu_by_key"].data[["key", "mu_jobs"]].to_numpy().tolist() == [
        ["model.depth", n] for n in (3, 2, 3)
    ]
    assert deepest("mu_by_key", "layer") == {2: 1.1, 3: 3.0}
    assert deepest("mu_by_key_width", "width") == {4: 3.0, 8: 1.1}
    assert deepest("mu_by_key_resolution", "resolution") == {4: 3.0, 8: 1.1}
    for name in ("by_layer", "by_width", "by_resolution"):
        figure = plots[name].figure
        assert "mean ± 1 s.d. of 3 jobs, or of as many as marked" in entries(figure)
        assert [(text.get_text(), text.xy[1]) for text in figure.axes[0].texts] == [("2", pytest.approx(1.1))]
    assert plots["by_width"].figure.axes[0].lines[0].get_xdata().tolist() == [8, 4]


@pytest.mark.slow
def test_the_headline_averages_seeds_with_the_controls_behind():
    thinned = [
        {"control": ["thinned"], "deep": 2, "mu": np.nan, "explained_all_ranks": x} for x in (0.1, 0.3)
    ]
    jobs = [network(3, seed, [None, 2.0], controls=thinned[seed]) for seed in range(2)]
    plots = made_up.summary(*jobs, network(3, 2, [None, 2.0])).plots
    drawn = plots["headline"].data.set_index(["control", "deep"]).filter(like="explained_all_ranks")
    assert drawn.loc["trained", 3].tolist() == pytest.approx([0.5, 0.1, 3])
    assert drawn.loc["thinned", 2].tolist() == pytest.approx([0.2, 0.02**0.5, 2])
    assert not {"by_width", "mu_by_key"} & plots.keys()


@pytest.mark.slow
def test_the_headline_frames_a_fit_that_flattens():
    job = network(3, 0, [None, None], {"mu_all_ranks": [0.8, 1.2]})
    axes = made_up.summary(job).plots["headline"].figure.axes[0]
    (frames,) = (line for line in axes.lines if line.get_marker() == "s")
    assert frames.get_xydata().tolist() == [[2, 0.4]]


def rates(values, seeds=(0,)):
    return [
        job("dbn", seed, 0.5, 1.2, **{"model.learning_rate": float(value)})
        for value in values
        for seed in seeds
    ]


@pytest.mark.slow
def test_legends_name_what_differs_and_a_learning_rate_gets_a_log_axis():
    plots = made_up.summary(*rates(["0.0123456789", "0.05"])).plots
    assert entries(plots["by_layer"].figure) == ["learning_rate=0.0123", "learning_rate=0.05", "one job"]
    assert "model.learning_rate=0.0123456789" in plots["by_layer"].data["setting"][0]
    assert [axes.get_xscale() for axes in plots["mu_by_key"].figure.axes] == ["log"]


@pytest.mark.slow
def test_a_point_from_one_job_does_not_look_like_a_mean():
    plot = made_up.summary(*rates(["0.1", "0.2"], seeds=(0, 1))[:-1]).plots["mu_by_key"]
    hollow = [line for line in plot.figure.axes[0].lines if line.get_markerfacecolor() == "white"]
    assert [line.get_xydata().tolist() for line in hollow] == [[[0.2, 1.2]]]
    assert {"one job", "mean ± 1 s.d. of 2 jobs"} <= set(entries(plot.figure))
    assert "mean" not in made_up.summary(*rates(["0.1", "0.2"])).plots["by_layer"].caption


@pytest.mark.slow
def test_settings_too_many_to_name_are_said_to_be_in_the_csv():
    plot = made_up.summary(*rates([str(n / 100) for n in range(1, 17)])).plots["by_layer"]
    assert "each of the 16 settings" in entries(plot.figure) and "CSV" in plot.caption
    assert plot.data["setting"].nunique() == 16


@pytest.mark.slow
def test_long_values_leave_a_panel_its_height_and_do_not_run_into_each_other():
    def panel_of(values):
        jobs = [job("dbn", 0, 0.5, 1.2, **{"model.name": value}) for value in values]
        figure = made_up.summary(*jobs).plots["mu_by_key"].figure
        figure.draw_without_rendering()
        return figure.axes[0]

    short = panel_of("abc")
    long = panel_of([f"500-250-120-60-30-25-20-15-10-{last}" for last in range(9)])
    assert long.bbox.height > 0.8 * short.bbox.height
    label = long.get_xticklabels()[0]
    points_apart = long.bbox.width / 9 * 72 / long.figure.dpi
    assert points_apart * np.sin(np.radians(label.get_rotation())) > label.get_fontsize()
