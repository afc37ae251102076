"""A head is known only if the model gives a whole tail, in any script and any precision."""

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from decoders import EXAMPLES, PROMPT, Plain, random_decoder
from tiny_models import edit_json

import relin
from helpers import tiny_model
from relin.decoding.decoder import _tail_in
from relin.decoding.maps import Frame, LanguageModel

#: Their first byte is the same, or all but their last.
TAILS = {"a": "12", "b": "34", "c": "猫", "d": "猪", "e": "cats", "f": "cat", "g": "1.5"}
SAID = relin.Relation("said", TAILS.items(), prompts=["{} ="])
FALSE = {"a": "1", "b": "35", "c": "猪", "d": "猫", "e": "cat", "f": "cats", "g": "1"}


def accuracy(relation, model, **options):
    table = relin.lre(relation, model, **{"layers": 1, "min_known": 1000, "draws": 1} | options)
    return table.query("measure == 'accuracy' and control == ''")["value"].item()


@pytest.fixture(scope="module")
def speller(tmp_path_factory):
    """A decoder of single bytes that has learnt TAILS, after any one line of either list."""
    folder = tiny_model(tmp_path_factory.mktemp("decoders") / "speller", "gpt2")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, pad_token="<pad>")
    tokenizer.backend_tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0}
    config = transformers.AutoConfig.from_pretrained(folder, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config)
    first = relin.decoding.maps.frame_of(SAID, None, 1, 0).examples[0][0]
    starts = ["<s>", *(f"<s>{first} = {tails[first]}\n" for tails in [TAILS, FALSE])]
    texts = [f"{start}{head} = {tail}\n" for start in starts for head, tail in TAILS.items()]
    ids = tokenizer(texts, padding=True, return_tensors="pt").input_ids
    optimiser = torch.optim.Adam(model.parameters(), lr=3e-3)
    for _ in range(400):
        optimiser.zero_grad()
        model(ids, labels=ids.masked_fill(ids == 1, -100)).loss.backward()
        optimiser.step()
    model.save_pretrained(folder)
    return folder


def test_only_a_whole_tail_is_known(speller):
    false = relin.Relation("false", FALSE.items(), prompts=["{} ="])
    assert accuracy(SAID, speller, examples=1) == 1
    assert accuracy(false, speller, examples=1) == 0
    assert accuracy(false, speller, examples=1, first_token=True) == 1  # which is a space


def test_a_space_or_a_part_of_a_character_belongs_to_the_prompt(speller):
    decoder = LanguageModel.named(speller).decoder
    reading = decoder.read("{} =", ["a", "c"], [1], lead=True)
    number, character = decoder.tokenizer([" 12", " 猫"]).input_ids
    assert reading.leads == [number[:1], character[:3]]
    assert decoder.answers(reading.final).tolist() == [number[1], character[3]]
    assert decoder.first_tokens(["12", "猫"], lead=True) == {"12": number[1], "猫": character[3]}
    tangent = decoder.mean_tangent([("{} =", "c")], [1], lead=True)
    np.testing.assert_allclose(tangent.final, reading.final[1], atol=1e-4)

    table = relin.lre(SAID, speller, layers=0, examples=1, min_known=2, draws=1)
    assert table.set_index(["measure", "control"])["value"]["causality", "swap"] == 1
    for first_token, expected in [(False, "3"), (True, " ")]:
        fitted = relin.LinearMap.fit(SAID, speller, layer=0, examples=1, first_token=first_token)
        fitted.save(speller.parent / "map.npz")
        assert relin.LinearMap.load(speller.parent / "map.npz").predict("b")["model"][1] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("New", (None, True)),
        ("New York", (None, True)),
        ("New York.", (None, True)),
        ("New York.\n", ("New York", False)),
        ("New York is", ("New York", False)),
        ("New Yorker", (None, False)),
        ("New York-based", (None, False)),
        ("\n", (None, False)),
    ],
)
def test_where_a_tail_ends(text, expected):
    assert _tail_in(text, ["New York", "Oslo"]) == expected


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("window", [None, 1], ids=["shared prefix", "whole texts"])
def test_large_attention_scores_in_half_precision(tmp_path, dtype, window):
    """As Pythia's are: a large part of each score is the same for all keys."""
    model = random_decoder(tmp_path, "gpt_neox", rotary_pct=0.0, window_size=window)
    with torch.no_grad():
        for block in model.gpt_neox.layers:
            block.attention.query_key_value.weight.view(4, 3, 4, -1)[:, :2, 3] = 0
            block.attention.query_key_value.bias.view(4, 3, 4)[:, :2, 3] = 512
    model.save_pretrained(tmp_path)
    expected = Plain(tmp_path).run(EXAMPLES, "h7", 1)[1].numpy()
    with pytest.raises(relin.RelinError, match=f"rounding to {dtype} changes where it attends"):
        LanguageModel.named(tmp_path, dtype=dtype).layers([1])
    edit_json(tmp_path / "config.json", dtype=dtype)
    decoder = LanguageModel.named(tmp_path, dtype=dtype).decoder
    found = decoder.mean_tangent([(Frame(PROMPT, EXAMPLES).template, "h7")], [1]).final
    assert np.linalg.norm(found - expected) < 0.1 * np.linalg.norm(expected)


@pytest.mark.slow
def test_pythia_in_half_precision(hub, monkeypatch):
    hub(pythia := "EleutherAI/pythia-160m")
    linear = torch.nn.functional.linear

    def quick_linear(states, weight, bias=None):
        """Sum in float32 and round once, as torch does. Its float16 products are slow on a CPU."""
        bias = None if bias is None else bias.float()
        return linear(states.float(), weight.float(), bias).to(states.dtype)

    monkeypatch.setattr(torch.nn.functional, "linear", quick_linear)
    plurals = relin.load_relations("extension")["I01"].sample(30)
    exact = accuracy(plurals, pythia)
    assert exact > 0.8
    assert accuracy(plurals, pythia, dtype="float16") == pytest.approx(exact, abs=0.05)
    with pytest.raises(relin.RelinError, match="rounding to bfloat16"):
        accuracy(plurals, pythia, dtype="bfloat16")


@pytest.mark.slow
def test_false_pairs_of_numbers_and_of_chinese_words(hub):
    hub(smol := "HuggingFaceTB/SmolLM2-135M-Instruct")
    rng = np.random.default_rng(0)
    numbers = [(str(n), str(rng.integers(100, 1000))) for n in range(10, 35)]
    chinese = zip(
        "猫狗鱼鸟马牛羊猪鸡鸭虎兔蛇龙鼠猴熊狼鹿象",
        "桌椅门窗床灯书笔纸杯碗刀车船山河云雨花草",
        strict=True,
    )
    for pairs in [numbers, chinese]:
        assert accuracy(relin.Relation("false", pairs, prompts=["{} gives"]), smol) < 0.1
    tenfold = [(str(n), str(10 * n)) for n in range(10, 35)]
    assert accuracy(relin.Relation("true", tenfold, prompts=["{} times ten is"]), smol) > 0.8
