"""The bundled tasks. The core finds them by name, and never imports them itself."""
