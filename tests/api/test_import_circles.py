"""No import circles, counting imports under TYPE_CHECKING and inside functions."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter

import grimp

ALLOWED = ("rabbet.agent.agent", "rabbet.runtime.launch")


def test_no_package_has_a_circle_among_its_modules_and_subpackages():
    graph = grimp.build_graph("rabbet", cache_dir=None)
    graph.remove_import(importer=ALLOWED[0], imported=ALLOWED[1])
    packages = defaultdict(lambda: defaultdict(set))
    for importer in graph.modules:
        for imported in graph.find_modules_directly_imported_by(importer) - {importer}:
            # The import counts in the package where the two paths part.
            ours, theirs = ([*name.split("."), "__init__"] for name in (importer, imported))
            depth = next(i for i, part in enumerate(ours) if part != theirs[i])
            packages[".".join(ours[:depth])][ours[depth]].add(theirs[depth])

    circles = []
    for package, imports in sorted(packages.items()):
        try:
            TopologicalSorter(imports).prepare()
        except CycleError as error:
            circles.append(f"{package}: {' -> '.join(reversed(error.args[1]))}")
    assert not circles, "\n".join(circles)
