"""Jupyter kernels that are forked from one process, which has imported everything already.

A small notebook spends most of its time on imports, and the tests run some eighty. Each still gets
a real kernel of its own. To Jupyter, a short-lived client stands for the kernel: each of the two
ends when the other does.
"""

import gc
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

CLIENT = """
import json, os, signal, socket, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
server = socket.socket(socket.AF_UNIX)
server.connect(sys.argv[1])
server.sendall(json.dumps([sys.argv[2], os.getcwd(), dict(os.environ)]).encode() + b"\\n")
server.recv(1)
"""


@contextmanager
def warm_kernels():
    """Yields the environment in which Jupyter starts such kernels."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/socket")
        listener.listen()
        command = [sys.executable, "-S", "-c", CLIENT, address, "{connection_file}"]
        (spec := Path(folder, "kernels/python3/kernel.json")).parent.mkdir(parents=True)
        spec.write_text(
            json.dumps({"argv": command, "display_name": "Python", "language": "python"})
        )
        inline = {"MPLBACKEND": "module://matplotlib_inline.backend_inline"}
        server = [sys.executable, __file__]
        with subprocess.Popen(server, stdin=listener, env=os.environ | inline) as process:
            try:
                yield {"JUPYTER_PATH": folder}
            finally:
                process.kill()


def serve():
    import ipykernel.kernelapp  # noqa: F401
    import seaborn.objects  # noqa: F401
    import transformers.models.roberta.modeling_roberta  # noqa: F401

    import relin.embeddings.network  # noqa: F401
    import relin.kit  # noqa: F401
    from relin.runner import follow

    follow(os.getppid())
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.socket(fileno=os.dup(0))
    while True:
        client, _ = listener.accept()
        if not os.fork():
            be_a_kernel(client)
        client.close()


def be_a_kernel(client):
    from ipykernel.kernelapp import IPKernelApp

    connection_file, folder, environment = json.loads(client.makefile().readline())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    threading.Thread(target=lambda: (client.recv(1), os._exit(1)), daemon=True).start()
    try:
        IPKernelApp.launch_instance(["-f", connection_file])
    finally:
        os._exit(0)


if __name__ == "__main__":
    serve()
