"""Downloads, against a local stand-in for the Hugging Face hub."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import version

import numpy as np
import peft
import pytest
import transformers
from huggingface_hub import constants, file_download, hf_api, hf_hub_download
from tiny_models import edit_json, mistral

import relin
from helpers import run

COMMIT = "c" * 40


class Handler(BaseHTTPRequestHandler):
    """Serves `server.models`. A path that ends in a key of `server.faults` gets that status."""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        body = self.content(self.path.partition("?")[0])
        status, body = (404, b"") if body is None else (200, body)
        self.server.asked.append(self.path)
        for ending, fault in self.server.faults.items():
            if self.path.endswith(ending):
                status, body = fault, b""
        self.send_response(status)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def content(self, path):
        """A file, the list of a model's files, or its commit. None if there is no such thing."""
        organisation, model, *rest = path.removeprefix("/api/models")[1:].split("/")
        if not (folder := self.server.models.get(name := f"{organisation}/{model}")):
            return None
        if rest[1:2] not in ([], ["main"], [COMMIT]):
            return None
        if rest[:1] == ["resolve"]:
            file = folder.joinpath(*rest[2:])
            return file.read_bytes() if file.is_file() else None
        files = [
            {"type": "file", "path": file.name, "size": file.stat().st_size, "oid": COMMIT}
            for file in folder.iterdir()
        ]
        return json.dumps(files if rest[:1] == ["tree"] else {"id": name, "sha": COMMIT}).encode()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tiny, tmp_path, cache, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.models, server.faults, server.asked = {"org/tiny": tiny}, {}, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        # The library reads HF_ENDPOINT and HF_HUB_CACHE once, when it is imported.
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(file_download, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        monkeypatch.setattr(hf_api.api, "endpoint", server.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        cache = constants.HF_HUB_CACHE
        monkeypatch.setattr("transformers.utils.hub.TRANSFORMERS_CACHE", cache, raising=False)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr("transformers.utils.hub._hf_api", None, raising=False)  # it keeps one
        monkeypatch.setattr("time.sleep", lambda _: None)  # between the library's retries
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def cat(model):
    return relin.load_embedder(model).embed(["cat"])


@pytest.mark.parametrize(
    ("ending", "status"),
    [("", 429), ("", 503), ("revision/main", 429), ("safetensors", 503), ("tokenizer.json", 429)],
)
def test_an_outage_is_unavailable(server, status, ending):
    server.faults = {ending: status}
    with pytest.raises(relin.Unavailable, match="could not be downloaded"):
        cat("org/tiny")


def test_an_outage_on_the_command_line(server, tmp_path):
    server.faults = {"": 503}
    env = {"HF_ENDPOINT": server.url, "HF_HUB_CACHE": str(tmp_path)}
    done = run("relin", "score", "sentences", "-m", "roberta", env=env, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "busy or down (HTTP 503)" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_model_that_has_no_weights_is_no_outage(server, tiny, tmp_path):
    server.models["org/tiny"] = shutil.copytree(tiny, tmp_path / "bare")
    (tmp_path / "bare/model.safetensors").unlink()
    with pytest.raises(relin.RelinError, match="Cannot load the model"):
        cat("org/tiny")


def test_a_wrong_name_is_no_outage(server):
    with pytest.raises(relin.RelinError, match="Unknown model 'org/tony'") as caught:
        cat("org/tony")
    assert not isinstance(caught.value, relin.Unavailable)


def test_a_wrong_revision_is_no_outage(server):
    cat("org/tiny")
    with pytest.raises(relin.RelinError, match="at revision 'mian'"):
        relin.load_embedder("org/tiny", revision="mian")


def test_a_downloaded_commit_asks_the_hub_nothing(server):
    cat("org/tiny")
    server.asked.clear()
    relin.load_embedder("org/tiny", revision=COMMIT).embed(["cat"])
    assert not server.asked


@pytest.mark.filterwarnings("error::relin.errors.RelinWarning")
def test_a_downloaded_model_works_in_an_outage(server, tiny, cache):
    online = relin.load_embedder("org/tiny")
    online.embed(["dog"])
    shutil.rmtree(cache)  # the hub's own cache is enough
    server.faults, server.asked = {"": 503}, []
    assert relin.load_embedder("org/tiny").label == online.label
    tries = 6 if version("huggingface_hub").startswith("0.") else 1  # that client retries itself
    assert len(set(server.asked)) == 1 and len(server.asked) == tries  # relin asks only once
    assert online.label.revision == COMMIT
    np.testing.assert_array_equal(cat("org/tiny"), cat(tiny))


@pytest.mark.parametrize("file", ["model.safetensors", "tokenizer.json", "tokenizer_config.json"])
def test_a_half_downloaded_model_is_unavailable_until_the_hub_is_back(server, tmp_path, file):
    relin.load_embedder("org/tiny").embed(["dog"])
    next(tmp_path.glob(f"hub/*/snapshots/*/{file}")).unlink()
    server.faults = {"": 429}
    with pytest.raises(relin.Unavailable):
        cat("org/tiny")
    server.faults = {}
    assert cat("org/tiny").shape == (1, 16)


def test_a_model_that_may_lack_its_modules_is_unavailable(server):
    """transformers downloads a sentence-transformers model without them."""
    for file in server.models["org/tiny"].iterdir():
        hf_hub_download("org/tiny", file.name)
    server.faults = {"": 503}
    with pytest.raises(relin.Unavailable, match="whether org/tiny has modules.json") as caught:
        cat("org/tiny")
    assert cat(str(caught.value).rpartition(": ")[2]).shape == (1, 16)


def test_mistrals_tokenizer_is_mended_though_the_hub_lists_no_tags(server, tiny, tmp_path):
    server.models["org/mistral"] = mistral(tmp_path / "wrong", tiny)
    found, expected = (
        relin.load_embedder(model).embed(["aB"])
        for model in ("org/mistral", mistral(tmp_path / "right", tiny, merges=[]))
    )
    np.testing.assert_array_equal(found, expected)


def test_only_its_makers_code_counts_as_moved_into_transformers(server, tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "phi")
    edit_json(folder / "config.json", model_type="phi3", auto_map={"AutoModel": "m.Phi3Model"})
    server.models |= {"microsoft/phi": folder, "org/phi": folder}
    assert relin.load_embedder("microsoft/phi").label.options == ""
    with pytest.raises(relin.RelinError, match="--trust-remote-code"):
        relin.load_embedder("org/phi")


def test_an_adapter_and_its_base_on_the_hub(server, tiny, tmp_path):
    config = peft.LoraConfig(target_modules=["value"], init_lora_weights=False)
    adapted = peft.get_peft_model(transformers.AutoModel.from_pretrained("org/tiny"), config)
    adapted.save_pretrained(tmp_path / "adapter", save_embedding_layers=False)
    adapted.merge_and_unload().save_pretrained(merged := shutil.copytree(tiny, tmp_path / "merged"))
    server.models["org/adapter"] = tmp_path / "adapter"
    np.testing.assert_allclose(cat("org/adapter"), cat(merged), atol=1e-5)
    assert relin.load_embedder("org/adapter").label.revision == f"{COMMIT}+{COMMIT}"
