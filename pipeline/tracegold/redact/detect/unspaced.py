"""Finds names and addresses in Chinese, Japanese and Korean, where no space or capital shows where a word ends."""

import re
from collections.abc import Iterator
from functools import cache

import regex

from tracegold.redact.detect.languages import LANGUAGES, pattern
from tracegold.redact.spelling import UNSPACED, TextSpan

SCRIPT = re.compile(f"[{UNSPACED}]")
# After "my name is", or before an honorific.
INTRODUCED = (
    r"(?:我叫|我的名字是|姓名[:：是] ?|名前は|氏名[:：] ?|이름은 )"
    r"\K(?:\p{Han}{2,4}|\p{Katakana}{2,10}|\p{Hangul}{2,3})"
    r"|(?<![\p{Han}お])(?!皆|客)\p{Han}{1,5}(?=さん|様|と申します)|\p{Han}{1,3}(?=先生|女士|小姐)"
    r"|(?<!\p{Hangul})(?!고객)\p{Hangul}{3}(?= ?[님씨]|입니다)"
)
KANA = r"[\p{Katakana}ー]"
# A character of a Chinese given name.
GIVEN = r"(?:(?!先生|女士|小姐|[的是在和与了说要想住今出现请有已于及或就都也不把被给])\p{Han})"
# After a Japanese family name, these make it a place's or a firm's.
PLACE_OR_FIRM = r"\p{Han}{0,3}?[県府市区町村駅港線店社寺城湖]|\p{Han}{0,2}?(?:大学|銀行|電|工業|商事|製|病院|建設|技研)"
AREA = r"(?:(?![省市区區县縣镇在于是到往至址])\p{Han})"  # A character of a Chinese street's name.
# The town stays, so each starts after it.
ADDRESSES = [
    # 文一路88号3栋502室
    rf"{AREA}{{1,8}}(?:路|街|道|巷|弄|胡同|村)(?:[\d一二三四五六七八九]{{1,3}}段)?(?:\d{{1,4}}[巷弄]){{0,2}}"
    rf" ?\d{{1,5}} ?[号號](?![线線])(?:{AREA}{{0,8}}?[A-Z\d]{{1,5}} ?(?:号楼|栋|棟|幢|座|单元|楼|樓|层|室)){{0,4}}",
    # 阳光小区3栋502室
    rf"{AREA}{{1,8}}(?:小区|花园|公寓|大厦|苑)(?:[A-Z\d]{{1,5}} ?(?:号楼|栋|幢|座|单元|楼|层|室)){{1,4}}",
    # 神南1丁目2番3号, 神南1-2-3
    r"(?<=\p{Han}[市区町村郡])(?:(?![市区郡])[\p{Han}ヶケのが]){1,10}?"
    r"(?:[\d一二三四五六七八九十]{1,3}丁目(?:\d{1,4}(?:番地?|号|[-−ー](?=\d))?){0,3}"
    r"|\d{1,4}(?:[-−ー]\d{1,4}){1,3}|\d{1,4}番地?(?:\d{1,4}号?)?)"
    rf"(?: ?(?:{KANA}|[\p{{Han}}A-Za-z]){{2,20}}+ ?\d{{1,4}}(?:号室|階|F\b|(?<=\d{{3}})))?",
]
POSTCODE = re.compile(r"〒 ?(\d{3}-?\d{4})")


def _any(language: str, key: str) -> str:
    return "|".join(sorted(LANGUAGES[language][key], key=len, reverse=True)).replace("，", ",")


@cache
def _name_patterns() -> list[regex.Pattern[str]]:
    """Compile the patterns for names, the most trusted first. Each capture of the group `v` is a part of a name."""
    labels = "|".join(label for label in pattern("label.name", "label.person").split("|") if SCRIPT.match(label))
    part = rf"(?P<v>\p{{Han}}{{1,5}}+(?<![部課係者様])|{KANA}{{2,12}}+)"
    chinese = rf"(?:{_any('zh', 'surnames')}){GIVEN}{{1,2}}"
    sources = [
        rf"(?:{labels}) ?: ?{part}(?: {part})?(?: ?\((?P<v>{KANA}{{2,12}})(?: (?P<v>{KANA}{{2,12}}))?\))?",
        rf"(?<!{KANA})(?!ユーザー|メンバー|オーナー|ゲスト|スタッフ|クライアント|タク)(?P<v>{KANA}{{2,12}}+)(?=様|さん|と申します)",
        rf"(?P<v>{_any('ja', 'surnames')})(?<!\p{{Han}}{{4}})(?!{PLACE_OR_FIRM})"
        rf"(?: ?(?P<v>(?:(?![様氏殿君部課宛])\p{{Han}}){{1,3}}+)"
        rf"|(?=[はがのとさく様氏殿、。]|です|より|$))(?!\p{{Han}}{{3}})",
        rf"(?:{_any('zh', 'name_before')})[:是]? ?(?P<v>{chinese})(?!{GIVEN})",
        rf"(?:(?<!\p{{Han}})|(?<=[是和与给叫]))(?P<v>{chinese})"
        rf"(?=,?(?:{_any('zh', 'name_after')}|(?:今年)?\d\d?[岁歲]))",
    ]
    return [regex.compile(source) for source in sources]


@cache
def _address_patterns() -> list[regex.Pattern[str]]:
    return [regex.compile(source) for source in ADDRESSES]


def _names(text: str) -> Iterator[TextSpan]:
    taken = bytearray(len(text))
    for found in regex.finditer(INTRODUCED, text):
        taken[found.start() : found.end()] = b"\1" * len(found[0])
        yield TextSpan(*found.span(), "name")
    for compiled in _name_patterns():
        for start, end in (span for found in compiled.finditer(text) for span in found.spans("v")):
            if 1 not in taken[start:end]:
                taken[start:end] = b"\1" * (end - start)
                yield TextSpan(start, end, "name")


def names(text: str) -> list[TextSpan]:
    """Find people's names."""
    return list(_names(text)) if not text.isascii() and SCRIPT.search(text) else []


def addresses(text: str) -> Iterator[TextSpan]:
    """Find street addresses and Japanese postcodes."""
    if text.isascii() or not SCRIPT.search(text):
        return
    for compiled in _address_patterns():
        yield from (TextSpan(*found.span(), "address") for found in compiled.finditer(text))
    yield from (TextSpan(*found.span(1), "postcode") for found in POSTCODE.finditer(text))
