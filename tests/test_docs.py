import re
import shlex
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest

from gnnfair.cli import app_for, flags
from gnnfair.data_process.synthetic_logs import write_alibaba
from gnnfair.sweeps.plan import plan_of
from tests.helpers import run_cli

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "print(" in page.read_text()], ids=lambda page: page.name
)
def test_python_examples_run(page, capsys, tmp_path, monkeypatch):
    for extra in ("mlflow", "neptune") if page.stem == "tracking" else ():
        if not find_spec(extra):
            pytest.skip(f"needs the extra {extra}")
    monkeypatch.chdir(tmp_path)
    for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(code, {})
    assert capsys.readouterr().out


def commands_of(page):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)).replace("\\\n", " ")
    lines = blocks.replace("python train.py", "gnnfair train").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("gnnfair ")]


def test_the_readmes_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_alibaba(tmp_path / "RAW_DIR")
    Path("loans.csv").write_text("repaid,p,sex\n" + "1,0.9,f\n0,0.6,m\n0,0.2,f\n1,0.7,m\n" * 9)
    Path("configs").symlink_to(ROOT / "configs")
    for words in commands_of(ROOT / "README.md"):
        if words[0] != "experiment":  # test_experiment.py runs it
            assert run_cli(*words) == 0, words
    assert list(tmp_path.glob("comparison-*.html"))


@pytest.mark.parametrize("page", [page for page in PAGES if commands_of(page)], ids=lambda page: page.name)
def test_shell_examples_have_flags_that_exist(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    for words in commands_of(page):
        if any("my_model" in word for word in words):
            continue
        command, *_ = app_for(words).parse_args(flags.normalise(words), exit_on_error=False)
        assert callable(command)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_studies_in_the_manual_are_valid():
    blocks = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/studies.md").read_text(), re.DOTALL)
    assert [len(plan_of(tomllib.loads(block)).recipes) for block in blocks] == [40, 6]
