"""`thawrec fit` and `thawrec info`."""

import json
import time
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from thawrec.cli import options
from thawrec.cli.app import app
from thawrec.errors import InputError
from thawrec.progress import note
from thawrec.tabulate import counted, printable


@app.command()
def fit(
    out: Annotated[Path, Option("--out", metavar="MODEL", help="The folder to save the model in.")],
    interactions: options.Interactions = None,
    items: options.ItemTables = None,
    text: options.Text = None,
    model: options.Model = None,
    preset: options.Preset = None,
    target: options.Target = None,
    settings: options.Settings = None,
    config: options.Config = None,
    seed: options.Seed = None,
    threads: options.Threads = None,
    device: options.Device = None,
    ray: options.Ray = None,
) -> None:
    """Fit a model on interactions and items, and save it."""
    if not interactions:
        raise InputError("fit needs --interactions FILE.")
    from thawrec.fitting import fit_into

    start = time.perf_counter()
    flags = {"text": text, "model": model, "preset": preset, "target": target, "seed": seed, "threads": threads}
    given = options.gather(config, settings, device=device, ray=ray, **flags)
    about = fit_into(out, options.sources(interactions), options.sources(items), given).info()
    items_count = sum(domain["items"] for domain in about["domains"].values())
    sizes = f"{counted(about['users'], 'user')}, {counted(items_count, 'item')}"
    note(
        f"Fitted {about['variant'] or about['model']} on {sizes} and {counted(about['interactions'], 'interaction')} "
        f"in {time.perf_counter() - start:.1f} s. Saved to {out}."
    )


@app.command()
def info(folder: options.Folder, as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False) -> None:
    """Show what a model holds and how it was fitted."""
    from thawrec.recommender import load

    about = load(folder).info()
    if as_json:
        print(json.dumps(about, indent=2))
        return
    for name, value in about.items():
        parts = value.items() if name == "domains" else [("", value)]
        for key, part in parts if value not in (None, "", {}) else []:
            label = f"domain {printable(key)}" if key else name.replace("_", " ")
            print(f"{label:<15} {_spelled(part)}")


def _spelled(value: Any) -> str:
    if isinstance(value, dict):
        nested = {
            name: f"({_spelled(part)})" if isinstance(part, dict | list) else part for name, part in value.items()
        }
        return ", ".join(f"{printable(name)}={printable(part)}" for name, part in nested.items() if part is not None)
    return f"{value:,}" if isinstance(value, int) else printable(value)
