import json

import pytest

import relin

pytestmark = pytest.mark.filterwarnings("error::relin.RelinWarning")

PAIRS = (("wasp", "hive"), ("wasp", "nest"), ("true", "1.50"))
RECORDS = [{"head": head, "tail": tail} for head, tail in PAIRS]
CLEAN = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.fixture
def load(tmp_path):
    def load(text, name="pairs.jsonl", **options):
        (tmp_path / name).write_bytes(text.encode())
        return relin.load_relations(tmp_path / name, **options)

    return load


VARIANTS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
    "other keys": CLEAN.replace("head", "Subject").replace("tail", "Object"),
    "unknown keys": CLEAN.replace("head", "x").replace("tail", "y"),
    "order and case": CLEAN + '{"TAIL": "hive", "Head": " wasp"}',
    "more keys": CLEAN.replace("{", '{"id": 1, "about": {"tags": [null]}, '),
    "typed": CLEAN.replace('"true"', "true").replace('"1.50"', "1.50"),
    "list of tails": '{"head": "wasp", "tail": ["hive", "nest"]}\n' + CLEAN.splitlines()[2],
    "one list": json.dumps(RECORDS, indent=2),
}


@pytest.mark.parametrize("name", ["pairs.jsonl", "pairs.NDJSON", "pairs.json"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_records_as_people_write_them(load, variant, name):
    assert load(VARIANTS[variant], name)["pairs"].pairs == PAIRS


def test_lists_on_each_line_are_rows(load):
    text = "\n".join(map(json.dumps, PAIRS))
    assert load(text, header=False)["pairs"].pairs == PAIRS


@pytest.mark.parametrize("column", ["relation", "predicate"])
def test_records_name_their_relation_and_group(load, column):
    records = [{"subject": "a", column: name, "object": "b", "group": "g"} for name in "rs"]
    found = load("\n".join(map(json.dumps, records)))
    assert [(r.name, r.group, r.pairs) for r in found.values()] == [
        (name, "g", (("a", "b"),)) for name in "rs"
    ]


def test_predicates_are_never_merged_without_a_word(load):
    text = "\n".join(json.dumps({"head": "a", "predicate": name, "tail": "b"}) for name in "rs")
    assert list(load(text, head_column="tail", tail_column="head")) == ["r", "s"]
    with pytest.raises(relin.RelinError, match="--relation-column rel"):
        load(text.replace("predicate", "rel"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"head": "a", "tail": "b",}', "not valid JSON"),
        ('{"head": "a"}', "has no tail"),
        ('{"head": null, "tail": "b"}', "has no head"),
        ('{"head": NaN, "tail": "b"}', "has no head"),
        ('{"head": "a", "tail": {"text": "b"}}', "has no tail"),
        ('{"head": "a", "tail": []}', "has no tail"),
        ('{"head": "a", "Head": "c", "tail": "b"}', "each key once"),
        ('["a", "b"]', "expected an object"),
    ],
)
def test_a_bad_record_is_named_by_its_line(load, line, message):
    with pytest.raises(relin.RelinError, match=f"pairs.jsonl, line 5: .*{message}"):
        load(f"{CLEAN}\n{line}")
