"""Work says its cost first, is refused if it cannot fit, and holds little at a time."""

import gc
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import transformers
from decoders import EXAMPLES, LIKES, PROMPT, Plain, random_decoder, trained_decoder
from tiny_models import edit_json, states

import relin
from helpers import one_to_one, tiny_model
from relin import cache as kept
from relin import costs
from relin.cli import main
from relin.decoding import maps
from relin.embeddings import load_layers, vocabulary
from relin.embeddings.network import Network

pytestmark = pytest.mark.filterwarnings("ignore::relin.RelinWarning")


@pytest.fixture(scope="module")
def knowing(tmp_path_factory):
    return trained_decoder(tmp_path_factory.mktemp("knowing"))


def cached(kind):
    files = kept.contents()
    return files.loc[files["kind"] == kind, "bytes"].sum()


@pytest.mark.parametrize("work", [relin.diagnose, relin.score, relin.sweep, relin.lre])
def test_a_dry_run_computes_nothing_and_foretells_the_disk(work, knowing, cache):
    (cost,) = work(LIKES, knowing, dry_run=True).itertuples()
    assert cost.memory > 10**8 and not cached("scores")
    kinds = {relin.diagnose: ["vectors", "scores"], relin.lre: ["maps"]}
    before = sum(map(cached, kinds.get(work, ["vectors"])))
    work(LIKES, knowing)
    assert 0.5 < cost.disk / (sum(map(cached, kinds.get(work, ["vectors"]))) - before) < 2


def test_large_work_is_announced_before_it_starts(tiny, cache, monkeypatch, capsys):
    relin.diagnose(one_to_one(12), tiny, layer=1)
    assert "of memory" not in capsys.readouterr().err
    monkeypatch.setattr(costs, "LARGE_BYTES", 0)
    monkeypatch.setattr("relin.verdicts.diagnosis.judge", lambda *_: 1 / 0)
    relin.diagnose(one_to_one(12), tiny, layer=1)
    assert "of memory" not in capsys.readouterr().err  # since it is a repeat
    with pytest.raises(ZeroDivisionError):
        relin.diagnose(one_to_one(12), tiny)
    assert "of memory and" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["diagnose", "score", "sweep", "lre", "compare"])
def test_the_flag_prints_the_cost_and_writes_no_table(command, knowing, tmp_path, capsys):
    pd.DataFrame(LIKES.pairs, columns=["head", "tail"]).to_csv(tmp_path / "p.csv", index=False)
    given = [tmp_path / "p.csv", "-m", knowing, "--prompt", PROMPT, "--csv", tmp_path / "out.csv"]
    given += ["--template", "prompt"] * (command == "diagnose")
    given += ["--first", "{template: prompt}"] * command.startswith("compare")
    assert main([*command.split(), *map(str, given), "--dry-run"]) == 0
    assert "of memory and" in capsys.readouterr().out and not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize("work", [relin.diagnose, relin.lre])
def test_work_that_cannot_fit_is_refused_at_once(work, knowing, cache, monkeypatch):
    monkeypatch.setattr(costs, "SMALL_BYTES", 0)
    monkeypatch.setattr(costs, "free_disk", lambda: 1000)
    with pytest.raises(relin.RelinError, match=r"of disk, and .* has 1.0 kB free.*--layer"):
        work(LIKES, knowing)
    with pytest.warns(relin.RelinWarning, match="1.0 kB free"):
        work(LIKES, knowing, dry_run=True)
    monkeypatch.setattr(costs, "free_memory", lambda: 10**7)
    with pytest.raises(relin.RelinError, match="of memory, and .* can be had.*jobs"):
        work(LIKES, knowing, jobs=4)
    assert not cached("scores")


def test_weights_that_cannot_fit_are_refused_before_they_are_read(tmp_path):
    folder = tiny_model(tmp_path, "llama")
    edit_json(folder / "config.json", hidden_size=2**20, intermediate_size=2**22)
    with pytest.raises(relin.RelinError, match=r"take 106 TB in float32.*bfloat16.*device_map"):
        relin.diagnose(one_to_one(12), folder)


