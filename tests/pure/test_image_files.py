"""Images as people have them."""

import base64
import io
import struct
import zlib

import pytest
from PIL import Image

from chatwin import ChatwinError, History, UsageError
from chatwin.documents import images
from chatwin.documents.selection import Selection
from chatwin.errors import never
from dev.harness.vision import picture

RED, WHITE = (255, 0, 0), (255, 255, 255)


def flag(mode="RGB"):
    """Red on the left and white on the right."""
    image = Image.new("RGB", (64, 32), WHITE)
    image.paste(RED, (0, 0, 32, 32))
    return image.convert(mode)


def saved(image, form, **more):
    image.save(data := io.BytesIO(), form, **more)
    return data.getvalue()


def turned(form):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "A camera's maker"
    return saved(flag().rotate(90, expand=True), form, exif=exif)


def see_through(mode, form):
    image = Image.new("RGBA", (64, 32), (0, 0, 0, 0))
    image.paste((*RED, 255), (0, 0, 32, 32))
    return saved(image.convert(mode), form)


SAVED = {
    **{form: saved(flag(), form) for form in ("PNG", "JPEG", "WEBP", "GIF")},
    **{f"turned {form}": turned(form) for form in ("PNG", "JPEG", "WEBP")},
    "alpha": see_through("RGBA", "PNG"),
    "palette with alpha": see_through("P", "PNG"),
    "GIF with alpha": see_through("RGBA", "GIF"),
    "CMYK": saved(flag("CMYK"), "JPEG"),
    "animated": saved(flag(), "GIF", save_all=True, append_images=[flag().rotate(180)]),
    "damaged EXIF": saved(flag(), "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0\xff\xff"),
}


@pytest.mark.parametrize("kind", SAVED)
def test_however_it_was_saved_it_looks_the_same(kind):
    clean = images.cleaned(SAVED[kind], "a")
    image = Image.open(io.BytesIO(clean))
    assert (image.size, image.mode) == ((64, 32), "RGB")
    assert image.getpixel((8, 16)) == pytest.approx(RED, abs=8)
    assert image.getpixel((56, 16)) == pytest.approx(WHITE, abs=8)
    assert b"maker" not in clean
    assert images.cleaned(clean, "a") == clean


def test_sixteen_bits_keep_their_greys():
    clean = images.cleaned(saved(Image.new("I;16", (4, 4), 0x8080), "PNG"), "a")
    assert set(images.pixels(clean, (4, 4))) == {128}


@pytest.mark.parametrize("form", ["PNG", "JPEG"])
def test_a_large_image_is_kept_smaller(form):
    large = saved(Image.new("RGB", (4400, 1100)), form)
    assert images.size_of(images.cleaned(large, "a")) == (2048, 512)


@pytest.mark.parametrize("side", [8001, 10_000, 100_000])
def test_too_many_pixels_are_refused_by_the_header(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    data = picture()
    with pytest.raises(UsageError, match="a has over 64 million pixels"):
        images.cleaned(data[:12] + header + zlib.crc32(header).to_bytes(4) + data[33:], "a")


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"Words.",
        picture()[:400],
        SAVED["JPEG"][:-40],
        SAVED["WEBP"][:40],
        saved(flag(), "TIFF"),
    ],
    ids=["empty", "text", "cut PNG", "cut JPEG", "cut WebP", "TIFF"],
)
def test_a_damaged_image_is_refused_by_name(tmp_path, data):
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(UsageError, match=r"a\.png is damaged, or is not a PNG"):
        Selection(["a.png"], never)


def test_images_are_taken_only_where_they_are_meant(tmp_path):
    (folder := tmp_path / "site").mkdir()
    (folder / "a.txt").write_text("Words.")
    for name in ("icon.png", "no-suffix"):
        (folder / name).write_bytes(picture())

    def taken(name):
        return [content for _, content in Selection([name], never).contents[0]]

    assert taken("site") == taken("site/*") == ["Words."]
    assert taken("site/*.png") == taken("site/no-suffix") == [picture()]
    for number in range(32):
        (folder / f"{number}.png").write_bytes(picture(size=(8, 8)))
    with pytest.raises(ChatwinError, match="over 32 images"):
        taken("site/*.png")


def showing(url, role="user"):
    part = {"type": "image_url", "image_url": {"url": url}}
    return [{"role": role, "content": [{"type": "text", "text": "Look."}, part]}]


def test_a_message_brings_an_image_only_as_its_data(tmp_path):
    url = f"data:image/png;base64,{base64.b64encode(picture()).decode()}"
    (exchange,) = History(showing(url)).exchanges
    assert (exchange.question.text, exchange.images[0].data) == ("Look.", picture())

    (path := tmp_path / "a.png").write_bytes(picture())
    for refused in (str(path), path.as_uri(), "http://localhost/a.png"):
        with pytest.raises(UsageError, match="No other URL is fetched"):
            History(showing(refused))
    for refused in (
        showing(url[:-3]),
        showing(url[:222]),
        showing(None),
        showing(url, "assistant"),
    ):
        with pytest.raises(UsageError, match="image"):
            History(refused)
