"""The keys of a language's file, from the structures that it is read into."""

from collections.abc import Iterator

from tools.reference.markdown import prose, table
from tools.reference.source import defined, docstring

INTRO = """\
A language is one TOML file, in UTF-8. [Languages](../guides/languages.md) shows a small one. Only
`code` is required. Most keys hold a list of phrases, in which `{a|b|}` stands for a, b or nothing.
Case, character width and apostrophes are ignored, and accents are not. The longest phrase that
matches wins. A mistake raises `ConfigError`, which names the file and the key."""
TABLES = {
    "Top-level keys": "Language",
    "`[read_back]`": "ReadBackWords",
    "`[disclosure]`": "Disclosure",
    "`[consent]`": "ConsentWords",
    "`[numbers]`": "Numbers",
    "`[endings]`": "EndingWords",
}


def page() -> Iterator[str]:
    yield from ("# Language files", "", INTRO)
    for title, name in TABLES.items():
        struct = defined(f"orchestrator.text.language.{name}")
        yield from ("", f"## {title}", *prose(docstring(struct)))
        keys = [it for it in struct.attributes.values() if "property" not in it.labels]
        assert all(map(docstring, keys)), f"a field of {name} has no docstring"
        yield from table(("Key", "Holds"), ((f"`{it.name}`", docstring(it)) for it in keys))