def test_a_verdicts_memory_does_not_grow_with_the_layers(cache):
    relation, peaks = one_to_one(12), []
    for depth in (2, 12):
        rng = np.random.default_rng(0)
        vectors = {word: rng.standard_normal((depth, 8192), "f4") for word in relation.words}
        tracemalloc.start()
        relin.diagnose(relation, vectors, control_seeds=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_a_model_in_memory_leaves_no_file_behind(tiny, cache, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    model = [c.from_pretrained(tiny) for c in (transformers.AutoModel, transformers.AutoTokenizer)]
    layers = load_layers(tuple(model), ["all"])
    layers[0].embed(["cat"])
    assert list(tmp_path.rglob("*.npy")) and not cached("vectors")
    del layers
    gc.collect()
    assert not list(tmp_path.rglob("*.npy"))


@pytest.mark.parametrize("kind", ["roberta", "modernbert", "gpt2", "llama"])
def test_no_block_above_the_highest_layer_is_run(kind, tmp_path, cache, monkeypatch):
    embedder = relin.load_embedder(folder := tiny_model(tmp_path / "m", kind), layer=1)
    embedder.embed(["warm"])
    first, second = embedder.weights.network.blocks
    rows = {first: [], second: []}
    for block in rows:

        def counted(hidden, *more, block=block, run=block.forward, **options):
            rows[block].append(len(hidden))
            return run(hidden, *more, **options)

        monkeypatch.setattr(block, "forward", counted)
    found = embedder.embed(["cat", "dog"])
    assert 2 in rows[first] and 2 not in rows[second]
    own = states(folder, "<s>dog", special=False) if kind in ("gpt2", "llama") else None
    expected = own[1][1:] if own else states(folder, "dog")[1][1:-1]
    np.testing.assert_allclose(found[1], expected.mean(axis=0), atol=1e-5)


def test_each_word_is_run_once_and_the_late_layers_candidates_only_kept_there(
    tmp_path, cache, monkeypatch
):
    random_decoder(tmp_path / "m")
    monkeypatch.setattr("relin.verdicts.candidates.BACKGROUND", 2)
    monkeypatch.setattr("relin.verdicts.candidates.NEIGHBOURS", 0)
    run, asked = Network.run, []

    def recorded(network, texts, reading, layers):
        if len(set(texts)) > 1 and layers != ["input"]:  # and not a probe
            asked.extend((text, len(layers)) for text in texts)
        return run(network, texts, reading, layers)

    monkeypatch.setattr(Network, "run", recorded)
    one, other = relin.Relation("a", LIKES.pairs[:12]), relin.Relation("b", LIKES.pairs[6:18])
    relin.diagnose([one, other], tmp_path / "m", control_seeds=1, details=True)
    layers = dict(asked)
    assert len(layers) == len(asked)
    assert {layers[word] for word in (one.words + other.words)[1:]} == {4}
    assert sum(count == 2 for count in layers.values()) > 10


@pytest.mark.parametrize("is_transformer", [False, True])
def test_neighbours_found_part_by_part_are_the_nearest(is_transformer, tmp_path, monkeypatch):
    monkeypatch.setattr(vocabulary, "WORDS_PER_PART", 7)
    monkeypatch.setattr(vocabulary, "QUERIES", 3)
    random_decoder(tmp_path)
    table = relin.load_embedder(tmp_path, layer="input", leading_space=True)
    words = table.vocabulary()
    vectors = table.embed(words).astype(float)
    model = table if is_transformer else relin.load_embedder((words, vectors))
    vectors = vectors - vectors.mean(axis=0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    expected = [[words[n] for n in np.argsort(-vectors @ each)[:9]] for each in vectors[:8]]
    assert list(vocabulary.Vocabulary(model, 9).neighbours(words[:8]).values()) == expected


def test_a_word_is_searched_for_once_in_each_file(cache, tmp_path, monkeypatch):
    words = [f"w{n}" for n in range(50)]
    vectors = np.random.default_rng(0).standard_normal((50, 6))
    searched, search = [], vocabulary._nearest

    def counted(queries, *rest):
        searched.append(len(queries))
        return search(queries, *rest)

    def neighbours(texts):
        return vocabulary.Vocabulary(relin.load_embedder(tmp_path / "v.npz"), 4).neighbours(texts)

    monkeypatch.setattr(vocabulary, "_nearest", counted)
    np.savez(tmp_path / "v.npz", words=words, vectors=vectors)
    first, second = neighbours(words[:5]), neighbours(words[7:2:-1])
    assert neighbours(words[:8]) == first | second and searched == [5, 3]
    assert all(own[0] == word for word, own in second.items())
    np.savez(tmp_path / "v.npz", words=words, vectors=vectors[[*range(48), 49, 48]])
    neighbours(words[:8])
    assert searched == [5, 3, 8]


def test_maps_that_are_too_large_are_not_kept_and_their_outcomes_are(knowing, cache, monkeypatch):
    monkeypatch.setattr(maps, "KEPT_BYTES", 32 * 32 * 4)
    table = relin.lre(LIKES, knowing, draws=1)
    before = len(list(cache.glob("decoding/*/*/output.pkl")))
    assert before == 2  # the model's shape, and the words that it cannot spell
    relin.lre(LIKES, knowing, layers=1, draws=1)
    assert len(list(cache.glob("decoding/*/*/output.pkl"))) == before + 1
    monkeypatch.delattr("relin.decoding.decoder.Decoder")
    pd.testing.assert_frame_equal(relin.lre(LIKES, knowing, draws=1), table)


def test_a_device_map_gives_the_same_maps_and_scores(knowing, tmp_path, monkeypatch):
    placed = {"transformer.h.1": "disk", "lm_head": "cpu"}
    placed |= {f"transformer.{part}": "cpu" for part in ["wte", "wpe", "drop", "h.0", "ln_f"]}
    monkeypatch.setenv("RELIN_CACHE", str(tmp_path / "one"))
    expected = relin.lre(LIKES, knowing, draws=1)
    monkeypatch.setenv("RELIN_CACHE", str(tmp_path / "other"))
    pd.testing.assert_frame_equal(relin.lre(LIKES, knowing, device_map=placed, draws=1), expected)
    fitted = relin.LinearMap.fit(LIKES, knowing, layer=0, device_map=placed)
    assert any(weight.is_meta for weight in fitted._model.decoder.whole.parameters())
    np.testing.assert_allclose(fitted.weight, Plain(knowing).affine(EXAMPLES, 0)[0], atol=1e-4)


@pytest.mark.parametrize(
    ("count", "text"), [(0, "0 B"), (999, "999 B"), (1300, "1.3 kB"), (86e9, "86 GB")]
)
def test_sizes(count, text):
    assert costs.size(count) == text


@pytest.mark.parametrize(
    ("line", "folder", "files", "total"),
    [
        ("0::/job/step", "job", ["memory.max", "memory.current"], ""),
        ("0::/", "", ["memory.max", "memory.current"], ""),
        (
            "4:memory:/docker/a",
            "memory",
            ["memory.limit_in_bytes", "memory.usage_in_bytes"],
            "total_",
        ),
    ],
    ids=["v2 job", "v2 container", "v1 container"],
)
def test_a_containers_limit_is_the_free_memory(tmp_path, monkeypatch, line, folder, files, total):
    (tmp_path / "own").write_text(f"1:cpu:/\n{line}\n")
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "job/step/memory.max").write_text("max\n")
    (group := tmp_path / folder).mkdir(exist_ok=True)
    for name, count in zip(files, [90_000, 80_000], strict=True):
        (group / name).write_text(f"{count}\n")
    stat = f"shmem 5000\n{total}active_file 1000\n{total}inactive_file 2000\n"
    (group / "memory.stat").write_text(stat)
    monkeypatch.setattr(costs, "OWN_GROUPS", tmp_path / "own", raising=False)
    monkeypatch.setattr(costs, "GROUPS", tmp_path, raising=False)
    with pytest.raises(relin.RelinError, match="cpu has 13 kB free"):
        relin.load_embedder(tiny_model(tmp_path / "model", seed=7), device="cpu").embed(["cat"])
