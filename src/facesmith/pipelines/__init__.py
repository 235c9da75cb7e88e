"""From a request to the edit that it specifies."""
