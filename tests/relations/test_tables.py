import csv
import io
import warnings

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import relin

PAIRS = (("null", "nan"), ("NA", "true"), ("007", "a/b"), ("new_york", "São Paulo"))
BODY = "".join(f"{head},{tail}\n" for head, tail in PAIRS)
CLEAN = "head,tail\n" + BODY


@pytest.fixture
def load(tmp_path):
    def load(text, name="pairs.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return relin.load_relations(tmp_path / name, **options)

    return load


VARIANTS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "empty rows": "\n,\n" + CLEAN.replace("\n", "\n\n , \n"),
    "spaces": CLEAN.replace(",", " ,\u00a0 "),
    "quoted": '"head" , "tail"\n' + "".join(f'"{h}" , "{t}" \n' for h, t in PAIRS),
    "repeats": CLEAN + BODY,
    "title": "My pairs\n\n" + CLEAN,
    "padded title": "My pairs,\n,\n" + CLEAN,
    "header case": "HEAD, Tail\n" + BODY,
    "other header": "Subject,Object\n" + BODY,
    "swapped": "tail,head\n" + "".join(f"{t},{h}\n" for h, t in PAIRS),
    "index": ",head,tail\n" + "".join(f"{n},{h},{t}\n" for n, (h, t) in enumerate(PAIRS)),
    "notes": "head,tail,note\n" + BODY.replace("nan", "nan,odd"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "decomposed": CLEAN.replace("ã", "a\u0303"),
    "no last newline": CLEAN.strip(),
}


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(load, variant, separator):
    with warnings.catch_warnings(action="error"):
        assert load(VARIANTS[variant].replace(",", separator))["pairs"].pairs == PAIRS


def test_without_a_header_the_first_row_is_asked_about(load):
    with pytest.raises(relin.RelinError, match="'null, nan' could name the columns"):
        load("null,nan\nbee,hive\n")
    with warnings.catch_warnings(action="error"):
        assert load(BODY, header=False)["pairs"].pairs == PAIRS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("country,capital\nperu,lima\n", "line 1.*could name the columns or be a pair"),
        ("Land,Hauptstadt\nperu,lima\n", "line 1.*could name the columns"),
        ("up,down\nhead,tail\nin,out\n", "line 2.*looks like the header"),
        (CLEAN + "head,tail\n", "line 6.*header again"),
        (CLEAN + "lonely\n", "line 6.*has no tail"),
        (CLEAN + ",lonely\n", "line 6.*has no head"),
        (CLEAN + "yes, we can,no\n", "line 6.*more than the 2 columns"),
        (CLEAN + '"open,x\ny,z\n', "line 6.*quotation mark"),
        ("k,peru,lima\nk,chad,ndjamena\n", "--head-column"),
        ("p;q,r\ns;t,u\n", "--separator"),
        ("head,tail,tail\na,b,c\n", "two columns"),
        ("head,tail\n", "no pairs"),
        ("one\ntwo\n", "line 1.*one cell"),
        ("my big dog\na big cat\n", "line 1.*one cell"),
        ("", "no pairs"),
        (CLEAN.encode("cp1252"), "line 5: not UTF-8.*--encoding"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("head,tail\na,b\n".encode("utf-16-le"), "not UTF-8"),
    ],
)
@pytest.mark.filterwarnings("ignore::relin.RelinWarning")
def test_what_is_ambiguous_or_broken_names_the_file_line_and_cause(load, text, message):
    with pytest.raises(relin.RelinError, match=rf"pairs\.csv.*{message}"):
        load(text)


def test_options_settle_what_is_ambiguous(load):
    text, pair = "country,capital\nperu,lima\n", ("peru", "lima")
    assert load(text, header=True)["pairs"].pairs == (pair,)
    assert load(text, header=False)["pairs"].pairs == (("country", "capital"), pair)
    with pytest.raises(relin.RelinError, match="could be the header"):
        load("By,me\n" + text, header=True)
    named = load("By,me\n" + text, head_column="Capital", tail_column="country")
    assert named["pairs"].pairs == (pair[::-1],)
    assert load("k,peru,lima\n", header=False, relation_column=1)["k"].pairs == (pair,)
    assert load(CLEAN.encode("cp1252"), encoding="cp1252")["pairs"].pairs == PAIRS
    assert load(CLEAN.replace(",", "|"), separator="|")["pairs"].pairs == PAIRS
    with pytest.raises(relin.RelinError, match="Did you mean 'capital'"):
        load(text, head_column="country", tail_column="captial")


def test_one_table_holds_many_relations(load):
    header = "Relation;head;tail\n"
    found = load(f"{header}r;a;b\ns;c, d;e\n{header}R;f;g\n")
    assert {name: r.pairs for name, r in found.items()} == {
        "r": (("a", "b"), ("f", "g")),
        "s": (("c, d", "e"),),
    }


