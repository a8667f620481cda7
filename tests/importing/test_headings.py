import pytest

from importing.reading import cases, imported
from tracegold.importing.headings import guess

READ = {
    "input": "Test Prompt, customer_text, questionText, Questions, Frage, pregunta del usuario, 用户问题, Câu hỏi",
    "expected": "expected_final_answer, Ground Truth Response, golden_response, answer_gt, Réponse attendue, 标准答案",
    "must_include": "expected_keywords, ground_truth_answer_contains, should_mention, 预期回答关键词",
    "must_not_include": "banned_phrases, should_not_include",
    "expected_tool": "Expected Tool Name, required_tools",
    "rubric": "Expected Behavior, pass_criteria, comportamiento_esperado",
    None: "model_answer, Actual Output, response, output, generated_answer, bot reply, AI Response, user_answer, "
    "answer_correct, correct, answer_reference, expected_answer_id, system_prompt, question_type, test result, "
    "expected_category, keywords, text, message, 实际回答, respuesta_obtenida, expected_query, tools_called",
}


@pytest.mark.parametrize(("field", "heading"), [(name, each) for name in READ for each in READ[name].split(", ")])
def test_a_heading_is_read_by_its_words(field, heading):
    assert guess(heading) == field


def test_the_reading_is_printed_and_an_old_reply_gives_way(project):
    shown = imported(project, "a.csv", "Test Prompt,Answer,Golden Response,Model Output\nTea?,No,Yes,No\n")
    assert "Read Test Prompt as input, Golden Response as expected." in shown.stderr
    meta = {"Answer": "No", "Model Output": "No"}
    assert cases(project, "id") == [{"input": "Tea?", "expected": "Yes", "meta": meta}]


def test_two_columns_that_fit_are_refused_until_one_is_chosen(project):
    sheet = "question,gold_reply,ideal_reply\nTea?,Yes,Sure\n"
    assert "--map gold_reply=expected" in imported(project, "a.csv", sheet, code=2).stderr
    imported(project, "a.csv", sheet, "--map", "gold_reply=expected")
    assert cases(project)[0]["expected"] == "Yes"


@pytest.mark.parametrize("more", [{"answer": "No", "contexts": ["Menu"]}, {"golden": True}, {"expected_intent": "buy"}])
def test_a_result_a_flag_or_a_label_is_no_reference(project, more):
    assert "has nothing to check" in imported(project, "a.json", [{"question": "Tea?"} | more], code=2).stderr


def test_a_lone_label_gets_a_ready_option(project):
    shown = imported(project, "a.csv", "question,topic,expected_intent\nTea?,x,buy\n", code=2)
    assert "add --map expected_intent=expected" in shown.stderr


def test_a_behaviour_does_not_switch_off_the_reference(project):
    imported(project, "a.csv", "pregunta,comportamiento_esperado,respuesta_esperada\n¿Té?,responder,Sí\n")
    rubric = ["The reply shows this behaviour: responder", "The answer agrees with the reference."]
    assert cases(project, "id") == [{"input": "¿Té?", "expected": "Sí", "rubric": rubric}]


def test_a_list_named_questions_holds_the_rows(project):
    imported(project, "a.json", {"v": 1, "questions": [{"testQuery": "Tea?", "expected_keywords": ["green", "hot"]}]})
    assert cases(project, "id") == [{"input": "Tea?", "must_include": ["green", "hot"]}]
