"""The one import of OpenCV, so that a broken install always gets the command that repairs it."""

from crbtrack.errors import SetupError

_REINSTALL = "pip install --force-reinstall --no-deps opencv-contrib-python"

try:
    import cv2
except ImportError as error:
    raise SetupError(
        f"OpenCV could not be imported ({error}). Repair it with: {_REINSTALL}\n"
        f"On a server with no libGL, use: {_REINSTALL}-headless"
    ) from error


def require_contrib(name: str) -> None:
    """Refuse an OpenCV without `cv2.<name>`: installing opencv-python overwrites the contrib build."""
    if not hasattr(cv2, name):
        raise SetupError(f"This OpenCV has no {name}, which is in the contrib build. Repair it: {_REINSTALL}")


__all__ = ["cv2", "require_contrib"]
