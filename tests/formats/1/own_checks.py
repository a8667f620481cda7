def short(answer, case):
    return len(answer["output"]) < 400
