"""Runs a sweep's jobs as Ray actors. It reads one request, and prints one JSON line for each run that comes back."""

import sys

# Nothing is imported from the working folder.
sys.path[:] = [entry for entry in sys.path if entry]

import ctypes  # noqa: E402
import json  # noqa: E402
import logging  # noqa: E402
import os  # noqa: E402
import shutil  # noqa: E402
import signal  # noqa: E402
import subprocess  # noqa: E402
import tempfile  # noqa: E402
import threading  # noqa: E402
from collections.abc import Iterator  # noqa: E402
from concurrent.futures import ThreadPoolExecutor  # noqa: E402
from pathlib import Path  # noqa: E402
from typing import Any  # noqa: E402

PIECE_BYTES = 8 << 20
ATTEMPTS = 6
INTERRUPTED = 130


def pieces(folder: Path) -> Iterator[tuple[str, bytes]]:
    """Each file's name with each piece of it in turn, and at least one."""
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path.name != ".lock" and path.suffix != ".partial":
            with path.open("rb") as file:
                for _ in range(path.stat().st_size // PIECE_BYTES + 1):
                    yield path.relative_to(folder).as_posix(), file.read(PIECE_BYTES)


def append(folder: Path, name: str, piece: bytes) -> None:
    path = (folder / name).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise ValueError(f"a node returned the path {name!r}, which is outside its run")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(piece)


def die_with_parent() -> None:
    if sys.platform == "linux":
        set_parent_death_signal = 1
        ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGKILL)


class Host:
    """Lives on a node, for one attempt at one run."""

    def __init__(self) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="tallow-"))
        self.run = self.scratch / "run"
        self.outgoing = pieces(self.run)

    def put(self, name: str, piece: bytes) -> None:
        append(self.run, name, piece)

    def start(self, program: bytes, config: str) -> None:
        """Starts the run, or resumes it from the files that have been put."""
        executable, job = self.scratch / "tallow", self.scratch / "job.toml"
        executable.write_bytes(program)
        executable.chmod(0o700)
        job.write_text(config, encoding="utf-8")
        command = [str(executable)] if program else [sys.executable, "-m", "tallow"]
        resumes = (self.run / "config.toml").exists()
        verb = ["resume", str(self.run)] if resumes else ["train", "--config", str(job), "--out", str(self.run)]
        with (self.scratch / "output").open("wb") as output:
            self.process = subprocess.Popen(
                [*command, *verb, "--threads", "1"],
                stdout=subprocess.DEVNULL,
                stderr=output,
                env={"TALLOW_PYTHON": sys.executable, **os.environ},
                preexec_fn=die_with_parent if os.name == "posix" else None,
            )

    def interrupt(self) -> None:
        self.process.terminate()

    def wait(self) -> tuple[int, str] | None:
        """The exit status and the end of the output, if the run ends within a moment."""
        try:
            status = self.process.wait(0.2)
        except subprocess.TimeoutExpired:
            return None
        with (self.scratch / "output").open("rb") as output:
            output.seek(max(0, output.seek(0, os.SEEK_END) - 8_000))
            return status, output.read().decode(errors="replace").strip()

    def take(self) -> tuple[str, bytes] | None:
        """The next piece of the run's folder. After the last, the folder is deleted."""
        piece = next(self.outgoing, None)
        if piece is None:
            shutil.rmtree(self.scratch, ignore_errors=True)
        return piece


class Sweep:
    def __init__(self, request: dict[str, Any], stopping: threading.Event) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            import ray
        except ModuleNotFoundError as error:
            advice = f"install it with: {sys.executable} -m pip install 'ray[client]'"
            raise RuntimeError(f"Python has no Ray; {advice}") from error
        ray.init(address=request["address"], log_to_driver=False, logging_level=logging.ERROR)
        self.ray: Any = ray
        self.request, self.stopping, self.host = request, stopping, self.ray.remote(num_cpus=1)(Host)
        self.program = ray.put(Path(request["program"]).read_bytes() if request["program"] else b"")

    def attempt(self, run: dict[str, Any], source: Path, inbox: Path) -> tuple[int, str]:
        """Trains from the files in `source`, brings the result to `inbox`, and returns what `Host.wait` does."""
        ray, host = self.ray, self.host.options(num_gpus=int(run["needs_gpu"])).remote()
        try:
            placed = host.__ray_ready__.remote()
            while not self.stopping.is_set() and not ray.wait([placed], timeout=0.2)[0]:
                pass
            if self.stopping.is_set():
                return INTERRUPTED, ""
            for name, piece in pieces(source):
                ray.get(host.put.remote(name, piece))
            ray.get(host.start.remote(self.program, run["config"]))
            is_told = False
            while (ending := ray.get(host.wait.remote())) is None:
                if self.stopping.is_set() and not is_told:
                    is_told = ray.get(host.interrupt.remote()) is None
            # Only a whole folder may be taken for the run's.
            incoming = inbox.with_suffix(".partial")
            shutil.rmtree(incoming, ignore_errors=True)
            incoming.mkdir()
            while (piece := ray.get(host.take.remote())) is not None:
                append(incoming, *piece)
            shutil.rmtree(inbox, ignore_errors=True)
            incoming.rename(inbox)
            return ending[0], ending[1]
        finally:
            ray.kill(host)

    def train(self, run: dict[str, Any]) -> str | None:
        """Tries again only if the node was lost or drained. Returns the run's error."""
        inbox, failure = Path(self.request["inbox"], str(run["index"])), ""
        shutil.rmtree(inbox, ignore_errors=True)
        for _ in range(ATTEMPTS):
            if self.stopping.is_set():
                return None
            try:
                status, output = self.attempt(run, inbox if inbox.exists() else Path(run["folder"]), inbox)
            except self.ray.exceptions.RayActorError as error:
                failure = str(error)
                if "running low on memory" in failure:
                    return failure
                continue
            except (self.ray.exceptions.RayError, OSError, ValueError) as error:
                return str(error)
            if status in (INTERRUPTED, -signal.SIGTERM, -signal.SIGHUP):
                failure = "the run was stopped on its node"
            elif status < 0:
                cause = ", perhaps for lack of memory" if status == -signal.SIGKILL else ""
                return f"the run was killed by {signal.Signals(-status).name}{cause}; its output ends:\n{output}"
            else:
                return output.rpartition("error: ")[2] if status else None
        return None if self.stopping.is_set() else failure

    def run(self) -> None:
        def train(run: dict[str, Any]) -> None:
            announce(run["index"], self.train(run))

        # Twice as many as fit keeps the cluster busy, and lets one that can grow see the demand.
        jobs = self.request["jobs"] or max(2, 2 * int(self.ray.cluster_resources().get("CPU", 0)))
        with ThreadPoolExecutor(jobs) as pool:
            list(pool.map(train, self.request["runs"]))


def announce(index: int | None, error: str | None) -> None:
    os.write(1, json.dumps({"index": index, "error": error and error[-3_000:]}).encode() + b"\n")


def main() -> None:
    request, stopping = json.loads(sys.stdin.buffer.readline()), threading.Event()
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def follow_parent() -> None:
        """Tallow asks for a stop with a line, and ends this process by closing its input."""
        while os.read(0, 1):
            stopping.set()
        os._exit(0)

    threading.Thread(target=follow_parent, daemon=True).start()
    try:
        Sweep(request, stopping).run()
    except Exception as error:
        announce(None, f"cannot run on Ray at {request['address']}: {error}")


if __name__ == "__main__":
    main()
