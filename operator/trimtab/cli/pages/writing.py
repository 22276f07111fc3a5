"""Writing a page to its file."""

from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from trimtab.cli.common.output_files import check_writable
from trimtab.cli.common.terminal import Failure, warn
from trimtab.wording import how_to_install


def page_writer(option: str, path: Path | None, inputs: Sequence[str], module: str) -> Callable[..., None]:
    """What can be known to fail is refused now, before the work has taken its time.

    The writer hands its arguments to the `render` of `module`, which needs the extra and so is imported only then.
    """
    if path is None:
        return lambda *content: None
    if missing := [package for package in ("jinja2", "matplotlib") if find_spec(package) is None]:
        raise Failure(f"{option} needs {' and '.join(missing)}: {how_to_install('report')}.")
    check_writable(option, path, inputs)

    def write(*content: object) -> None:
        try:
            path.write_text(import_module(module).render(*content), encoding="utf-8")
        except OSError as error:
            raise Failure(f"{option}: {path}: {error.strerror}") from error
        warn(path, label="Report")

    return write
