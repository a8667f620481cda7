"""What a label says about its value. A label is a JSON key, or the words before a colon in a log or a form."""

import re
from functools import lru_cache

from tracegold.redact.detect import languages
from tracegold.redact.spelling import fold

PEOPLE = (
    "customer|client|user|person|passenger|patient|member|guest|employee|contact|recipient|sender|owner|holder|author"
    "|cardholder|accountholder|policyholder|subscriber|traveller|traveler|applicant|beneficiary|payee|payer|buyer"
    "|student|tenant|driver|caller|requester|assignee|attendee|guardian|spouse|child|mother|father|physician|doctor"
    "|pax|manager|borrower|insured|witness|candidate|shipping|billing|profile|kunde|cliente|ship_to|bill_to"
)
RECORDS = (
    f"{PEOPLE}|account|acct|order|reservation|booking|confirmation|tracking|invoice|bill|ticket|case|claim|policy"
    "|payment|payment_method|transaction|txn|refund|shipment|parcel|subscription|contract|loyalty|membership|flyer"
    "|device|line|sim|serial|record|plan_beneficiary|gift_card|certificate|voucher|card|routing|loan|receipt|rma"
    "|biometric|vehicle|unique|reference|session|cust|insurance|return|purchase|pedido|commande|bestell|kunden|konto"
)
NUMBER = "(?:id|ids|identifier|uuid|number|numbers|num|nr|no|ref|reference|code|locator|nummer)"
# Each pattern has to match the label's last words. The first that does decides.
LABELS = {
    "secret": r"pass(?:word|wd|code|phrase|wort)?(?:_hash)?|pwd?|(?:pin|puk)(?:_code|_number)?|cv[vc]2?|otp"
    r"|(?:api|access|secret|private|auth|account|license|signing|encryption|subscription|master|app)_?key(?:_id)?"
    r"|(?:access|auth|refresh|api)?token|jwt|authorization|cookies?|credentials?|sig|sessionid"
    r"|(?:security|verification|auth|recovery|access|2fa|mfa|otp|time)_(?:code|answer)|(?:client)?secret|secret_key_base",
    "email": r"e_?mail(?:_address(?:es)?|s)?",
    "ip": r"ip(?:_?addr(?:ess)?)?|mac_address",
    "phone": r"(?:(?:tele|cell)?phone|mobile|cell|tel|fax|whatsapp|telefono?|telefone)"
    r"(?:s|_?(?:number|no|nummer)s?)?|msisdn|(?:contact|callback)_number|caller_id",
    "birth_date": r"dob|d_o_b|birth_?(?:date|day)|date_of_birth|born(?:_on)?|birth_year|year_of_birth",
    "last_four": r"last_?(?:4|four)(?:_digits)?",
    "card": r"(?:credit_|debit_)card|(?:card|cc)_?(?:number|num|no)|pan",
    "iban": r"iban",
    "national_id": rf"(?:ssn|sin|nino|dni|nie|cpf|bsn|pesel|aadhaar|tin|passport|licen[sc]e_plate|social_security)"
    rf"(?:_{NUMBER})?|(?:national|tax|licen[sc]e|nhs|national_insurance)_{NUMBER}|drivers?_(?:s_)?licen[sc]e",
    "postcode": r"zip(?:_?code)?|post(?:al)?_?code",
    "address": r"(?:address|addr)(?:es|_?(?:line)?_?[12])?|street(?:_?(?:name|[12]))?|line_?[12]|apartment",
    "location": r"lat|latitude|lng|lon|longitude|coordinates",
    "username": r"user_?name|login|screen_name|handle|nick_?name",
    "name": rf"(?:first|last|given|family|middle|full|sur|fore|maiden|legal|preferred|f|l|my|your|{PEOPLE})"
    r"(?:_s)?_?names?|name_on_(?:card|account)",
    "person": rf"(?:{PEOPLE})s?|display_name|attn|signature|(?:signed|created|updated|approved|prepared|reviewed)_by"
    r"|assigned_to",
    "id": rf"(?:{RECORDS})_?{NUMBER}|imei|imsi|iccid|mrn|pnr|vin|uid|sort_code"
    r"|(?:order|reservation|booking|account|invoice|ticket|payment_method)s?|bills",
    "product": r"(?:product|item|plan|brand|model|sku|tool|function|company|city|country|state|hotel|airline)"
    r"(?:s|_name)?|origin|destination|colou?r|style|material|category",
    "amount": r"amount|price|total|subtotal|cost|balance|fee|tax|cents|quantity|qty|count|tokens|ms|seconds|year|due",
}
LABEL = [(kind, re.compile(rf"(?:^|_)(?:{pattern})$")) for kind, pattern in LABELS.items()]
NOT_PERSONAL = re.compile(
    r"(?:page|next|max|eos|bos|stop|pad|per)_token$|(?:boarding|day|season|must|first|did|to)_pass$|^pass$"
    r"|(?:^|_)(?:has|is|sort|in|of)_(?!code$)[a-z]+$|(?:status|error|exit)_code$|(?:^|_)line_(?:number|num|no)$"
)
OWNER = re.compile(rf"(?:^|_)(?:{PEOPLE}|people|children|name)s?(?:_(?:info|details|data))?$")
RECORD = re.compile(rf"(?:^|_)(?:{RECORDS})s?(?:_(?:info|details|data))?$")
# The keys under `label` in a language's file that are no kind of value themselves.
KIND_OF_LABEL = {"pin": "secret", "account": "id", "answer": None, "other": None}
PRODUCT_ID = re.compile(
    r"(?:^|_)(?:item|product|variant|sku|article|part|model|plan|flight|isbn|ean|upc)s?(?:_(?:id|number|no|code)s?)?$"
)
ANY_ID = re.compile(r"_(?:id|uuid|ref|reference|no|number)$")
ABOUT_A_PERSON = {"contact", "contacts", "contact_details", "identity", "personal_details"}
SIGNS_OF_A_PERSON = {"email", "phone", "birth_date", "address", "national_id", "username", "name", "postcode"}


