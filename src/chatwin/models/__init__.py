"""Model files: finding them on this machine, fetching them and converting them."""
