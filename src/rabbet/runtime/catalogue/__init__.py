"""Finding flows, agents, skills and Python tools by name.

They are looked up in roots: folders such as `.rabbet/` that hold `flows/`, `agents/`, `skills/` and
`tools/`.
"""

from rabbet.runtime.catalogue.lookup import (
    Catalogue,
    changed_files,
    changed_tools,
    check_one,
    check_root,
    find_flow,
    project_files,
    python_tool,
)

__all__ = [
    "Catalogue",
    "changed_files",
    "changed_tools",
    "check_one",
    "check_root",
    "find_flow",
    "project_files",
    "python_tool",
]
