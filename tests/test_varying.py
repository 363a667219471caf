"""From `--vary` to the lists that a sweep gets."""

import re
import shlex

import pytest

from jromance.api import InputError
from jromance.commands import sweep as sweeping
from jromance.sweep import main

ALLIES = "env_options.allies"


@pytest.fixture
def read(monkeypatch):
    def read(*words):
        got = {}
        monkeypatch.setattr(sweeping, "sweep", lambda vary, **_: got.update(vary) or [])
        main(["--out", "x", *(part for word in words for part in ("--vary", word))])
        return got

    return read


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["budget=4,2", "budget=1", " Budget =2"], {"budget": ["4", "2", "1"]}),
        (["first-seed=1", "first_seed=2"], {"first_seed": ["1", "2"]}),
        (["method=rap, romance"], {"method": ["rap", "romance"]}),
        (["env=smax/3m,mine:Game"], {"env": ["smax/3m", "mine:Game"]}),
        (["init=my runs/a,Bob's runs/b"], {"init": ["my runs/a", "Bob's runs/b"]}),
        (["env_options.prey=4, 8,1e1"], {"env_options.prey": ["4", "8", "1e1"]}),
        (["env_options.map=3m,2s3z"], {"env_options.map": ["3m", "2s3z"]}),
        ([f"{ALLIES}=1 stalker", f"{ALLIES}=2 zealots"], {ALLIES: ["1 stalker", "2 zealots"]}),
        ([f"{ALLIES}=\"1 a, 2 b\" , '3 c,4 d',5 e"], {ALLIES: ["1 a, 2 b", "3 c,4 d", "5 e"]}),
        ([f'{ALLIES}="a ""b""",""'], {ALLIES: ['a "b"', ""]}),
    ],
)
def test_values_are_read(read, words, expected):
    assert read(*words) == expected


@pytest.mark.parametrize("text", ["1 stalker, 2 zealots", "1stalker,2zealots"])
def test_an_ambiguous_list_is_refused_with_both_spellings(read, text):
    with pytest.raises(InputError, match="one value") as error:
        read(f"{ALLIES}={text}")
    one, two = (shlex.split(word)[0] for word in re.findall("--vary ('.*?')", str(error.value)))
    assert read(one) == {ALLIES: [text]}
    assert read(two) == {ALLIES: [part.strip() for part in text.split(",")]}


def test_a_folder_with_a_comma_is_not_split(read, tmp_path):
    (folder := tmp_path / "method=rap,budget=4").mkdir()
    with pytest.raises(InputError, match="one value"):
        read(f"init={folder}")
    assert read(f'init="{folder}"') == {"init": [str(folder)]}


@pytest.mark.parametrize("text", ["", "4,", ",4", "4, ,2", '"4', '"4"2'])
def test_a_broken_list_is_refused(read, text):
    with pytest.raises(InputError, match="empty value or a stray quote"):
        read(f"budget={text}")
