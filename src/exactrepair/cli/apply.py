"""The command ``apply``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from exactrepair.cli.options import Data, FileOptions
from exactrepair.cli.output import ExitCode, Json, check_outputs, fail, print_json
from exactrepair.core.text import printable

if TYPE_CHECKING:
    from exactrepair.results.result import Result

Key = Annotated[
    str | None,
    Option(metavar="COLUMN", help="An ID, so that a row gets the same repair in any batch."),
]


def apply(
    saved: Annotated[
        Path, Argument(metavar="SAVED", help="What fit --save or solve --save wrote.")
    ],
    data: Data,
    out: Annotated[Path, Option(metavar="ROWS", help="Write the repaired rows.")],
    key: Key = None,
    seed: Annotated[
        int | None, Option(metavar="N", min=0, help="The seed of the draws; by default the fit's.")
    ] = None,
    *,
    file: FileOptions,
    as_json: Json = False,
) -> None:
    """Repair rows with a saved repairer or result: those that it was made on, or new ones."""
    from exactrepair.files.formats import table_format, write_table
    from exactrepair.results.result import Result
    from exactrepair.saved import load

    check_outputs([out], [saved, data])
    table_format(out)
    repair = load(saved)
    if isinstance(repair, Result):
        _require_repair(repair, saved)
        rows, record, remark = _by_result(repair, file.read(data), seed or 0, key)
    else:
        changed = {"key": key, "seed": seed}
        repair.set_params(**{name: value for name, value in changed.items() if value is not None})
        rows = repair.transform(file.read(data))
        record, remark = {"rows": len(rows)}, f"{len(rows):,} rows."
    write_table(rows, out)
    print_json(record) if as_json else print(f"Wrote {printable(out)}: {remark}")


def _require_repair(result: "Result", saved: Path) -> None:
    from exactrepair.results.verification import check_repair

    for failure in (check for check in check_repair(result) if not check.ok):
        fail(f"{saved} does not verify: {failure.detail}", ExitCode.REJECTED)
    if result.moves is None:
        fail(f"{saved} holds no repair: its status is {result.status}", ExitCode.NO_REPAIR)


def _by_result(
    result: "Result", frame: Any, seed: int, key: str | None
) -> tuple[Any, dict[str, Any], str]:
    """The repaired rows, and their figures as a record and in words."""
    from exactrepair.results.document import count
    from exactrepair.rows.counted import count_rows

    before, rows = count_rows(result.problem, frame), result.apply(frame, seed, key=key)
    after = float(rows.attrs.pop("remaining_cmi"))
    record = {"rows": len(frame), "unseen_rows": before.unseen, "cmi_before": before.cmi}
    remark = f"CMI {before.cmi:.4g} nats before, {after:.3g} in its rows."
    if before.unseen:
        remark += f"\nRows in cells that the solve never saw: {count(before.unseen)}."
    return rows, record | {"remaining_cmi": after}, remark
