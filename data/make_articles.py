#!/usr/bin/env python3
"""Write articles.parquet beside this script: short generated texts on four subjects.

Needs the PyPI package pyarrow.
"""

import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

ARTICLES = 240
# Each subject's nouns, the most frequent first, and its verbs.
SUBJECTS = {
    "astronomy": (
        "telescope star planet orbit galaxy comet moon eclipse nebula asteroid crater observatory",
        "eclipses circles outshines reveals tracks",
    ),
    "cooking": (
        "oven sauce dough butter garlic onion pan soup flour pepper recipe chef",
        "thickens browns seasons warms softens",
    ),
    "finance": (
        "bank loan market bond investor profit share currency dividend tax budget lender",
        "raises funds outbids repays devalues",
    ),
    "football": (
        "goal striker match referee keeper penalty coach league defender stadium corner fan",
        "tackles beats cheers blocks marks",
    ),
}
SENTENCES = [
    "The {0} {verb} the {1}.",
    "After the {0}, each {1} {verb} another {2}.",
    "No {0} {verb} the {1} without its {2}.",
    "Why is it that this {0} never {verb} that {1}?",
]


def sentence(rng: random.Random, subject: str) -> str:
    nouns, verbs = (words.split() for words in SUBJECTS[subject])
    chosen = rng.choices(nouns, [1 / rank for rank in range(1, len(nouns) + 1)], k=3)
    return rng.choice(SENTENCES).format(*chosen, verb=rng.choice(verbs))


def main() -> None:
    rng = random.Random(0)
    subjects = [rng.choice(list(SUBJECTS)) for _ in range(ARTICLES)]
    bodies: list[str | None] = []
    for subject in subjects:
        own = [sentence(rng, subject) for _ in range(rng.randint(6, 10))]
        bodies.append(" ".join([*own, sentence(rng, rng.choice(list(SUBJECTS)))]))
    # A reprint, and an article without text.
    subjects[-2], bodies[-2], bodies[-1] = subjects[0], bodies[0], None
    table = pa.table({"id": range(ARTICLES), "subject": subjects, "body": bodies})
    pq.write_table(table, Path(__file__).with_name("articles.parquet"), compression="zstd")


if __name__ == "__main__":
    main()
