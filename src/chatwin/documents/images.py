"""Images as people have them, made upright, opaque and small enough to keep with a chat."""

import base64
import io
import re
import warnings
from functools import lru_cache

from PIL import Image, ImageOps

from chatwin import files
from chatwin.documents.limits import LONGEST_SIDE, MAX_IMAGE_BYTES, MAX_PIXELS
from chatwin.errors import UsageError

type Size = tuple[int, int]

_FORMATS = "PNG", "JPEG", "WEBP", "GIF"
_DATA_URL = re.compile(r"data:[^,]*;base64,", re.IGNORECASE)
_KEPT_AS_IT_IS = 4 * 1024**2  # bytes


def cleaned(data: bytes, source: str) -> bytes:
    """An RGB PNG or JPEG without EXIF. Cleaning it again changes nothing."""
    files.require_size(len(data), MAX_IMAGE_BYTES, source)
    try:
        with warnings.catch_warnings(action="ignore"):  # about large sizes and damaged EXIF
            image = Image.open(io.BytesIO(data), formats=_FORMATS)  # reads only the header
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            return data if _is_clean(image, len(data)) else _saved(image)
    except Image.DecompressionBombError:
        raise UsageError(
            f"{source} has over {MAX_PIXELS // 10**6} million pixels. Scale it down."
        ) from None
    except Exception as error:  # a decoder can raise anything
        raise UsageError(
            f"{source} is damaged, or is not a PNG, JPEG, WebP or GIF image. Save it as one."
        ) from error


@lru_cache(16)  # a client sends its images again with every message
def from_url(url: str) -> bytes:
    if not (start := _DATA_URL.match(url)):
        raise UsageError("An image_url must be a data: URL in base64. No other URL is fetched.")
    try:
        data = base64.b64decode(url[start.end() :])
    except ValueError as error:
        raise UsageError("The data: URL of an image is not valid base64.") from error
    return cleaned(data, "An image in the messages")


def size_of(clean: bytes) -> Size:
    return Image.open(io.BytesIO(clean), formats=_FORMATS).size


def pixels(clean: bytes, size: Size) -> bytes:
    """Rows of red, green and blue bytes."""
    image = Image.open(io.BytesIO(clean), formats=_FORMATS)
    return image.resize(size, Image.Resampling.LANCZOS).tobytes()


def _is_clean(image: Image.Image, length: int) -> bool:
    is_plain = image.format in ("PNG", "JPEG") and image.mode == "RGB"
    if not is_plain or max(image.size) > LONGEST_SIDE or length > _KEPT_AS_IT_IS:
        return False
    image.load()  # which finds any damage
    return not (
        image.has_transparency_data or image.getexif() or image.info.keys() & {"exif", "xmp"}
    )


def _saved(image: Image.Image) -> bytes:
    is_photo = image.format in ("JPEG", "MPO")
    image.draft(None, (LONGEST_SIDE, LONGEST_SIDE))  # a JPEG can be decoded at a smaller size
    if image.mode.startswith("I"):  # 16 bits, which `convert` would clip to white
        image = image.point(lambda value: value / 257)
    if image.mode != (mode := "RGBA" if image.has_transparency_data else "RGB"):
        image = image.convert(mode)
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.LANCZOS)
    image = ImageOps.exif_transpose(image)
    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image if image.mode == "RGBA" else None)
    saved = io.BytesIO()
    if is_photo:
        flat.save(saved, "JPEG", quality=92, subsampling=0)
    else:
        flat.save(saved, "PNG", compress_level=3)
    return saved.getvalue()
