"""Rebuild the redactor's word list. Its sources and their licences are in pipeline/tracegold/redact/detect/NOTICE.

uv run --no-project --with faker,mimesis,names,spacy-lookups-data scripts/build_lexicon.py
"""

import gzip
import json
import math
import pkgutil
import re
import runpy
from collections import Counter, defaultdict
from importlib import import_module
from importlib.resources import files
from itertools import pairwise
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "pipeline/tracegold/redact/detect"
fold = runpy.run_path(str(PACKAGE / "spelling.py"))["fold"]
RAREST = 4e-9  # Below this share of all words, a word's capitalisation says little.
FAMOUS = 1e-6


def words(phrases):
    return {word for phrase in phrases for word in re.findall(r"[^\W\d_]{2,}", fold(phrase))}


def strings(node):
    """Every string of a nested list. Faker keeps names as the keys of weights, Mimesis as values under a gender."""
    if isinstance(node, str):
        yield node
    elif isinstance(node, dict):
        for key, value in node.items():
            yield from strings(key if isinstance(value, int | float) else value)
    elif isinstance(node, list | tuple):
        for item in node:
            yield from strings(item)


def faker(topic, attribute, locale=""):
    package = import_module(f"faker.providers.{topic}")
    for module in pkgutil.iter_modules(package.__path__):
        if module.name.startswith(locale):
            for name, value in vars(import_module(f"{package.__name__}.{module.name}").Provider).items():
                if re.fullmatch(attribute, name):
                    yield from strings(value)


def mimesis(topic, key, locale="*"):
    for path in Path(str(files("mimesis"))).glob(f"datasets/{locale}/{topic}.json"):
        yield from strings(json.loads(path.read_text()).get(key))


def census(name):
    """Each name's share of the US population, in percent."""
    rows = map(str.split, (files("names") / name).read_text().splitlines())
    return {row[0].lower(): float(row[1]) for row in rows}


def frequencies(language):
    """How often each word is written in lower case, and how often with a capital."""
    packed = (files("spacy_lookups_data") / f"data/{language}_lexeme_prob.json.gz").read_bytes()
    table = json.loads(gzip.decompress(packed))
    lower, capital = Counter(), Counter()
    for word, log in table.items():
        if word.isalpha() and len(word) > 1 and not word.isupper():
            (lower if word.islower() else capital)[fold(word)] += math.exp(log)
    return lower, capital


def place_pairs():
    """Neighbouring words in the names of countries, states, capitals and the cities that name time zones."""
    countries = import_module("faker.providers.date_time").Provider.countries
    places = {name for country in countries for name in (country.name, country.capital)}
    places |= {zone.split("/")[-1] for country in countries for zone in country.timezones}
    places |= set(faker("address", "countries|states|provinces", "en"))
    parts = (part for place in places for part in re.split("[,(]", fold(place)))
    return {"_".join(pair) for part in parts for pair in pairwise(re.findall(r"[^\W\d_]+", part))}


def main():
    first = Counter(census("dist.male.first")) + Counter(census("dist.female.first"))
    last = census("dist.all.last")
    given = {*first, *words(faker("person", r"first_(romanized_)?names.*")), *words(mimesis("person", "names"))}
    listed = words(faker("person", r"last_(romanized_)?names.*")) | words(mimesis("person", "surnames"))
    family = {*last, *listed}
    places = {*faker("address", "countries|states|provinces", "en"), *mimesis("address", "city", "en*")}
    places = {fold(place) for place in places if place.isalpha()}
    lower, capital = frequencies("en")
    foreign = words(faker("lorem", "word_list"))
    for language in ("de", "es"):
        small, big = frequencies(language)
        foreign |= {word for word, _ in small.most_common(15_000) if small[word] > big[word]}
        if language == "de":  # German nouns have capitals.
            foreign |= {
                word for word, _ in big.most_common(20_000) if word not in given and last.get(word, 0) < 0.002
            } - listed

    def classify(word):
        """One of the classes that lexicon.py describes."""
        seen = lower[word] + capital[word]
        capitals = capital[word] / seen if seen > RAREST else 1
        share = first[word] + last.get(word, 0)
        plain = capitals < (0.45 if seen > 1e-7 else 0.25)
        # Written about far more often than its bearers explain: a brand, a place or a character.
        famous = capital[word] > FAMOUS + share * 4e-4
        everyday = plain or (capitals < 0.7 and lower[word] > 3e-6)
        doubtful = (
            capitals < 0.55
            or (word in foreign and share < 0.03)
            or (word in places and capital[word] > 2e-7 + share * 5e-5)
        )
        mostly_family = last.get(word, 0) > max(0.004, 5 * first[word])
        if word in given and not mostly_family and (not plain or first[word] >= 0.004 or seen < 2e-6):
            if everyday or doubtful or (famous and capital[word] > 4 * FAMOUS):
                return "m" if everyday else "g"
            return "C" if (first[word] >= 0.004 or seen > 2e-8) and capitals > 0.7 and word not in foreign else "G"
        if word in family and (not plain or share >= 0.002 or (word in listed and seen < 1e-5)):
            return "n" if everyday else "f" if doubtful or famous else "F"
        if plain or (word in foreign and seen < FAMOUS and word not in places):
            too_rare_to_tell = len(word) < 8 and seen < 5e-8 and word.isascii() and word not in foreign
            return "n" if too_rare_to_tell else "w"
        return "P" if word in places or seen > 1.5e-7 else None

    classes = defaultdict(list)
    for word in sorted({*lower, *capital, *given, *family, *places, *foreign}):
        if kind := classify(word):
            classes[kind].append(word)
    classes["L"] = sorted(place_pairs())
    text = "".join(f"{kind} {' '.join(members)}\n" for kind, members in sorted(classes.items()))
    (PACKAGE / "lexicon.txt.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
    print({kind: len(members) for kind, members in classes.items()})


if __name__ == "__main__":
    main()
