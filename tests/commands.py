"""Running the real commands from tests."""

import json
import re
import shlex
import socket
import tempfile
from dataclasses import dataclass
from pathlib import Path

from mmdial_fairseq import runner

ROOT = Path(__file__).parent.parent


@dataclass
class Result:
    code: int
    out: str
    err: str

    def records(self, key):
        """The lines of a `--log-format json` log that have this key."""
        rows = map(json.loads, re.findall(r'\| (\{".*\})$', self.out + self.err, re.MULTILINE))
        return [row for row in rows if key in row]

    def last(self, key):
        return float(self.records(key)[-1][key])


def words(*parts):
    """Strings are split as a shell would; paths and numbers stay whole."""
    argv = [w for p in parts for w in (shlex.split(p) if isinstance(p, str) else [str(p)])]
    if argv[0].startswith("fairseq-") and "hydra" not in argv[0] and "--user-dir" not in argv:
        argv += ["--user-dir", "mmdial_fairseq"]
    return argv


def shown_commands(page):
    """The lines of a page's shell blocks, with continued lines joined."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return "".join(blocks).replace("\\\n", " ").splitlines()


def run_all(commands, stdin=None, timeout=900):
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "in")
        source.write_text(stdin or "", encoding="utf-8")
        files = [(Path(folder, f"{i}.out"), Path(folder, f"{i}.err")) for i in range(len(commands))]
        started = [
            runner.start(argv, out, err, stdin=source)
            for argv, (out, err) in zip(commands, files, strict=True)
        ]
        for process in started:
            process.join(timeout)
            process.kill()
            process.join()
        return [
            Result(process.exitcode, out.read_text(), err.read_text())
            for process, (out, err) in zip(started, files, strict=True)
        ]


def run(*parts, stdin=None):
    """Run a command that must succeed."""
    (result,) = run_all([words(*parts)], stdin)
    assert result.code == 0, f"{result.out[-1500:]}\n{result.err[-4000:]}"
    return result


def refused(*parts, stdin=None):
    """Run a command that must fail with a message and no traceback; return the message."""
    (result,) = run_all([words(*parts)], stdin)
    assert result.code != 0, result.out[-1500:]
    assert "Traceback" not in result.err, result.err[-4000:]
    return result.err


def run_distributed(*parts):
    """Run fairseq-train as two gloo processes on this machine; return the first one's result."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = (
        "--cpu --distributed-world-size 2 --distributed-no-spawn --distributed-backend gloo "
        f"--ddp-backend legacy_ddp --distributed-init-method tcp://127.0.0.1:{port}"
    )
    results = run_all(
        [words(*parts, flags, "--distributed-rank", rank) for rank in (0, 1)], timeout=200
    )
    for result in results:
        assert result.code == 0, result.err[-4000:]
    return results[0]
