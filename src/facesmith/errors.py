"""Errors whose message is one sentence that every interface can show as it is."""


class FacesmithError(Exception):
    """Something that the user can put right."""


class InputError(FacesmithError, ValueError):
    """A photo, text, number or path that cannot be used."""


class NoFaceError(InputError):
    """The photo was read but shows no face."""


class ModelError(FacesmithError, OSError):
    """A model that cannot be fetched or loaded."""
