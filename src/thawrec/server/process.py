"""Runs the application in one or more uvicorn workers."""

import copy
import gc
import json
import multiprocessing
import os
import re
import signal
import sys
import tempfile
import threading
from contextlib import ExitStack
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI

from thawrec.errors import InputError
from thawrec.recommender import load
from thawrec.server.app import create_app
from thawrec.server.guard import is_loopback
from thawrec.server.metrics import SHARED_FOLDER
from thawrec.server.problems import log

SETTINGS = "THAWREC_WORKER_SETTINGS"  # how the workers, which are fresh interpreters, learn theirs
SWITCH_INTERVAL = 0.0002  # the event loop waits this long for a busy thread's GIL, after every kernel and socket call
MEMORY_DISK = Path("/dev/shm")


def serve(
    folder: Path, host: str, port: int, workers: int, writable: bool, token: str | None, access_log: bool
) -> None:
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise InputError("The token must be printable ASCII without spaces.")
    if token is None and not is_loopback(host):
        raise InputError(
            f"Listening on {host} needs a token, since lists and explanations reveal what people read. "
            "Set THAWREC_TOKEN to a long random text."
        )
    load(folder)  # a missing or damaged model is one clear error here, and not a traceback from each worker
    settings = {"folder": str(folder), "writable": writable, "token": token, "access_log": access_log}
    os.environ[SETTINGS] = json.dumps(settings)
    with ExitStack() as cleanup:
        if workers > 1:
            # The counts are mapped files, and writing to one on a full disk would kill the worker.
            parent = MEMORY_DISK if "TMPDIR" not in os.environ and os.access(MEMORY_DISK, os.W_OK) else None
            os.environ[SHARED_FOLDER] = cleanup.enter_context(
                tempfile.TemporaryDirectory(prefix="thawrec-", dir=parent)
            )
        run(f"{__name__}:worker_app", host, port, workers)


def run(factory: str, host: str, port: int, workers: int) -> None:
    logging: dict[str, Any] = copy.deepcopy(uvicorn.config.LOGGING_CONFIG)
    logging["loggers"][log.name] = logging["loggers"]["uvicorn"]
    uvicorn.run(
        factory,
        factory=True,
        host=host,
        port=port,
        workers=workers,
        log_config=logging,
        access_log=False,  # uvicorn's has addresses and query strings
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_keep_alive=75,  # longer than load balancers keep a connection, so that they close it first
        timeout_graceful_shutdown=30,
        timeout_worker_healthcheck=60,
    )


def worker_app() -> FastAPI:
    sys.setswitchinterval(SWITCH_INTERVAL)
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_stop_after, args=[parent], daemon=True).start()
    log.info("Loading the model. The first start on a computer also compiles its loops.")
    app = create_app(**json.loads(os.environ[SETTINGS]))
    # Every full collection would stall reads to look through the libraries. A model has no cycles, so it still goes.
    gc.collect()
    gc.freeze()
    return app


def _stop_after(parent: BaseProcess) -> None:
    """A worker that outlived a killed parent would keep the port from the next server."""
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
