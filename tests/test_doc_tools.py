"""The tools behind the manual: the generated reference, the site and the walkthroughs."""

import html
import re
from importlib import import_module

import pytest
from markdown import Markdown
from markdown_it import MarkdownIt
from mkdocs.config import load_config

from tests.walkthrough import ROOT, follow
from tools.reference import DOCS, pages
from tools.reference.markdown import prose, table
from tools.reference.source import defined, exports, source, value


def on_the_site(markdown):
    config = load_config(str(ROOT / "mkdocs.yml"))
    renderer = Markdown(extensions=config.markdown_extensions, extension_configs=config.mdx_configs)
    return renderer.convert(markdown)


on_a_code_host = MarkdownIt().enable("table").render


@pytest.mark.parametrize("render", [on_the_site, on_a_code_host])
@pytest.mark.parametrize(
    "text",
    [
        "Drops <think> & &amp;",
        "a | b, `int | None` and `list[_x_] | <b> *y*`",
        "2 * 3 * 4, __init__, snake_case and `*args`",
        r"[default: 1](x) C:\dir\*",
        "# of calls",
    ],
)
def test_a_docstring_is_shown_as_it_was_written(text, render):
    for tag, lines in (("p", prose(text)), ("td", table(["Meaning"], [[text]]))):
        [shown] = re.findall(f"<{tag}>(.*?)</{tag}>", render("\n".join(lines)))
        assert html.unescape(re.sub("</?code>", "`", shown)) == text
        assert "<" not in re.sub("</?code>", "", shown)


def test_a_docstring_keeps_its_lists_and_code():
    text = "Takes:\n- one,\n  wrapped\n- two\n\n    a  <b>\n\nDone."
    assert list(prose(text)) == [
        *("", "Takes:", "", "- one, wrapped", "- two"),
        *("", "```text", "a  <b>", "```", "", "Done."),
    ]


def test_the_site_shows_a_blocks_title():
    assert '<span class="filename">bot.py</span>' in on_the_site('```python title="bot.py"\nx\n```')


@pytest.mark.parametrize("package", ["", ".testing", ".transports", ".providers", ".gates"])
def test_the_reference_reads_the_same_names_that_python_exports(package):
    path = f"orchestrator{package}"
    names = exports(source()[path])
    assert sorted(names) == sorted(import_module(path).__all__)
    assert [name for name in names if defined(f"{path}.{name}").is_module] == []


def test_the_api_page_has_inherited_members_and_no_private_ones():
    page = pages()[DOCS / "reference/api.md"]
    assert "#### `SimulatedGemini.drop`" in page
    assert re.findall(r"(?m)^#+ `(?:\w+\.)?_(?!_call__).*|^\| `_.*", page) == []


def test_a_limit_is_shown_by_its_value():
    path = "orchestrator.providers.network.http"
    assert value(defined(f"{path}.MAX_BODY_BYTES").value) == str(import_module(path).MAX_BODY_BYTES)


def walkthrough(mark="run: exit 3", printed="call 0123abcd\n...\n  done"):
    return (
        '```python title="app/words.py"\nWORDS = "call 89abcdef began"\n```\n\n'
        '```python title="main.py"\nfrom app.words import WORDS\nprint(WORDS)\n```\n\n'
        "```sh\nexit 9\n```\n\n"
        "<!-- run -->\n```sh\norchestrator --version\necho earlier\n```\n\n"
        f"<!-- {mark} -->\n```sh\npython main.py\necho done >&2\n(exit 3)\necho late\n```\n\n"
        f"<!-- prints -->\n```text\n{printed}\n```\n"
    )


def test_a_walkthrough_builds_on_its_files(tmp_path):
    follow(walkthrough(), tmp_path)
    assert (tmp_path / "page/app/words.py").exists()


@pytest.mark.parametrize(
    ("page", "problem"),
    [
        (walkthrough(mark="run"), "exited 3"),
        (walkthrough(mark="run: exit three"), "is not a mark"),
        (walkthrough(printed="earlier"), "'earlier' is not in"),
        (walkthrough(printed="late"), "'late' is not in"),
        ("<!-- run -->\n\nWords\n\n```sh\ntrue\n```", "no fenced block follows"),
    ],
    ids=["exit code", "bad mark", "other block's output", "after a failure", "stray mark"],
)
def test_a_walkthrough_that_is_wrong_fails(page, problem, tmp_path):
    with pytest.raises(AssertionError, match=problem):
        follow(page, tmp_path)
