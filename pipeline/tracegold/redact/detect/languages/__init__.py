"""The cues of each language, which are the TOML files beside this one. `en.toml` explains their keys."""

import re
import tomllib
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path

from tracegold.redact.spelling import UNSPACED, fold

WORD = re.compile(rf"[{UNSPACED}]|[^\W\d_{UNSPACED}]++")  # In a script without spaces, each character is a word.
LONGEST_PHRASE = 8  # Words.
SAMPLE = 400  # Characters that tell a text's language.


def _read(path: Path) -> dict[str, list[str]]:
    lists = tomllib.loads(path.read_text(encoding="utf-8"))
    lists |= {f"label.{kind}": phrases for kind, phrases in lists.pop("label", {}).items()}
    return {key: [phrase.strip() for phrase in phrases.split(",")] for key, phrases in lists.items()}


LANGUAGES = {path.stem: _read(path) for path in sorted(Path(__file__).parent.glob("*.toml"))}


def words(text: str) -> list[str]:
    """The words of a text, without case or accents."""
    return WORD.findall(text.lower()) if text.isascii() else list(map(fold, WORD.findall(text)))


def listed(*keys: str) -> list[str]:
    """The phrases under these keys in all languages, as they are written."""
    return [phrase for lists in LANGUAGES.values() for key in keys for phrase in lists.get(key, [])]


def pattern(*keys: str) -> str:
    """A regex for the phrases under these keys in all languages, the longest first."""
    phrases = sorted(set(listed(*keys)), key=lambda phrase: (-len(phrase), phrase))
    return "|".join(re.escape(phrase).replace("'", "['’]") for phrase in phrases)


class Phrases:
    """Phrases to look up by their words, each with the key that lists it."""

    def __init__(self, keys: tuple[str, ...], languages: list[str]) -> None:
        self._keys = {
            tuple(words(phrase)): key.removeprefix("label.")
            for language in languages
            for key in keys
            for phrase in LANGUAGES[language].get(key, [])
        }
        self._starts = {phrase[0] for phrase in self._keys}

    def __contains__(self, word: str) -> bool:
        return (word,) in self._keys

    def find(self, said: list[str]) -> Iterator[tuple[str, int, int]]:
        """The key, start and end of each phrase in a list of `words`. Of two that overlap, the longer counts."""
        done = 0
        for start in [place for place, word in enumerate(said) if word in self._starts]:
            for end in range(min(start + LONGEST_PHRASE, len(said)), max(start, done), -1):
                if start >= done and (key := self._keys.get(tuple(said[start:end]))):
                    yield key, start, end
                    done = end

    def within(self, said: list[str]) -> bool:
        return any(self.find(said))

    def ending(self, said: list[str]) -> str | None:
        """The key of the longest phrase that ends a list of `words`."""
        tails = (tuple(said[-size:]) for size in range(min(LONGEST_PHRASE, len(said)), 0, -1))
        return next((self._keys[tail] for tail in tails if tail in self._keys), None)


@cache
def phrases(*keys: str, language: str | None = None) -> Phrases:
    """The phrases under these keys, in one language or in all."""
    return Phrases(keys, [language] if language else list(LANGUAGES))


@cache
def labels(*, english: bool = True) -> Phrases:
    """What the languages call each kind of value. Where two differ on a word, English decides."""
    keys = {key for lists in LANGUAGES.values() for key in lists if key.startswith("label.")}
    others = [language for language in LANGUAGES if language != "en"]
    return Phrases(tuple(sorted(keys)), [*others, "en"] if english else others)


@cache
def _common_words() -> dict[str, set[str]]:
    keys = ("common", "articles", "question", "your", "me")
    return {
        language: {word for key in keys for phrase in LANGUAGES[language].get(key, []) for word in words(phrase)}
        for language in ["en", *LANGUAGES]
    }


@lru_cache(maxsize=256)
def language_of(text: str) -> str:
    """The language whose common words a text uses most. English wins a tie."""
    said = set(words(text[:SAMPLE]))
    common = _common_words()
    return max(common, key=lambda language: len(said & common[language]))
