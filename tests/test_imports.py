"""No module imports another in a circle, not even inside a function or for a type."""

import graphlib

import grimp


def test_imports_form_no_cycle():
    graph = grimp.build_graph("sensorio", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(imports) > 100
    graphlib.TopologicalSorter(imports).prepare()  # A CycleError names the modules.
