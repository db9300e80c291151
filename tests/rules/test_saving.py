"""Saved rules come back whole or are refused, and saving replaces only what an earlier save wrote."""

import ast
import json
import sys

import pandas as pd
import pytest

from ratexp import InputError, RuleExplainer
from ratexp.rules.model_folder import applying_modules
from ratexp.tables.schema import Reading, Schema


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("name", ["rules.json", "model"])
def test_what_is_saved_comes_back_whole(fitted, messy, tmp_path, name):
    fitted.save(tmp_path / name)
    loaded = RuleExplainer.load(tmp_path / name)
    assert loaded.get_params() == fitted.get_params()
    assert loaded.to_sql("decision", table="t") == fitted.to_sql("decision", table="t")
    pd.testing.assert_frame_equal(loaded.rules_, fitted.rules_)
    pd.testing.assert_frame_equal(loaded.scores_, fitted.scores_)
    pd.testing.assert_frame_equal(*(each.explain(messy, messy["decision"]) for each in (loaded, fitted)))
    for file, content in contents(tmp_path).items():
        assert str(tmp_path).encode() not in content
        if file.suffix == ".json":
            json.loads(content, parse_constant=pytest.fail)


def test_another_layout_of_the_json_is_no_edit(fitted, tmp_path):
    fitted.save(file := tmp_path / "rules.json")
    file.write_text(json.dumps(json.loads(file.read_bytes())), encoding="utf-8-sig")
    pd.testing.assert_frame_equal(RuleExplainer.load(file).rules_, fitted.rules_)


@pytest.mark.parametrize(
    "edit",
    [
        lambda stored: stored.pop("format_version"),
        lambda stored: stored.pop("checksum"),
        lambda stored: stored.pop("feature_names"),
        lambda stored: stored["rules"][0]["conditions"].pop(),
        lambda stored: stored["rules"][0].update(reason="if we say so"),
        lambda stored: stored["factors"]["cards"][0]["factors"][0].update(points="many"),
    ],
)
def test_an_edited_file_is_refused(fitted, tmp_path, edit):
    fitted.save(file := tmp_path / "rules.json")
    edit(stored := json.loads(file.read_bytes()))
    file.write_text(json.dumps(stored))
    with pytest.raises(InputError, match="damaged or edited"):
        RuleExplainer.load(file)
    fitted.save(file)  # which is the remedy


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[" * 200_000, "nested too deeply"),
        ('{"format": "ratexp rules", "format_ver', "cannot be read"),
        ('{"format": "ratexp rules", "format_version": 1}', "damaged"),
        ('{"format": "ratexp rules", "format_version": 99}', "newer ratexp"),
        ("[]", "not written by"),
    ],
    ids=lambda text: text[:20],
)
def test_a_damaged_file_gets_a_short_error(tmp_path, text, message):
    (tmp_path / "rules.json").write_text(text)
    with pytest.raises(InputError, match=message):
        RuleExplainer.load(tmp_path / "rules.json")


@pytest.mark.parametrize("name", ["requirements.txt", "conda.yaml", "MLmodel", "rules.json"])
@pytest.mark.parametrize("is_model", [False, True])
def test_a_file_that_is_not_ours_is_never_overwritten(fitted, tmp_path, name, is_model):
    if is_model:
        fitted.save(tmp_path)
    (tmp_path / name).write_text("flask\n")
    before = contents(tmp_path)
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match=name):
            fitted.save(target)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["code", "conda.yaml/mine"])
def test_a_file_in_place_of_a_folder_or_the_reverse_is_in_the_way(fitted, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="would overwrite"):
        fitted.save(tmp_path)
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_saving_again_replaces_the_model_and_leaves_the_rest(fitted, tmp_path, monkeypatch):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "mine.py").write_text("pass")
    fitted.save(tmp_path)
    expected = contents(tmp_path)
    with monkeypatch.context() as as_another_release:
        other_code = {"ratexp.tracking.rule_model": "pass"}
        as_another_release.setattr("ratexp.rules.model_folder.applying_modules", lambda: other_code)
        RuleExplainer().fit([[0], [1]] * 20, [0, 1] * 20).save(tmp_path)
    fitted.save(tmp_path)
    assert contents(tmp_path) == expected and (tmp_path / "code" / "mine.py").exists()


def test_the_models_modules_import_only_what_it_requires():
    imported = set()
    for source in applying_modules().values():
        for statement in ast.parse(source).body:
            if isinstance(statement, ast.Import):
                imported |= {alias.name for alias in statement.names}
            elif isinstance(statement, ast.ImportFrom) and not statement.module.startswith("ratexp."):
                imported.add(statement.module)
    assert {name.split(".")[0] for name in imported} - sys.stdlib_module_names == {
        "mlflow",
        "numpy",
        "pandas",
    }


@pytest.mark.parametrize(("unit", "text"), [("$M", "$2.5M"), ("k", "2.5k"), ("DR", "2.5 DR")])
def test_a_unit_that_the_first_release_stored_is_still_read_as_written(unit, text):
    schema = Schema([Reading("pay", "numbers", "point", unit)])
    assert schema.read_frame(pd.DataFrame({"pay": [text]}), ["pay"])["pay"].tolist() == [2.5]
