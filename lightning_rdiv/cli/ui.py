"""`rdiv ui`"""

import socket
from argparse import Namespace

from lightning_rdiv.errors import InputError
from lightning_rdiv.tracking import store


def main(arguments: Namespace) -> int:
    uri, port = store.tracking_uri(), arguments.port
    if uri.startswith(("http://", "https://")):
        print(f"Runs go to a server, which has its own UI: {store.public_name(uri)}")
        return 0
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError):
        raise InputError(f"Port {port} is not free. Pick another with --port.") from None
    links = store.experiment_links(uri, f"http://127.0.0.1:{port}")
    print(f"Starting the MLflow UI at http://127.0.0.1:{port}; Ctrl-C stops it.")
    print('Runs are under "Model training", at the top left.', flush=True)
    for name, link in links.items():
        print(f"  {name}: {link}", flush=True)
    return store.serve_ui(uri, port)
