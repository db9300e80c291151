"""Masking by name, the last net for secrets that were typed."""

import json

import pytest

from ratexp.framework.hiding import TYPED, mark_of, revealed
from ratexp.framework.masking import masked_argument, masked_config, masked_python, masked_yaml


@pytest.fixture(autouse=True)
def own_key(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))


def unmarked(config):
    return json.loads(TYPED.sub("***", json.dumps(config)))


def test_a_mark_tells_values_apart_and_cannot_be_made_without_the_user_s_key(monkeypatch, tmp_path):
    own = mark_of("1234")
    assert own == mark_of("1234") != mark_of("1235")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "another user"))
    assert own[-8:] != mark_of("1234")[-8:]


def test_secrets_are_masked_and_words_are_not():
    config = {"url": "postgresql://bob@db/x?password=hunter2&sslmode=on", "hf_token": "hunter2"}
    harmless = {"first_token": "cls", "pad_token": "[PAD]", "max_tokens": 5, "password": None, "key": "id"}
    assert revealed(masked_config(config)) == config
    assert unmarked(masked_config(config | harmless)) == {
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
    assert revealed(masked_config({"password": 1234})) == {"password": 1234}
    assert unmarked(masked_config({"password": 1234, "n_secret": 3})) == {"password": "***", "n_secret": 3}
    harmless = "use_api_key: true  # or not\napi_key: ${oc.env:KEY}\n"
    assert masked_yaml(harmless) == harmless
