"""A generation: the whole state of a model at one journal position, in a folder that never changes."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from thawrec.arrays import Array
from thawrec.errors import InputError
from thawrec.state.changes import Marks
from thawrec.state.recipe import Recipe, encoder_for, scorer_class
from thawrec.state.snapshot import Snapshot
from thawrec.state.state import State
from thawrec.store.files import StoreError, arrays_in, damaged, fingerprint, mapped, read_ahead, sync, write_arrays
from thawrec.text.encoders import Encoder

FORMAT = 1
MANIFEST, MARKS, FITTED, STATE = "manifest.json", "marks.json", "fitted.safetensors", "state.safetensors"
USERS, ITEMS = "users.parquet", "items.parquet"


class Manifest(msgspec.Struct):
    format: int
    journal_position: int
    includes: dict[str, int]  # how far this state has followed each journal, by the journal's id
    copy_of: str | None  # the journal of the folder that this is a plain copy of
    recipe: Recipe
    files: dict[str, str]  # fingerprints


def newer_format(folder: Path, version: object) -> StoreError:
    return StoreError(
        f"The model in {folder} has format version {version}, and this thawrec reads {FORMAT}. Upgrade it."
    )


class Generation:
    def __init__(self, path: Path) -> None:
        self.path = path

    def manifest(self) -> Manifest:
        try:
            content = msgspec.json.decode((self.path / MANIFEST).read_bytes(), type=dict)
            if content.get("format", FORMAT) != FORMAT:
                raise newer_format(self.path.parent, content["format"])
            return msgspec.convert(content, Manifest)
        except (FileNotFoundError, msgspec.MsgspecError, UnicodeError) as error:
            raise damaged(self.path.parent, f"{MANIFEST}: {error}") from None

    def _open(self, manifest: Manifest, name: str) -> Array:
        with suppress(FileNotFoundError, ValueError):  # an empty file can't be mapped
            if fingerprint(data := mapped(self.path / name)) == manifest.files.get(name):
                return data
        raise damaged(self.path.parent, f"{self.path.name}/{name} is missing or not as it was written")

    def marks(self, manifest: Manifest) -> Marks:
        return msgspec.json.decode(self._open(manifest, MARKS).tobytes(), type=Marks)

    def read(self, manifest: Manifest, model: Any, encoder: Encoder | None) -> State:
        recipe = manifest.recipe
        if recipe.own_model and model is None:
            name = recipe.options.model
            raise InputError(
                f"This model needs your scorer {name}. In Python, pass it: thawrec.load(..., model={name})."
            )
        if model is not None and not recipe.own_model and model != recipe.options.model:
            raise InputError(f"This model was fitted as {recipe.options.model!r}, so it can't be loaded as {model!r}.")
        scorer = scorer_class(model or recipe.options.model)
        return self.snapshot(manifest, serving=True).state(scorer, encoder_for(recipe, encoder))

    def snapshot(self, manifest: Manifest, serving: bool) -> Snapshot:
        fitted, changing, table, users = (self._open(manifest, name) for name in (FITTED, STATE, ITEMS, USERS))
        if serving:
            read_ahead(changing)
            read_ahead(fitted)
        ids = pl.read_parquet(self.path / ITEMS, columns=["item"], glob=False)["item"]
        names = pl.read_parquet(users.tobytes())["user"]
        return Snapshot(
            manifest.recipe, arrays_in(fitted), arrays_in(changing), table, ids, names, self.marks(manifest)
        )

    def write(
        self, state: State, position: int, includes: dict[str, int], copy_of: str | None, previous: "Generation | None"
    ) -> None:
        shutil.rmtree(self.path, ignore_errors=True)  # left by a save that was killed
        self.path.mkdir()
        try:
            self._write_files(state, previous)
            files = {file.name: fingerprint(mapped(file)) for file in sorted(self.path.iterdir())}
            manifest = Manifest(FORMAT, position, includes, copy_of, state.recipe, files)
            (self.path / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)))
            for path in (*self.path.iterdir(), self.path, self.path.parent):
                sync(path)
        except BaseException as error:
            shutil.rmtree(self.path, ignore_errors=True)
            if isinstance(error, OSError | pl.exceptions.PolarsError):
                raise StoreError(f"Can't write the model to {self.path.parent}: {error}") from None
            raise

    def _write_files(self, state: State, previous: "Generation | None") -> None:
        snapshot = Snapshot.of(state)
        if not (previous and self._link_fitted(state, previous)):
            write_arrays(self.path / FITTED, snapshot.fitted)
        write_arrays(self.path / STATE, snapshot.changing)
        (self.path / ITEMS).write_bytes(snapshot.table.data)
        snapshot.users.to_frame("user").write_parquet(self.path / USERS)
        (self.path / MARKS).write_bytes(msgspec.json.encode(state.marks, order="sorted"))

    def _link_fitted(self, state: State, previous: "Generation") -> bool:
        with suppress(OSError, StoreError):  # no hard links here, or nothing sound to link to: write it again
            if (manifest := previous.manifest()).recipe.fit_id == state.recipe.fit_id:
                previous._open(manifest, FITTED)
                (self.path / FITTED).hardlink_to(previous.path / FITTED)
                return True
        return False
