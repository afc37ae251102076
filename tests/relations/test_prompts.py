import json
import pickle

import pandas as pd
import pytest

import relin
from helpers import THREE

pytestmark = pytest.mark.filterwarnings("error::relin.RelinWarning")

LIVES, HOME = "A {} lives in a", "Tell me, where is the {}'s home?"
ROWS = [
    {"relation": "home", "head": "bee", "tail": "hive", "Prompt": LIVES},
    {"relation": "home", "head": "wasp", "tail": "nest", "Prompt": None},
    {"relation": "home", "head": "fox", "tail": "den", "Prompt": HOME},
    {"relation": "home", "head": "cow", "tail": "barn", "Prompt": LIVES},
    {"relation": "food", "head": "cow", "tail": "grass", "Prompt": None},
]


def read(tmp_path, text, name="r.csv", **options):
    (tmp_path / name).write_text(text)
    return relin.load_relations(tmp_path / name, **options)["r"]


def test_a_prompt_has_one_slot_and_other_braces_are_text():
    prompts = ['{"word": "{}", {x}', LIVES]
    assert relin.Relation("r", THREE.pairs, prompts=prompts * 2).prompts == tuple(prompts)
    assert relin.Relation("r", THREE.pairs, prompts=LIVES).prompts == (LIVES,)
    assert THREE.prompts == ()


@pytest.mark.parametrize("prompt", ["", "no slot", "{} and {}", "{head} is", 3, [None]])
def test_a_bad_prompt_is_quoted(prompt):
    with pytest.raises(relin.RelinError, match=r"'mine'.*exactly one \{\}") as refusal:
        relin.Relation("mine", THREE.pairs, prompts=prompt)
    assert repr(prompt).strip("[]") in str(refusal.value)
    with pytest.raises(relin.RelinError, match=r"option 'prompt'.*exactly one \{\}"):
        relin.load_relations(THREE, prompt=prompt)


def test_prompts_survive_sampling_selecting_extending_and_pickling():
    mine = relin.load_relations(THREE, prompt=LIVES)
    more = relin.Relation("three", [("c", "z")], prompts=[HOME, LIVES])
    joined = relin.extend(mine, more).select("three").sample(2).as_written()
    assert pickle.loads(pickle.dumps(joined))["three"].prompts == (LIVES, HOME)


def test_the_option_replaces_a_relations_own_prompts():
    relations = relin.load_relations("extension", prompt=[LIVES, HOME], as_written=True)
    assert {relation.prompts for relation in relations.values()} == {(LIVES, HOME)}
    assert relations.name == "extension, as written"


@pytest.mark.parametrize("form", ["csv", "tsv", "jsonl", "xlsx", "frame"])
def test_a_column_gives_each_relation_its_prompts(tmp_path, form):
    frame, source = pd.DataFrame(ROWS), tmp_path / f"r.{form}"
    if form == "frame":
        source = frame
    elif form == "xlsx":
        frame.to_excel(source, index=False)
    elif form == "jsonl":
        frame.to_json(source, orient="records", lines=True)
    else:
        frame.to_csv(source, index=False, sep="\t" if form == "tsv" else ",")
    relations = relin.load_relations(source)
    assert (relations["home"].prompts, relations["food"].prompts) == ((LIVES, HOME), ())
    assert relations["home"].heads == ("bee", "wasp", "fox", "cow")


@pytest.mark.parametrize("header", ["insect,home", "member,group"])
def test_the_columns_beside_the_prompts_are_the_head_and_the_tail(tmp_path, header):
    relation = read(tmp_path, f"prompt,{header}\n{LIVES},bee,hive\n,wasp,nest\n")
    assert (relation.pairs, relation.prompts) == ((("bee", "hive"), ("wasp", "nest")), (LIVES,))


@pytest.mark.parametrize(
    ("text", "options", "pair"),
    [
        ("prompt,answer\nA {} b,c\n", {"header": True}, ("A {} b", "c")),
        ("word,prompt\nc,A {} b\n", {"header": True}, ("c", "A {} b")),
        (
            "prompt,x,y\nA {} b,c,d\n",
            {"head_column": "prompt", "tail_column": "y"},
            ("A {} b", "d"),
        ),
        ("head,tail,prompt\na,b,Name its home.\n", {}, ("a", "b")),
        ("head,tail,prompt,prompt\na,b,1,2\n", {}, ("a", "b")),
    ],
)
def test_a_column_called_prompt_may_be_something_else(tmp_path, text, options, pair):
    relation = read(tmp_path, text, **options)
    assert (relation.pairs, relation.prompts) == ((pair,), ())


def test_a_column_of_other_text_is_not_passed_over_to_guess_the_sides(tmp_path):
    with pytest.raises(relin.RelinError, match="cannot tell the head and the tail"):
        read(tmp_path, "id,prompt,answer\n1,Where do bees live?,hive\n", header=True)


def test_a_mistyped_prompt_is_named_and_the_pairs_are_read(tmp_path):
    with pytest.warns(relin.RelinWarning, match=r"left out the prompt 'A \{\} in \{\}'"):
        relation = read(tmp_path, f"head,tail,prompt\na,b,{LIVES}\nc,d,A {{}} in {{}}\n")
    assert (relation.heads, relation.prompts) == (("a", "c"), (LIVES,))


@pytest.mark.parametrize(
    ("value", "prompts"), [([LIVES, HOME], (LIVES, HOME)), ([{"role": "user"}], ()), ({}, ())]
)
def test_json_lines_may_list_prompts(tmp_path, value, prompts):
    line = json.dumps({"head": "a", "tail": ["b", "c"], "prompt": value})
    relation = read(tmp_path, line, "r.jsonl")
    assert (relation.pairs, relation.prompts) == ((("a", "b"), ("a", "c")), prompts)


def hernandez(**keys):
    return json.dumps({"samples": [{"subject": "a", "object": "b"}], **keys})


def test_both_lists_of_hernandez_are_kept_in_order(tmp_path):
    text = hernandez(prompt_templates_zs=["Q: {}\nA:", LIVES], prompt_templates=[LIVES, HOME])
    assert read(tmp_path, text, "r.json").prompts == (LIVES, HOME, "Q: {}\nA:")
    text = hernandez(prompt_templates=None, prompt_templates_zs=LIVES)
    assert read(tmp_path, text, "r.json").prompts == (LIVES,)


@pytest.mark.parametrize("value", [7, True, "none", {"a": "{}"}, [None], [["{}"]], ["{} {}"]])
def test_a_file_of_hernandez_loads_whatever_its_templates_are(tmp_path, value):
    text = hernandez(prompt_templates=value, prompt_templates_zs=[LIVES])
    with pytest.warns(relin.RelinWarning, match="r.json: left out the prompt"):
        relation = read(tmp_path, text, "r.json")
    assert (relation.pairs, relation.prompts) == ((("a", "b"),), (LIVES,))
