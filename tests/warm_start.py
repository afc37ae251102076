"""Start Jupyter's kernels and `relin` by forking a process that has imported everything already.

A small notebook or command spends most of its time on imports, and the tests run about a hundred.
Each still gets a process of its own. To its caller a small client stands for that process: it hands
over its arguments and streams, and each of the two ends when the other does.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import contextmanager
from pathlib import Path

PRELOADED = [
    "transformers.models.roberta.modeling_roberta",
    "relin.book.build",
    "relin.cli",
    "relin.embeddings.network",
    "matplotlib.backends.backend_pdf",
    "pandas.io.formats.style",
    # These come last, or tqdm thinks that this is a notebook.
    "ipykernel.kernelapp",
    "ipykernel.debugger",
]
CLIENT = """#!{python} -S
import json, os, signal, socket, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
server = socket.socket(socket.AF_UNIX)
server.connect({address!r})
socket.send_fds(server, [b"."], [1, 2])
server.sendall(json.dumps([sys.argv, os.getcwd(), dict(os.environ)]).encode() + b"\\n")
sys.exit(ord(server.recv(1) or b"\\1"))
"""


@contextmanager
def warm_start():
    """Yields an environment in which kernels and the command `relin` start that way."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/socket")
        listener.listen()
        for module in ["relin", "ipykernel_launcher"]:
            Path(folder, module).write_text(CLIENT.format(python=sys.executable, address=address))
            Path(folder, module).chmod(0o755)
        command = [f"{folder}/ipykernel_launcher", "-f", "{connection_file}"]
        kernel = {"argv": command, "display_name": "Python", "language": "python"}
        Path(folder, "kernels/python3").mkdir(parents=True)
        Path(folder, "kernels/python3/kernel.json").write_text(json.dumps(kernel))
        path = os.pathsep.join([folder, str(Path(sys.executable).parent), os.environ["PATH"]])

        inline = {"MPLBACKEND": "module://matplotlib_inline.backend_inline"}
        server = [sys.executable, __file__]
        with subprocess.Popen(server, stdin=listener, env=os.environ | inline) as process:
            try:
                yield {"JUPYTER_PATH": folder, "PATH": path}
            finally:
                process.kill()


def serve():
    from relin.parallel import follow

    for module in PRELOADED:
        importlib.import_module(module)
    follow(os.getppid())
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    while True:
        client, _ = listener.accept()
        if not os.fork():
            stand_in_for(client)
        client.close()


def stand_in_for(client):
    """In the fork: run the module that the client is named after, and send its exit status."""
    _, streams, _, _ = socket.recv_fds(client, 1, 2)
    for number, stream in enumerate(streams, 1):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdout, sys.stderr = os.fdopen(1, "w"), os.fdopen(2, "w", buffering=1)
    sys.argv, folder, environment = json.loads(client.makefile().readline())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    threading.Thread(target=lambda: (client.recv(1), os._exit(1)), daemon=True).start()
    status = 0
    try:
        runpy.run_module(Path(sys.argv[0]).name, run_name="__main__")
    except SystemExit as stop:
        status = stop.code or 0
    except BaseException:
        traceback.print_exc()
        status = 1
    try:
        sys.stdout.flush()
        client.send(bytes([status]))
    finally:
        os._exit(status)


if __name__ == "__main__":
    serve()
