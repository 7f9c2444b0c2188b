"""Made 4.db, 4-runs.db and 4-workflows.db, with the code of format 4:

    python -m tests.store.formats.make_4

Each is its namesake of format 3, migrated. The runs of 4.db are in its search index too.
"""

import os
import shutil
import tempfile
from pathlib import Path

from rabbet.blocking import block_on
from rabbet.store import open_store
from tests.store.formats.scrub import FOLDER, save_fixture


def main(folder):
    os.environ["XDG_CONFIG_HOME"] = str(folder / "config")
    for suffix in (".db", "-runs.db", "-workflows.db"):
        # Its runs stay in the fixtures' own folder, so that no path of this machine is indexed.
        store = open_store(shutil.copy(FOLDER / f"3{suffix}", folder))
        if suffix == ".db":
            block_on(store.update_index())
        store.close()
        save_fixture(store.place, folder, f"4{suffix}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary).resolve())
