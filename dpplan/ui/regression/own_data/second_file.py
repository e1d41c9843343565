"""Checking the request on a second file, which is taken as the whole population."""

from dpplan.checking.against import judge_request
from dpplan.regression.simulation.result import Result
from dpplan.regression.views import tables
from dpplan.support.errors import InputError
from dpplan.ui.shared.display import callout, caption, refuse, show_table
from dpplan.ui.shared.uploads import table_for, upload_box
from dpplan.ui.shared.work import compute


def check_on_second_file(result: Result) -> None:
    request = result.request
    assert request.data is not None
    caption(
        "Do you have a larger public file with the same columns? See how this very request, with "
        f"its {'limits and ' * request.privacy.uses_limits}reference levels, would fare if that "
        "file were the confidential data."
    )
    if (upload := upload_box("A second file", "second file")) is None:
        return
    source = request.data.for_file(upload.name).model_copy(
        update={"fingerprint": upload.fingerprint}
    )
    try:
        table = table_for(source)
        assert table is not None
        checked = compute(
            ("against", request.model_dump_json(), upload.fingerprint),
            lambda progress: judge_request(result, table, progress),
            "Judging the request on the second file",
        )
    except InputError as error:
        refuse(error)
        return
    assert isinstance(checked, Result)
    verdict = checked.verdict
    callout(f"On {upload.name}: {verdict.label}.", verdict.text, verdict.tone)
    for note in checked.file_notes:
        caption(note)
    show_table(tables.key_table(checked))
