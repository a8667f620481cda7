import json


def cases(project, *hidden):
    lines = (project.root / "evals/cases.jsonl").read_text().splitlines()
    return [{k: v for k, v in json.loads(line).items() if k not in ("source", *hidden)} for line in lines]


def imported(project, name, content, *flags, code=0):
    project.write(name, content if isinstance(content, str | bytes) else json.dumps(content))
    return project("import", name, *flags, code=code)
