"""The config file of `trimtab serve`."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from trimtab.api.base import Json, Label, Model
from trimtab.drivers.config_file import Text, load_config
from trimtab.drivers.platform import PlatformError
from trimtab.serve.errors import ServeError


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not contain a NUL character")
    return text


_Argument = Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_no_nul)]
_Folder = Annotated[Text, AfterValidator(_no_nul)]


class DriverEntry(Model):
    platform: Text
    """The platform, as in `trimtab driver PLATFORM`."""
    namespace: Label = "default"
    """The driver's pool, which is created if it is missing."""
    name: Label | None = None
    """Tells drivers in one pool apart. By default, the platform's name."""
    args: tuple[_Argument, ...] = ()
    """Options of `trimtab driver PLATFORM`."""
    config: Json | None = None
    """The driver's own settings. They are written to a private file, which is passed as `--config`."""

    @property
    def driver_name(self) -> str:
        return self.name or self.platform

    def arguments(self, config_file: Path) -> list[str]:
        """What follows `trimtab driver PLATFORM`, if `config` is in that file."""
        config = [] if self.config is None else [f"--config={config_file}"]
        return [f"--namespace={self.namespace}", f"--name={self.driver_name}", *config, *self.args]


class OperatorEntry(Model):
    args: tuple[_Argument, ...] = ()
    """Options of `trimtab operator`, such as those for notifications and metrics."""


class BackupSettings(Model):
    directory: _Folder | None = None
    """Where backups go, by default `backups` in the data folder. Another disk is safer."""
    interval_seconds: int = Field(6 * 3600, ge=1)
    """The time between two backups."""
    keep: int = Field(8, ge=1)
    """How many backups are kept."""


class Config(Model):
    """It is read at the start. Relative paths, in `args` and `config` too, start from the file's folder."""

    drivers: tuple[DriverEntry, ...] = ()
    """The drivers to run."""
    manifests: _Folder | None = None
    """A folder of manifests, which are applied at the start and whenever they change."""
    operator: OperatorEntry = OperatorEntry()
    """How the operator runs."""
    backups: BackupSettings = BackupSettings()
    """The regular backups of all pools."""

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_sections(cls, given: Json) -> Json:
        """A section whose lines are all commented out is null."""
        return {key: value for key, value in given.items() if value is not None or key not in cls.model_fields}

    @model_validator(mode="after")
    def _distinct_drivers(self) -> Self:
        keys = [(entry.namespace, entry.driver_name) for entry in self.drivers]
        for index, key in enumerate(keys):
            if key in keys[:index]:
                raise ValueError(f"drivers[{index}].name: an earlier driver is also {'/'.join(key)}; give another name")
        return self


def read_config(path: Path | None) -> Config:
    """With its folders made absolute. Links stay unresolved, since one may be swapped later."""
    if path is None:
        return Config()
    if path.is_dir():
        raise ServeError(f"{path}: is a folder, but --config takes a YAML file")
    try:
        config = load_config(Config, path)
    except PlatformError as error:
        raise ServeError(str(error)) from error

    def absolute(folder: str | None) -> str | None:
        return folder and str(path.absolute().parent / Path(folder).expanduser())

    backups = config.backups.replace(directory=absolute(config.backups.directory))
    return config.replace(manifests=absolute(config.manifests), backups=backups)
