"""Messages and the ZeroMQ sockets that carry them."""
