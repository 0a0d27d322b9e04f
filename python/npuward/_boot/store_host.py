"""Serves each generation's rendezvous store, on a listening socket that the launcher passes over."""

from __future__ import annotations

import os
import socket

LAUNCHER_FD = 3


def main() -> None:
    # This process needs no device.
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    try:
        from torch.distributed import TCPStore
    except ImportError:
        return

    launcher = socket.socket(fileno=LAUNCHER_FD)
    stores: list[TCPStore] = []
    while True:
        data, descriptors, _, _ = socket.recv_fds(launcher, 1, 1)
        if not data:
            os._exit(0)
        # The old store goes last: closing it takes a moment, and ranks are waiting for the new one.
        old, stores = stores, []
        for descriptor in descriptors:
            listener = socket.socket(fileno=descriptor)
            if not listener.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                listener.close()
                continue
            host, port = listener.getsockname()[:2]
            host = "127.0.0.1" if host == "0.0.0.0" else host
            stores.append(
                TCPStore(
                    host, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
                )
            )
        old.clear()


if __name__ == "__main__":
    main()
