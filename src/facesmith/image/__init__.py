"""Image files: decoding, color spaces, metadata and encoding."""
