from dataclasses import replace

import pytest
import yaml

import ratexp
from ratexp.contracts.numbers import overview
from ratexp.contracts.result import flat
from ratexp.data.table.example import loans
from ratexp.framework.config.spec import Analysis
from ratexp.framework.jobs.analyze import add_analyses
from ratexp.framework.pages.glossary import read_glossary, usable_glossary
from ratexp.framework.plugins.components import stored_component
from ratexp.framework.plugins.discovery import Plugin, all_options, find_plugins
from tests import made_up

SMALL = ["data.samples=3000", "data.test_samples=300", "data.bits=24", "trainer.progress=false"]
CHEAP = {
    "generation": {"samples": 20, "gibbs_steps": 4, "ais_steps": 4},
    "controls": {"kinds": ["random_merge"]},
    "adequacy": {"max_conditions": 1},
}


def every_analysis():
    for option, (file,) in all_options(find_plugins()).items():
        if option.startswith("analysis="):
            ((name, options),) = yaml.safe_load(file.read_text()).items()
            yield name, Analysis(stored_component(options | CHEAP.get(name, {}), "analysis"), options)


@pytest.fixture
def glossary():
    return usable_glossary()[0]


def undefined(glossary, tables, prefix="", but=()):
    return [
        (name, column)
        for name, table in tables.items()
        for column in table
        if column not in but and not glossary.column(prefix + name, column)
    ]


def undefined_in(glossary, run):
    return [
        *undefined(glossary, {**run.tables, "overview": overview(run.results)}),
        *(name for name in run.tables if not glossary.tables[name].heading),
        *(name for name in run.metrics if name not in glossary.metrics),
    ]


def undefined_in_figures(glossary, plots, but=()):
    pictures = ("generated_samples", "prototype_means")  # their columns are the user's features
    data = [flat(plot.data) for name, plot in plots.items() if name not in pictures]
    return [missing for table in data for missing in undefined(glossary, {"figures": table}, but=but)]


@pytest.mark.slow
def test_all_that_the_bundled_analyses_and_a_sweep_write_is_defined(glossary):
    run = ratexp.train("synthetic", ratexp.DBN([16, 12, 8], epochs=3, snapshots=[1]), [], overrides=SMALL)
    analyses, plots = dict(every_analysis()), {}
    run, failures = add_analyses(run.with_results([]), analyses, lambda _, drawn: plots.update(drawn))
    assert not failures and {"mu_checks", "generation_scores", "dynamics"} <= plots.keys()
    assert undefined_in(glossary, run) == undefined_in_figures(glossary, plots) == []
    assert [result.name for result in run.results if result.name not in glossary.analyses] == []
    declared = {name for analysis in analyses.values() for name in analysis.run.func.given_names}
    assert [
        name for name in declared - glossary.metrics.keys() if not glossary.column("sweep/summary", name)
    ] == []

    keys = ["model", "seed"]
    runs = [
        replace(run, choices={"model": model}, seed=seed)
        for model in ("dbn", "supervised_dbn")
        for seed in (0, 1)
    ]
    comparison = made_up.summary(*runs)
    assert {"means", "controls", "label_cost", "contrasts", "metrics"} <= comparison.result.tables.keys()
    assert undefined(glossary, comparison.result.tables, "sweep/", but=keys) == []
    assert undefined_in_figures(glossary, comparison.plots, but=keys) == []


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ratexp.RatexpWarning")
def test_all_that_a_table_an_mlp_and_a_probe_write_is_defined(glossary):
    import torch

    table = ratexp.train(
        loans(600), "tree", ["adequacy"], overrides=["data.label=decision", "model.leaves=[4]"]
    )
    assert {"columns", "rules", "rules_by_decision"} <= table.tables.keys()
    data = ratexp.testing.example_dataset()
    options = ["model.widths=[4]", "model.epochs=1", "trainer.progress=false"]
    mlps = [
        ratexp.train(data, "mlp", [], overrides=[*options, f"model.task={task}"])
        for task in ("classifier", "autoencoder")
    ]
    network = torch.nn.Sequential(torch.nn.Linear(24, 8))
    probed = ratexp.probe(network, data.train.astype("float32"), ["0"], components=4, analysis=[])
    assert [undefined_in(glossary, run) for run in (table, *mlps, probed)] == [[]] * 4


def test_a_name_is_defined_by_its_table(glossary):
    assert "questions" in glossary.column("columns", "bits")
    assert "H[s]" in glossary.column("adequacy", "bits")
    assert "standard deviation of mu " in glossary.column("sweep/means", "mu_sd")
    assert glossary.column("a_plugins_table", "bits") is None
    assert glossary.column("a_plugins_table", "layer")


def terms_in(glossary, text):
    return [name for name, _ in glossary.uses_in(text)]


def test_terms_are_found_as_whole_words(glossary):
    found = terms_in(glossary, "Escorts lower H[s] by 2 bits, state by state, and λ rises.")
    assert found == ["escort", "resolution", "bit", "by parent", "lambda"]
    assert terms_in(glossary, 'A statement about much habit, a p-value, m, seed=1 and "state".') == []


def test_a_plugin_adds_definitions_and_changes_none(tmp_path):
    (tmp_path / "glossary.yaml").write_text(
        "terms: {escort: {meaning: a car}, knot: {meaning: a tangle}}\n"
        "tables: {training: {heading: Mine, columns: {knots: How many., pseudo_likelihood: Other.}}}"
    )
    own, both = (
        usable_glossary()[0],
        usable_glossary([*find_plugins(), Plugin("knots", "local", tmp_path)])[0],
    )
    assert terms_in(both, "escorts and knots") == ["escort", "knot"]
    assert both.terms["escort"] == own.terms["escort"]
    assert both.column("sweep/summary", "knots") == "How many."
    assert both.column("training", "knots") == "How many."
    assert both.column("training", "pseudo_likelihood") == own.column("training", "pseudo_likelihood")
    assert both.tables["training"].heading == own.tables["training"].heading


@pytest.mark.parametrize(("text", "named"), [("terms: [", "is not YAML"), ("table: {}", "wrong at table")])
def test_a_wrong_glossary_is_named(tmp_path, text, named):
    (tmp_path / "glossary.yaml").write_text(text)
    with pytest.raises(ratexp.InputError, match=f"glossary.yaml.* {named}"):
        read_glossary(tmp_path / "glossary.yaml")
