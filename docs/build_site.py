"""The MkDocs hook behind `make docs`.

The manual's links are written for the repository. Whatever they lead to outside `docs/` becomes a
page too, and the names in `reference.md` become pages of docstrings.
"""

import json
import os
import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
README, REFERENCE = ROOT / "README.md", DOCS / "reference.md"
LINK = re.compile(r"(?<=\]\()(?![a-z]+:)[^)#\s]+")
NAME = re.compile(r"`(\w+)`")
IMAGES = {".gif", ".jpg", ".png", ".svg"}

# Users meet these as bases and results, without importing them from the four public modules.
OTHERS = {
    "Brain": "evospike.backends.torch.brain.Brain",
    "Stepper": "evospike.backends.stepper.Stepper",
    "Algorithm": "evospike.algorithms.Algorithm",
    "StopRule": "evospike.search.stopping.StopRule",
    "Schedule": "evospike.schedules.Schedule",
    "Contest": "evospike.evaluators.schedules.contest.Contest",
    "Estimate": "evospike.tasks.data.estimates.Estimate",
}
SYNONYMS = {"from_nir": "evospike.Genome.from_nir"}
OPTIONS = {
    "Brain": "members: [forward, step, reset, cell]",
    "ops": "filters: ['!^_', '!^Symbol$', '!^operator$']",
    # These inherit from classes that have no entry of their own.
    "Network": "inherited_members: [segments, segment, gene_count, bounds, mutation_scale, sizes]",
    "Task": "inherited_members: true",
    "Dataset": "inherited_members: [split_named]",
    **dict.fromkeys(("Gym", "PettingZoo"), "inherited_members: [close]"),
    **dict.fromkeys(("MAPElites", "NoveltySearch"), "inherited_members: [expire, is_noisy]"),
}


def public_names() -> dict[str, list[str]]:
    """By module, the names in the first column of its table in `reference.md`."""
    names, module = {}, "evospike"
    for row in re.findall(r"^\| (.*?) \|", REFERENCE.read_text(), re.MULTILINE):
        if heading := re.fullmatch(r"In `es(\.\w+)`", row):
            module = f"evospike{heading[1]}"
        names.setdefault(module, []).extend(NAME.findall(row))
    return names


PUBLIC = public_names()
PATHS = {name: f"{module}.{name}" for module in PUBLIC for name in PUBLIC[module]}
PATHS |= SYNONYMS | OTHERS


def with_links(text: str, names: re.Pattern[str]) -> str:
    """Links each public name that the pattern finds to its entry."""
    return names.sub(lambda m: f"[{m[0]}][{PATHS[m[1]]}]" if m[1] in PATHS else m[0], text)


class Tidy(griffe.Extension):
    """Prepares the docstrings and signatures that mkdocstrings reads."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:  # Only classes are linked: `study` or `load` may well be an argument.
            obj.docstring.value = with_links(obj.docstring.value, re.compile(r"`([A-Z]\w+)`"))

    def on_class_members(self, *, cls, **_):
        """A `state(...)` field is no argument, which griffe cannot tell from the source."""
        for name, member in list(cls.members.items()):
            if member.is_attribute and str(member.value).startswith("state("):
                cls.del_member(name)


def api_page(title: str, paths: dict[str, str]) -> str:
    entries = [
        f"::: {path}" + (f"\n    options:\n      {OPTIONS[name]}" if name in OPTIONS else "")
        for name, path in paths.items()
    ]
    return "\n\n".join([f"# {title}", *entries])


def place(source: Path) -> str:
    """Where a file or a folder of the repository lies in the site."""
    if source.is_relative_to(DOCS):
        return source.relative_to(DOCS).as_posix()
    path = "index.md" if source == README else source.relative_to(ROOT).as_posix()
    if source.is_dir():
        return f"{path}/index.md"
    return path if source.suffix in {".md", *IMAGES} else f"{path}.md"


def markdown(source: Path) -> str:
    if source.is_dir():
        names = sorted(p.name for p in source.iterdir() if not p.name.startswith((".", "_")))
        return f"# {source.name.capitalize()}\n\n" + "".join(f"- [{n}]({n})\n" for n in names)
    text = source.read_text()
    if source.suffix == ".ipynb":
        return "\n\n".join(part for cell in json.loads(text)["cells"] for part in cell_parts(cell))
    return text if source.suffix == ".md" else f"# {source.name}\n\n{fenced(text, source.suffix)}"


def cell_parts(cell):
    """A notebook's cell, and the outputs that it was saved with."""
    source = "".join(cell["source"])
    yield fenced(source, ".py") if cell["cell_type"] == "code" else source
    for output in cell.get("outputs", ()):
        data = {kind: "".join(lines) for kind, lines in output.get("data", {}).items()}
        if image := next((kind for kind in ("image/png", "image/gif") if kind in data), None):
            yield f'<img alt="A figure" src="data:{image};base64,{data[image].strip()}">'
        elif "text/html" in data:
            yield f"<div>{data['text/html']}</div>"
        elif output.get("name") != "stderr":  # That holds progress bars.
            yield fenced(data.get("text/plain") or "".join(output.get("text", "")))


def fenced(text: str, suffix: str = "") -> str:
    return f"````{suffix.lstrip('.') or 'text'}\n{text.rstrip()}\n````"


def target(source: Path, link: str) -> Path | None:
    """What a link leads to. MkDocs reports one that leads nowhere."""
    path = ((source if source.is_dir() else source.parent) / link).resolve()
    return path if path.exists() and path.is_relative_to(ROOT) else None


def relinked(source: Path, found: list[Path]) -> str:
    """The page for a source, with the site's links. What they lead to is added to `found`."""

    def in_site(link: re.Match[str]) -> str:
        if (path := target(source, link[0])) is None:
            return link[0]
        if path not in found:
            found.append(path)
        return Path(os.path.relpath(place(path), Path(place(source)).parent)).as_posix()

    return LINK.sub(in_site, markdown(source))


def on_files(files, config):
    pages, sources = {}, [README, ROOT / "CHANGELOG.md", ROOT / "notebooks", *DOCS.glob("*.md")]
    for source in sources:  # It grows as links are followed.
        is_image = source.suffix in IMAGES
        pages[place(source)] = source.read_bytes() if is_image else relinked(source, sources)
    pages[place(REFERENCE)] = with_links(pages[place(REFERENCE)], NAME)
    for module, names in PUBLIC.items():
        paths = {name: f"{module}.{name}" for name in names if name not in SYNONYMS}
        pages[f"api/{module}.md"] = api_page(module, paths)
    pages["api/others.md"] = api_page("Bases and results", OTHERS)
    for path, content in pages.items():
        if file := files.get_file_from_path(path):
            files.remove(file)
        files.append(File.generated(config, path, content=content))
    return files
