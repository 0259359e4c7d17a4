"""The one error that users see."""


class CrowdnetError(Exception):
    """Input that cannot be used. The message names the file, the cause and the way out."""
