"""The `edit` command at the terminal: open the draft, save it, and print the result."""

from tracegold.cases import edit
from tracegold.cases.admit import label
from tracegold.errors import Problem, Refused
from tracegold.project import Project
from tracegold.util import files
from tracegold.views import approvals
from tracegold.views.editor import GaveUp, edit_until_valid
from tracegold.views.terminal import note, say


def edit_case(project: Project, stored: edit.StoredCase, keep: tuple[str, ...]) -> None:
    draft = edit.draft_file(project, stored)
    if draft.exists():
        note("Going on with your unsaved edits. To drop them, empty the file.")
    else:
        files.write_atomically(draft, stored.as_yaml.encode(), 0o600)
    try:
        edited = edit_until_valid(
            draft, lambda: edit.save(project, stored, draft, keep, approvals.approver()), "leave it for later"
        )
    except GaveUp as error:
        kind = Refused if isinstance(error.__cause__, Refused) else Problem
        raise kind(f"not saved. Your edits are in {files.shown(draft)}, for `tracegold edit {stored.id}`.") from None
    draft.unlink()
    if not edited:
        say(f"{stored.id} is unchanged")
        return
    for found in edited.replaced:
        say(f"replaced {label(found)} with {found.stand_in}")
    say(f"saved {edited.case.id} in {files.shown(edited.path)}")
    if edited.replaced:
        note("To spare a value, type it again under `edit --keep VALUE`.")
    if edited.starts_new_record:
        note(f"Its record starts again. Try it with: tracegold run --case {edited.case.id}")
