"""Runs a sweep's jobs as Ray tasks. It reads one request, and prints one JSON line for each run that comes back."""

import sys

# Nothing is imported from the working folder.
sys.path[:] = [entry for entry in sys.path if entry]

import json  # noqa: E402
import logging  # noqa: E402
import os  # noqa: E402
import shutil  # noqa: E402
import signal  # noqa: E402
import subprocess  # noqa: E402
import tempfile  # noqa: E402
import threading  # noqa: E402
from pathlib import Path  # noqa: E402
from typing import Any  # noqa: E402

Files = dict[str, bytes]


def pack(folder: Path) -> Files:
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def unpack(files: Files, folder: Path) -> None:
    for name, contents in files.items():
        path = (folder / name).resolve()
        if not path.is_relative_to(folder.resolve()):
            raise ValueError(f"a node returned the path {name!r}, which is outside its run")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents)


def train(program: bytes, config: str, files: Files) -> tuple[Files, str | None]:
    """Runs on a node: starts the run, or resumes it from the files of an earlier attempt."""
    with tempfile.TemporaryDirectory(prefix="tallow-") as scratch:
        executable, job, run = (Path(scratch, name) for name in ("tallow", "job.toml", "run"))
        executable.write_bytes(program)
        executable.chmod(0o700)
        job.write_text(config, encoding="utf-8")
        unpack(files, run)
        verb = ["resume", str(run)] if "config.toml" in files else ["train", "--config", str(job), "--out", str(run)]
        environment = {"TALLOW_PYTHON": sys.executable, **os.environ}
        result = subprocess.run([str(executable), *verb, "--threads", "1"], capture_output=True, env=environment)
        if result.returncode < 0 or result.returncode == 130:
            raise InterruptedError("the run was stopped on its node")
        return pack(run), result.stderr.decode(errors="replace").rpartition("error: ")[
            2
        ].strip() if result.returncode else None


def announce(index: int | None, error: str | None) -> None:
    print(json.dumps({"index": index, "error": error}), flush=True)


def sweep(request: dict[str, Any]) -> None:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ModuleNotFoundError as error:
        raise RuntimeError(
            f"Python has no Ray; install it with: {sys.executable} -m pip install 'ray[client]'"
        ) from error

    ray.init(address=request["address"], log_to_driver=False, logging_level=logging.ERROR)
    options: dict[str, Any] = {"num_cpus": 1, "max_retries": 5, "retry_exceptions": [InterruptedError]}
    task, program = ray.remote(**options)(train), ray.put(Path(request["program"]).read_bytes())
    waiting, running = request["runs"][::-1], dict[Any, int]()
    while waiting or running:
        while waiting and len(running) < (request["jobs"] or len(request["runs"])):
            run = waiting.pop()
            running[task.remote(program, run["config"], pack(Path(run["folder"])))] = run["index"]
        [ready], _ = ray.wait(list(running))
        index = running.pop(ready)
        folder = Path(request["inbox"], str(index))
        shutil.rmtree(folder, ignore_errors=True)
        try:
            files, failure = ray.get(ready)
            unpack(files, folder)
        except (ray.exceptions.RayError, OSError, ValueError) as error:
            shutil.rmtree(folder, ignore_errors=True)
            failure = str(error)
        announce(index, failure)


def main() -> None:
    request = json.loads(sys.stdin.buffer.readline())
    # Tallow decides when to stop, by closing this input.
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def end_with_parent() -> None:
        os.read(0, 1)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
    try:
        sweep(request)
    except Exception as error:
        announce(None, f"cannot run on Ray at {request['address']}: {error}")


if __name__ == "__main__":
    main()
