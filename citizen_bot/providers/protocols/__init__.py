"""One module for each request format, which providers can share. See `wire.ApiProtocol`."""
