import numpy as np
import pandas as pd
import pytest
import snowballstemmer
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer

from bagwise import TextBuilder
from bagwise._builders.passages import find_words, split_passages
from bagwise._support.messages import Note

WORDS = "The of Trading traded wheat corn prices price Bank banks rates oil ships café 1987"


def documents(count, seed=0):
    rng = np.random.default_rng(seed)
    return [" ".join(rng.choice(WORDS.split(), rng.integers(3, 25))) for _ in range(count)]


def analyse(text):
    kept = [word for word in text.lower().split() if word not in ENGLISH_STOP_WORDS]
    return snowballstemmer.stemmer("english").stemWords(kept)


@pytest.mark.parametrize("n_components", [None, 4])
def test_vectors_match_scikit_learn(n_components):
    train, test = [*documents(30), "lonely corn"], [*documents(5, seed=1), "unseen wheat"]
    builder = TextBuilder(window=6, n_components=n_components).fit(train)
    bags = builder.transform(test)
    reference = TfidfVectorizer(analyzer=analyse, sublinear_tf=True, min_df=2).fit(train)
    assert builder.terms_ == reference.get_feature_names_out().tolist()
    pca = PCA(4, svd_solver="full").fit(reference.transform(train).toarray())
    for found, texts in [
        (bags.instances, bags.instance_info["text"]),
        (bags.global_features, test),
    ]:
        wanted = reference.transform(texts).toarray()
        if n_components:
            assert_allclose(found, pca.transform(wanted), atol=1e-8)
        else:
            assert_allclose(found.toarray(), wanted)


@given(st.text("ab É.!'\n 中ि", max_size=60), st.sampled_from(["window", "sentence", "paragraph"]))
def test_passages_hold_every_word_once_where_their_offsets_say(text, unit):
    cut = split_passages(text, unit, 3, 2)
    covered = set()
    for first, size, start, stop in zip(
        cut.first_word, cut.n_words, cut.start, cut.stop, strict=True
    ):
        assert find_words(text[start:stop]) == cut.words[first : first + size]
        covered.update(range(first, first + size))
    assert covered == set(range(len(cut.words)))


def test_sentences_and_paragraphs():
    text = "Dr. Li paid 3.5 dlrs in the U.S. today. Why?\nNo idea\r\n\r\nnext 下雨。好"
    wanted = {
        "sentence": [
            "Dr. Li paid 3.5 dlrs in the U.S. today.",
            "Why?",
            "No idea",
            "next 下雨。",
            "好",
        ],
        "paragraph": text.split("\r\n\r\n"),
    }
    for unit, passages in wanted.items():
        info = TextBuilder(unit=unit, min_df=1).fit_transform([text]).instance_info
        assert info["text"].tolist() == passages
        assert [text[a:b] for a, b in zip(info["start"], info["stop"], strict=True)] == passages


def test_an_embedding_sees_passages_and_whole_documents():
    builder = TextBuilder(window=2, stride=2, embed=lambda texts: [[len(t), 1] for t in texts])
    bags = builder.fit_transform(pd.Series(["a bb ccc dddd", "e"], index=[7, 3]))
    assert_array_equal(bags.instances[:, 0], [4, 8, 1])
    assert_array_equal(bags.global_features[:, 0], [13, 1])


def test_blank_documents_and_too_many_components_are_noted():
    with pytest.warns(Note, match="only 4 of the 249"):
        builder = TextBuilder(n_components=249).fit(documents(5))
    with pytest.warns(Note, match="No words were found in '1'"):
        assert builder.transform(["corn", " "]).sizes.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({}, "one string", "list of documents"),
        ({}, ["corn", None], "bag 1 is of type NoneType"),
        ({}, ["the", "of"], "No term occurs"),
        ({"stem": "klingon"}, ["corn"], "stem must be"),
        ({"stop_words": "french"}, ["corn"], "list of words"),
        ({"window": 5, "stride": 6}, ["corn"], "stride must be"),
        ({"embed": lambda texts: [[1.0]]}, ["a", "b"], "a row for each"),
        ({"embed": lambda texts: [[np.nan]]}, ["a"], "NaN"),
    ],
)
def test_mistakes(settings, X, message):
    with pytest.raises(ValueError, match=message):
        TextBuilder(**settings).fit_transform(X)
