"""MkDocs hooks: pages outside docs/ join the manual, and links work there as they do in a clone."""

import logging
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

logger = logging.getLogger("mkdocs.hooks")
ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
OUTSIDE = {
    "index.md": ROOT / "README.md",
    "contributing.md": ROOT / "CONTRIBUTING.md",
    "changelog.md": ROOT / "CHANGELOG.md",
    **{f"{path.parent.name}.md": path for path in ROOT.glob("plugins/*/README.md")},
}
_NAME_OF = {path: name for name, path in OUTSIDE.items()}
_RELATIVE_LINK = re.compile(r"\[([^\]]*)\]\(([^)#:\s]+)(#[^)\s]*)?\)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for name, path in OUTSIDE.items():
        files.append(File.generated(config, name, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    source = OUTSIDE.get(page.file.src_uri, DOCS / page.file.src_uri)

    def relinked(link: re.Match[str]) -> str:
        text, address, anchor = link.groups("")
        target = (source.parent / address).resolve()
        if target.is_relative_to(DOCS):
            return f"[{text}]({target.relative_to(DOCS).as_posix()}{anchor})"
        if target in _NAME_OF:
            return f"[{text}]({_NAME_OF[target]}{anchor})"
        if not target.exists():
            logger.warning("%s links to %s, which does not exist.", source, address)
        return text  # source files are no part of the site

    return _RELATIVE_LINK.sub(relinked, markdown)
