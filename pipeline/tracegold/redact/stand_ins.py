"""Stand-ins: values of the same shape that belong to nobody, and that cannot be traced back without the key."""

import hmac
import os
import re
import string
from datetime import date, timedelta
from pathlib import Path
from random import Random

from stdnum import luhn
from stdnum.iso7064 import mod_97_10

from tracegold.errors import Problem
from tracegold.redact.detect.credentials import PREFIX
from tracegold.redact.detect.lexicon import word_class
from tracegold.redact.detect.rules import digits
from tracegold.redact.spelling import TOKEN, fill_shape, flat, fold, recase
from tracegold.util import files

KEY_BYTES = 32
# Made-up names, so that a stand-in is hardly ever the name of somebody else in the same trace.
GIVEN = (
    "Al Bel Cal Cor Dal Del El Fen Gal Hal Il Jor Kel Lor Mar Nel Or Per Ros Sel Tal Tor Val Wil",
    "anor aric avin enna erin essa ian ienne ira ivan olin orin ova wen wyn",
)
FAMILY = (
    "Alder Ash Birch Brack Clay Dun Elm Fair Fern Glen Hart Haw Kings Lark Marl Nor Pen Rook Stan Thorn Whit",
    "bourne brook combe cott croft dale fold gate holt hurst leigh mere ridge shaw stead wick worth",
)
TEST_CARDS = {"3": "378282", "5": "555555", "6": "601111"}  # Prefixes of the networks' test numbers.
# By country code, the range that the regulator keeps for fiction, and the length of a number in it.
DRAMA = {"44": ("7700900", 10), "33": ("63998", 9), "49": ("3023125", 10), "61": ("25550", 9)}
TEST_NETWORKS = ["192.0.2", "198.51.100", "203.0.113"]  # RFC 5737
STREET_WORDS = re.compile(
    r"(?i)street|avenue|ave|road|drive|lane|boulevard|blvd|way|court|place|terrace|gardens|close|loop|apt|apartment"
    r"|suite|ste|unit|flat|floor|box|rue|calle|via|rua|avenida|de[sl]|plot|sector|block|[a-zºª]{1,2}"
)
UNSPACED_STREET_NAME = r"[^\W\d路街道巷弄段号號楼樓栋棟幢座单元层室丁目番地階]"
UNSPACED_NAMES = "青松竹梅泉石林山川光明春秋星月花"  # Written alike in Chinese and Japanese.


def load_key(root: Path) -> bytes:
    """Read the project's redaction key, creating it on first use."""
    folder = files.private_dir(root)
    path = folder / "redaction.key"
    with files.locked(folder / "redaction.lock"):
        if not path.exists():
            files.write_atomically(path, os.urandom(KEY_BYTES), 0o600)
    if path.stat().st_mode & 0o077:
        path.chmod(0o600)
    key = path.read_bytes()
    if len(key) < KEY_BYTES:
        raise Problem(f"{files.shown(path)}: not a whole key. Delete it; existing cases do not need it.")
    return key


