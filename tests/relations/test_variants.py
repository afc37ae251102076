"""Two spellings of a word do not change a relation's shape."""

import pytest

import relin

SAME = (
    "colourless/colorless odour/odor behaviour/behavior realise/realize analysing/analyzing "
    "authorisation/authorization over-used/overused over-emphasised/overemphasized centre/center "
    "defenceless/defenseless catalogue/catalog forgetable/forgettable traveler/traveller "
    "instalation/installation enrol/enroll enrolment/enrollment likeable/likable "
    "judgement/judgment ageing/aging ice_cream/ice-cream"
)
DIFFERENT = (
    "cat/cot pup/pub desert/dessert four/for mourning/morning prise/prize diner/dinner "
    "hoping/hopping later/latter singeing/singing dyeing/dying hop/hope acre/acer god/good "
    "1-2/12 -1/1 cat/cats"
)


def shapes(words):
    """The shape with both words as the tails of one head, and as the heads of one tail."""
    pairs = [("x", word) for word in words.split("/")]
    return [relin.Relation("r", own).shape for own in (pairs, [pair[::-1] for pair in pairs])]


@pytest.mark.parametrize("words", SAME.split())
def test_spellings_of_one_word(words):
    assert shapes(words) == ["one-to-one", "one-to-one"]


@pytest.mark.parametrize("words", DIFFERENT.split())
def test_different_words(words):
    assert shapes(words) == ["one-to-many", "many-to-one"]


def test_words_are_one_only_where_they_share_a_partner():
    apart = [("refile", "refiled"), ("refill", "refilled")]
    assert relin.Relation("r", apart).shape == "one-to-one"
    shared = [("ash", "color"), ("ash", "colour"), ("sky", "colour")]
    assert relin.Relation("r", shared).shape == "many-to-one"


def test_all_of_morphology_is_one_to_one(bats):
    relations = relin.load_relations("extended-bats").select(["Inflectional", "Derivational"])
    assert {relation.shape for relation in relations.values()} == {"one-to-one"}
