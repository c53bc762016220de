"""A benchmark task's files. docs/benchmarks.md describes the folder."""

import json
from pathlib import Path
from typing import Any

import thawrec


class Task:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        spec = json.loads((self.folder / "task.json").read_text())
        self.target, self.text, self.new_only = spec["target"], spec["text"], spec["candidates"] == "new"
        self.interactions = {domain: self.folder / f"{domain}.interactions.parquet" for domain in self.text}
        self.items = {domain: self.folder / f"{domain}.items.parquet" for domain in self.text}
        self.new_items = list(self.folder.glob("new_items.parquet"))
        self.test = self.folder / "test.parquet"

    @property
    def all_items(self) -> dict[str, list[Path]]:
        """With the new ones, as `thawrec.evaluate` takes them."""
        return {domain: [path, *self.new_items * (domain == self.target)] for domain, path in self.items.items()}

    def fit(self, **options: Any) -> thawrec.Recommender:
        return thawrec.fit(self.interactions, self.items, text=self.text, **options)
