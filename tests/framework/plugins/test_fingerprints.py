"""What counts as a change to the user's code."""

import sys
from pathlib import Path
from textwrap import dedent

import pytest

from ratexp.framework.masking import masked_argument, masked_config, masked_python, masked_yaml
from ratexp.framework.plugins.fingerprints import fingerprint_of, fingerprint_of_objects
from ratexp.framework.plugins.sources import forget_edited_code, sources_of

FILES = {
    "plugins/mine/__init__.py": "from .model import Model\nfrom .report import report\n",
    "plugins/mine/model.py": '''
        """A model."""
        import numpy as np
        from . import steps
        from beside import LIMIT

        SCALE = 2
        API_KEY = "hunter2"

        class Model:
            def fit(self, rate=0.5):
                from .late import start
                return steps.step(start() * SCALE, rate) > LIMIT  # the rule
        ''',
    "plugins/mine/steps.py": "def step(x, rate):\n    return x * rate\n",
    "plugins/mine/late.py": "def start():\n    return 1\n",
    "plugins/mine/report.py": "BINS = 10\n\ndef n():\n    return BINS\n\ndef report(run):\n    return n()\n",
    "plugins/mine/scratch.py": "print('notes')\n",
    "plugins/mine/.env": "KEY=hunter2\n",
    "plugins/mine/conf/model/mine.yaml": "_target_: mine.Model\npassword: hunter2\n",
    "plugins/beside.py": "LIMIT = 3\n",
}


@pytest.fixture
def plugin():
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(dedent(text))
    forget_edited_code()


def changed_by(file, old, new):
    """The targets whose fingerprints an edit changes."""
    before = {target: fingerprint_of(f"mine.{target}") for target in ("Model", "report")}
    path = Path("plugins", file)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    assert before == {target: fingerprint_of(f"mine.{target}") for target in before}, "it was read again"
    forget_edited_code()
    return {target for target in before if fingerprint_of(f"mine.{target}") != before[target]}


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("mine/model.py", "# the rule", "# another comment\n\n", set()),
        ("mine/model.py", '"""A model."""', '"""Ours."""', set()),
        ("mine/model.py", "(start() * SCALE, rate)", "(\n start()*SCALE,\n rate,\n)", set()),
        ("mine/model.py", "import numpy as np", "import os", set()),
        ("mine/model.py", "hunter2", "hunter3", set()),
        ("mine/scratch.py", "notes", "more", set()),
        ("mine/model.py", "rate=0.5", "rate=0.6", {"Model"}),
        ("mine/model.py", "SCALE = 2", "SCALE = 2.0", {"Model"}),
        ("mine/steps.py", "x * rate", "x / rate", {"Model"}),
        ("mine/late.py", "1", "0", {"Model"}),
        ("beside.py", "3", "4", {"Model"}),
        ("mine/report.py", "10", "20", {"report"}),
        ("mine/report.py", "BINS = 10", "BINS = 10\nimport random\nrandom.seed(1)", {"Model", "report"}),
    ],
)
def test_an_edit_changes_only_what_can_reach_it(plugin, file, old, new, expected):
    assert changed_by(file, old, new) == expected


def test_a_lookup_by_name_reaches_everything(plugin):
    changed_by("mine/model.py", "steps.step(", "getattr(steps, 'st' + 'ep')(")
    assert "Model" in changed_by("mine/steps.py", "x * rate", "x / rate")


def test_only_imported_modules_and_config_files_are_kept_and_without_secrets(plugin):
    sources = sources_of("mine.Model")
    assert {f"plugins/{name}" for name in sources.files} == FILES.keys() - {
        "plugins/mine/scratch.py",
        "plugins/mine/.env",
    }
    assert "hunter2" not in "".join(sources.files.values())
    assert sources.libraries == {"numpy"} and "mine" not in sys.modules
    assert fingerprint_of("ratexp_tree.Tree") == fingerprint_of("sklearn.tree.DecisionTreeClassifier") == ""
    assert fingerprint_of("absent.Model") is None


CELL = """
SCALE, SETTINGS, calls = 2, {"shift": 1}, []

def helper(x):
    return x * SCALE

class Base:
    width = 4

class Model(Base):
    @staticmethod
    def encode(x, power=2):
        calls.append(x)
        if x:
            x += SETTINGS["shift"]
        x -= 1
        return [helper(each) ** power for each in (x, x)]
"""


@pytest.mark.parametrize(
    ("old", "new", "is_change"),
    [
        ("        x -= 1", "\n        # less one\n        x -= (\n 1)", False),
        ("def helper(x):", 'def helper(x):\n    """Scaled."""', False),
        ("[]", "[1, 2]", False),
        ("        x -= 1", "            x -= 1", True),
        ("x * SCALE", "x + SCALE", True),
        ("= 2, {", "= 3, {", True),
        ('{"shift": 1}', '{"shift": 0}', True),
        ("width = 4", "width = 5", True),
        ("power=2", "power=3", True),
        ("** power", "* power", True),
    ],
)
def test_a_notebook_s_class_is_known_by_all_that_it_uses(old, new, is_change):
    fingerprints = set()
    for cell in (CELL, CELL.replace(old, new)):
        notebook = {"__name__": "__main__"}
        exec(cell, notebook)
        fingerprints.add(fingerprint_of_objects(notebook["Model"]))
    assert len(fingerprints) == 1 + is_change


