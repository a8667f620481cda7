"""Reads a heading of a team's own, such as `Ground Truth Answer` or `pregunta`, by its words.

Every word must be known, so `model_answer`, `actual output` and `expected_answer_id` are read as nothing.
"""

import re
from functools import lru_cache
from unicodedata import normalize

# Each class of words has a letter, which `READINGS` uses.
WORDS = {
    "Q": "question questions query prompt input utterance inquiry usertext customertext "
    "frage eingabe pregunta consulta pergunta entrada "
    "domanda vraag вопрос запрос pytanie soru pertanyaan câuhỏi đầuvào "
    "问题 問題 提问 输入 質問 入力 질문 입력",
    "M": "message request nachricht anfrage mensaje mensagem 消息",
    "U": "user customer client human test eval evaluation sample benutzer nutzer kunden usuario cliente utilisateur "
    "用户 测试 ユーザー 사용자",
    "A": "answer answers antwort respuesta resposta réponse risposta antwoord ответ odpowiedź cevap jawaban câutrảlời "
    "đápán 答案 回答 答え 답변",
    "R": "response reply output result completion ergebnis ausgabe salida saída resultado sortie résultat результат "
    "输出 结果 回复 出力 응답",
    # These mean "expected" only before the noun: `answer_correct` is a score, and `answer_reference` a citation.
    "e": "expected reference ref ideal correct target desired standard canonical erwartete erwartetes richtige "
    "referenz muster soll verwacht verwachte ожидаемый эталонный правильный oczekiwana beklenen "
    "预期 期望 标准 参考 正确 期待 期待される 期待する 想定 模範 기대 예상 모범",
    "E": "gold golden groundtruth gt esperada esperado correcta correta referencia attendue attendu attendus attesa "
    "mongđợi kỳvọng chuẩn 正解 정답 gabarito",
    "K": "keyword keywords terms phrase phrases substring substrings strings palabrasclave palavraschave motsclés "
    "关键词 关键字 キーワード 키워드",
    "I": "contain contains include includes mention",
    "S": "must should required",
    "N": "not forbidden prohibited banned disallowed",
    "T": "tool tools",
    "C": "call calls name names",
    "J": "criteria criterion rubric tiêuchí",
    "P": "grading judge scoring pass success acceptance đạt",
    "B": "behavior behaviour behaviors behaviours comportamiento comportamento comportement verhalten hànhvi 行为",
    "": "text final the de del do da",
}
READINGS = {
    "input": r"U*Q+U?|U+M|MU|QM",
    "expected": r"[eE]+[AR]|[AR]?E+",
    "must_include": r"[eES]+[AR]?(?:K|IK?)|KE",
    "must_not_include": r"[eS]?N(?:K|IK?)",
    "expected_tool": r"[eES]TC?",
    "must_not_call": r"NTC?",
    "rubric": r"[UPe]J|JP|[eE]B|BE",
}


def _plain(text: str) -> str:
    """Letters and digits only, without case or Latin accents."""
    return re.sub(r"[\u0300-\u036f\s_-]", "", normalize("NFKD", text.casefold()))


CLASSES = {_plain(word): letter for letter, words in WORDS.items() for word in words.split()}
WORD = re.compile("|".join(sorted(CLASSES, key=len, reverse=True)))


@lru_cache(maxsize=1024)
def _classes(heading: str) -> str:
    """The class of each word, or nothing if a word is unknown. Spaces do not count: some languages have none."""
    letters = _plain(heading)
    words = WORD.findall(letters)
    return "".join(CLASSES[word] for word in words) if "".join(words) == letters else ""


def is_bare_answer(heading: str) -> bool:
    """Whether a heading says only "answer", which may be the right one or an old reply."""
    return _classes(heading) == "A"


def is_behaviour(heading: str) -> bool:
    return "B" in _classes(heading)


def guess(heading: str) -> str | None:
    """The field that a heading's words name, if any."""
    if is_bare_answer(heading):
        return "expected"
    classes = _classes(heading)
    return next((name for name, words in READINGS.items() if classes and re.fullmatch(words, classes)), None)
