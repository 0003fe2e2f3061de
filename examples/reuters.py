"""Find the news stories on a topic, and the passage that says so.

The data is Reuters-21578, Distribution 1.0 (Lewis; Reuters Ltd.; Carnegie Group), for research use.
"""

from functools import cache

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

import bagwise as bw

# Zhang, He, Si and Lawrence (2013) do not name their four topics. These are an inference: the
# paper's bag counts are about twice their numbers of stories.
TOPICS = ("money-fx", "grain", "trade", "corn")


@cache
def _stories() -> list[tuple[str, list[str]]]:
    rows = bw.datasets.fetch("reuters")[0].to_pylist()
    return [(f"{row['title']}\n\n{row['text']}".strip(), row["topics"]) for row in rows]


def reuters_documents(topic: str, seed: int = 0) -> tuple[list[str], np.ndarray]:
    """Every story on `topic`, and as many drawn from those on other topics."""
    on_topic = [text for text, topics in _stories() if topic in topics]
    others = [text for text, topics in _stories() if topics and topic not in topics]
    drawn = np.random.default_rng(seed).choice(len(others), len(on_topic), replace=False)
    return on_topic + [others[row] for row in drawn], np.repeat([1, 0], len(on_topic))


def paper_builder() -> bw.TextBuilder:
    """Tf-idf reduced to 249 dimensions. The window gives about two a story, as in the paper."""
    return bw.TextBuilder(window=120, stride=120, n_components=249)


def reuters_bags(topic: str, seed: int = 0) -> tuple[bw.Bags, np.ndarray]:
    """One of the paper's four sets. As there, the builder sees all stories, though no labels."""
    documents, y = reuters_documents(topic, seed)
    return paper_builder().fit_transform(documents), y


def main() -> float:
    """Print and return the accuracy on held-out stories about corn."""
    documents, y = reuters_documents("corn")
    train, test, y_train, y_test = train_test_split(documents, y, stratify=y, random_state=0)
    model = make_pipeline(bw.TextBuilder(window=30), bw.MILEAGE()).fit(train, y_train)
    accuracy = model.score(test, y_test)
    print(f"Accuracy on {len(test)} held-out stories: {accuracy:.3f}")

    bags = model[0].transform(test)
    scores = np.concatenate(model[-1].instance_scores(bags))
    print("Strongest passage:", " ".join(bags.instance_info["text"][scores.argmax()].split()))
    return accuracy


if __name__ == "__main__":
    main()
