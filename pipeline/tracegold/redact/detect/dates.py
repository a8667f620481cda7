"""Read a birth date, and list the ways in which people write it."""

import re
from datetime import date

from tracegold.redact.detect.lexicon import MONTHS

_MONTH = r"(?i:(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?)"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
DATE = re.compile(
    rf"(?<![^\W_])(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ]\d\d?[-/. ](?:\d{{4}}|\d\d)|(?:19|20)\d\d[01]\d[0-3]\d"
    rf"|{_MONTH} {_DAY},? \d{{4}}|{_DAY}\.?[ -](?:of |de )?[^\W\d_]{{3,10}}\.?,?[ -](?:de )?\d{{4}})(?!\d)"
)


def readings(text: str) -> list[date]:
    """The dates that a text can mean: two for 04/05/1990."""
    numbers = re.findall(r"\d+", text)
    if len(numbers) == 1 and len(digits := numbers[0]) == 8:
        numbers = [digits[:4], digits[4:6], digits[6:]]
    month = next((number for number, name in enumerate(MONTHS, 1) if name[:3] in text.lower()), 0)
    match [int(number[:8]) for number in numbers]:
        case [day, year] if month:
            candidates = [(year, month, day)]
        case [year, month, day] if year > 99:
            candidates = [(year, month, day)]
        case [first, second, year]:
            if year <= 99:
                year += 1900 if year > 20 else 2000
            candidates = [(year, first, second), (year, second, first)]
            if "." in text:  # Those who write dots put the day first.
                candidates.reverse()
        case _:
            return []
    dates = []
    for year, month, day in candidates:
        try:
            dates += [date(year, month, day)] if 1850 < year < 2200 else []
        except ValueError:
            continue
    return dates


def spellings(day: date) -> list[str]:
    """List the forms of a date, always in the same order. The last two are too short to search for."""
    year, month, number = day.year, day.month, day.day
    ending = "th" if number in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    forms = [day.isoformat(), f"{year}-{month}-{number}"]
    for parts in ((month, number), (number, month)):
        forms += [form.format(*parts, year) for form in ("{:02}/{:02}/{}", "{}/{}/{}")]
        forms.append("{:02}/{:02}/{:02}".format(*parts, year % 100))
    for name in (MONTHS[month - 1].title(), MONTHS[month - 1][:3].title()):
        for nth in (number, f"{number:02}", f"{number}{ending}"):
            forms += [f"{name} {nth}, {year}", f"{nth} {name} {year}", f"{nth} of {name} {year}"]
    return [*forms, f"{month}/{number}/{year % 100:02}", f"{number}/{month}/{year % 100:02}"]
