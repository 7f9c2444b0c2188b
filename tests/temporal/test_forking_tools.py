"""A worker whose tools start and end child processes."""

from tests.runtime.test_stress import FORKING_TOOL


def test_a_signal_to_a_tools_child_does_not_stop_the_worker(project, cluster):
    project.tools(FORKING_TOOL)
    project.flow("- { id: add, tool: total }")
    worker = cluster.worker().ready()
    assert cluster.run("go")["output"] == 4
    assert "Finishing" not in worker.said and worker.process.poll() is None
