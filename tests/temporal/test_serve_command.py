"""`rabbet serve --temporal`."""

from rabbet.blocking import block_on
from rabbet.store import open_store
from tests.support.serving import TOKEN, client_of


def test_a_worker_does_the_served_run(project, serve, cluster, monkeypatch):
    serve(["Hi there."])
    monkeypatch.setenv("RABBET_SERVE_TOKEN", TOKEN)
    project.write("app.py", "from rabbet import Agent\nclerk = Agent('clerk')\n")
    cluster.worker()
    with (
        project.start("serve", "app.py:clerk", "--port", "0", *cluster.flags) as server,
        client_of(server.stdout.readline().strip()) as http,
    ):
        run = http.post("/runs?wait=true", json={"program": "clerk", "input": "Hi."}).json()
    launched = block_on(open_store().read(run["run"]))[0].fact
    assert (run["output"], launched.options.temporal["queue"]) == ("Hi there.", cluster.queue)
