"""The webhook's certificate: making it, renewing it, and having the API server trust it."""
