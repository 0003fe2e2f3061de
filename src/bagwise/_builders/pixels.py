"""From an image file or array, however it is stored, to RGB values between 0 and 1."""

import os
from typing import Any

import numpy as np

from bagwise._support.checks import import_extra
from bagwise._support.typing import Array

_DEEP_MODES = ("I", "I;16", "I;16B", "I;16L", "I;16N", "F")


def pillow(module: str = "Image") -> Any:
    """A module of Pillow."""
    return import_extra(f"PIL.{module}", "image", "Working with images")


def load_pixels(item: Any, name: str) -> Array:
    """An upright float32 array of shape (height, width, 3); transparency shows white."""
    if isinstance(item, str | os.PathLike):
        name, item = os.fspath(item), _read(item)
    elif isinstance(item, pillow().Image):
        item = _decode(item)
    pixels = np.asarray(item)
    pixels = pixels[:, :, None] if pixels.ndim == 2 else pixels
    if pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size:
        raise ValueError(
            f"The image of {name} has shape {np.shape(item)}: give a path, or an array of shape "
            "(height, width) or (height, width, channels) with up to 4 channels."
        )
    pixels = _unit_range(pixels, name)
    if pixels.shape[2] in (2, 4):
        pixels = 1 - pixels[:, :, -1:] * (1 - pixels[:, :, :-1])
    return np.broadcast_to(pixels, (*pixels.shape[:2], 3))


def resize(pixels: Array, height: int, width: int) -> Array:
    """`pixels` at another size, smoothed so that fine patterns leave no false ones."""
    if pixels.shape[:2] == (height, width):
        return pixels
    image = pillow()
    planes = [image.fromarray(np.ascontiguousarray(pixels[:, :, c])) for c in range(3)]
    return np.dstack([plane.resize((width, height), image.Resampling.BILINEAR) for plane in planes])


def _read(path: Any) -> Array:
    image = pillow()
    try:
        with image.open(path) as opened:
            return _decode(opened)
    except FileNotFoundError as error:
        raise ValueError(f"The image {os.fspath(path)} does not exist: check its path.") from error
    except (image.DecompressionBombError, OSError, SyntaxError, ValueError) as error:
        raise ValueError(
            f"Cannot read the image {os.fspath(path)} ({str(error).rstrip('.')}): save it again "
            "as a PNG or JPEG of ordinary size, or leave it out."
        ) from error


def _decode(image: Any) -> Array:
    upright = pillow("ImageOps").exif_transpose(image)
    if upright.mode in _DEEP_MODES:
        return np.asarray(upright)  # Pillow's own conversion would clip these at 255.
    return np.asarray(upright.convert("RGBA" if upright.has_transparency_data else "RGB"))


def _unit_range(pixels: Array, name: str) -> Array:
    kind = pixels.dtype.kind
    top = 1 if kind in "bf" else 65_535 if (kind, pixels.itemsize) == ("u", 2) else 255
    # Resampling leaves floats a rounding error outside their range.
    if kind not in "biuf" or not (pixels.min() >= -1e-3 and pixels.max() <= top + 1e-3):
        raise ValueError(
            f"The image of {name} holds {pixels.dtype} values outside 0 to {top}: give floats "
            "from 0 to 1, whole numbers from 0 to 255, or uint16."
        )
    scaled = pixels.astype(np.float32)
    scaled /= top
    return np.clip(scaled, 0, 1, out=scaled)