SETTINGS_CELL = """
import dataclasses, enum, pathlib, types
import numpy as np, pandas as pd

@dataclasses.dataclass
class Config:
    rate: float = 0.1

class Plain:
    def __init__(self, size):
        self.size, self.itself = size, self

Kind = enum.Enum("Kind", "A B")
rng = np.random.default_rng()
loop = []
loop.append(loop)
SETTING = {}

def make():
    class Model:
        def fit(self):
            return SETTING, rng.random(), loop, unset
    return Model
    unset = None
"""


@pytest.mark.parametrize(
    ("setting", "values"),
    [
        ("Config({})", (1, 2)),
        ("Plain({})", (1, 2)),
        ("types.SimpleNamespace(rate={})", (1, 2)),
        ("Kind.{}", "AB"),
        ("np.{}", ("tanh", "sin")),
        ("pathlib.Path('{}')", "ab"),
        ("range({})", (1, 2)),
        ("np.zeros({})", ((2, 3), (3, 2))),
        ("pd.DataFrame(dict(a=['x', '{}'], b=1))", "yz"),
        ("{}", ([[1], [2, 3]], [[1, 2], [3]])),
        ("__import__('torch').full([2], {}, requires_grad=True)", (1.0, 2.0)),
        ("__import__('torch').nn.Dropout({})", (0.1, 0.2)),
        ("__import__('torch').{}", ("relu", "tanh")),
    ],
)
def test_a_notebook_s_settings_count_in_whatever_form_they_are_kept(setting, values):
    def fingerprint(value):
        notebook = {"__name__": "__main__"}
        exec(SETTINGS_CELL.format(setting.format(value)), notebook)
        return fingerprint_of_objects(notebook["make"]())

    assert fingerprint(values[0]) == fingerprint(values[0]) != fingerprint(values[1])


def test_secrets_are_masked_and_words_are_not():
    config = {"url": "postgresql://bob@db/x?password=hunter2&sslmode=on", "hf_token": "hunter2"}
    harmless = {"token": "cls", "pad_token": "[PAD]", "max_tokens": 5, "password": None, "key": "id"}
    assert masked_config(config | harmless) == {
        "url": "postgresql://bob@db/x?password=***&sslmode=on",
        "hf_token": "***",
        **harmless,
    }
    assert masked_argument("+data.api_key=hunter2") == "+data.api_key=***"
    assert masked_argument("data.api_key=${oc.env:KEY}") == "data.api_key=${oc.env:KEY}"
    assert masked_argument("tracking.uri=http://bob:hunter2@db/") == "tracking.uri=http://bob:***@db/"
    assert masked_yaml("secret: a b\npassword: null\n") == "secret: '***'\npassword: null\n"
    assert (
        masked_python("connect('mysql://bob:hunter2@db', pwd='x')")
        == "connect('mysql://bob:***@db', pwd='***')"
    )


@pytest.mark.parametrize(
    ("line", "masked"),
    [
        ('x = "user=bob password=" + word + " host=db"', None),
        ('x = input("API_KEY: ") or "none"', None),
        ('x = f"?api_key={key}", "?api_key=%s", "http://host:5000/a@b"', None),
        ('eos_token = "<|begin_of_text|>"', None),
        ('x = "é host=db password=hunter2 port=1"', 'x = "é host=db password=*** port=1"'),
        ('x = os.getenv("API_KEY", "hunter2")', 'x = os.getenv("API_KEY", "***")'),
        ('os.environ["HF_TOKEN"] = r"hunter2"', 'os.environ["HF_TOKEN"] = r"***"'),
        ('x = {"Authorization": "Bearer 0123456789abcdef"}', 'x = {"Authorization": "***"}'),
        ("SECRET = '''a\nb'''  # pwd = 'old'", "SECRET = '''***'''  # pwd = '***'"),
    ],
)
def test_masking_leaves_code_that_runs(line, masked):
    assert masked_python(line) == (masked or line)


def test_a_secret_in_a_mapping_or_of_digits_is_masked_and_a_switch_is_not():
    assert masked_argument("data.login={user:bob,password:hunter2}") == "data.login={user:bob,password:'***'}"
    assert masked_yaml("login: {pwd: hunter2, user: bob}\n") == "login: {pwd: '***', user: bob}\n"
    assert masked_config({"password": 1234, "n_secret": 3}) == {"password": "***", "n_secret": 3}
    harmless = "use_api_key: true  # or not\napi_key: ${oc.env:KEY}\n"
    assert masked_yaml(harmless) == harmless
