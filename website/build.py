"""Builds the manual as a site, in site/html. A broken link fails the build.

The pages in docs/ are written to be read in the repository, so the site is made from adapted
copies. docs/index.md gives the navigation, and docs/api.md the names of the API reference.
"""

import ast
import html
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
SITE = ROOT / "site"
PAGES = SITE / "pages"

LINK = re.compile(r"\[([^\]\n]+)\]\((?![a-z]+:|#)([^)#\s]+)(#[^)\s]*)?\)")

LANGUAGES = {
    ".py": "python",
    ".md": "markdown",
    ".yaml": "yaml",
    ".json": "json",
    ".csv": "text",
    "Dockerfile": "docker",
}
"""The kinds of source file that the site shows, by suffix or else by name."""

DESCRIBED_BY = {"step": "rabbet.runtime.workflows.calls.Step"}
"""Exported objects whose methods are described on a class that is not exported."""

Entry = tuple[str, str, str]
"""A page's title, its path on the site, and what it is about."""


def write(path: str, text: str) -> None:
    (PAGES / path).parent.mkdir(parents=True, exist_ok=True)
    (PAGES / path).write_text(text, encoding="utf-8")


def place_of(file: Path) -> str:
    """The path on the site of a file or folder of the repository."""
    if file.is_relative_to(DOCS):
        return file.relative_to(DOCS).as_posix()
    if file.parent == ROOT and file.is_file():
        return file.name.lower()
    return f"source/{file.relative_to(ROOT).as_posix()}.md"


def language_of(file: Path) -> str | None:
    return LANGUAGES.get(file.suffix or file.name)


def fenced(file: Path) -> str:
    return f"````{language_of(file)}\n{file.read_text(encoding='utf-8').rstrip()}\n````"


def write_source(source: Path) -> None:
    """Writes a page that shows a source file, or all those in a folder."""
    parts = [f"# {source.relative_to(ROOT).as_posix()}"]
    if source.is_dir():
        for file in sorted(filter(language_of, source.rglob("*"))):
            name = file.relative_to(source)
            # A hidden folder, such as a virtual environment, is the reader's own.
            if not any(part.startswith(".") for part in name.parts):
                parts += [f"## `{name.as_posix()}`", fenced(file)]
    else:
        parts.append(fenced(source))
    # Whole files would crowd the manual out of the search results.
    write(place_of(source), "\n\n".join(["---\nsearch: { exclude: true }\n---", *parts]) + "\n")


def adapt_code(span: re.Match[str]) -> str:
    """Makes Python-Markdown show inline code as GitHub does."""
    # In a table's code, GitHub needs a backslash before a bar, and Python-Markdown would show it.
    code = span[1].replace(r"\|", "|")
    # It would also drop a space at the end, which is the point of `: ` in the rules of YAML.
    return f"<code>{html.escape(code)}</code>" if re.fullmatch(r"\S+ ", code) else f"`{code}`"


def copy_page(page: Path) -> None:
    """Copies a page, and gives each source file or folder that it links to a page of its own."""

    def relink(link: re.Match[str]) -> str:
        target = (page.parent / link[2]).resolve()
        if place_of(target).startswith("source/"):
            write_source(target)
        return f"[{link[1]}]({place_of(target)}{link[3] or ''})"

    text = LINK.sub(relink, page.read_text(encoding="utf-8"))
    write(place_of(page), re.sub(r"`([^`\n]+)`", adapt_code, text))


def contents() -> dict[str, list[Entry]]:
    """The sections of docs/index.md, with the pages in their tables."""
    sections = {}
    for section in (PAGES / "index.md").read_text(encoding="utf-8").split("\n## ")[1:]:
        rows = re.findall(r"^\| \[(.+?)\]\((.+?)\) \| (.+) \|$", section, re.M)
        sections[section.partition("\n")[0]] = rows
    return sections


def definition_of(module: str, name: str) -> str:
    """Follows imports to where a name is defined.

    The exported path will not do: `rabbet.tools.tool` is both a function and a module.
    """
    path = ROOT / "src" / module.replace(".", "/")
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.module and node.module != module:
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    return definition_of(node.module, alias.name)
    return f"{module}.{name}"


def write_reference() -> list[Entry]:
    """Writes a page for each module for applications. A name is described where it first comes."""
    listing = (DOCS / "api.md").read_text(encoding="utf-8").partition("## Building blocks")[0]
    rows = re.findall(r"^\| `(rabbet[\w.]*)` \|(.*)\|$", listing, re.M)
    seen = set()
    entries = []
    for module, names in rows:
        own, elsewhere = [], []
        for name in re.findall(r"`(\w+)`", names):
            definition = definition_of(module, name)
            if definition in dict(rows):
                elsewhere.append(f"[`{name}`]({definition}.md)")
            elif definition in seen:
                elsewhere.append(f"[`{name}`][{definition}]")
            else:
                own.append(f"::: {definition}")
                if name in DESCRIBED_BY:
                    own.append(f"::: {DESCRIBED_BY[name]}")
            seen.add(definition)
        also = [f"Described on other pages: {', '.join(elsewhere)}."] if elsewhere else []
        page = f"reference/{module}.md"
        write(page, "\n\n".join([f"# {module}", *also, *own]) + "\n")
        entries.append((module, page, f"The classes and functions of `{module}`"))
    return entries


def write_settings(sections: dict[str, list[Entry]]) -> Path:
    settings = yaml.safe_load((ROOT / "website/zensical.yml").read_bytes())
    settings["site_url"] = os.environ.get("SITE_URL", "http://localhost:8000/")
    settings["nav"] = [{"Home": "index.md"}] + [
        {section: [{title: page} for title, page, _ in entries]}
        for section, entries in sections.items()
    ]
    settings["plugins"]["llmstxt"]["sections"] = {
        section: [{page: about} for _, page, about in entries]
        for section, entries in sections.items()
    }
    file = SITE / "zensical.yml"
    file.write_text(yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")
    return file


def main() -> int:
    shutil.rmtree(SITE, ignore_errors=True)
    shutil.copytree(DOCS / "images", PAGES / "images")
    shutil.copy(ROOT / "website/tables.css", PAGES)
    for page in [*DOCS.glob("*.md"), ROOT / "CONTRIBUTING.md"]:
        copy_page(page)
    sections = contents() | {"API reference": write_reference()}
    settings = write_settings(sections)
    build = [sys.executable, "-m", "zensical", "build", "--strict", "-f", settings]
    return subprocess.call(build, cwd=SITE)


if __name__ == "__main__":
    sys.exit(main())
