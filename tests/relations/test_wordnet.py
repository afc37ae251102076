"""The source `wordnet` is large, and is what its script makes of WordNet."""

import os
import sys
from pathlib import Path

import pytest

import relin
from helpers import ROOT, lacking, run


def test_each_relation_is_large_and_of_its_kind():
    relations = relin.load_relations("wordnet")
    assert all(500 <= len(each.heads) <= 3000 for each in relations.values())
    assert {each.group for each in relations.values()} == {"Derivational", "Lexicographic"}
    for name, pair in {
        "antonym": ("long", "short"),
        "antonym-same-stem": ("happy", "unhappy"),
        "adverb-adjective": ("luckily", "lucky"),
        "verb-noun": ("read", "reader"),
        "noun-hypernym": ("loan", "debt"),
    }.items():
        assert [each.name for each in relations.values() if pair in each.pairs] == [name]


@pytest.mark.slow
def test_the_script_writes_the_shipped_files(tmp_path):
    if not Path(os.environ.get("WNSEARCHDIR", "/usr/share/wordnet"), "data.noun").exists():
        lacking("WordNet is not installed (Debian's wordnet-base)")
    run(sys.executable, ROOT / "tools/build_wordnet.py", "--out", tmp_path)
    assert relin.load_relations(tmp_path).checksum == relin.load_relations("wordnet").checksum
