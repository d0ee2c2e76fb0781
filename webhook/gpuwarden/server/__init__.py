"""The webhook's HTTP server: routes, workers, reloading and metrics."""