@lru_cache(maxsize=4096)
def snake(label: str) -> str:
    """Write a label in snake case: `firstName`, `First Name` and `first-name` are all `first_name`."""
    return "_".join(re.findall(r"[a-z0-9]+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", label[-60:]))))


@lru_cache(maxsize=4096)
def english_kind(label: str) -> str | None:
    """The kind of the first English pattern that matches a label."""
    words = snake(label.replace("#", " number "))
    return next((kind for kind, pattern in LABEL if pattern.search(words)), None)


@lru_cache(maxsize=4096)
def label_kind(label: str) -> str | None:
    """The kind of value that a label announces, if any."""
    words = snake(label.replace("#", " number "))
    kind = english_kind(label)
    if not kind:
        foreign = languages.labels(english=False).ending(languages.words(words if label.isascii() else label[-60:]))
        kind = KIND_OF_LABEL.get(foreign or "", foreign)
    return None if kind != "birth_date" and NOT_PERSONAL.search(words) else kind


@lru_cache(maxsize=4096)
def is_product_id(keys: tuple[str, ...]) -> bool:
    """Whether the last keys of a path name a product's id, as `item_ids` and `product.id` do."""
    return bool(PRODUCT_ID.search("_".join(map(snake, keys))))


def field_kinds(keys: list[str], parent: str) -> dict[str, str | None]:
    """The kind of each field of an object. Products have a `name` and an `id` too, so those depend on the company."""
    kinds = {key: label_kind(key) for key in keys}
    beside = set(kinds.values())
    person = OWNER.search(snake(parent)) or beside & SIGNS_OF_A_PERSON
    # An object with a birth date or contact details is somebody's record, whatever its ids are called.
    is_record = beside & {"email", "phone", "birth_date", "national_id"} or ABOUT_A_PERSON & set(map(snake, keys))
    for key in keys:
        match snake(key):
            case "name" | "first" | "last" | "given" | "family" | "middle" if person:
                kinds[key] = "person" if snake(key) == "name" else "name"
            case "name" | "title" if label_kind(parent) == "product" or {"price", "sku", "product_id"} & kinds.keys():
                kinds[key] = "product"
            case "id" | "number" if label_kind(parent) in ("phone", "card", "national_id", "address"):
                kinds[key] = label_kind(parent) if snake(key) == "number" else "id"
            case "id" | "number" if person or RECORD.search(snake(parent)):
                kinds[key] = "id"
            case "year" if label_kind(parent) == "birth_date":
                kinds[key] = "birth_date"
            case "value" | "text" | "primary" | "home" | "work" if label_kind(parent) in SIGNS_OF_A_PERSON | {"secret"}:
                kinds[key] = label_kind(parent)
            case words if is_record and not kinds[key] and ANY_ID.search(words) and not is_product_id((key,)):
                kinds[key] = "id"
    return kinds