class StandInGenerator:
    """Makes up values. The same key, value and `attempt` always give the same one."""

    def __init__(self, key: bytes) -> None:
        self._key = key

    def _random(self, value: str, attempt: int) -> Random:
        return Random(hmac.digest(self._key, f"{attempt}:{flat(value)}".encode(errors="replace"), "sha256"))

    def scramble(self, text: str, attempt: int = 0) -> str:
        """Other digits for digits and other letters for letters. A number keeps its length, and hex stays hex."""
        random = self._random(text, attempt)
        letters = "abcdef" if re.fullmatch(r"(?i)[\da-f:-]{12,}", text) else string.ascii_lowercase
        made = [
            random.choice(string.digits if old.isdecimal() else letters.upper() if old.isupper() else letters)
            if old.isalnum()
            else old
            for old in text
        ]
        if made[0] == "0" and text[0] != "0":
            made[0] = random.choice("123456789")
        return "".join(made)

    def name(self, word: str, attempt: int = 0) -> str:
        random = self._random(word, attempt)
        starts, endings = map(str.split, GIVEN if word_class(word) in "Ggm" else FAMILY)
        middle = "".join(random.choice("aeio") + random.choice("lmnrst") for _ in range(attempt // 3))
        return random.choice(starts) + middle + random.choice(endings)

    def birthday(self, readings: list[date], attempt: int) -> date:
        """A date a little earlier, so that an adult stays one, and with only one reading."""
        day = readings[0]
        made = day - timedelta(self._random(day.isoformat(), attempt).randint(20, 340 + 30 * attempt))
        if len(readings) > 1:  # Nothing tells whether 03/11 has the day first, so it has to be right both ways.
            return made.replace(day=made.month)
        return made - timedelta(15 if made.day <= 12 else 0)

    def phone(self, text: str, attempt: int) -> str:
        """A number of the same country and layout that is set aside for fiction, or that nobody can have."""
        if extension := re.search(r"(?<=\d) ?(?:x|ext).*", text):
            return self.phone(text[: extension.start()], attempt) + extension[0]
        number = digits(text)
        random = self._random(number[-9:], attempt)
        code = number[: _country_code_length(text)]
        trunk = "0" if number[len(code) :].startswith("0") else ""
        size = len(number) - len(code + trunk)
        country = code.lstrip("0") or ("44" if trunk and size == 10 else "")
        prefix, length = DRAMA.get(country, ("", 0))
        if attempt < 20 and size == length:
            national = (prefix + f"{random.randrange(10**9):09}")[:size]
        else:
            # North America sets aside 555-0100 to 555-0199. Elsewhere, a number that the country's plan lacks will do.
            line = f"55501{random.randrange(100):02}" if attempt < 20 else f"555{random.randrange(10**4):04}"
            for _ in range(1 if country in ("", "1") else 100):
                area = f"{random.randint(2, 9)}{random.randint(0, 8)}{random.randrange(10**20):020}"
                national = (area[: max(0, size - 7)] + line)[-size:]
                if not _in_use(country, national):
                    break
        supply = iter(code + trunk + national)
        return re.sub(r"\d", lambda _: next(supply), text)

    def card(self, text: str, last_four: str, attempt: int) -> str:
        """A valid number in the network's test range, with this ending."""
        number = digits(text)
        middle = self.scramble(number, attempt)[7:-4]
        start = TEST_CARDS.get(number[0], "400000")
        candidates = (f"{start}{digit}{middle}{last_four}" for digit in string.digits)
        return fill_shape(next(filter(luhn.is_valid, candidates)), text)

    def iban(self, text: str, attempt: int) -> str:
        """A valid IBAN of the same country, at a bank that does not exist."""
        old = flat(text).upper()
        account = re.sub(r"\d", "0", re.sub("[A-Z]", "X", old[4:9])) + self.scramble(old, attempt)[9:]  # No such bank.
        return recase(fill_shape(old[:2] + mod_97_10.calc_check_digits(account + old[:2]) + account, text), text)

    def ip(self, text: str, attempt: int) -> str:
        """An address in a range that is reserved."""
        random = self._random(text, attempt)
        if ":" in text:
            return f"2001:db8::{random.randrange(2**16):x}:{random.randrange(2**16):x}"
        if attempt < 10:
            return f"{random.choice(TEST_NETWORKS)}.{random.randint(1, 254)}"
        return f"{random.randint(240, 254)}.{random.randrange(256)}.{random.randrange(256)}.{random.randrange(256)}"

    def national_id(self, text: str, attempt: int) -> str:
        made = self.scramble(text, attempt)
        return "9" + made[1:] if re.fullmatch(r"\d{3}\D?\d\d\D?\d{4}", text) else made  # No SSN starts with 9.

    def secret(self, text: str, attempt: int) -> str:
        """A key with the same provider's prefix. EXAMPLE tells readers and secret scanners that it is not real."""
        found = re.match(PREFIX, text)
        prefix = found[0] if found and len(text) > found.end() + 11 else ""
        made = self.scramble(text[len(prefix) :], attempt)
        return prefix + (made[:-7] + "EXAMPLE" if len(made) > 15 and re.search("[A-Za-z]", made) else made)

    def address(self, text: str, attempt: int) -> str:
        """An address with other names and numbers. Words such as Street stay."""

        def other(token: re.Match[str]) -> str:
            if token[0].isdecimal():
                return self.scramble(token[0] + flat(text), attempt)[: len(token[0])]
            if STREET_WORDS.fullmatch(token[0]):
                return token[0]
            return recase(self.name(fold(token[0]) + "street", attempt), token[0])

        return TOKEN.sub(other, text)

    def unspaced_address(self, text: str, attempt: int) -> str:
        """A Chinese or Japanese address with other names and numbers. Characters such as 路 and 丁目 stay."""
        random = self._random(text, attempt)
        named = re.sub(UNSPACED_STREET_NAME, lambda _: random.choice(UNSPACED_NAMES), text)
        return re.sub(r"\d+", lambda found: self.scramble(found[0] + flat(text), attempt)[: len(found[0])], named)


def _in_use(country: str, number: str) -> bool:
    import phonenumbers

    return phonenumbers.is_valid_number(phonenumbers.PhoneNumber(int(country or 1), int(number)))


def _country_code_length(text: str) -> int:
    import phonenumbers

    number = digits(text)
    if not text.startswith(("+", "00")) and (len(number) < 12 or number[0] == "0"):
        return int(len(number) == 11 and number[0] == "1")
    zeros = len(number) - len(number.lstrip("0"))
    codes = phonenumbers.COUNTRY_CODE_TO_REGION_CODE
    sizes = (size for size in (1, 2, 3) if int(number[zeros : zeros + size] or 0) in codes)
    return min(zeros + next(sizes, 0), max(0, len(number) - 5))