def test_a_txt_export_with_a_header_is_a_table(load):
    assert load(CLEAN.replace(",", "\t"), "pairs.txt")["pairs"].pairs == PAIRS
    text = "male\tfemale\nsir\tmadam/lady\n"
    with pytest.raises(relin.RelinError, match="line 1.*could name the columns"):
        load(text, "pairs.txt")
    assert len(load(text, "pairs.txt", header=True)["pairs"].pairs) == 1
    assert len(load(text, "pairs.txt", header=False)["pairs"].pairs) == 3


def test_data_frames():
    frame = pd.DataFrame(list(PAIRS), columns=["from", "to"])
    assert relin.load_relations(frame)["relation"].pairs == PAIRS
    assert list(relin.load_relations(frame.assign(relation=list("aabb")))) == ["a", "b"]
    lists = pd.DataFrame({"head": ["a"], "tail": [["x", "y"]]})
    assert relin.load_relations(lists)["relation"].pairs == (("a", "x"), ("a", "y"))
    with pytest.raises(relin.RelinError, match="keep_default_na"):
        relin.load_relations(pd.read_csv(io.StringIO(CLEAN.replace("nan", "x"))))


TEXTS = st.text("ab ,;\"'/_é=", min_size=1).map(lambda text: " ".join(text.split())).filter(bool)


@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, unique=True), st.sampled_from(",;\t"))
def test_what_a_csv_writer_writes_is_read_back(tmp_path_factory, pairs, separator):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("head", "tail"), *pairs])
    assert relin.load_relations(path, keep_identifiers=True)["written"].pairs == tuple(pairs)


TRIPLES = [("bee", "lives_in", "hive"), ("wasp", "lives_in", "nest"), ("ant", "eats", "leaf")]
BY_RELATION = {"lives_in": (("bee", "hive"), ("wasp", "nest")), "eats": (("ant", "leaf"),)}


def lines(rows, separator=","):
    return "".join(separator.join(row) + "\n" for row in rows)


def pairs_of(relations):
    return {name: relation.pairs for name, relation in relations.items()}


@pytest.mark.parametrize("header", ["head relation tail", "h r t", "entity1 Predicate entity2"])
@pytest.mark.parametrize(("name", "separator"), [("a.csv", ";"), ("a.txt", "\t"), ("a.txt", " ")])
def test_triples_with_a_header(load, header, name, separator):
    with warnings.catch_warnings(action="error"):
        assert pairs_of(load(lines([header.split(), *TRIPLES], separator), name)) == BY_RELATION


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.txt", "\t"), ("a.txt", " ")])
def test_triples_without_a_header(load, name, separator):
    with pytest.raises(relin.RelinError, match="--relation-column 2"):
        load(lines(TRIPLES, separator), name)
    with warnings.catch_warnings(action="error"):
        assert pairs_of(load(lines(TRIPLES, separator), name, relation_column=2)) == BY_RELATION
        assert list(load(lines(TRIPLES[:2], separator), name)) == ["lives_in"]


@pytest.mark.parametrize(
    "text",
    [
        lines((head, tail, relation) for head, relation, tail in TRIPLES),
        lines((relation, head, tail) for head, relation, tail in TRIPLES),
        "bee,hive,0.9\nwasp,hive,0.4\n",
        "1,wasp,hive\n2,wasp,nest\n",
        "go,went,gone\nsee,saw,seen\n",
    ],
)
def test_three_columns_that_may_not_be_triples_name_the_option(load, text):
    with pytest.raises(relin.RelinError, match="--relation-column 2"):
        load(text)


def test_a_group_column_is_used(load):
    text = "Group,relation,from,to\nNature,r,a,b\n,r,c,d\nnature.,s,e,f\n,t,g,h\n"
    for found in [
        load(text),
        load(text.replace("Group", "kind"), group_column="kind"),
        relin.load_relations(pd.read_csv(io.StringIO(text))),
    ]:
        assert [relation.group for relation in found.values()] == ["Nature", "Nature", "Other"]
        assert found["r"].pairs == (("a", "b"), ("c", "d"))


def test_a_group_column_never_changes_the_pairs(load):
    (relation,) = load("member,group\nwolf,pack\n", header=True).values()
    assert (relation.pairs, relation.group) == ((("wolf", "pack"),), "Other")
    (relation,) = load("head,tail,group\na,b,x\nc,d,y\n", where="all").values()
    assert (relation.pairs, relation.group) == ((("a", "b"), ("c", "d")), "Other")


@pytest.mark.parametrize("name", ["pairs.csv", "pairs.jsonl", "triples.txt"])
def test_each_form_of_the_reference_pairs(reference, name):
    expected = pd.read_csv(reference / "cases/pairs.csv").itertuples(index=False, name=None)
    with warnings.catch_warnings(action="error"):
        (relation,) = relin.load_relations(reference / "cases" / name).values()
    assert relation.pairs == tuple(expected)
