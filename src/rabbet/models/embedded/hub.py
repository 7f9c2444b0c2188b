"""Reading one revision of a Hugging Face repo, with downloads that can be resumed."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2
import huggingface_hub as hf
from huggingface_hub import errors
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import SafetensorsFileMetadata, build_hf_headers  # type: ignore[attr-defined]
from tqdm import tqdm  # type: ignore[import-untyped]

from rabbet.models.embedded.notices import BytesDone, Notify, Stage, Unusable

_SHA256_DIGITS = 64
_WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"


@contextmanager
def explained_errors() -> Iterator[None]:
    try:
        yield
    except errors.GatedRepoError:
        raise Unusable("the repo is gated: accept its terms and set HF_TOKEN") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise Unusable(
            "Hugging Face has no such repo: check the name, or set HF_TOKEN for a private one"
        ) from None
    except errors.HfHubHTTPError as error:
        raise Unusable(
            f"Hugging Face answered {error.response.status_code}: check the name, or try later"
        ) from None
    except (httpx2.HTTPError, errors.OfflineModeIsEnabled) as error:
        raise Unusable(
            f"it is not in the cache, and Hugging Face is out of reach ({type(error).__name__}): "
            "go online and try again, or name a file as local/PATH.gguf"
        ) from None


class Revision:
    def __init__(self, repo_id: str, scratch: Path) -> None:
        info = hf.model_info(repo_id, timeout=30)
        self.repo_id = repo_id
        self.files = [sibling.rfilename for sibling in info.siblings or ()]
        self.folder = scratch / str(info.sha)
        self._commit = info.sha

    def text(self, name: str) -> str:
        """A small file's content."""
        if name not in self.files:
            raise Unusable(f"the repo has no {name}: name one with GGUF files")
        path = hf.hf_hub_download(self.repo_id, name, revision=self._commit, local_dir=self.folder)
        return Path(path).read_text(encoding="utf-8-sig")

    def json(self, name: str) -> Any:
        try:
            return json.loads(self.text(name))
        except ValueError as error:
            raise Unusable(f"the repo's {name} is damaged ({error}): name another repo") from None

    def weights(self) -> dict[str, SafetensorsFileMetadata]:
        """Each weights file's tensors, with their types and shapes, from its header alone.

        `hf.get_safetensors_metadata` would ask for files that the listing shows to be absent, and
        some mirrors answer that with an error.
        """
        if _WEIGHTS in self.files:
            shards = [_WEIGHTS]
        elif _INDEX in self.files:
            shards = sorted(set(self.json(_INDEX)["weight_map"].values()))
        else:
            raise Unusable("the repo has no GGUF or safetensors weights: name another")
        if missing := [shard for shard in shards if shard not in self.files]:
            raise Unusable(f"the repo lacks {missing[0]}, which its index names: name another")
        try:
            return {
                shard: hf.parse_safetensors_file_metadata(
                    self.repo_id, shard, revision=self._commit
                )
                for shard in shards
            }
        except errors.SafetensorsParsingError:
            raise Unusable("the repo's safetensors weights are damaged: name another") from None

    def download(self, names: Sequence[str], notify: Notify) -> list[Path]:
        urls = [hf.hf_hub_url(self.repo_id, name, revision=self._commit) for name in names]
        remotes = [hf.get_hf_file_metadata(url) for url in urls]
        notify(Stage(f"Downloading {self.repo_id}", sum(remote.size or 0 for remote in remotes)))
        self.folder.mkdir(parents=True, exist_ok=True)
        paths = [self.folder / Path(name).name for name in names]
        for url, remote, path in zip(urls, remotes, paths, strict=True):
            _resume(url, path, remote.size, notify)
            _verify(path, remote.etag or "")
        return paths


def _resume(url: str, path: Path, size: int | None, notify: Notify) -> None:
    """Download the rest of a file. `hf_hub_download` would restart an interrupted download."""

    class Bar(tqdm):  # type: ignore[misc]
        def update(self, n: int = 1) -> None:
            notify(BytesDone(n))

    with path.open("ab") as file:
        notify(BytesDone(file.tell()))
        http_get(
            url,
            file,
            resume_size=file.tell(),
            expected_size=size,
            headers=build_hf_headers(),
            tqdm_class=Bar,
        )


def _verify(path: Path, etag: str) -> None:
    """Check a download against its ETag, which for a large file is its SHA-256."""
    if len(etag) != _SHA256_DIGITS:
        return
    with path.open("rb") as file:
        intact = hashlib.file_digest(file, "sha256").hexdigest() == etag
    if not intact:
        path.unlink()
        raise Unusable(f"{path.name} arrived damaged and was removed: try again")
